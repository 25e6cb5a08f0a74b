"""Calibrate a clip with its header as a prior, and again if its frames show another stretch than the header's."""

from dataclasses import replace
from functools import partial

from unbend.calibration.lens_hint import LensHint
from unbend.calibration.motion.stretch_selection import select_stretch
from unbend.media.clips.clip import Clip
from unbend.runtime.progress import Progress
from unbend.video.calibration import calibrate_clip
from unbend.video.estimate import ClipEstimate, Estimator
from unbend.video.lens_header import read_lens_hint


def calibrate_with_digital_lens(clip: Clip, estimator: Estimator, progress: Progress) -> ClipEstimate:
    """Return the result of `calibrate_clip` under the stretch, if any, that `clip` was recorded with."""
    hint = read_lens_hint(clip)
    estimate = calibrate_clip(clip, partial(estimator, lens_hint=hint), progress)
    observation = estimate.observation
    assumed = observation.geometry.stretch
    if estimate.camera.reason or not observation.candidate_frame:
        return estimate
    # Every stretched mode is strongly bent, so a clip that is straight has none, whatever its header says.
    stretch = None if estimate.camera.verdict == "straight" else select_stretch(estimate.frame_estimates)
    if stretch == assumed:
        return estimate
    estimate = calibrate_clip(clip, partial(estimator, lens_hint=LensHint(stretch)), progress)
    notes = ("the header's lens data does not fit the frames, and is ignored",) if hint != LensHint() else ()
    return replace(estimate, notes=(*estimate.notes, *notes))
