"""The architecture of both papers' networks: a backbone, then fully connected layers that give a few numbers."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from unbend.calibration.regression_targets import BEND, TARGET_NAMES
from unbend.training.data.sources import SourceDirectories
from unbend.training.data.views import View
from unbend.training.estimators.base import Estimator, EstimatorSettings

# Features are averaged over this many cells a side: the 3×3 map of a flattened backbone, for any input size.
CELLS_PER_SIDE = 3
# Each trait's standard deviation over all cameras, which is kept where validation cannot measure the error.
PRIOR_STDS = (1.5, 0.03, 0.03, 0.6, 0.3, 0.5)


class Regressor(Estimator):
    output_count: ClassVar[int]
    predicted_traits: ClassVar[tuple[int, ...]]

    def __init__(self, settings: EstimatorSettings, directories: SourceDirectories) -> None:
        super().__init__(settings, directories)
        width = settings.width
        self.embed = nn.Linear(CELLS_PER_SIDE**2 * self.backbone.channels, width)
        self.embed_aspect = nn.Linear(1, width, bias=False)
        output_layer = nn.Linear(width, self.output_count)
        self.head = nn.Sequential(nn.GELU(), nn.Linear(width, width), nn.GELU(), output_layer)
        for weight in output_layer.parameters():
            nn.init.normal_(weight, std=0.002)

    @abstractmethod
    def to_traits(self, outputs: torch.Tensor, aspect: torch.Tensor) -> torch.Tensor:
        """Return the traits of the camera that the head's outputs describe."""

    def compute_labels(self, view: View) -> dict[str, np.ndarray]:
        labels = super().compute_labels(view)
        return labels | {"known": labels["known"] & np.isin(range(len(TARGET_NAMES)), self.predicted_traits)}

    def regress(self, images: torch.Tensor) -> torch.Tensor:
        features = self.backbone(images).float()
        with torch.autocast(images.device.type, enabled=False):
            rows, columns = (_compute_cell_weights(count, images.device) for count in features.shape[1:3])
            cells = torch.einsum("ir,jc,brcf->bijf", rows, columns, features)
            # Backbones' features differ in scale a hundredfold; this gives every backbone's head the same input scale.
            cells = nn.functional.layer_norm(cells, cells.shape[1:]).flatten(1) / CELLS_PER_SIDE
            return self.head(self.embed(cells) + self.embed_aspect(compute_aspect(images).log()[None]))

    def predict(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Predict with the uncertainty that validation measured, since neither paper's network outputs one."""
        traits = self.to_traits(self.regress(images), compute_aspect(images))
        whitening = torch.diag(1 / traits.new_tensor(PRIOR_STDS)).expand(len(traits), -1, -1)
        bend_sigmas = traits[:, BEND] / (PRIOR_STDS[BEND] * self.error_scales[BEND])
        return traits, whitening, -0.5 * bend_sigmas**2


def compute_aspect(images: torch.Tensor) -> torch.Tensor:
    """Return width over height, as a tensor, so that an export computes it for each image."""
    height, width = (images.new_ones(side).sum() for side in images.shape[1:3])
    return width / height


def _compute_cell_weights(count: int, device: torch.device) -> torch.Tensor:
    """Return (CELLS_PER_SIDE, count): the fraction of each cell that each of `count` features in a row covers."""
    starts = torch.arange(count, device=device).float()
    step = CELLS_PER_SIDE / (starts[-1] + 1)
    cells = torch.arange(CELLS_PER_SIDE, device=device)[:, None]
    return ((starts + 1) * step - cells).clamp(0, 1) - (starts * step - cells).clamp(0, 1)
