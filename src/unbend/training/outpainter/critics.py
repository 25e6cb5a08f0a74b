"""ROP's dual conditional expansion: the critics and their adversarial losses."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn.functional import adaptive_avg_pool2d, softplus
from torch.nn.utils.parametrizations import spectral_norm

LEVEL_COUNT = 4


def _build_trunk(width: int) -> nn.Sequential:
    """Build strided convolutions with spectral normalisation, which bounds the critic's Lipschitz constant."""
    channels = [3, *(width * 2**level for level in range(LEVEL_COUNT))]
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(channels):
        layers += [spectral_norm(nn.Conv2d(inputs, outputs, 4, 2, 1)), nn.LeakyReLU(0.2, inplace=True)]
    return nn.Sequential(*layers)


class CurvatureCritic(nn.Module):
    """D^c of equation 5: classifies patches of the border, given the boundary's maximum curvature."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.trunk = _build_trunk(width)
        self.verdicts = nn.Conv2d(width * 2 ** (LEVEL_COUNT - 1), 2, 3, padding=1)

    def forward(self, borders: torch.Tensor, curvatures: torch.Tensor) -> torch.Tensor:
        unconditional, projected = self.verdicts(self.trunk(borders)).float().unbind(dim=1)
        return unconditional + curvatures[:, None, None] * projected


class SemanticCritic(nn.Module):
    """D^s of equation 6: classifies the whole image by its own features plus a pretrained network's."""

    def __init__(self, width: int, reference_channels: int) -> None:
        super().__init__()
        channels = width * 2 ** (LEVEL_COUNT - 1)
        self.trunk = _build_trunk(width)
        self.widen = nn.Linear(channels, reference_channels)
        self.verdict = nn.Sequential(
            spectral_norm(nn.Linear(reference_channels, channels)), nn.LeakyReLU(0.2), nn.Linear(channels, 1)
        )

    def forward(self, images: torch.Tensor, references: torch.Tensor) -> torch.Tensor:
        return self.verdict(self.widen(self.trunk(images).mean(dim=(2, 3))) + references).float()


class FeatureCritic(nn.Module):
    """Not in ROP: a patch classifier of the border's texture on each feature level of the perceptual loss."""

    def __init__(self, width: int, channel_counts: list[int]) -> None:
        super().__init__()

        def build_head(channel_count: int) -> nn.Sequential:
            layers: list[nn.Module] = []
            for inputs, stride in ((channel_count, 2), (width, 2), (width, 1)):
                layers += [spectral_norm(nn.Conv2d(inputs, width, 3, stride, 1)), nn.LeakyReLU(0.2, inplace=True)]
            return nn.Sequential(*layers, nn.Conv2d(width, 1, 3, 1, 1))

        self.heads = nn.ModuleList(map(build_head, channel_counts))

    def forward(self, features: list[torch.Tensor], blank: torch.Tensor, *, is_real: bool) -> torch.Tensor:
        """Return the non-saturating loss, over the (B, 1, H, W) `blank` mask, of labelling `features` as `is_real`."""
        losses = []
        for head, level in zip(self.heads, features, strict=True):
            logits = head(level).float()
            weights = adaptive_avg_pool2d(blank, logits.shape[2:])
            losses.append((softplus(-logits if is_real else logits) * weights).sum() / weights.sum().clamp(min=1e-6))
        return torch.stack(losses).mean()


def compute_adversarial_losses(
    critic: nn.Module, real: tuple[torch.Tensor, ...], fake: tuple[torch.Tensor, ...]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the generator's loss and the critic's. Each has gradients for its own network only.

    One optimiser therefore serves both. The generator maximises log D, since log(1 - D) saturates when the critic is
    accurate.
    """
    generator_loss = softplus(-critic.requires_grad_(False)(*fake)).mean()
    inputs = (torch.cat([real_part, fake_part.detach()]) for real_part, fake_part in zip(real, fake, strict=True))
    real_logits, fake_logits = critic.requires_grad_(True)(*inputs).chunk(2)
    return generator_loss, softplus(-real_logits).mean() + softplus(fake_logits).mean()
