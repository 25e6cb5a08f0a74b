"""A pretrained encoder with a light head that merges its three coarsest levels."""

import torch
from torch import nn
from torch.nn.functional import interpolate

from unbend.training.backbone import create_network, get_input_statistics

CELL_PX = 8
# Few cells hold people or text. This prior avoids large initial gradients in the encoder.
INITIAL_LOGIT = -2.5


class Network(nn.Module):
    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, backbone: str, width: int, pretrained: bool) -> None:
        super().__init__()
        self.encoder = create_network(backbone, pretrained=pretrained, features_only=True, out_indices=(2, 3, 4))
        for statistic, values in get_input_statistics(self.encoder).items():
            self.register_buffer(statistic, values, persistent=False)
        self.sides = nn.ModuleList(
            _build_conv_block(channels, width, 1) for channels in self.encoder.feature_info.channels()
        )
        self.merges = nn.ModuleList(_build_conv_block(width, width, 3) for _ in range(2))
        self.last = nn.Conv2d(width, 2, 1)
        assert self.last.bias is not None
        nn.init.constant_(self.last.bias, INITIAL_LOGIT)
        # The first layers' edges and colours are general, and on a CPU the gradients of these and of depthwise kernels
        # would cost more than all the rest.
        for name, module in self.encoder.named_modules():
            if name.startswith(("conv_stem", "bn1", "blocks.0")) or getattr(module, "groups", 1) > 1:
                module.requires_grad_(False)
        self.to(memory_format=torch.channels_last)

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Map (B, H, W, 3) RGB in 0..1 to (B, 2, H/8, W/8) logits of people and text, and an embedding at H/16."""
        levels = self.encoder((image.permute(0, 3, 1, 2) - self.mean) / self.std)
        *finer, merged = (lateral(level) for lateral, level in zip(self.sides, levels, strict=True))
        for merge, level in zip(self.merges, reversed(finer), strict=True):
            merged = merge(level + interpolate(merged, scale_factor=2.0))
        return self.last(merged), levels[1]


def _build_conv_block(inputs: int, outputs: int, kernel: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )
