"""What the training loop needs from a model."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import torch

Batch = dict[str, torch.Tensor]


class Task(torch.nn.Module, ABC):
    """A network with its data and losses."""

    # False where pretrained networks only compute losses, so that a run from an exported file still loads them.
    exports_pretrained = True

    @abstractmethod
    def make_batch(self, rng: np.random.Generator, size: int, *, validation: bool = False) -> Batch: ...

    def prepare_batch(self, batch: Batch) -> Batch:
        """Finish a batch from `make_batch` on the training device, at full precision."""
        return batch

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, torch.Tensor]:
        """Return named losses; their sum is minimised."""

    @abstractmethod
    def validate(self, batches: list[Batch]) -> dict[str, float]:
        """Return metrics on held-out locations. The checkpoint with the lowest `score` is exported."""

    @abstractmethod
    def export(self, path: Path) -> None: ...

    @abstractmethod
    def load_exported(self, path: Path) -> None:
        """Load the weights of a file that `export` wrote."""

    def build_parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        return [{"params": [weight for weight in self.parameters() if weight.requires_grad], "lr": learning_rate}]
