"""The options for reading a clip. This module does not import PyAV."""

from dataclasses import dataclass
from fractions import Fraction

from unbend.errors import UnbendError

_MIN_FRAME_RATE, _MAX_FRAME_RATE = Fraction(1, 100), 1000


@dataclass(frozen=True)
class Decoding:
    """Decoder options. `frame_rate` (frames/s) applies to elementary streams. `salvage` reads up to the first error."""

    frame_rate: Fraction | None = None
    salvage: bool = False


def parse_frame_rate(value: str | float | Fraction | None) -> Fraction | None:
    """Return `value`, a number or a ratio such as "30000/1001", in frames/s. None stays None."""
    if value is None:
        return None
    try:
        rate = Fraction(str(value)).limit_denominator(10_000)
    except ValueError, ZeroDivisionError:
        rate = Fraction(0)
    if not _MIN_FRAME_RATE <= rate <= _MAX_FRAME_RATE:
        raise UnbendError(f"frame rate must be a number or ratio from 0.01 to {_MAX_FRAME_RATE}, not {value!r}")
    return rate
