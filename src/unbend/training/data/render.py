"""Render a camera's view of a panorama, or of a fronto-parallel photo."""

import cv2
import numpy as np

from unbend.camera import Camera
from unbend.camera.gravity import LEVEL_UP, world_axes

# Below this width a view shrinks its source so much that it is drawn twice as large, then averaged down.
SUPERSAMPLE_BELOW_PX = 400


def render_panorama(panorama: np.ndarray, camera: Camera, yaw: float) -> np.ndarray:
    """Return `camera`'s (height, width, ...) view of an equirectangular `panorama`, at `yaw` in radians."""
    rays = _sample_rays(camera) @ world_axes(camera.up or LEVEL_UP, yaw).T.astype(np.float32)
    x, y, z = cv2.split(rays)
    height, width = panorama.shape[:2]
    column = (np.arctan2(x, z) / np.float32(2 * np.pi) + 0.5) * width - 0.5
    row = (np.arctan2(y, cv2.magnitude(x, z)) / np.float32(np.pi) + 0.5) * height - 0.5
    return _resample(panorama, column, row.clip(0, height - 1), camera, cv2.BORDER_WRAP)


def render_photo(photo: np.ndarray, camera: Camera, zoom: float = 1.0) -> np.ndarray:
    """Return `camera`'s (height, width, ...) view of a rectilinear `photo` (ROP 4.1).

    The photo is scaled to just fill the frame, then by `zoom`.
    """
    rays = _sample_rays(camera)
    x, y = rays[..., 0] / rays[..., 2], rays[..., 1] / rays[..., 2]
    half_height, half_width = (photo.shape[0] - 1) / 2, (photo.shape[1] - 1) / 2
    focal = min(half_width / np.abs(x).max(), half_height / np.abs(y).max()) / zoom
    return _resample(photo, x * focal + half_width, y * focal + half_height, camera, cv2.BORDER_REFLECT)


def _sample_rays(camera: Camera) -> np.ndarray:
    """Return every sample's ray, interpolated from a sparser grid that extends one cell past the frame."""
    samples = 2 if max(camera.width, camera.height) < SUPERSAMPLE_BELOW_PX else 1
    cell_px = 2
    columns, rows = (
        (np.arange(-1, side // cell_px + 2) + 0.5) * cell_px - 0.5 for side in (camera.width, camera.height)
    )
    rays = camera.unproject(np.stack(np.meshgrid(columns, rows), axis=-1))[0].astype(np.float32)
    step = cell_px * samples
    dense = cv2.resize(rays, None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR)
    return dense[step : step + camera.height * samples, step : step + camera.width * samples]


def _resample(source: np.ndarray, column: np.ndarray, row: np.ndarray, camera: Camera, border: int) -> np.ndarray:
    view = cv2.remap(source, column, row, cv2.INTER_CUBIC, borderMode=border)
    return cv2.resize(view, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
