"""The band that both lenses see, unrolled into strips, and sub-pixel matches within it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from unbend.camera.dual_fisheye import DualFisheye
from unbend.camera.seam import compute_seam_rays

# Matches are measured in cells of this many degrees of azimuth and latitude, up to 12° on either side of 90°.
CELL_COUNTS = (6, 64)
CELL_HEIGHT_RATIO = 0.75
RING_LENGTH_CELLS = 4
MIN_CELL_COVERAGE, MIN_CORRELATION = 0.15, 0.55
# In strip pixels. A match is no better than the floor, and one Lucas-Kanade step measures no more than the limit.
ERROR_FLOOR_PX, MAX_FLOW_PX = 0.08, 2.5
CORRELATED_PIXEL_COUNT = 8  # The area of the smoothing kernel, within which errors are not independent.
NOISE_LEVEL = 0.004  # Of the log intensity.


@dataclass(frozen=True, eq=False)
class Strips:
    """A grid over the overlap: columns are azimuths from 0, and rows are latitudes about 0, `step` radians apart.

    `pixels` is (2 lenses, rows, columns, 2). `distances_px` is (2, rows, columns), and negative outside a lens's image.
    """

    step: float
    latitudes: np.ndarray
    pixels: np.ndarray
    distances_px: np.ndarray

    @classmethod
    def from_rig(cls, rig: DualFisheye, column_count: int, row_count: int) -> Strips:
        step = 2 * np.pi / column_count
        latitudes = (np.arange(row_count) - (row_count - 1) / 2) * step
        rays = compute_seam_rays(np.arange(column_count) * step, latitudes[:, None])
        pixels, distances_px = zip(rig.trace(rays, 0), rig.trace(rays, 1), strict=True)
        return cls(step, latitudes, np.array(pixels, np.float32), np.array(distances_px))

    @property
    def is_shared(self) -> np.ndarray:
        """The (rows, columns) mask of directions that both lenses see."""
        return (self.distances_px > 0).all(axis=0)

    def sample(self, image: np.ndarray) -> np.ndarray:
        """Return the (2, rows, columns, ...) float32 strips of an (H, W, ...) `image`."""
        return np.array([cv2.remap(image, pixels, None, cv2.INTER_LINEAR) for pixels in self.pixels], np.float32)


@dataclass(frozen=True, eq=False)
class Matches:
    """N pairs of pixels that show one point.

    Attributes:
        pixels: (2 lenses, N, 2).
        whitening: (N, 2, 2), which maps an error in the back lens's pixels to standard deviations. A match on an edge
            constrains one direction only.
        correlation: Of the strips' detail, over the whole overlap.
    """

    pixels: np.ndarray
    whitening: np.ndarray
    correlation: float


def blur_strip(values: np.ndarray, sigma_px: float) -> np.ndarray:
    """Return the (rows, columns, ...) `values` blurred by a Gaussian that wraps around in azimuth."""
    margin = int(4 * sigma_px) + 1
    padded = cv2.copyMakeBorder(values.astype(np.float32), 0, 0, margin, margin, cv2.BORDER_WRAP)
    return cv2.GaussianBlur(padded, (0, 0), sigma_px)[:, margin:-margin]


def _compute_detail(strip: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the band-passed log intensity of a (rows, columns) `strip` whose white is 255, from `mask`'s pixels."""
    weighted = np.dstack([np.log(strip + 16) * mask, mask])
    fine, coarse = (blur_strip(weighted, sigma_px) for sigma_px in (0.8, 4))
    detail = fine[..., 0] / (fine[..., 1] + 1e-6) - coarse[..., 0] / (coarse[..., 1] + 1e-6)
    # The fade and the reflections at an image circle run along the rows, and belong to one lens only.
    weighted = np.dstack([detail * mask, mask])
    width = RING_LENGTH_CELLS * mask.shape[1] // CELL_COUNTS[1]
    rings = cv2.blur(np.pad(weighted, [(0, 0), (width, width), (0, 0)], "wrap"), (width | 1, 1))[:, width:-width]
    return detail - rings[..., 0] / (rings[..., 1] + 1e-3)


