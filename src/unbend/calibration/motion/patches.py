"""Align the patches of an anchor frame to a later frame, which removes the drift of frame-to-frame optical flow."""

import cv2
import numpy as np

PATCH_RADIUS_PX = 7
ITERATION_COUNT = 4
# An occluded or mismatched patch correlates less than this with its template.
MIN_CORRELATION = 0.8
# Interpolation and compression move even a perfect corner by this much.
MIN_STD_PX = 0.05
# In 8-bit levels. A codec copies faint texture between frames, which leaves no residual but moves it inaccurately.
MIN_NOISE_LEVELS = 2.0
# Neighbouring pixels' errors are correlated, so about this many count as one independent sample.
NOISE_AREA_PX = 6.0
# A codec slides texture along a strong edge, so the variance along it grows by this fraction of the anisotropy.
EDGE_SLIDING = 0.2
# The standard deviations of the update of a warp's linear terms and offset, which regularise a patch with one corner.
LINEAR_STD, OFFSET_STD_PX = 0.05, 2.0

# The (3, P) homogeneous coordinates of a patch's pixels, relative to its centre.
_GRID = np.vstack(
    [
        np.indices((2 * PATCH_RADIUS_PX + 1,) * 2)[::-1].reshape(2, -1) - PATCH_RADIUS_PX,
        np.ones((2 * PATCH_RADIUS_PX + 1) ** 2),
    ]
).astype(np.float32)


class Templates:
    """The patches around (N, 2) `corners` of an 8-bit `image`, for inverse compositional affine alignment."""

    def __init__(self, image: np.ndarray, corners: np.ndarray) -> None:
        self.warps = np.tile(np.eye(2, 3, dtype=np.float32), (len(corners), 1, 1))
        self.warps[..., 2] = corners
        smoothed = _smooth_image(image)
        self._patches, norms = _normalise_patches(_sample_patches(smoothed, self.warps))
        self._min_variances = np.square(MIN_NOISE_LEVELS / norms[:, 0])
        gradients = np.stack(
            [
                _sample_patches(cv2.Scharr(smoothed, cv2.CV_32F, *orders, scale=1 / 32), self.warps) / norms
                for orders in ((1, 0), (0, 1))
            ],
            axis=1,
        )
        jacobians = (gradients[:, :, None] * _GRID).reshape(len(corners), 6, -1)
        # Brightness and contrast are free, so their directions carry no information.
        jacobians -= jacobians.mean(axis=2, keepdims=True)
        jacobians -= (jacobians @ self._patches[..., None]) * self._patches[:, None]
        # The regulariser is relative to the residual variance of a patch that correlates at 0.99.
        variance = 0.02 * NOISE_AREA_PX / _GRID.shape[1]
        precisions = variance / np.square([LINEAR_STD, LINEAR_STD, OFFSET_STD_PX] * 2, dtype=np.float32)
        covariances = np.linalg.inv(jacobians @ jacobians.mT + np.diag(precisions))
        self._solvers, offset_covariances = covariances @ jacobians, covariances[:, 2::3, 2::3]
        across_edge = np.linalg.eigvalsh(offset_covariances)[:, :1, None]
        self._offset_covariances = offset_covariances @ (
            (1 - EDGE_SLIDING) * np.eye(2) + EDGE_SLIDING * offset_covariances / across_edge
        )

    def align_patches(
        self, image: np.ndarray, indices: np.ndarray, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Align the (M,) templates at `indices` to `image`, starting from (M, 2) `points` and their previous warps.

        Returns:
            The (M, 2) positions, and (M, 2, 2) matrices that whiten their errors, which are zero for a failed match.
        """
        smoothed, warps = _smooth_image(image), self.warps[indices]
        warps[..., 2] = points
        templates, solvers = self._patches[indices], self._solvers[indices]
        for _ in range(ITERATION_COUNT):
            errors = _normalise_patches(_sample_patches(smoothed, warps))[0] - templates
            warps -= warps[..., :2] @ (solvers @ errors[..., None]).reshape(-1, 2, 3)
        squared_errors = np.square(errors).sum(axis=1)
        extents = PATCH_RADIUS_PX * np.abs(warps[..., :2]).sum(axis=2)
        is_inside = ((warps[..., 2] >= extents) & (warps[..., 2] + extents <= np.subtract(image.shape[::-1], 1))).all(1)
        is_matched = is_inside & (1 - squared_errors / 2 > MIN_CORRELATION)
        self.warps[indices] = warps
        linear = warps[..., :2].astype(float)
        variances = NOISE_AREA_PX * (squared_errors / _GRID.shape[1] + self._min_variances[indices])[:, None, None]
        covariances = variances * linear @ self._offset_covariances[indices] @ linear.mT + MIN_STD_PX**2 * np.eye(2)
        whitening = np.zeros_like(covariances)
        whitening[is_matched] = np.linalg.inv(np.linalg.cholesky(covariances[is_matched]))
        return warps[..., 2], whitening


def _smooth_image(image: np.ndarray) -> np.ndarray:
    """Return the float32 `image` without the frequencies that bilinear interpolation shifts."""
    return cv2.GaussianBlur(image.astype(np.float32), (3, 3), 0.7)


def _sample_patches(image: np.ndarray, warps: np.ndarray) -> np.ndarray:
    x, y = warps.swapaxes(0, 1) @ _GRID
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _normalise_patches(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, P) `patches` with zero mean and unit norm, and their (N, 1) norms."""
    centred = patches - patches.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(centred, axis=1, keepdims=True) + 1e-3
    return centred / norms, norms
