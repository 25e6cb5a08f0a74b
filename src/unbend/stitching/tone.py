"""The tone curve that equalises two lenses' exposure."""

from typing import Any

import numpy as np

UNIT_WEIGHT = 1 << 14  # A weight of 1, in the blend's fixed point.


def apply_gain(value: Any, gain: Any, inverse_range: Any) -> Any:
    """Return `value` times `gain`, except that clipped highlights, at 1 / `inverse_range`, do not turn grey."""
    square = (value * inverse_range) * (value * inverse_range)
    fourth_power = square * square
    eighth_power = fourth_power * fourth_power
    return value * (gain + max(np.float32(1) - gain, np.float32(0)) * eighth_power * eighth_power)


def pack_levels(
    dtype: Any, *, gain: float = 1, offset: float = 0, black: float = 0, white: float = np.inf, bit_depth: int = 0
) -> np.ndarray:
    """Return the parameters of `blend_planes` for samples of `dtype`, of which `bit_depth` bits are used (0 for all).

    The front lens, relative to `black`, is multiplied by `gain` and raised by `offset`; the back lens, the inverse.
    """
    if np.issubdtype(dtype, np.floating):
        limit = np.finfo(np.float32).max
        return np.array([gain, offset, black, 0, 0, -limit, limit], np.float32)
    high = (1 << bit_depth) - 1 if bit_depth else np.iinfo(dtype).max
    return np.array([gain, offset, black, 1 / (white - black), 0.5, 0, high], np.float32)