def match_overlap(greys: Sequence[np.ndarray], rig: DualFisheye, cell_height_px: int) -> Matches:
    """Measure the residual shift between the lenses of `rig` in each cell of each of the (H, W) frames `greys`.

    `cell_height_px`, a multiple of 3, sets the resolution. The frames must be blurred to suit it.
    """
    cell_width_px = round(cell_height_px / CELL_HEIGHT_RATIO)
    strips = Strips.from_rig(rig, CELL_COUNTS[1] * cell_width_px, CELL_COUNTS[0] * cell_height_px)
    mask = strips.is_shared
    inner = cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)).astype(np.float32)

    def sum_cells(values: np.ndarray) -> np.ndarray:
        cells = (values * inner).reshape(CELL_COUNTS[0], cell_height_px, CELL_COUNTS[1], cell_width_px)
        return cells.sum(axis=(1, 3), dtype=float).ravel()

    counts = sum_cells(inner) + 1e-6
    centres = np.column_stack([sum_cells(axis) for axis in np.indices(mask.shape)[::-1]]) / counts[:, None]
    centres = centres * strips.step + (0, strips.latitudes[0])
    pixels, whitening, correlations = [], [], []
    for grey in greys:
        front, back = (_compute_detail(strip, mask) for strip in strips.sample(grey))
        # Equal contrast, since one lens may be softer or have more flare.
        energies = [blur_strip(detail**2 * mask, 6) + NOISE_LEVEL**2 for detail in (front, back)]
        ratio = (energies[1] / energies[0]) ** 0.25
        front, back = front * ratio, back / ratio
        gradients, error = np.gradient((front + back) / 2)[::-1], front - back
        hessians = np.array([[sum_cells(first * second) for first in gradients] for second in gradients]).T
        hessians += (1e-3 * np.trace(hessians, axis1=1, axis2=2)[:, None, None] + 1e-9) * np.eye(2)
        projections = np.column_stack([sum_cells(gradient * error) for gradient in gradients])
        flows_px = np.linalg.solve(hessians, projections[..., None])[..., 0]
        unexplained = np.maximum(sum_cells(error**2) - (flows_px * projections).sum(axis=1), 0)
        energy = sum_cells(front**2 + back**2) + 2 * counts * NOISE_LEVEL**2
        explained = sum_cells(front**2 + back**2) - unexplained
        is_kept = (explained > MIN_CORRELATION * energy) & (np.hypot(*flows_px.T) < MAX_FLOW_PX)
        is_kept &= counts > MIN_CELL_COVERAGE * cell_width_px * cell_height_px
        variances = CORRELATED_PIXEL_COUNT * (unexplained / counts + NOISE_LEVEL**2)
        covariances = np.linalg.inv(hessians) * variances[:, None, None] + ERROR_FLOOR_PX**2 * np.eye(2)
        angles = centres[is_kept], (centres + flows_px * strips.step)[is_kept]
        pixels.append([rig.trace(compute_seam_rays(*angles[index].T), index)[0] for index in (0, 1)])
        stepped = [rig.trace(compute_seam_rays(*(angles[1] + step).T), 1)[0] for step in strips.step * np.eye(2)]
        to_source = np.stack(stepped, axis=-1) - pixels[-1][1][..., None]
        whitening.append(np.linalg.inv(to_source @ np.linalg.cholesky(covariances[is_kept])))
        normaliser = inner / np.sqrt(energies[0] * energies[1])
        correlations.append(2 * np.vdot(front * back, normaliser) / (np.vdot(front**2 + back**2, normaliser) + 1e-6))
    return Matches(np.concatenate(pixels, axis=1), np.concatenate(whitening), float(np.mean(correlations)))
