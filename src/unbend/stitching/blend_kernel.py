"""The inner loop that matches two lenses' exposure and blends them."""

from typing import Any

import numpy as np

from unbend.runtime.kernels import compile_kernel, compile_subroutine
from unbend.stitching.tone import UNIT_WEIGHT, apply_gain

_apply_gain = compile_subroutine(inline="always", fastmath=True)(apply_gain)


@compile_kernel(fastmath=True)
def blend_planes(front: Any, back: Any, front_weights: Any, back_weights: Any, levels: Any, target: Any) -> None:
    """Write the weighted sum of `front` and `back` to `target`. All arrays are flat.

    The weights are uint16, in `UNIT_WEIGHT`s. `levels` is the result of `tone.pack_levels`.
    """
    gain, offset, black, inverse_range, rounding, low, high = (
        levels[0], levels[1], levels[2], levels[3], levels[4], levels[5], levels[6]
    )  # fmt: skip
    inverse_gain, scale = np.float32(1) / gain, np.float32(1 / UNIT_WEIGHT)
    for index in range(len(target)):
        front_value = _apply_gain(np.float32(front[index]) - black, gain, inverse_range) + offset
        back_value = _apply_gain(np.float32(back[index]) - black, inverse_gain, inverse_range) - offset
        total = front_value * np.float32(front_weights[index]) + back_value * np.float32(back_weights[index])
        target[index] = min(max(total * scale + black + rounding, low), high)
