"""Calibrate a dual fisheye from its frames, or find that two image circles are not a 360° camera's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from unbend.calibration.composites import find_circle_pair
from unbend.calibration.image_circle import is_anamorphic
from unbend.calibration.prior import load_network
from unbend.camera import Camera, ImageCircle, ValidRegion
from unbend.camera.dual_fisheye import DualFisheye, get_rig
from unbend.runtime.networks import SHIPPED_CALIBRATOR
from unbend.runtime.resize import downscale_image
from unbend.stitching.attitude import estimate_attitude, predict_up
from unbend.stitching.circles import refine_circle
from unbend.stitching.exposure import fit_vignetting
from unbend.stitching.fitting import RigModel, SceneLines, align_overlap, fit_directions, fit_to_lines
from unbend.stitching.search import search_alignment
from unbend.stitching.straightness import LensLines

WORK_SIDE_PX = 2048
# Stereo pairs reach a coarse score of 8, and the halves of an equirectangular panorama 12.
MIN_SCORE = 9.0
# Without visible circles, as at night or in a frame whose corners are filled, the overlap is the only evidence.
MIN_UNBOUNDED_SCORE, MIN_UNBOUNDED_CORRELATION = 14.0, 0.4
# The lines of more frames cost time, and are mostly the same lines.
MAX_LINE_FRAME_COUNT = 2
# Two eyes see one scene: their discs correlate at least this well, at a shift of at most this fraction of their width.
MIN_STEREO_CORRELATION, MAX_STEREO_SHIFT = 0.6, 0.08


def estimate_rig(frames: Sequence[np.ndarray], weights: Path | None = None) -> Camera | None:
    """Return the dual fisheye that took the (H, W, 3) 8-bit `frames`, or None if their circles do not overlap as one's.

    The camera's `up` is that of the first frame. `weights` is a calibration network; by default the shipped one.
    """
    height, width = frames[0].shape[:2]
    frames = [downscale_image(frame, WORK_SIDE_PX) for frame in frames]
    greys = [_convert_to_grey(frame) for frame in frames]
    detected_areas = _find_areas(frames)
    areas = detected_areas or _inscribe_circles(frames[0].shape[1], len(frames[0]))
    coarse = search_alignment(greys, areas)
    if coarse.score < (MIN_SCORE if detected_areas else MIN_UNBOUNDED_SCORE):
        return None
    model = RigModel(greys[0].shape[::-1], areas, coarse)
    parameters, matches = align_overlap(model, greys)
    if not detected_areas and matches.correlation < MIN_UNBOUNDED_CORRELATION:
        return None
    if _correlate_discs(greys[0], areas) > max(MIN_STEREO_CORRELATION, matches.correlation):
        return None
    network, rig = load_network(Path(weights or SHIPPED_CALIBRATOR)), model.build_rig(parameters)
    attitude = estimate_attitude(frames[0], rig, network)
    scenes = [_detect_scene(greys[0], rig, attitude.up)]
    for index in range(len(frames) - 1, 0, -1)[: MAX_LINE_FRAME_COUNT - 1]:
        up = predict_up(frames[index], _rotate_rig(rig, attitude.rotation), network) @ attitude.rotation
        scenes.append(_detect_scene(greys[index], rig, up))
    parameters, scenes = fit_to_lines(model, parameters, matches, scenes)
    rig = _rotate_rig(model.build_rig(parameters), attitude.rotation)
    camera = replace(rig, vignetting=fit_vignetting(greys, rig)).to_camera().stretch(width, height)
    x, y, z = (attitude.rotation @ -scenes[0].directions[0]).tolist()
    return replace(get_rig(camera).to_camera(), up=(x, y, z), verdict="bent")


def estimate_up(frame: np.ndarray, camera: Camera, weights: Path | None = None) -> tuple[float, float, float]:
    """Return the up vector of an (H, W, 3) 8-bit `frame` of the known dual fisheye `camera`."""
    frame, network = downscale_image(frame, WORK_SIDE_PX), load_network(Path(weights or SHIPPED_CALIBRATOR))
    rig = replace(get_rig(camera.stretch(frame.shape[1], len(frame))), seam=None)
    scene = _detect_scene(_convert_to_grey(frame), rig, estimate_attitude(frame, rig, network).up)
    x, y, z = (-fit_directions(rig, scene).directions[0]).tolist()
    return x, y, z


def _convert_to_grey(frame: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(frame.astype(np.float32), cv2.COLOR_RGB2GRAY)


def _find_areas(frames: Sequence[np.ndarray]) -> list[ValidRegion] | None:
    """Return both lenses' regions in the brightest of `frames` at each pixel, where the circles are most complete."""
    brightest = np.max(frames, axis=0)
    if not (areas := find_circle_pair(brightest)):
        return None
    circles = [area.circle for area in areas if area.circle]
    aspect = float(np.mean([circle.aspect for circle in circles])) if all(map(is_anamorphic, circles)) else 1.0
    circles = [
        replace(circle, radius_px=circle.radius_px * min(1, circle.aspect / aspect), aspect=aspect)
        for circle in circles
    ]
    grey = _convert_to_grey(brightest)
    return [refine_circle(grey, replace(area, circle=circle)) for area, circle in zip(areas, circles, strict=True)]


def _inscribe_circles(width: int, height: int) -> list[ValidRegion]:
    """Return the frame's halves, each with the largest circle that fits it."""
    side_px = max(width, height) / 2
    starts = [(-0.5, -0.5), (side_px - 0.5, -0.5) if width > height else (-0.5, side_px - 0.5)]
    return [
        ValidRegion(
            x,
            y,
            min(x + side_px, width - 0.5),
            min(y + side_px, height - 0.5),
            ImageCircle(x + side_px / 2, y + side_px / 2, side_px / 2 - 2),
        )
        for x, y in starts
    ]


def _correlate_discs(grey: np.ndarray, areas: Sequence[ValidRegion], side_px: int = 128) -> float:
    """Return the best correlation of the detail in the two discs' centres, over small shifts, also mirrored."""
    offsets, details = np.linspace(-0.65, 0.65, 4 * side_px), []
    for circle in (area.circle for area in areas if area.circle):
        axes = np.array([[circle.cx], [circle.cy]]) + circle.radii_px[:, None] * offsets
        x, y = np.meshgrid(*axes.astype(np.float32))
        disc = cv2.resize(cv2.remap(grey, x, y, cv2.INTER_LINEAR), (side_px, side_px), interpolation=cv2.INTER_AREA)
        detail = cv2.GaussianBlur(disc, (0, 0), 1.5)
        for kernel_size in ((21, 1), (1, 21)):  # A rig's lenses see the same horizon, level or on its side.
            detail = cv2.subtract(detail, cv2.blur(detail, kernel_size))
        details.append(np.tanh(detail / 4))
    margin = round(MAX_STEREO_SHIFT * side_px)
    template = details[1][margin:-margin, margin:-margin]
    templates = template, cv2.flip(template, 0), cv2.flip(template, 1)
    return max(float(cv2.matchTemplate(details[0], flipped, cv2.TM_CCOEFF_NORMED).max()) for flipped in templates)


def _detect_scene(grey: np.ndarray, rig: DualFisheye, up: np.ndarray) -> SceneLines:
    return SceneLines.from_up([LensLines.detect(grey, camera.area) for camera in rig.cameras], rig, up)


def _rotate_rig(rig: DualFisheye, rotation: np.ndarray) -> DualFisheye:
    """Return `rig` in new axes, into which the (3, 3) `rotation` maps its own."""
    return replace(rig, rotations=tuple(rig.rotations @ rotation.T))
