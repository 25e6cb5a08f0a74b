"""Batches for the outpainter."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from unbend.outpaint.sketch import build_generator_input
from unbend.outpaint.weighted_image import WeightedImage, multiply_pixels
from unbend.training.data.arcs import compute_boundary_distance
from unbend.training.data.borders import draw_random_border
from unbend.training.data.rop_samples import draw_rop_sample
from unbend.training.data.scenes import draw_scene
from unbend.training.data.views import ViewSampler
from unbend.training.task import Batch

# A mask costs more than a training step on it, so each size reuses this many masks and their flips.
MASKS_PER_SIZE = 160


@dataclass(frozen=True)
class Sample:
    """`observed` is valid where `blank` is false. Colours run from 0 to 1."""

    observed: np.ndarray
    full: np.ndarray
    blank: np.ndarray
    distance_px: np.ndarray
    curvature: float


def draw_product_sample(sampler: ViewSampler, rng: np.random.Generator, width: int, height: int) -> Sample:
    blank, distance_px, curvature = _get_cached_border(int(rng.integers(MASKS_PER_SIZE)), width, height)
    flip_axes = tuple(axis for axis in (0, 1) if rng.random() < 0.5)
    scene = draw_scene(sampler, rng, width, height)
    return Sample(scene, scene, np.flip(blank, flip_axes), np.flip(distance_px, flip_axes), curvature)


def draw_paper_sample(sampler: ViewSampler, rng: np.random.Generator, width: int, height: int) -> Sample:
    """Draw a sample whose known region has been distorted and rectified again."""
    sample = draw_rop_sample(sampler, rng, width, height)[0]
    observed, full = (image / np.float32(255) for image in (sample.rectified, sample.full))
    return Sample(observed, full, sample.mask, compute_boundary_distance(sample.mask)[0], sample.max_curvature)


def stack_samples(samples: list[Sample], *, is_sketched: bool) -> Batch:
    def to_tensor(arrays: list[np.ndarray]) -> torch.Tensor:
        return torch.from_numpy(np.stack(arrays).astype(np.float32, copy=False))

    return {
        "sketch": to_tensor([_build_input(sample, is_sketched) for sample in samples]),
        "full": to_tensor([sample.full for sample in samples]).permute(0, 3, 1, 2),
        "blank": to_tensor([sample.blank[None] for sample in samples]),
        "distance_px": to_tensor([sample.distance_px[None] for sample in samples]),
        "curvature": torch.tensor([sample.curvature for sample in samples]),
    }


def _build_input(sample: Sample, is_sketched: bool) -> np.ndarray:
    known = np.ascontiguousarray(~sample.blank, np.float32)
    return build_generator_input(WeightedImage(multiply_pixels(sample.observed, known), known), is_sketched=is_sketched)


@lru_cache(16 * MASKS_PER_SIZE)
def _get_cached_border(index: int, width: int, height: int) -> tuple[np.ndarray, np.ndarray, float]:
    blank = draw_random_border(np.random.default_rng([index, width, height]), width, height)[1]
    return blank, *compute_boundary_distance(blank)
