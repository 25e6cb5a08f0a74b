"""Seeded random values on the training device, one for each image of a batch."""

import torch


class BatchRandom:
    """Values have the shape (count, channels, 1, 1), which broadcasts over (count, C, H, W) images."""

    def __init__(self, seed: int, count: int, device: torch.device) -> None:
        self.generator, self.count, self.device = torch.Generator(device).manual_seed(seed), count, device

    def draw_uniform(self, low: float = 0, high: float = 1, channels: int = 1) -> torch.Tensor:
        return low + (high - low) * torch.rand(self.count, channels, 1, 1, generator=self.generator, device=self.device)

    def draw_normal(self, std: float, channels: int = 1, size: tuple[int, ...] = (1, 1)) -> torch.Tensor:
        return std * torch.randn(self.count, channels, *size, generator=self.generator, device=self.device)

    def draw_flag(self, probability: float) -> torch.Tensor:
        return self.draw_uniform() < probability

    def draw_index(self, length: int) -> torch.Tensor:
        """Return (count,) indices below `length`."""
        return torch.randint(length, (self.count,), generator=self.generator, device=self.device)
