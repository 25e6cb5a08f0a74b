"""The polylines that the page draws over the source and the result."""

import cv2
import numpy as np

from unbend.calibration import compute_horizon_polylines
from unbend.camera.camera import rescale_coordinate
from unbend.rectify import Framing, SceneContent, View
from unbend.rectify.natural.lines import sample_lines
from unbend.rectify.natural.protection import find_scene_lines, protect_circles
from unbend.web.schemas import LineKind, Overlay, Polyline, ProtectedShapes, Protection
from unbend.web.selections import CameraSelection

_LINE_TOLERANCE_FRACTION = 1 / 4000  # Of the long side. Removes most points but no visible curvature.
_OUTLINE_TOLERANCE_PX = 0.7  # Smooths the aliasing of a mask's boundary.
_LINE_KINDS: dict[int | None, LineKind] = {0: "vertical", 1: "horizontal", 2: "horizontal", None: "other"}
# A line's weight in the mesh grows as the cube of its length, so shorter ones have little effect.
_MIN_PROTECTED_LINE_RAD, _LINE_SPACING_RAD = np.radians([5, 1])
_PEOPLE_MAP_SCALE = 4


def build_overlay(selection: CameraSelection, view: View | None = None) -> Overlay:
    """Return the horizon and the solver's lines as polylines, in source pixels or, given `view`, in output pixels."""
    camera = selection.camera
    horizon = compute_horizon_polylines(camera, camera.area) if selection.has_single_lens else []
    kinds: list[LineKind] = [_LINE_KINDS[line.direction] for line in selection.lines]
    lines = [*(line.points for line in selection.lines), *horizon]
    overlay: Overlay = {}
    for index, polyline in _map_polylines(lines, max(camera.width, camera.height), view):
        overlay.setdefault(kinds[index] if index < len(kinds) else "horizon", []).append(polyline)
    return overlay


def build_protection(view: View, framing: Framing, content: SceneContent | None) -> Protection | None:
    """Return the areas and lines that `view` of `content` protects, or None unless it is a natural view."""
    if view.projection != "natural":
        return None
    camera, side_px = view.reprojection.camera, max(view.source_size)
    content = content or SceneContent.create_uniform(view.source_size)
    people = protect_circles(content, framing.protect).people
    mask = cv2.resize(people, None, fx=_PEOPLE_MAP_SCALE, fy=_PEOPLE_MAP_SCALE) > 0.5
    scale = np.divide(view.source_size, mask.shape[::-1])
    # Every boundary point is kept, because the view curves a straight side.
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    areas = [rescale_coordinate(contour[::2, 0], scale) for contour in contours if len(contour) > 4]

    ends, support_rad = find_scene_lines(content, camera)
    marked_ends = camera.unproject(np.reshape(framing.straight_lines or (), (-1, 2, 2)))[0]
    ends = np.concatenate([ends[support_rad > _MIN_PROTECTED_LINE_RAD], marked_ends])
    rays, _, owners, _ = sample_lines(ends, _LINE_SPACING_RAD)
    lines = np.split(camera.project(rays)[0], 1 + np.flatnonzero(np.diff(owners)))

    def build_shapes(target: View | None) -> ProtectedShapes:
        return ProtectedShapes(
            areas=[
                _simplify_polyline(target.to_output(area)[0] if target else area, scale[0], closed=True)
                for area in areas
            ],
            lines=[polyline for _, polyline in _map_polylines(lines, side_px, target)],
        )

    return Protection(source=build_shapes(None), output=build_shapes(view))


def trace_border(border: np.ndarray, view: View) -> list[Polyline]:
    """Return the outlines, in pixels of `view`, of the boolean mask `border`, which covers it at any resolution."""
    contours, _ = cv2.findContours(border.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    scale = np.array([view.width, view.height]) / border.shape[::-1]
    tolerance_px = _OUTLINE_TOLERANCE_PX * scale[0]
    polygons = (
        _simplify_polyline(rescale_coordinate(contour, scale), tolerance_px, closed=True) for contour in contours
    )
    return [polygon for polygon in polygons if len(polygon) > 1]


def _map_polylines(lines: list[np.ndarray], side_px: int, view: View | None) -> list[tuple[int, Polyline]]:
    """Return (index in `lines`, simplified polyline) for each part of the source `lines` that `view`, if any, shows."""
    if not lines:
        return []
    points = np.concatenate(lines)
    points, is_valid = view.to_output(points) if view else (points, np.ones(len(points), bool))
    line_indices = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
    valid_indices = np.flatnonzero(is_valid)
    is_run_end = (np.diff(valid_indices) > 1) | (np.diff(line_indices[valid_indices]) > 0)
    return [
        (line_indices[run[0]], _simplify_polyline(points[run], _LINE_TOLERANCE_FRACTION * side_px))
        for run in np.split(valid_indices, 1 + np.flatnonzero(is_run_end))
        if len(run) > 1
    ]


def _simplify_polyline(points: np.ndarray, tolerance_px: float, *, closed: bool = False) -> Polyline:
    simplified = cv2.approxPolyDP(points.astype(np.float32), tolerance_px, closed)
    return simplified.reshape(-1, 2).astype(float).round(1).tolist()
