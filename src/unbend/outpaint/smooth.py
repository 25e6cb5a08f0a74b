"""Smooth extrapolation by membrane (Laplace) interpolation."""

import cv2
import numpy as np

from unbend.outpaint.weighted_image import WeightedImage, divide_by_weights, multiply_pixels, upsample_image

RELAXATION_COUNT = 3  # Enough to hide the coarser level's blocks.
COVERAGE_GAIN = 2  # Downsampling halves a line's coverage, but must not weaken it as a constraint.
GRADIENT_SIGMA_PX = 2.5  # Wide enough to distinguish an edge from a uniform gradient.


def interpolate_membrane(image: WeightedImage) -> np.ndarray:
    """Return the (H, W, C) values of `image` with missing pixels interpolated by coarse-to-fine relaxation."""
    if image.coverage.min() == 1 or image.coverage.size == 1:
        return image.values
    shape = image.values.shape
    fixed = multiply_pixels(image.values, image.coverage)
    free_weights = multiply_pixels(np.ones_like(fixed), 1 - image.coverage)
    half = image.downsample()
    coarse = interpolate_membrane(WeightedImage(half.values, np.minimum(COVERAGE_GAIN * half.coverage, 1)))
    membrane = fixed + free_weights * upsample_image(coarse, shape)
    for _ in range(RELAXATION_COUNT):
        membrane = fixed + free_weights * cv2.blur(membrane, (3, 3), borderType=cv2.BORDER_REPLICATE).reshape(shape)
    return membrane


def extrapolate_gradients(image: WeightedImage) -> np.ndarray:
    """Return the (H, W, C) term to add to the membrane so that uniform gradients, such as a sky's, continue.

    The membrane averages known values v(p). With this term it averages v(p) + gradient(p) · (x - p).
    """
    interior = cv2.erode((image.coverage > 0.9).astype(np.float32), np.ones((3, 3), np.uint8))
    local_weights = cv2.GaussianBlur(interior, (0, 0), GRADIENT_SIGMA_PX)

    def compute_local_mean(values: np.ndarray) -> np.ndarray:
        return divide_by_weights(
            cv2.GaussianBlur(multiply_pixels(values, interior), (0, 0), GRADIENT_SIGMA_PX), local_weights
        )

    def interpolate_missing(values: np.ndarray) -> np.ndarray:
        return interpolate_membrane(WeightedImage(values, image.coverage))

    gradients = [cv2.Scharr(image.values, -1, x_order, 1 - x_order, scale=1 / 32) for x_order in (0, 1)]
    dy, dx = map(compute_local_mean, gradients)
    mean_square = compute_local_mean(gradients[0] ** 2 + gradients[1] ** 2).sum(axis=2)
    uniformity = (dy**2 + dx**2).sum(axis=2) / (mean_square + 1e-12)
    dy, dx = multiply_pixels(dy, uniformity**4), multiply_pixels(dx, uniformity**4)
    coordinates: np.ndarray = np.indices(interior.shape, np.float32)
    y, x = coordinates
    return (
        multiply_pixels(interpolate_missing(dy), y)
        + multiply_pixels(interpolate_missing(dx), x)
        - interpolate_missing(multiply_pixels(dy, y) + multiply_pixels(dx, x))
    )
