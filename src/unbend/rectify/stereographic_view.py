"""The stereographic counterpart of a view. Texture has one shape throughout it, so the border is synthesised there."""

from dataclasses import dataclass, replace

import numpy as np

from unbend.rectify.projections import Stereographic
from unbend.rectify.view import View
from unbend.rectify.windows import EDGE_SAMPLES, Window
from unbend.remap import PixelMapping

# Below this angle at the corners a view is nearly conformal itself. Above the other, the plane grows without bound.
ANGLE_RANGE_DEG = (40, 100)
MIN_BLANK_FRACTION = 0.03  # A thinner border is filled from its immediate neighbours in any projection.
MARGIN_PX = 4
BORDER_OVERLAP_PX = 16


def build_stereographic_view(view: View) -> View | None:
    """Return a stereographic view that covers `view` in about as many pixels, or None if it would not fill better."""
    if view.is_copy or view.projection not in ("rectilinear", "pannini", "cylindrical"):
        return None
    rays = view.reprojection.projection.unproject(view.window.from_unit_square(EDGE_SAMPLES))
    max_angle_deg = np.degrees(np.arccos(rays[:, 2].min()))
    if not ANGLE_RANGE_DEG[0] < max_angle_deg < ANGLE_RANGE_DEG[1] or view.blank_share < MIN_BLANK_FRACTION:
        return None
    projection = Stereographic()
    outline = projection.project(rays)[0]
    low, high = outline.min(axis=0), outline.max(axis=0)
    scale = np.sqrt(view.width * view.height / np.prod(high - low))
    width, height = (np.ceil((high - low) * scale).astype(int) + 2 * MARGIN_PX).tolist()
    x, y = ((low + high) / 2).tolist()
    window = Window(x, y, float(width / 2 / scale), width / height)
    return View(replace(view.reprojection, projection=projection), window, width, height, view.kept_share)


@dataclass(frozen=True, eq=False)
class BorderMapping(PixelMapping):
    """From the border of `view` to the pixels of `stereographic_view`. It is undefined well inside the scene."""

    view: View
    stereographic_view: View

    @property
    def size(self) -> tuple[int, int]:
        return self.view.size

    @property
    def source_size(self) -> tuple[int, int]:
        return self.stereographic_view.size

    def map_to_source(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rays = self.view.reprojection.projection.unproject(self.view.to_plane(points))
        pixels = self.stereographic_view.from_plane(Stereographic().project(rays)[0])
        overlap_px = BORDER_OVERLAP_PX * max(1.0, max(self.view.source_size) / max(self.size))
        return pixels, overlap_px - self.view.trace(points)[1]
