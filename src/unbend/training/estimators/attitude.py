"""The head that classifies a camera's attitude, where a regression would collapse to the most frequent mode."""

import torch
from torch import nn

from unbend.calibration.attitude import ATTITUDES, LOOKING_UP, ROLLED_LEFT, ROLLED_RIGHT
from unbend.training.task import Batch

WIDTH, POOL_COUNT = 48, 4
# Sines of the pitch above which a camera looks up, and of the roll beyond which it lies on its side.
MIN_UP_SINE, MIN_SIDE_SINE = 0.82, 0.77


class AttitudeHead(nn.Module):
    """Maps (B, rows, columns, channels) features to (B, 4) logits of ATTITUDES."""

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.LayerNorm(channel_count), nn.Dropout(0.2), nn.Linear(channel_count, WIDTH), nn.GELU()
        )
        self.classify = nn.Linear(POOL_COUNT * WIDTH, len(ATTITUDES))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        patches = self.embed(features)
        y, x = (torch.arange(count, device=features.device) + 0.5 for count in features.shape[1:3])
        y, x = torch.meshgrid(y / y.mean() - 1, x / x.mean() - 1, indexing="ij")
        pools = torch.stack([1 + 0 * x, 2 * x, 2 * y, 2 * (x * x + y * y) - 4 / 3], dim=-1)
        return self.classify((patches[..., None] * pools[:, :, None]).mean(dim=(1, 2)).flatten(1)).float()


def compute_attitude_labels(specs: Batch) -> torch.Tensor:
    """Return the (B,) indices into ATTITUDES of view specifications. A photo is upright."""
    x, _, z = (-specs["to_world"][:, 1] * specs["is_panorama"][:, None]).unbind(dim=1)
    labels = LOOKING_UP * (z > MIN_UP_SINE) + ROLLED_RIGHT * (x > MIN_SIDE_SINE) + ROLLED_LEFT * (x < -MIN_SIDE_SINE)
    return labels.long()
