"""The cubic kernel of both samplers: Keys's, which the mesh sampler blends with the B-spline to antialias."""

from typing import Any

import numpy as np

from unbend.runtime.kernels import compile_subroutine

_F = np.float32
KEYS_A = _F(-0.75)  # OpenCV's choice, which is a little sharper than Catmull-Rom.
_RIPPLE_GAIN = _F(2 + 1 / KEYS_A)  # It is 0 for a kernel that reproduces a linear ramp.
CUBIC_RADIUS_PX = 2
# In source pixels per output pixel. From threefold magnification on, the kernel's ripple is visible as blocks.
RIPPLE_SCALE = 1 / 3


@compile_subroutine(inline="always")
def compute_cubic_weights(t: Any) -> Any:
    """Return the weights of four taps for a position that is a fraction `t` of a pixel past the second."""
    s = _F(1) - t
    first, last = KEYS_A * t * s * s, KEYS_A * t * t * s
    second = s * s * (_F(1) + _F(2) * t) - last
    return first, second, _F(1) - first - second - last, last


@compile_subroutine(inline="always")
def compute_smoothed_weights(t: Any, smoothing: Any) -> Any:
    """Return `compute_cubic_weights(t)` at `smoothing` 0, the B-spline's weights at 1, and a linear blend between."""
    keys_first, _, _, keys_last = compute_cubic_weights(t)
    s, sharpness, sixth = _F(1) - t, _F(1) - smoothing, smoothing * _F(1 / 6)
    keys_first, keys_last = sharpness * keys_first, sharpness * keys_last
    first, last = keys_first + (sixth * s) * (s * s), keys_last + (sixth * t) * (t * t)
    # The inner weights follow from the outer ones, in fewer operations than a blend of their own.
    imbalance = _RIPPLE_GAIN * (keys_first - keys_last)
    return first, s + imbalance + last - _F(2) * first, t - imbalance + first - _F(2) * last, last


def compute_ripple(t: Any) -> Any:
    """Return by how many pixels the kernel displaces a linear ramp at fraction `t`, a float32 or an array of them.

    Subtracting it from the position leaves under 0.02 px.
    """
    offset = t - _F(0.5)
    ripple = offset * offset
    ripple -= _F(0.25)
    ripple *= offset
    return ripple
