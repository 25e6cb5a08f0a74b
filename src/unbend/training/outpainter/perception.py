"""Frozen, pretrained feature extractors, and ROP's losses on their features."""

import torch
from torch.nn.functional import adaptive_avg_pool2d

from unbend.training.backbone import create_network, get_input_statistics


class FeatureExtractor(torch.nn.Module):
    """Feature maps of RGB images in 0..1. `levels` counts a network's downsampling stages; for VGG, i - 1 of φ_i,j."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, name: str, levels: tuple[int, ...], pretrained: bool) -> None:
        super().__init__()
        self.network = create_network(name, pretrained=pretrained, features_only=True, out_indices=tuple(levels))
        self.network.requires_grad_(False).eval().to(memory_format=torch.channels_last)
        self.channels: list[int] = self.network.feature_info.channels()
        for statistic, values in get_input_statistics(self.network).items():
            self.register_buffer(statistic, values, persistent=False)

    def train(self, mode: bool = True) -> FeatureExtractor:
        return super().train(False)  # Its batch normalisation statistics must stay frozen.

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        return self.network(((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last))


def compute_feature_distances(predicted: list[torch.Tensor], true: list[torch.Tensor]) -> list[torch.Tensor]:
    """Compute equation 13 before its mean: a (B, 1, h, w) map for each level, in units of the true features' length."""
    return [
        torch.linalg.vector_norm(predicted_level - true_level, dim=1, keepdim=True).float()
        / (true_level.square().mean().float() * true_level.shape[1] + 1e-12).sqrt()
        for predicted_level, true_level in zip(predicted, true, strict=True)
    ]


def compute_perceptual_loss(distances: list[torch.Tensor]) -> torch.Tensor:
    """Compute L_dc, equation 13."""
    return torch.stack([level.mean() for level in distances]).mean()


def compute_curve_aware_loss(distances: list[torch.Tensor], weights: torch.Tensor) -> torch.Tensor:
    """Compute L_ca, equation 14. `weights` is M^w, and 0 on known pixels."""
    return compute_perceptual_loss(
        [level * adaptive_avg_pool2d(weights, (level.shape[2], level.shape[3])) for level in distances]
    )
