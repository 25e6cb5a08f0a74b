"""Random filling masks of every kind that unbend makes. True is blank."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from unbend.rectify import Framing, choose_view
from unbend.training.data.cameras import draw_random_camera
from unbend.training.data.paper_cameras import draw_rop_camera
from unbend.training.data.rectified import compute_enclosing_view, reproject_image

# A smaller mask gives too little training signal, and a larger one too little context.
BLANK_FRACTIONS = (0.03, 0.6)
# `--extend` past about a third of a side is mostly unconstrained by the image.
MAX_BAND_FRACTION = 0.2


def draw_rop_border(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Draw the paper's mask: a centred lens, rectified without cropping."""
    camera = draw_rop_camera(rng, width, height)
    return reproject_image(np.zeros((height, width), np.uint8), camera, compute_enclosing_view(camera))[1]


def draw_lens_border(
    rng: np.random.Generator, width: int, height: int, *, lenses: dict[str, float], level: bool = False
) -> np.ndarray:
    """Draw the mask that `fix` leaves blank for an off-centre lens from `lenses`."""
    framing = Framing("whole" if rng.random() < 0.5 else "auto", size=(width, height), level=level)
    view = choose_view(draw_random_camera(rng, width, height, lenses), None, framing)
    return ~view.to_source(np.stack(np.meshgrid(range(width), range(height)), axis=-1))[1]


def draw_bands(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Draw an `--extend` mask around a full or rectified image.

    A manually enlarged canvas has bands on some sides only.
    """
    is_uniform = rng.random() < 0.6
    fractions = rng.uniform(0.02, MAX_BAND_FRACTION, 1 if is_uniform else 4) * (
        is_uniform or 1.5 * (rng.random(4) < 0.5)
    )
    top, bottom, left, right = np.round(fractions * (height, height, width, width)).astype(int)
    inner_size = (width - left - right, height - top - bottom)
    blank = draw_rop_border(rng, *inner_size) if rng.random() < 0.3 else np.zeros(inner_size[::-1], bool)
    return np.pad(blank, ((top, bottom), (left, right)), constant_values=True)


def draw_holes(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Draw brush strokes, as in a mask for `fill`."""
    blank = np.zeros((height, width), np.uint8)
    for _ in range(rng.integers(1, 5)):
        path = rng.random(2) + rng.normal(0, 0.12, (rng.integers(2, 6), 2)).cumsum(axis=0)
        thickness = 1 + round(rng.uniform(0.02, 0.25) * min(width, height))
        cv2.polylines(blank, [(path * (width, height)).astype(np.int32)], False, (1,), thickness)
    return blank.view(bool)


# Each kind's sampling function and probability.
BORDER_KINDS: dict[str, tuple[Callable[[np.random.Generator, int, int], np.ndarray], float]] = {
    "rop": (draw_rop_border, 0.35),
    "wide": (partial(draw_lens_border, lenses={"board": 0.3, "wide": 0.7}), 0.27),
    "circular": (partial(draw_lens_border, lenses={"circular": 1}), 0.08),
    "levelled": (partial(draw_lens_border, lenses={"straight": 0.4, "board": 0.2, "wide": 0.4}, level=True), 0.1),
    "bands": (draw_bands, 0.15),
    "holes": (draw_holes, 0.05),
}


def draw_random_border(rng: np.random.Generator, width: int, height: int) -> tuple[str, np.ndarray]:
    """Return a random key of BORDER_KINDS and a (height, width) mask of that kind."""
    kind = list(BORDER_KINDS)[
        rng.choice(len(BORDER_KINDS), p=[probability for _, probability in BORDER_KINDS.values()])
    ]
    while True:
        blank = BORDER_KINDS[kind][0](rng, width, height)
        if BLANK_FRACTIONS[0] <= blank.mean() <= BLANK_FRACTIONS[1]:
            return kind, blank
