"""Detection of marked lines that contradict each other or the image."""

import numpy as np

from unbend.calibration import compute_bend_error_px
from unbend.camera import Camera

# In pixels at a long side of 1,000. A click is accurate to about one.
_MAX_RESIDUAL_PX = 4.0
# The marks contradict the estimate if they change its bend by this many times its 90% interval.
_MAX_INTERVAL_COUNT = 3


def find_mark_conflict(marks: list[np.ndarray], solved: Camera, estimated: Camera) -> str | None:
    """Return a warning if the `solved` camera leaves one of `marks` bent, or contradicts the `estimated` one."""
    pixel_scale = max(solved.width, solved.height) / 1000
    residuals_px = [_measure_residual_px(mark, solved) for mark in marks]
    if max(residuals_px) > _MAX_RESIDUAL_PX * pixel_scale:
        return (
            f"Marked line {np.argmax(residuals_px) + 1} is still {max(residuals_px):.0f} px from straight: no lens "
            "fits both it and the other lines. Check that its points lie on one straight edge."
        )
    if estimated.verdict == "unsure" or not estimated.uncertainty:
        return None
    change_px = compute_bend_error_px(estimated, solved)
    if change_px > _MAX_INTERVAL_COUNT * estimated.uncertainty.bend_px:
        return (
            f"The marks contradict the lines found in the photo, by about {change_px * pixel_scale:.0f} px, and "
            "override them. Check that each follows a straight edge."
        )
    return None


def _measure_residual_px(mark: np.ndarray, camera: Camera) -> float:
    """Return the range of the signed distances of the (N, 2) pixels `mark` from the best-fitting straight line."""
    rays = camera.unproject(mark)[0]
    normal = np.linalg.svd(rays, full_matrices=False)[2][-1]
    offsets = rays @ normal
    distances_px = np.linalg.norm(camera.project(rays - offsets[:, None] * normal)[0] - mark, axis=1)
    return float(np.ptp(np.sign(offsets) * distances_px))
