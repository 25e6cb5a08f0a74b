"""Camera and editor degradations of a batch of (B, 3, H, W) views, on the training device."""

from functools import cache

import numpy as np
import torch
from torch.nn import functional

from unbend.training.data.degrade import add_caption
from unbend.training.data.tensor_random import BatchRandom
from unbend.training.data.tensor_render import compute_axis_offsets, make_view_grid
from unbend.training.task import Batch

_CAPTION_COUNT, _CAPTION_SIDE_PX = 256, 224


def augment_views(images: torch.Tensor, specs: Batch, random: BatchRandom) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the degraded images, from 0 to 255, and a (B, 1, H, W) mask that is 1 outside the scene."""
    points = make_view_grid(images.shape[3], images.shape[2], 1, images.device)
    radius = torch.hypot(*compute_axis_offsets(specs, points).split(1, dim=1))
    images = _occlude_edge(_change_tone(images, random), points, random)
    images = images * (1 - random.draw_flag(0.35) * random.draw_uniform(0, 0.6) * radius.clamp(max=1.1) ** 2)
    images, is_surround = _add_surround(images, radius, specs["circle_radius"][:, None, None, None], random)
    images = _change_sharpness(images, radius, random)
    images = images + random.draw_flag(0.3) * random.draw_uniform(0, 5) * random.draw_normal(1, 1, images.shape[2:])
    captions = _make_captions(images.device)[random.draw_index(_CAPTION_COUNT)] / 255
    captions = functional.interpolate(captions, images.shape[2:], mode="bilinear") * random.draw_flag(0.1)
    images = images + captions * (255 * random.draw_flag(0.85) - images)
    grey = images.mean(dim=1, keepdim=True)
    images = grey + random.draw_flag(0.88) * random.draw_normal(0.25).exp() * (images - grey)
    return images.clamp(0, 255), is_surround.float()


def _change_tone(images: torch.Tensor, random: BatchRandom) -> torch.Tensor:
    """Randomise exposure, white balance, gamma and haze; rarely night, or the inverted tones of a thermal camera."""
    images = torch.where(random.draw_flag(0.015), 1 - images / 255, images / 255).clamp(0, 1)
    gamma = random.draw_normal(0.25).exp() * (1 + random.draw_flag(0.05) * random.draw_uniform(0.5, 2.5))
    gain = (random.draw_normal(0.2) + random.draw_normal(0.07, 3)).exp()
    return 255 * (images**gamma * gain + random.draw_normal(0.025)).clamp(0, 1)


def _occlude_edge(images: torch.Tensor, points: torch.Tensor, random: BatchRandom) -> torch.Tensor:
    """Draw a bonnet, bumper or housing, mostly at the bottom: a curved outline that lens distortion did not cause."""
    x, y = (points / points.amax(dim=(2, 3), keepdim=True)).split(1, dim=1)
    ellipse_x = (x - random.draw_uniform(-0.4, 0.4)) / random.draw_uniform(0.8, 2.4)
    ellipse_y = (y - torch.where(random.draw_flag(0.8), 1.2, -1.2)) / random.draw_uniform(0.3, 0.76)
    color = random.draw_uniform(0, 13) ** 2 * random.draw_normal(0.15, 3).exp()
    return torch.where((ellipse_x**2 + ellipse_y**2 < 1) & random.draw_flag(0.08), color, images)


def _add_surround(
    images: torch.Tensor, radius: torch.Tensor, circle_radius: torch.Tensor, random: BatchRandom
) -> tuple[torch.Tensor, torch.Tensor]:
    """Fade to a dark, white or coloured surround at the image circle, at times with a ring of flare beyond it."""
    variate = random.draw_uniform()
    dark = -6 * random.draw_uniform(1e-3, 1).log() * random.draw_normal(0.1, 3).exp()
    surround = torch.where(variate < 0.1, 255, torch.where(variate < 0.16, random.draw_uniform(0, 255, 3), dark))
    is_soft = random.draw_flag(0.15) & (variate > 0.05)
    softness = torch.where(is_soft, random.draw_uniform(0.04, 0.2), random.draw_uniform(0.004, 0.04))
    ring = (radius / circle_radius - random.draw_uniform(1.0, 1.1)) / random.draw_uniform(0.005, 0.05)
    flare = random.draw_flag(0.3) * random.draw_uniform(0, 0.35) * random.draw_normal(0.3, 3).exp()
    surround = surround + flare * (-(ring**2)).exp() * (images + 60) / 2
    coverage = ((circle_radius - radius) / softness).clamp(0, 1)
    return torch.lerp(surround, images, coverage), coverage < 0.4


def _change_sharpness(images: torch.Tensor, radius: torch.Tensor, random: BatchRandom) -> torch.Tensor:
    """Randomise the blur and its radial gradient, which after resampling would reveal the field of view and lens."""
    taps = images.new_tensor([0.25, 0.5, 0.25])
    kernel = taps.outer(taps).expand(3, 1, 3, 3)
    amounts = (
        random.draw_flag(0.2) * random.draw_uniform(0.5, 1.2),
        (random.draw_uniform(-1.5, 1) + random.draw_normal(0.9) * (radius.clamp(max=1) ** 2 - 0.4)).clamp(-1.8, 1.2),
    )
    for amount in amounts:
        blurred = functional.conv2d(functional.pad(images, (1, 1, 1, 1), "replicate"), kernel, groups=3)
        images = torch.lerp(images, blurred, amount)
    return images


@cache
def _make_captions(device: torch.device) -> torch.Tensor:
    """Return (N, 3, side, side) 8-bit masks of text."""
    rng, masks = np.random.default_rng(0), np.zeros((_CAPTION_COUNT, _CAPTION_SIDE_PX, _CAPTION_SIDE_PX, 3), np.uint8)
    for mask in masks:
        add_caption(mask, rng)
    return torch.from_numpy(masks).to(device).permute(0, 3, 1, 2)
