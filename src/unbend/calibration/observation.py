"""The measurements of one image that the solver uses: valid region, network prediction and lines."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from unbend.calibration.attitude import condition_on_image_circle, correct_attitude
from unbend.calibration.composites import identify_composite
from unbend.calibration.declared_distortion import condition_on_distortion
from unbend.calibration.image_circle import is_anamorphic
from unbend.calibration.image_geometry import ImageGeometry
from unbend.calibration.lens_hint import LensHint
from unbend.calibration.lens_prior import LensPrior
from unbend.calibration.line_likelihood import build_mark_model, compute_line_weights, predict_line_model
from unbend.calibration.lines import concatenate_lines, find_lines, lines_from_marks
from unbend.calibration.motion.tracks import Tracks
from unbend.calibration.prior import BROAD_PRIOR, build_network_input, load_network
from unbend.calibration.regression_targets import CY, TARGET_NAMES
from unbend.calibration.round_objects import find_round_arcs
from unbend.calibration.scene import Scene
from unbend.calibration.unstretching import locate_stretched_frame, unstretch_area, unstretch_image
from unbend.calibration.valid_region import Region, find_valid_region
from unbend.calibration.window import Window
from unbend.camera import Stretch, StretchedFrame, ValidRegion
from unbend.camera.distortion_hint import DistortionHint
from unbend.errors import UnbendError
from unbend.options import DigitalLens
from unbend.runtime.networks import SHIPPED_CALIBRATOR
from unbend.runtime.resize import downscale_image

# A higher resolution costs time and adds no accuracy: the lines' own irregularity then exceeds the pixel noise.
WORK_SIDE_PX = 1280
# The network was not trained on smaller or more elongated images.
MIN_SIDE_PX, MAX_ASPECT = 96, 4
# Below this weighted line extent, in half diagonals, the network dominates, so it also runs on the mirror image.
MIN_LINE_EXTENT = 1.7
ROUND_ARC_WEIGHT = 0.05
# Users mark lines when the detected ones gave a wrong result, so marks are weighted up and the rest down.
MARK_WEIGHT, UNMARKED_WEIGHT = 12.0, 0.2


@dataclass(frozen=True)
class Observation:
    geometry: ImageGeometry
    scene: Scene
    lens_prior: LensPrior
    composite: str | None = None  # The result of `identify_composite`.
    # The rectangle, if any, that a stretch would apply to, unless the user stated the digital lens.
    candidate_frame: StretchedFrame | None = None
    # For a clip's frame, the tracks of the segments nearest to it, in the image's pixels. None for a photo.
    tracks: tuple[Tracks, ...] | None = None

    def add_marks(self, marks: Sequence[np.ndarray]) -> Observation:
        if self.geometry.stretch:
            marks = [self.geometry.unstretch_pixels(np.asarray(mark, float).reshape(-1, 2)) for mark in marks]
        marked = lines_from_marks(marks, max(self.geometry.size) / 1000)
        scene = replace(
            self.scene,
            lines=concatenate_lines([self.scene.lines, marked]),
            line_model=self.scene.line_model.concatenate(build_mark_model(marked)),
            weights=np.concatenate([UNMARKED_WEIGHT * self.scene.weights, np.full(len(marked), MARK_WEIGHT)]),
            prior=replace(self.scene.prior, straight_odds=-np.inf),
        )
        return replace(self, scene=scene)


def build_observation(
    rgb: np.ndarray,
    *,
    focal_hint_px: float | None = None,
    distortion_hint: DistortionHint | None = None,
    weights: Path | None = None,
    orientation: int = 1,
    use_network: bool = True,
    squeeze: float | None = None,
    region: Region | None = None,
    digital_lens: DigitalLens = "auto",
    lens_hint: LensHint | None = None,
) -> Observation:
    """Run the network and detect the lines. The parameters are those of `estimate_camera`."""
    size = (rgb.shape[1], rgb.shape[0])
    area = find_valid_region(rgb, region=region)
    downscaled = downscale_image(rgb, WORK_SIDE_PX)
    network = load_network(Path(weights or SHIPPED_CALIBRATOR))
    aspect = squeeze or (area.circle.aspect if area.circle and is_anamorphic(area.circle) else 1.0)
    lens_hint = lens_hint or LensHint()
    stretch = lens_hint.stretch if digital_lens == "auto" else None if digital_lens == "none" else Stretch(digital_lens)
    x, y, width, height = region or (0, 0, *size)
    bounds = ValidRegion(x - 0.5, y - 0.5, x + width - 0.5, y + height - 0.5)
    candidate_frame = locate_stretched_frame(stretch or Stretch("superview"), bounds, area, squeeze or 1)
    if stretch and not candidate_frame and digital_lens != "auto":
        raise UnbendError(f"digital lens {digital_lens!r} needs a whole 16:9 frame, not {width}x{height}")
    if area.circle and not stretch:  # No stretched mode has an image circle.
        candidate_frame = None
    scene_area, stretched_frame = area, candidate_frame if stretch else None
    if stretched_frame:
        area, aspect = replace(area, circle=None), squeeze or 1.0
        scene_area, downscaled = (
            unstretch_area(area, stretched_frame),
            unstretch_image(downscaled, size, stretched_frame),
        )
    window = Window.from_area(scene_area, network.side_px, network.stride_px, aspect)
    sides_px = area.right - area.left, area.bottom - area.top
    is_photo = min(sides_px) >= max(MIN_SIDE_PX, max(sides_px) / MAX_ASPECT)
    if not is_photo:
        window = replace(window, unit_px=float(np.hypot(*sides_px)) / 2)
    geometry = ImageGeometry(size, area, window, orientation, stretched_frame)
    input_tensor = (
        build_network_input(downscaled, np.array(downscaled.shape[1::-1]) / size, window)
        if use_network and is_photo
        else None
    )
    with ThreadPoolExecutor(1) as executor:
        prediction_future = executor.submit(
            lambda: BROAD_PRIOR if input_tensor is None else network.predict(input_tensor)
        )
        lines = find_lines(cv2.cvtColor(downscaled.astype(np.float32), cv2.COLOR_RGB2GRAY), size, scene_area)
        line_model = predict_line_model(lines)
        likelihood_weights = compute_line_weights(lines, line_model, window.unit_px)
        likelihood_weights[find_round_arcs(lines, window.unit_px)] *= ROUND_ARC_WEIGHT
        # A region states that its part of the frame is one image.
        composite = None if region or stretched_frame else identify_composite(downscaled, size)
    prior = prediction_future.result()
    if area.circle:
        prior = condition_on_image_circle(prior)
    if input_tensor is not None and (corrected := correct_attitude(network, input_tensor, prior)):
        prior = corrected
    elif (
        input_tensor is not None
        and likelihood_weights @ (lines.rms_extent_px * lines.pixel_scale) < MIN_LINE_EXTENT * window.unit_px
    ):
        prior = network.average_with_mirror(input_tensor, prior)
    prior = prior.scale_targets(np.where(np.arange(len(TARGET_NAMES)) == CY, aspect, 1))
    if distortion_hint:
        prior = condition_on_distortion(prior, distortion_hint, window)
    scene = Scene(lines, window, geometry.boundary_radius, line_model, likelihood_weights, prior)
    circle_centre = window.to_units(np.array([area.circle.cx, area.circle.cy])) if area.circle else None
    log_focal_hint = (
        float(np.log(focal_hint_px / window.unit_px)) if focal_hint_px and 0 < focal_hint_px < np.inf else None
    )
    is_hint_applicable = lens_hint.stretch == geometry.stretch and not region and aspect == 1
    lens_prior = LensPrior(
        geometry.boundary_radius,
        circle_centre,
        log_focal_hint,
        log_aspect=float(np.log(aspect)),
        is_aspect_known=squeeze is not None,
        lens_hint=lens_hint if lens_hint.angles and is_hint_applicable else None,
        half_diagonal=geometry.scale_ratio,
    )
    return Observation(geometry, scene, lens_prior, composite, candidate_frame if digital_lens == "auto" else None)
