"""Narrow-range ("limited") samples, in which black is 16 and white is 235 at 8 bits (ITU-T H.273)."""

from dataclasses import replace

import numpy as np

from unbend.media.photo import Photo


def expand_narrow_range(photo: Photo) -> Photo:
    """Return the uint8 or uint16 `photo` in full range. Alpha is always full range, and is unchanged."""
    maximum = np.iinfo(photo.pixels.dtype).max
    stored_bits = maximum.bit_length()
    padding_bits = stored_bits - (photo.encoding.bit_depth or stored_bits)
    levels = (np.arange(maximum + 1) >> padding_bits << padding_bits) / (1 << stored_bits - 8)
    lookup_table = (((levels - 16) / 219).clip(0, 1) * maximum).round().astype(photo.pixels.dtype)
    expanded = replace(photo, pixels=photo.pixels.copy())
    expanded.colours[:] = lookup_table[photo.colours]
    return expanded
