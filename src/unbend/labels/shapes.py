"""A label's region in the output. Coordinates are COCO's: the top-left corner of the image is (0, 0)."""

from dataclasses import dataclass

import cv2
import numpy as np

_CONTOUR_SCALE = 4
_CONTOUR_TOLERANCE_PX = 0.5  # Smooths the steps of a rasterised outline.


@dataclass(frozen=True, eq=False)
class Polygons:
    """A region given by `rings`, each (N, 2)."""

    rings: list[np.ndarray]

    @property
    def box(self) -> np.ndarray:
        """(left, top, right, bottom)."""
        points = np.concatenate(self.rings)
        return np.concatenate([points.min(axis=0), points.max(axis=0)])

    @property
    def area(self) -> float:
        return sum(cv2.contourArea(np.float32(ring)) for ring in self.rings if len(ring))  # type: ignore[call-overload]


@dataclass(frozen=True, eq=False)
class Raster:
    """A region given by a boolean `mask`, cropped to its bounds, whose first pixel is at (`left`, `top`)."""

    mask: np.ndarray
    left: int
    top: int

    @classmethod
    def crop_mask(cls, mask: np.ndarray, left: int = 0, top: int = 0) -> Raster | None:
        """Return the region of `mask`, whose first pixel is at (`left`, `top`), or None if it is empty."""
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        if not len(rows):
            return None
        return cls(mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], left + columns[0], top + rows[0])

    @property
    def box(self) -> np.ndarray:
        """(left, top, right, bottom)."""
        height, width = self.mask.shape
        return np.array([self.left, self.top, self.left + width, self.top + height], float)

    @property
    def area(self) -> float:
        return float(np.count_nonzero(self.mask))

    @property
    def rings(self) -> list[np.ndarray]:
        """The (N, 2) outline of each connected part. A polygon cannot represent a hole."""
        # A contour joins pixel centres. On a finer grid it nears the pixels' edges, and a thin part keeps an area.
        fine_mask = self.mask.repeat(_CONTOUR_SCALE, axis=0).repeat(_CONTOUR_SCALE, axis=1)
        contours, _ = cv2.findContours(fine_mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        corners = (np.round((contour[:, 0] + 0.5) / _CONTOUR_SCALE) for contour in contours)
        return [simplify_ring(ring + np.array([self.left, self.top]), _CONTOUR_TOLERANCE_PX) for ring in corners]

    def expand_mask(self, size: tuple[int, int]) -> np.ndarray:
        """Return the (height, width) mask in an image of `size`, (width, height)."""
        mask = np.zeros(size[::-1], bool, order="F")
        mask[self.top : self.top + self.mask.shape[0], self.left : self.left + self.mask.shape[1]] = self.mask
        return mask


type Region = Polygons | Raster


def build_box_ring(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """Return the (4, 2) corners of a box, clockwise from the top left."""
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)


def simplify_ring(ring: np.ndarray, tolerance_px: float) -> np.ndarray:
    """Return the (N, 2) `ring` with fewer vertices, but at least three, within `tolerance_px` of it."""
    simplified = cv2.approxPolyDP(ring.astype(np.float32), tolerance_px, closed=True)[:, 0]
    return simplified.astype(float) if len(simplified) > 2 else ring[:: max(1, len(ring) // 8)]


def find_points_inside(ring: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return which (..., 2) `points` lie inside the (N, 2) `ring`, by the even-odd rule. NaN is outside."""
    # Points are sorted by y, so that each edge visits only those beside it.
    flat = points.reshape(-1, 2)
    order = np.argsort(flat[:, 1])
    x, y = flat[order, 0].astype(float), flat[order, 1].astype(float)
    is_inside, bounds = np.zeros(len(flat), bool), np.searchsorted(y, ring[:, 1])
    for index in np.flatnonzero(bounds != np.roll(bounds, 1)):
        (x0, y0), (x1, y1), span = ring[index - 1], ring[index], slice(*sorted(bounds[[index - 1, index]]))
        is_inside[span] ^= x[span] < x0 + (y[span] - y0) * (x1 - x0) / (y1 - y0)
    result = np.empty_like(is_inside)
    result[order] = is_inside
    return result.reshape(points.shape[:-1])
