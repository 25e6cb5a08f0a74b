"""Render a batch of view specifications with torch, fast enough to feed a GPU."""

import math
from collections.abc import Sequence

import torch
from torch.nn import functional

from unbend.training.data.image_cache import CACHE_BYTES
from unbend.training.data.sources import Source
from unbend.training.data.tensor_random import BatchRandom
from unbend.training.data.view_specs import TABLE_MAX_RADIUS, TABLE_SIZE
from unbend.training.task import Batch

SUPERSAMPLING = 2
BOARD_PROBABILITY, PLATE_PROBABILITY = 0.04, 0.05


def make_view_grid(width: int, height: int, step_px: float, device: torch.device) -> torch.Tensor:
    """Return the (1, 2, rows, columns) centres of cells of `step_px`, in half diagonals from the view's centre."""
    axes = [torch.arange(step_px / 2, side, step_px, device=device) - side / 2 for side in (width, height)]
    return torch.stack(torch.meshgrid(*axes, indexing="xy"))[None] / (math.hypot(width, height) / 2)


def compute_axis_offsets(specs: Batch, points: torch.Tensor) -> torch.Tensor:
    """Return the (B, 2, H, W) offsets of view points from the optical axis, in the camera's half diagonals."""
    return points / specs["scale"][..., None, None] - specs["traits"][:, 1:3, None, None]


def unproject_points(specs: Batch, points: torch.Tensor) -> torch.Tensor:
    """Return the (B, 3, H, W) unit rays of (1, 2, H, W) view points."""
    offsets = compute_axis_offsets(specs, points)
    radius = torch.hypot(*offsets.split(1, dim=1)).clamp(min=1e-6)
    position = (radius.flatten(1) * ((TABLE_SIZE - 1) / TABLE_MAX_RADIUS)).clamp(max=TABLE_SIZE - 1.001)
    index, table = position.long(), specs["angles"]
    angle = torch.lerp(table.gather(1, index), table[:, 1:].gather(1, index), position.frac()).view_as(radius)
    return torch.cat([offsets * (angle.sin() / radius), angle.cos()], dim=1)


class ViewRenderer:
    """Draws views of `sources`, which a specification's `source_index` selects."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources, self.cached_bytes = sources, 0
        self.cache: dict[int, torch.Tensor] = {}

    def render_views(self, specs: Batch, width: int, height: int, random: BatchRandom) -> torch.Tensor:
        """Return (B, 3, height, width) RGB images from 0 to 255."""
        rays = unproject_points(specs, make_view_grid(width, height, 1 / SUPERSAMPLING, random.device))
        sources = [self._load_source(int(index), random.device) for index in specs["source_index"].tolist()]
        aspects = rays.new_tensor([source.shape[3] / source.shape[2] for source in sources])
        is_panorama = specs["is_panorama"][:, None, None, None] > 0
        grid = torch.where(is_panorama, _locate_in_panorama(specs, rays), _locate_in_photo(rays, aspects, random))
        grid[:, :1] *= 1 - 2 * random.draw_flag(0.5)
        samples = torch.cat(
            [
                functional.grid_sample(source.float(), points[None], "bicubic", "border", align_corners=False)
                for source, points in zip(sources, grid.permute(0, 2, 3, 1), strict=True)
            ]
        )
        return functional.avg_pool2d(_add_planar_objects(samples, rays, random), SUPERSAMPLING)

    def _load_source(self, index: int, device: torch.device) -> torch.Tensor:
        if (image := self.cache.get(index)) is None:
            image = torch.from_numpy(self.sources[index].load()).to(device).permute(2, 0, 1)[None]
            if self.cached_bytes + image.nbytes <= CACHE_BYTES:
                self.cache[index], self.cached_bytes = image, self.cached_bytes + image.nbytes
        return image


def _rotate_rays(matrices: torch.Tensor, rays: torch.Tensor) -> list[torch.Tensor]:
    """Rotate elementwise, because a matrix product may run at reduced precision on a GPU."""
    x, y, z = rays.split(1, dim=1)
    rows = matrices[..., None, None].unbind(dim=1)
    return [torch.addcmul(torch.addcmul(row[:, :1] * x, row[:, 1:2], y), row[:, 2:], z) for row in rows]


def _locate_in_panorama(specs: Batch, rays: torch.Tensor) -> torch.Tensor:
    x, y, z = _rotate_rays(specs["to_world"], rays)
    return torch.cat([torch.atan2(x, z) / math.pi, y.clamp(-1, 1).asin() * (2 / math.pi)], dim=1)


def _locate_in_photo(rays: torch.Tensor, aspects: torch.Tensor, random: BatchRandom) -> torch.Tensor:
    """Return sampling coordinates in a random crop of the photo, as a fronto-parallel plane that fills the frame."""
    plane = rays[:, :2] / rays[:, 2:].clamp(min=0.25)
    plane[:, 0] /= aspects[:, None, None]
    extent = plane.abs().amax(dim=(2, 3), keepdim=True)
    zoom = (1 - 0.35 * random.draw_uniform() ** 2) / extent.amax(dim=1, keepdim=True)
    return plane * zoom + (1 - extent * zoom) * random.draw_uniform(-1, 1, 2)


def _add_planar_objects(images: torch.Tensor, rays: torch.Tensor, random: BatchRandom) -> torch.Tensor:
    """Put a chessboard or a plate in front of some views: panoramas have few close-ups, and plates mimic fisheyes."""
    variate = random.draw_uniform()
    rotation_vectors = random.draw_normal(1, 3)[..., 0, 0] * rays.new_tensor([0.5, 0.35, 0.25])
    centres, sizes = random.draw_normal(0.2, 2), random.draw_uniform(0.2, 0.9)
    cell_counts, inner_radii = random.draw_uniform(3, 7).round(), random.draw_uniform(0.55, 0.85)
    light = random.draw_uniform(130, 250) * random.draw_normal(0.08, 3).exp()
    dark, shading = random.draw_uniform(5, 70), random.draw_normal(0.12, 2)
    indices = (variate.flatten() < BOARD_PROBABILITY + PLATE_PROBABILITY).nonzero()[:, 0]
    identity = torch.eye(3, device=rays.device).expand(len(indices), 3, 3)
    rotations = torch.linalg.matrix_exp(torch.linalg.cross(rotation_vectors[indices, None], identity))
    x, y, z = _rotate_rays(rotations, rays[indices])
    axis = rotations[:, :, 2, None, None]
    points = (torch.cat([x, y], dim=1) / z.clamp(min=1e-3) - axis[:, :2] / axis[:, 2:] - centres[indices]) / sizes[
        indices
    ]
    u, v = points.abs().split(1, dim=1)
    radius, is_board = torch.hypot(u, v), variate[indices] < BOARD_PROBABILITY
    is_dark_cell = ((points * cell_counts[indices]).floor().sum(dim=1, keepdim=True) % 2 > 0) & (u < 1) & (v < 0.75)
    is_covered = torch.where(is_board, (u < 1.15) & (v < 0.9), (radius < 1) & (radius > inner_radii[indices]))
    is_dark = torch.where(is_board, is_dark_cell, (radius - 0.93).abs() < 0.015)
    gain = (points.clamp(-2, 2) * shading[indices]).sum(dim=1, keepdim=True).exp()
    colors = (torch.where(is_dark, dark[indices], light[indices]) * gain).clamp(max=255)
    images[indices] = torch.where(is_covered & (z > 0.05), colors, images[indices])
    return images
