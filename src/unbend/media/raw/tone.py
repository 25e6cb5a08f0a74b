"""The exposure and tone curve that turn linear sensor values into an sRGB image."""

import numpy as np

from unbend.runtime.threads import run_parallel

# Cameras meter about a stop below their JPEGs' brightness, to leave headroom for highlights.
_MIN_GAIN = 2**0.7
# A frame without highlights is brightened until this quantile reaches the target, up to a gain that keeps night dark.
_MAX_GAIN, _HIGHLIGHT_QUANTILE, _HIGHLIGHT_TARGET = 2**2.5, 0.99, 0.9
_MID_GREY, _CONTRAST = 0.18, 1.15  # The slope in log space. Scene-linear tones look flat on a display.
_KNEE = 0.4  # In linear output. Above it, highlights are compressed instead of clipped.
_FULL_SCALE = 65535
_STRIP_ROW_COUNT = 64


def apply_tone_curve(linear: np.ndarray, white_level: float) -> np.ndarray:
    """Return (H, W, C) uint16 samples with the sRGB transfer function, for the uint16 `linear` samples.

    `white_level` is the fraction of full scale that is nominal white. Brighter samples stay distinct.
    """
    step = max(1, min(linear.shape[:2]) // 256)
    highlight = np.quantile(linear[::step, ::step].max(axis=2), _HIGHLIGHT_QUANTILE) / _FULL_SCALE / white_level
    gain = np.clip(_HIGHLIGHT_TARGET / max(highlight, 1e-6), _MIN_GAIN, _MAX_GAIN)
    table = _build_lookup_table(max(gain / white_level, 1))
    encoded = np.empty(linear.shape, np.uint16)
    strips = [slice(top, top + _STRIP_ROW_COUNT) for top in range(0, len(linear), _STRIP_ROW_COUNT)]
    run_parallel(lambda rows: table.take(linear[rows], out=encoded[rows], mode="clip"), strips)
    return encoded


def _build_lookup_table(gain: float) -> np.ndarray:
    """The shoulder is a hyperbola with slope 1 at `_KNEE` that maps the largest input to 1."""
    exposed = _MID_GREY * np.linspace(0, gain / _MID_GREY, _FULL_SCALE + 1) ** _CONTRAST
    excess = np.maximum(exposed - _KNEE, 0)
    light = exposed - excess + excess / (1 + excess * (1 / (1 - _KNEE) - 1 / (exposed[-1] - _KNEE)))
    encoded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(encoded * _FULL_SCALE).astype(np.uint16)
