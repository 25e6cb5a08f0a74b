"""What a natural view protects: the people and marked circles that keep their shape, and the scene's lines."""

from dataclasses import replace

import cv2
import numpy as np

from unbend.camera import Camera
from unbend.errors import UnbendError
from unbend.rectify.content import SceneContent
from unbend.rectify.natural.lines import find_segments, join_segments, normalize_vectors
from unbend.remap.mapping import rescale_points

MIN_MAP_SIDE_PX = 128  # Several times finer than the mesh.


def protect_circles(content: SceneContent, circles: tuple[float, ...] | None) -> SceneContent:
    """Return `content` with `circles`, flattened (x, y, radius) in source pixels, added to its map of people."""
    if not circles:
        return content
    size, rows = content.size, np.reshape(circles, (-1, 3))
    if ((rows[:, :2] < -1) | (rows[:, :2] > size)).any():
        raise UnbendError(f"protect has a centre outside the {size[0]}x{size[1]} image")
    cell_px = max(size) / max(MIN_MAP_SIDE_PX, *content.people.shape)
    map_size = max(1, round(size[0] / cell_px)), max(1, round(size[1] / cell_px))
    people, pixels = cv2.resize(content.people, map_size), rescale_points(np.indices(map_size).T, map_size, size)
    for x, y, radius_px in rows:
        coverage = 1 + (radius_px - np.hypot(pixels[..., 0] - x, pixels[..., 1] - y)) / cell_px
        np.maximum(people, coverage.clip(0, 1), out=people)
    return replace(content, people=people)


def find_scene_lines(content: SceneContent, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Return the (m, 2, 3) end rays of the straight lines outside captions, and the (m,) angle of edge on each."""
    segments = find_segments(content.edges or [], camera)
    midpoints = camera.project(normalize_vectors(segments.sum(axis=1)))[0]
    return join_segments(segments[content.sample_map(content.captions, midpoints) < 0.5])
