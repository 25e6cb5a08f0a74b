"""The strength of stabilisation. Photo jobs import this module, so it imports no video library."""

from numbers import Real

from unbend.errors import UnbendError

MAX_STRENGTH = 4
TIME_CONSTANT_S, MAX_ZOOM = 0.5, 1.25  # At strength 1.


def validate_strength(strength: object) -> float:
    """Return the option `stabilize` as a float: True is 1, and False and None are 0. Raises UnbendError if invalid."""
    if strength is None:
        return 0.0
    if not (isinstance(strength, Real) and 0 <= float(strength) <= MAX_STRENGTH):
        raise UnbendError(f"stabilize must be a number from 0 to {MAX_STRENGTH}, not {strength!r}")
    return float(strength)


def compute_time_constant_s(strength: float) -> float:
    """Return the smoothing's time constant. Motion at frequencies above 1 / (2π times it) is removed."""
    return TIME_CONSTANT_S * strength


def compute_max_crop(strength: float) -> float:
    """Return the largest fraction of the view's width that smoothing may remove."""
    return 1 - 1 / (1 + (MAX_ZOOM - 1) * strength)
