"""Fast image resizing."""

import cv2
import numpy as np


def resize_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return `image`, (H, W) or (H, W, C), resized to `width` x `height` pixels.

    It is halved first where possible, which is several times faster than one area resize by a fractional factor.
    """
    while image.shape[0] % 2 == image.shape[1] % 2 == 0 and image.shape[1] >= 2 * width and len(image) >= 2 * height:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_AREA)
    is_shrinking = width <= image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if is_shrinking else cv2.INTER_CUBIC)


def downscale_image(image: np.ndarray, long_side_px: int) -> np.ndarray:
    """Return `image` downscaled to a long side of `long_side_px`, or `image` itself if it is no larger."""
    scale = long_side_px / max(image.shape[:2])
    if scale >= 1:
        return image
    return resize_image(image, max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale)))
