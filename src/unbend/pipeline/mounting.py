"""The check of a ceiling or table camera's up direction, for a photo or once for a clip."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from unbend.calibration import Estimate
from unbend.calibration.mounting import impose_mounting, is_steep_fisheye, refine_mounting
from unbend.calibration.prior import load_network
from unbend.media import Photo, samples
from unbend.pipeline.request import CameraRequest
from unbend.runtime.networks import SHIPPED_CALIBRATOR
from unbend.video.estimate import ClipEstimate

if TYPE_CHECKING:
    from unbend.media.clips.clip import Clip


def check_mounting(media: Photo | Clip, estimate: Estimate, request: CameraRequest) -> Estimate:
    """Return `estimate` of `media`, with the mounting that `request` states, or else a steep fisheye's checked."""
    is_stated = request.mounting != "auto" and not estimate.camera.reason
    if not (is_stated or is_steep_fisheye(estimate.camera)):
        return estimate
    network = load_network(request.weights or SHIPPED_CALIBRATOR)
    refit = partial(impose_mounting, mounting=request.mounting) if is_stated else refine_mounting
    if isinstance(media, Photo):
        return refit(samples.convert_to_rgb8(media), estimate, network)
    from unbend.video.calibration import sample_informative_frames

    assert isinstance(estimate, ClipEstimate)
    _, image = next(islice(sample_informative_frames(media), estimate.index, None))
    # The lens stays that of all sampled frames.
    refined, camera = refit(image, estimate, network).camera, estimate.camera
    assert refined.uncertainty and camera.uncertainty
    margins = {name: getattr(refined.uncertainty, name) for name in ("roll_deg", "pitch_deg")}
    return replace(estimate, camera=replace(camera, up=refined.up, uncertainty=replace(camera.uncertainty, **margins)))
