"""ROP's rectified image: a straight view just large enough for the whole frame, with its mask and its boundary."""

from dataclasses import replace

import cv2
import numpy as np

from unbend.camera import Brown, Camera

# Enough that finite differences give the curvature to a part in a thousand.
POINTS_PER_SIDE = 129


def compute_enclosing_view(camera: Camera) -> Camera:
    """Return the straight camera of the same size that just encloses `camera`'s field of view (under 180°)."""
    half_frame = np.array([camera.width, camera.height]) / 2
    focal_px = float((half_frame / np.abs(_rectify_frame_sides(camera)).max(axis=(0, 1))).min())
    cx, cy = half_frame - 0.5
    return replace(camera, fx=focal_px, fy=focal_px, cx=cx, cy=cy, lens=Brown(), image_circle=None)


def reproject_image(image: np.ndarray, source: Camera, target: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Resample `image` from camera `source` to camera `target`. Return it and a mask that is true where it is blank."""
    rays, has_ray = target.unproject(np.stack(np.meshgrid(range(target.width), range(target.height)), axis=-1))
    pixels, is_valid = source.project(rays)
    is_inside = ((pixels >= -0.5) & (pixels <= (source.width - 0.5, source.height - 0.5))).all(axis=-1)
    blank = ~(has_ray & is_valid & is_inside)
    x, y = cv2.split(pixels.astype(np.float32))
    resampled = cv2.remap(image, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    resampled[blank] = 0
    return resampled, blank


def compute_curvature(t: np.ndarray, f: np.ndarray) -> np.ndarray:
    """Evaluate ROP's equation 2 along a sampled curve f(t)."""
    slope = np.gradient(f, t, edge_order=2)
    return np.abs(np.gradient(slope, t, edge_order=2)) / (1 + slope**2) ** 1.5


def compute_max_curvature(camera: Camera) -> float:
    """Return ρ_max of the boundary in the enclosing view, with lengths in half diagonals."""
    scale = compute_enclosing_view(camera).fx / (np.hypot(camera.width, camera.height) / 2)
    top, bottom, left, right = scale * _rectify_frame_sides(camera)
    return float(max(compute_curvature(*side.T).max() for side in (top, bottom, left[:, ::-1], right[:, ::-1])))


def _rectify_frame_sides(camera: Camera) -> np.ndarray:
    """Return the frame's top, bottom, left and right on the plane at unit distance."""
    positions = np.linspace(0, 1, POINTS_PER_SIDE)
    rows = [np.column_stack([positions, np.full_like(positions, end)]) for end in (0, 1)]
    rays = camera.unproject(np.array([*rows, *(row[:, ::-1] for row in rows)]) * (camera.width, camera.height) - 0.5)[0]
    return rays[..., :2] / rays[..., 2:]
