"""Mapping of points and boxes between a source and its output."""

import numpy as np
from numpy.typing import ArrayLike

from unbend.rectify import View
from unbend.rectify.view import as_rows

# Odd, to include the midpoint. Between this many points a mapped side deviates by a small fraction of a pixel.
_POINTS_PER_SIDE = 257
_INSET_PX = 0.01  # Keeps points on the very edge from being lost to rounding.


def map_points(view: View | None, points: ArrayLike, *, to_output: bool) -> np.ndarray:
    """Map (..., 2) pixel `points` through `view`, or copy them if it is None. Points not in both images become NaN."""
    points = as_rows(points, 2, "points")
    if view is None:
        return points
    mapped, valid = view.to_output(points) if to_output else view.to_source(points)
    return np.where(valid[..., None], mapped, np.nan)


def map_boxes(view: View | None, boxes: ArrayLike, *, to_output: bool) -> np.ndarray:
    """Return the (..., 4) bounds of the visible part of each box in the other image, or NaN if none is visible."""
    boxes = as_rows(boxes, 4, "boxes")
    if view is None:
        return boxes
    source_boundary, output_boundary = _sample_common_boundary(view)
    boundary, mapped_boundary = (source_boundary, output_boundary) if to_output else (output_boundary, source_boundary)
    bounds = np.empty_like(boxes)
    for index in np.ndindex(boxes.shape[:-1]):
        box = boxes[index]
        # Where a box extends past the region that both images show, that region's boundary closes its outline.
        clipped_boundary = mapped_boundary[((boundary >= box[:2]) & (boundary <= box[2:])).all(axis=1)]
        points = np.concatenate([map_points(view, _sample_box_outline(*box), to_output=to_output), clipped_boundary])
        bounds[index] = [*np.fmin.reduce(points), *np.fmax.reduce(points)]
    return bounds


def _sample_common_boundary(view: View) -> tuple[np.ndarray, np.ndarray]:
    """Return boundary points of the region that both images show, in source pixels and in output pixels."""
    area, inset = view.reprojection.area, _INSET_PX
    frame = _sample_box_outline(inset - 0.5, inset - 0.5, view.width - 0.5 - inset, view.height - 0.5 - inset)
    edge = _sample_box_outline(area.left + inset, area.top + inset, area.right - inset, area.bottom - inset)
    if circle := area.circle:
        edge = np.concatenate([edge, circle.sample_outline(4 * _POINTS_PER_SIDE, inset)])
    source = np.concatenate([map_points(view, frame, to_output=False), edge])
    return source, np.concatenate([frame, map_points(view, edge, to_output=True)])


def _sample_box_outline(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    return np.linspace(corners, np.roll(corners, -1, axis=0), _POINTS_PER_SIDE).reshape(-1, 2)
