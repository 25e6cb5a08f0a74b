"""Resampling and filtering of images in which only some pixels are known."""

from dataclasses import dataclass

import cv2
import numpy as np

from unbend.runtime.kernels import compile_kernel
from unbend.runtime.threads import run_parallel

BAND_ROW_COUNT = 256  # Rows of the working image per task, in the steps that run in parallel at full resolution.


@dataclass(frozen=True)
class WeightedImage:
    """Float32 `values` (H, W, C), in which each pixel is the mean of the known pixels of a source block."""

    values: np.ndarray
    coverage: np.ndarray  # (H, W): the known fraction of each block. Pixels outside the frame count as missing.

    def downsample(self) -> WeightedImage:
        """Return the image at half the resolution, weighted by coverage."""
        sums = downsample_image(multiply_pixels(self.values, self.coverage), cv2.BORDER_CONSTANT)
        coverage = downsample_image(self.coverage, cv2.BORDER_CONSTANT)
        return WeightedImage(divide_by_weights(sums, coverage), coverage)

    def resize(self, size: tuple[int, ...]) -> WeightedImage:
        """Return the image at `size` (width, height), weighted by coverage."""
        sums, coverage = (
            resize_per_axis(plane, size) for plane in (multiply_pixels(self.values, self.coverage), self.coverage)
        )
        return WeightedImage(divide_by_weights(sums, coverage), coverage)


def resize_per_axis(image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Resize `image` to `size` (width, height), by area along a shrinking axis and linearly along a growing one."""
    if image.ndim == 3 and image.shape[2] > 4:  # INTER_AREA supports at most 4 channels.
        return np.dstack([resize_per_axis(plane, size) for plane in cv2.split(image)])
    downsampled = cv2.resize(image, np.minimum(image.shape[1::-1], size).tolist(), interpolation=cv2.INTER_AREA)
    return cv2.resize(downsampled, size).reshape(size[::-1] + image.shape[2:])


def multiply_pixels(image: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return the (H, W, C) `image` as float32, with each pixel multiplied by its entry in the (H, W) `factors`."""
    scaled = np.array(image, np.float32, order="C")
    _multiply_in_place(scaled, np.require(factors, np.float32, ["C", "W"]))
    return scaled


@compile_kernel()
def _multiply_in_place(image: np.ndarray, factors: np.ndarray) -> None:
    """Multiply in a loop, which is several times faster than broadcasting along the short channel axis."""
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            factor = factors[y, x]
            for channel in range(image.shape[2]):
                image[y, x, channel] *= factor


def divide_by_weights(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return weighted means from (H, W, C) `sums` and (H, W) `weights`; zero where the weight is zero."""
    return multiply_pixels(sums, 1 / np.maximum(weights, 1e-20))


def blur_weighted(image: np.ndarray, weights: np.ndarray, sigma_px: float) -> np.ndarray:
    """Return the normalised convolution of the (H, W) `image` with a Gaussian, given per-pixel `weights`."""
    sums, totals = (cv2.GaussianBlur(plane, (0, 0), sigma_px) for plane in (image * weights, weights))
    return sums / np.maximum(totals, 1e-6)


def find_nearest_known(is_known: np.ndarray, mask_size: int = 5) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's (H, W) distance to the nearest true pixel of `is_known`, and that pixel's flat index.

    `mask_size`, 3 or 5, is that of OpenCV's distance transform.
    """
    distance_px, labels = cv2.distanceTransformWithLabels(
        (~is_known).view(np.uint8), cv2.DIST_L2, mask_size, labelType=cv2.DIST_LABEL_PIXEL
    )
    return distance_px, np.flatnonzero(is_known)[labels.astype(np.intp) - 1]  # Labels are in row order, from 1.


def downsample_image(image: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    """Return the means of 2 x 2 blocks. An odd side is first padded according to the OpenCV mode `border`."""
    padded = cv2.copyMakeBorder(image, 0, image.shape[0] % 2, 0, image.shape[1] % 2, border)
    downsampled = cv2.resize(padded, (padded.shape[1] // 2, padded.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return downsampled.reshape(downsampled.shape[:2] + image.shape[2:])


def upsample_image(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return `image` interpolated to twice its size and cropped to at most `shape`."""
    upsampled = cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_LINEAR)
    return upsampled.reshape(upsampled.shape[:2] + image.shape[2:])[: shape[0], : shape[1]]


def downsample_known_pixels(pixels: np.ndarray, missing: np.ndarray, factor: int) -> tuple[WeightedImage, np.ndarray]:
    """Return `pixels` downsampled by `factor`, and the (2, C) minimum and maximum of each channel's known values.

    Non-finite pixels count as missing, so that they do not propagate.
    """
    height, width = (-(-side // factor) for side in missing.shape)
    sums = np.zeros((height, width, pixels.shape[2]), np.float32)
    counts = np.zeros((height, width), np.float32)
    bands = range(0, height, BAND_ROW_COUNT)
    value_range = np.tile(np.array([[np.inf], [-np.inf]], np.float32), (len(bands), 1, pixels.shape[2]))

    def reduce_band(first_row: int) -> None:
        rows, full_rows = (
            slice(first_row, first_row + BAND_ROW_COUNT),
            slice(first_row * factor, (first_row + BAND_ROW_COUNT) * factor),
        )
        _sum_blocks(
            pixels[full_rows],
            missing[full_rows],
            factor,
            sums[rows],
            counts[rows],
            value_range[first_row // BAND_ROW_COUNT],
        )

    run_parallel(reduce_band, bands)
    return WeightedImage(divide_by_weights(sums, counts), counts / factor**2), np.array(
        [value_range[:, 0].min(0), value_range[:, 1].max(0)]
    )


@compile_kernel()
def _sum_blocks(
    pixels: np.ndarray, missing: np.ndarray, factor: int, sums: np.ndarray, counts: np.ndarray, value_range: np.ndarray
) -> None:
    height, width, channel_count = pixels.shape
    for y in range(height):
        row = y // factor
        for column in range(counts.shape[1]):
            for x in range(column * factor, min((column + 1) * factor, width)):
                if missing[y, x]:
                    continue
                is_finite = True
                for channel in range(channel_count):
                    is_finite &= np.isfinite(pixels[y, x, channel])
                if not is_finite:
                    continue
                counts[row, column] += 1
                for channel in range(channel_count):
                    value = np.float32(pixels[y, x, channel])
                    sums[row, column, channel] += value
                    if value < value_range[0, channel]:
                        value_range[0, channel] = value
                    if value > value_range[1, channel]:
                        value_range[1, channel] = value
