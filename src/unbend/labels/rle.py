"""COCO's run-length encoding: the alternating run lengths of 0 and 1 in column-major order, as a list or a string."""

import numpy as np

from unbend.errors import UnbendError

# The string has 5 bits a character, the low ones first. From the fourth run on, it stores the difference to the run
# before the previous one.
_FIRST_CHARACTER, _CONTINUATION_BIT, _SIGN_BIT, _VALUE_MASK = 48, 0x20, 0x10, 0x1F
_MAX_SHIFT = 60


def parse_counts(counts: object, size: tuple[int, int]) -> list[int]:
    """Return the run lengths in `counts`, a list or a compressed string, for a mask of `size` (width, height)."""
    runs = _decompress_counts(counts) if isinstance(counts, str) else counts
    if not (isinstance(runs, list) and all(type(run) in (int, float) and run >= 0 and run % 1 == 0 for run in runs)):
        raise UnbendError("the RLE 'counts' must be a list of non-negative integers or a compressed string")
    if sum(runs) != size[0] * size[1]:
        raise UnbendError(f"the RLE 'counts' total {sum(runs)} pixels, but its 'size' is {size[0]}x{size[1]}")
    return list(map(int, runs))


def decode_runs(runs: list[int], size: tuple[int, int]) -> np.ndarray:
    """Return the (height, width) boolean mask of `runs`."""
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size).T


def encode_runs(mask: np.ndarray) -> list[int]:
    """Return the run lengths of the (height, width) boolean `mask`."""
    values = mask.ravel(order="F")
    return np.diff([0, *np.flatnonzero(np.diff(values, prepend=False)), len(values)]).tolist()


def compress_counts(runs: list[int]) -> str:
    characters = bytearray()
    for index, run in enumerate(runs):
        value, has_more = run - runs[index - 2] if index > 2 else run, True
        while has_more:
            bits, value = value & _VALUE_MASK, value >> 5
            has_more = value != (-1 if bits & _SIGN_BIT else 0)
            characters.append(_FIRST_CHARACTER + bits + _CONTINUATION_BIT * has_more)
    return characters.decode()


def _decompress_counts(text: str) -> list[int] | None:
    runs: list[int] = []
    value = shift = 0
    for character in text:
        if not 0 <= (bits := ord(character) - _FIRST_CHARACTER) < 2 * _CONTINUATION_BIT or shift > _MAX_SHIFT:
            return None
        value, shift = value | (bits & _VALUE_MASK) << shift, shift + 5
        if not bits & _CONTINUATION_BIT:
            value -= (1 << shift) * bool(bits & _SIGN_BIT)
            runs.append(value + runs[-2] if len(runs) > 2 else value)
            value = shift = 0
    return runs
