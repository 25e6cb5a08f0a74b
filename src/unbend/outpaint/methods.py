"""Validation of the fill's options, without loading the fill's libraries."""

from numbers import Integral
from typing import get_args

from unbend.errors import UnbendError
from unbend.options import FillMethod

# "both": patch synthesis, guided by the generator's output.
METHODS: tuple[FillMethod, ...] = get_args(FillMethod)


def check_fill_options(method: str, seed: int) -> None:
    """Raise `UnbendError` unless `method` is in `METHODS` and `seed` is a non-negative integer."""
    if method not in METHODS:
        raise UnbendError(f"the fill's method must be one of {', '.join(METHODS)}, not {method!r}")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise UnbendError(f"seed must be a non-negative integer, not {seed!r}")
