"""Conversion of any bit depth and channel layout to the RGB on which the networks were trained."""

import numpy as np

from unbend.outpaint.weighted_image import WeightedImage

WHITE_PERCENTILE = 99.5  # The sun in an HDR image must not set the exposure.
GAMMA = 2.2
MIN_WHITE_LEVEL = 1 / 8  # Below this, a high-bit-depth image uses only part of its range, as 12 bits stored in 16 do.


def to_network_rgb(image: WeightedImage, dtype: np.dtype, *, is_cmyk: bool) -> np.ndarray:
    """Return (H, W, 3) RGB in 0..1 for an `image` whose samples were of `dtype`. Floats above 1 are linear light."""
    values = image.values / np.float32(1 if dtype.kind == "f" else np.iinfo(dtype).max)
    if is_cmyk:
        values = (1 - values[..., :3]) * (1 - values[..., 3:4])
    rgb = values[..., :3] if values.shape[2] >= 3 else values[..., :1].repeat(3, axis=2)
    white_level = 1 if dtype == np.uint8 else np.percentile(rgb[image.coverage > 0], WHITE_PERCENTILE)
    if dtype.kind == "f" and white_level > 1:
        rgb = (rgb.clip(0) / np.float32(white_level)) ** (1 / GAMMA)
    elif 0 < white_level < MIN_WHITE_LEVEL:
        rgb = rgb.clip(0, white_level) / np.float32(white_level)
    return np.ascontiguousarray(rgb.clip(0, 1))
