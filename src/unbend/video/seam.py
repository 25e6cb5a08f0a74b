"""Blend the seam between the observed scene and a border that was generated before that part of it was visible."""

import cv2
import numpy as np

# Gaussian sigmas in cells. Offsets match the seam locally near it, and only its low frequencies further away.
BLEND_SIGMAS = (0.8, 2.5, 8.0)
# In cells per frame. A faster pan masks the seam, and offsets that adapted at its speed would flicker.
MAX_SPEED = 0.35


def update_seam_offsets(
    offsets: np.ndarray,
    frame_cells: np.ndarray,
    canvas_cells: np.ndarray,
    is_scene: np.ndarray,
    is_generated: np.ndarray,
    speed: np.ndarray,
) -> np.ndarray:
    """Return `offsets`, which are added to the `canvas_cells` of the border, one step closer to matching `frame_cells`.

    These three are (rows, columns, planes). The masks and `speed`, in cells per frame, are (rows, columns). Only
    generated cells are corrected; observed cells already match the scene.
    """
    distance = cv2.distanceTransform((~is_scene).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    is_seam = ~is_scene & (distance < 1.5)
    scene_mean = _compute_local_mean(frame_cells, is_scene, BLEND_SIGMAS[0])
    discontinuity = (scene_mean - canvas_cells) * is_generated[..., None]
    target_offsets = np.zeros_like(canvas_cells)
    for sigma in reversed(BLEND_SIGMAS):
        weight = np.exp(-0.5 * (np.maximum(distance - 1, 0) / sigma) ** 2)[..., None]
        target_offsets += weight * (_compute_local_mean(discontinuity, is_seam, sigma) - target_offsets)
    # A changing offset also flickers, so a cell converges over the time that it would take to move to the seam.
    rate = np.minimum(speed, MAX_SPEED) / np.maximum(distance, 1)
    return offsets + (target_offsets - offsets) * rate[..., None].astype(np.float32)


def _compute_local_mean(cells: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    weights = mask[..., None].astype(np.float32)
    sums, weight_sums = (
        np.atleast_3d(cv2.GaussianBlur(values, (0, 0), sigma)) for values in (cells * weights, weights)
    )
    return sums / (weight_sums + 1e-6)
