"""The low-pass filter that keeps a patch from aliasing where the warp minifies it."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from unbend.remap.cubic import CUBIC_RADIUS_PX

# Lanczos lobes. Two are as sharp as an editor's bicubic reduction, and ring less than three.
LOBES = 2
# Footprints are rounded to this many source pixels, so that tiles share kernels and a scale near 1 needs none.
FOOTPRINT_STEP = 0.1
# Block averaging comes first, and leaves at least this reduction to the kernel, which suppresses its aliasing.
KERNEL_REDUCTION = 3
# A footprint is filtered along rows and columns, which is faster, while its shear is under this fraction of its size.
MAX_SHEAR = 0.12


def compute_footprints(per_column: np.ndarray, per_row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the source footprints of output pixels, given (2, ...) source steps per output column and per row.

    The first result is (3, ...): xx, xy and yy of the symmetric matrix with the Jacobian's singular values, each
    clamped to at least one source pixel. The second is the smaller singular value before clamping.
    """
    xx, xy, yy = (
        per_column[0] ** 2 + per_row[0] ** 2,
        per_column[0] * per_column[1] + per_row[0] * per_row[1],
        per_column[1] ** 2 + per_row[1] ** 2,
    )
    mean, deviation = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    min_scale = np.sqrt(np.maximum(mean - deviation, 0))
    major, minor = np.sqrt(np.maximum(mean + deviation, 1)), np.maximum(min_scale, 1)
    size, anisotropy = (major + minor) / 2, (major - minor) / 2 / np.maximum(deviation, 1e-12)
    return np.stack([size + anisotropy * (xx - yy) / 2, anisotropy * xy, size - anisotropy * (xx - yy) / 2]), min_scale


@dataclass(frozen=True, eq=False)
class Prefilter:
    """Averages `block` (x, y) pixels into one, then convolves with no kernel, a full one, or a row and a column."""

    block: tuple[int, int]
    kernels: tuple[np.ndarray, ...]
    radius_px: np.ndarray

    def apply(self, patch: np.ndarray) -> np.ndarray:
        """Return the filtered patch: smaller by `block`, with the same top-left corner."""
        if self.block != (1, 1):
            patch = _average_blocks(patch, *self.block)
        if len(self.kernels) == 2:
            return cv2.sepFilter2D(patch, -1, self.kernels[0], self.kernels[1], borderType=cv2.BORDER_REPLICATE)
        if self.kernels:
            return cv2.filter2D(patch, -1, self.kernels[0], borderType=cv2.BORDER_REPLICATE)
        return patch


def get_prefilter(xx: float, xy: float, yy: float) -> Prefilter:
    """Return the filter for a footprint from `compute_footprints`."""
    return _design_prefilter(*(round(term / FOOTPRINT_STEP) * FOOTPRINT_STEP for term in (xx, xy, yy)))


@lru_cache(maxsize=4096)
def _design_prefilter(xx: float, xy: float, yy: float) -> Prefilter:
    """Build a Lanczos kernel scaled to the footprint. For a single pixel it is the identity."""
    # The kernel stays a few pixels wide even for a very anisotropic footprint, at the cost of blur across it.
    extent = np.array([max(xx - abs(xy), xx / 3), max(yy - abs(xy), yy / 3)])
    block = np.maximum(extent // KERNEL_REDUCTION, 1).astype(int)
    footprint = np.array([[xx, xy], [xy, yy]]) / block[:, None]
    is_separable = abs(xy) <= MAX_SHEAR * min(xx, yy)
    if is_separable:
        footprint = np.diag(np.hypot(*footprint.T))
    else:
        axes, scales, _ = np.linalg.svd(footprint)
        footprint = axes * np.maximum(scales, 1) @ axes.T
    # Taps in the last quarter pixel of the window have weights below 0.01.
    radii = (LOBES * np.hypot(*footprint.T) - 0.25).astype(int)
    offsets = np.mgrid[-radii[0] : radii[0] + 1, -radii[1] : radii[1] + 1].T @ np.linalg.inv(footprint).T
    kernel = (np.sinc(offsets) * np.sinc(offsets / LOBES) * (np.abs(offsets) < LOBES)).prod(axis=-1)
    kernel = (kernel / kernel.sum()).astype(np.float32)
    if kernel.max() > 0.999:
        return Prefilter((int(block[0]), int(block[1])), (), CUBIC_RADIUS_PX * block)
    kernels = (kernel.sum(axis=0), kernel.sum(axis=1)) if is_separable else (kernel,)
    return Prefilter((int(block[0]), int(block[1])), kernels, (radii + CUBIC_RADIUS_PX + (block > 1)) * block)


def _average_blocks(patch: np.ndarray, block_width: int, block_height: int) -> np.ndarray:
    height, width = patch.shape[:2]
    patch = cv2.copyMakeBorder(patch, 0, -height % block_height, 0, -width % block_width, cv2.BORDER_REPLICATE)
    size = patch.shape[1] // block_width, patch.shape[0] // block_height
    return cv2.resize(patch, size, interpolation=cv2.INTER_AREA)
