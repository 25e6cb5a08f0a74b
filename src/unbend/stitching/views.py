"""One lens's part of a stitched view, and the weights that blend the two parts."""

from dataclasses import dataclass, fields
from functools import cached_property

import cv2
import numpy as np

from unbend.camera.dual_fisheye import DualFisheye, get_rig
from unbend.camera.seam import Seam, compute_seam_angles
from unbend.rectify import View
from unbend.remap import Ellipse, SourceRegion
from unbend.stitching.exposure import compute_vignetting_profile
from unbend.stitching.tone import UNIT_WEIGHT

# The lenses are blended over this angle on each side of the seam. A wider band doubles near objects.
FEATHER = np.radians(1.25)
# A lens's weight rises from almost 0 over this distance inside its image circle.
BOUNDARY_FADE_PX = 4
# Weights are computed at about this many nodes along the output's long side, and interpolated.
NODE_COUNT = 480


@dataclass(frozen=True, eq=False)
class LensView(View):
    """A view of a dual fisheye that reads one lens, up to the far side of the blended band."""

    lens_index: int = 0

    @cached_property
    def rig(self) -> DualFisheye:
        return get_rig(self.reprojection.camera)

    @cached_property
    def source_region(self) -> SourceRegion:
        area = self.rig.cameras[self.lens_index].area
        circle = area.circle
        ellipse = Ellipse(float(circle.cx), float(circle.cy), *circle.radii_px.tolist()) if circle else None
        return SourceRegion(area.left, area.top, area.right, area.bottom, ellipse)

    def map_to_source(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rays, camera = compute_view_rays(self, points), self.rig.cameras[self.lens_index]
        pixels, area = self.rig.trace(rays, self.lens_index)[0], camera.area
        # Where cropped circles leave a gap that neither lens sees, their edges are repeated.
        if circle := area.circle:
            offsets = pixels - (circle.cx, circle.cy)
            radii = np.linalg.norm(offsets / (circle.radii_px - 0.5), axis=-1, keepdims=True)
            pixels = offsets / np.maximum(radii, 1) + (circle.cx, circle.cy)
        pixels = pixels.clip((area.left + 0.5, area.top + 0.5), (area.right - 0.5, area.bottom - 0.5))
        cell_angle = 2 * self.window.half_width / self.width * get_node_step(self.size)
        offset = (self.rig.seam or Seam()).compute_offset(rays) * (1 if self.lens_index else -1)
        return pixels, (offset + 1.25 * FEATHER + 2 * cell_angle) * camera.fx


def split_view(view: View) -> list[LensView]:
    """Return the front and the back lens's part of `view`."""
    values = {field.name: getattr(view, field.name) for field in fields(View)}
    return [LensView(**values, lens_index=index) for index in (0, 1)]


def compute_view_rays(view: View, points: np.ndarray) -> np.ndarray:
    """Return (..., 3) unit rays in the rig's axes for (..., 2) `points` of `view`."""
    return view.reprojection.projection.unproject(view.to_plane(points)) @ view.reprojection.rotation


def get_node_step(size: tuple[int, int]) -> int:
    """Return the spacing in px of the weights' nodes. Each cell holds whole chroma samples."""
    return 4 * max(1, round(max(size) / NODE_COUNT / 4))


def compute_blend_weights(rig: DualFisheye, rays: np.ndarray) -> np.ndarray:
    """Return the (2, ...) weights of the lenses at (..., 3) `rays`. They sum to 1."""
    position = ((rig.seam or Seam()).compute_offset(rays) / (2 * FEATHER) + 0.5).clip(0, 1)
    weights, is_blended = np.array([1 - position, position]), (position > 0) & (position < 1)
    for index in (0, 1):
        weights[index, is_blended] *= (rig.trace(rays[is_blended], index)[1] / BOUNDARY_FADE_PX).clip(0.01, 1)
    return weights / weights.sum(axis=0)


def compute_vignetting_gains(rig: DualFisheye, rays: np.ndarray) -> np.ndarray:
    """Return the (2, ...) gains that undo each lens's falloff at (..., 3) `rays`."""
    return np.exp(rig.vignetting * compute_vignetting_profile(compute_seam_angles(rays)[1]))


def upsample_weights(nodes: np.ndarray, step: tuple[int, int], shape: tuple[int, int]) -> np.ndarray:
    """Return uint16 weights of `shape`, in `UNIT_WEIGHT`s, from their values at `compute_node_points`.

    `step` is the (x, y) spacing of the nodes in samples.
    """
    quantised = np.rint(nodes * UNIT_WEIGHT).clip(0, np.iinfo(np.uint16).max).astype(np.uint16)
    upsampled = cv2.resize(quantised, None, fx=step[0], fy=step[1], interpolation=cv2.INTER_LINEAR)
    return np.ascontiguousarray(upsampled[step[1] : step[1] + shape[0], step[0] : step[0] + shape[1]])
