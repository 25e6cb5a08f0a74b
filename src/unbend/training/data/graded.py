"""ROP's test set (section 4.2): photos with curved borders in three classes, by blank fraction."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from unbend.training.data.borders import draw_rop_border
from unbend.training.data.sources import Sources

# The paper gives no ranges. These run from an action camera's border to that of a 130° lens, rectified whole.
BLANK_FRACTIONS = {"easy": (0.10, 0.20), "moderate": (0.20, 0.30), "hard": (0.30, 0.42)}
MASKS_PER_GRADE = 48  # Finding a mask costs as much as filling it, so photos share them.


@dataclass(frozen=True)
class Case:
    """`truth` is 8-bit RGB. `blank` is shared: do not change it."""

    grade: str
    truth: np.ndarray
    blank: np.ndarray

    @property
    def blanked(self) -> np.ndarray:
        return self.truth * ~self.blank[..., None]


def make_graded_case(truth: np.ndarray, index: int, seed: int = 0) -> Case:
    """Return the test case for (H, W, 3) 8-bit RGB `truth`. Consecutive values of `index` cycle through the classes."""
    cycle_index, grade = index // len(BLANK_FRACTIONS), list(BLANK_FRACTIONS)[index % len(BLANK_FRACTIONS)]
    return Case(
        grade, truth, _get_cached_border(grade, cycle_index % MASKS_PER_GRADE, seed, truth.shape[1], truth.shape[0])
    )


def graded_cases(photos: Sources, count: int = 1000, seed: int = 0, side_px: int = 256) -> Iterator[Case]:
    """Yield a case for the central square of each of the first `count` `photos`, resized to `side_px`."""
    for index, source in enumerate(photos.items[:count]):
        photo = source.load()
        side = min(photo.shape[:2])
        top, left = ((length - side) // 2 for length in photo.shape[:2])
        interpolation = cv2.INTER_AREA if side > side_px else cv2.INTER_CUBIC
        square = cv2.resize(photo[top : top + side, left : left + side], (side_px,) * 2, interpolation=interpolation)
        yield make_graded_case(square, index, seed)


@lru_cache(MASKS_PER_GRADE * len(BLANK_FRACTIONS))
def _get_cached_border(grade: str, mask_index: int, seed: int, width: int, height: int) -> np.ndarray:
    minimum, maximum = BLANK_FRACTIONS[grade]
    rng = np.random.default_rng([seed, mask_index])
    while True:
        if minimum <= (blank := draw_rop_border(rng, width, height)).mean() < maximum:
            return blank
