"""Fit the tracks that come with a set of images, in the coordinates that the images share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbend.calibration.image_geometry import ImageGeometry
from unbend.calibration.lens_prior import LensPrior
from unbend.calibration.motion.fitting import fit_motion
from unbend.calibration.motion.term import MotionTerm
from unbend.calibration.motion.tracks import Tracks, select_longest_segments
from unbend.calibration.observation import Observation
from unbend.calibration.optics import BARREL, CENTRE, CORRECTIONS


def fit_pooled_motion(
    observations: Sequence[Observation], lens: np.ndarray, lens_prior: LensPrior
) -> MotionTerm | None:
    """Return the term of the tracks of `observations`, if they are usable, given a rough (7,) shared `lens`."""
    segments = [
        _convert_to_shared(tracks, observation.geometry)
        for observation in observations
        for tracks in observation.tracks or ()
    ]
    start = lens.copy()
    start[CORRECTIONS] = 0
    # The default prior excludes pincushion, which would bias the fit of a lens that the lines show to have it.
    fit = fit_motion(
        select_longest_segments(segments), start, replace(lens_prior, allows_pincushion=lens[BARREL] < -0.05)
    )
    return fit.term if fit else None


def _convert_to_shared(tracks: Tracks, geometry: ImageGeometry) -> Tracks:
    to_shared = np.linalg.inv(geometry.compute_shared_to_window())

    def convert_pixels(pixels: np.ndarray) -> np.ndarray:
        points = geometry.window.to_units(geometry.unstretch_pixels(pixels))
        return np.asarray(points @ to_shared[CENTRE, CENTRE].T + to_shared[CENTRE, -1])

    return tracks.transform_points(convert_pixels)
