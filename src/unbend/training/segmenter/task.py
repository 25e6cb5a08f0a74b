"""The segmenter as a task for the training loop."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from unbend.errors import UnbendError
from unbend.outpaint.segmentation import OUTPUTS, STRIDE_PX, THRESHOLDS
from unbend.training.config import require_positive
from unbend.training.data.sources import SourceDirectories
from unbend.training.segmenter.network import CELL_PX, Network
from unbend.training.segmenter.samples import draw_sample, load_labelled_images
from unbend.training.segmenter.text_overlay import TextRenderer
from unbend.training.task import Batch, Task
from unbend.training.weights import build_dynamic_axes, export_onnx, load_onnx_weights

CLASS_NAMES = ("people", "text")
ENCODER_RATE = 0.25  # Of the head's, which is randomly initialised.
# The photos' own text has no labels. The loss expects only this fraction of all text to have them, so that it
# does not train the network to separate real text from synthetic text.
LABELLED_FRACTION = 0.6


@dataclass(frozen=True)
class SegmenterSettings:
    backbone: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    width: int = 48
    side_px: int = 192
    teacher: str = "vit_small_patch14_dinov2.lvd142m"
    fonts: str = "/usr/share/fonts"
    texts: int = 3000
    pretrained: bool = True

    def __post_init__(self) -> None:
        require_positive(self, "width", "side_px", "texts")
        if self.side_px % STRIDE_PX:
            raise UnbendError(f"'side_px' must be a multiple of {STRIDE_PX}")


class SegmenterTask(Task):
    def __init__(self, settings: SegmenterSettings, directories: SourceDirectories) -> None:
        super().__init__()
        self.settings = settings
        self.network = Network(settings.backbone, settings.width, settings.pretrained)
        self.text_renderer = TextRenderer(Path(settings.fonts), settings.texts)
        self.images = load_labelled_images(directories, settings.teacher)

    def make_batch(self, rng: np.random.Generator, size: int, *, validation: bool = False) -> Batch:
        choices, side_px = self.images["validation" if validation else "train"], self.settings.side_px
        samples = [
            draw_sample(choices[index], self.text_renderer, rng, side_px)
            for index in rng.integers(len(choices), size=size)
        ]
        grid = (side_px // CELL_PX,) * 2
        cells = np.stack([cv2.resize(labels, grid, interpolation=cv2.INTER_AREA) for _, labels in samples])
        return {
            "images": torch.from_numpy(np.stack([image for image, _ in samples])),
            "labels": torch.from_numpy(cells).permute(0, 3, 1, 2),
        }

    def forward(self, batch: Batch) -> dict[str, torch.Tensor]:
        return _compute_losses(self.network(batch["images"])[0], batch["labels"])

    def validate(self, batches: list[Batch]) -> dict[str, float]:
        """Return the loss, and each class's true and false positive rates at THRESHOLDS."""
        logits = torch.cat([self.network(batch["images"])[0] for batch in batches])
        labels = torch.cat([batch["labels"] for batch in batches])
        metrics = {"score": float(sum(_compute_losses(logits, labels).values()))}
        for index, class_name in enumerate(CLASS_NAMES):
            is_predicted = (logits[:, index].sigmoid() > THRESHOLDS[index]).float()
            metrics[f"{class_name}_true_positive_rate"] = float(is_predicted[labels[:, index] > 0.5].mean())
            metrics[f"{class_name}_false_positive_rate"] = float(is_predicted[labels[:, index] == 0].mean())
        return metrics

    def build_parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        trained = {name: weight for name, weight in self.network.named_parameters() if weight.requires_grad}
        encoder = [weight for name, weight in trained.items() if name.startswith("encoder")]
        head = [weight for name, weight in trained.items() if not name.startswith("encoder")]
        return [{"params": encoder, "lr": learning_rate * ENCODER_RATE}, {"params": head, "lr": learning_rate}]

    def export(self, path: Path) -> None:
        rng = torch.Generator().manual_seed(0)
        examples = [torch.rand(1, *size, 3, generator=rng) for size in ((128, 192), (STRIDE_PX, 96))]
        export_onnx(
            self.network,
            examples,
            path,
            output_names=list(OUTPUTS),
            dynamic_axes=build_dynamic_axes(STRIDE_PX),
            metadata={},
        )

    def load_exported(self, path: Path) -> None:
        load_onnx_weights(self.network, path)


def _compute_losses(logits: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
    log_labelled = logsigmoid(logits[:, 1].float()) + math.log(LABELLED_FRACTION)
    return {
        "people": binary_cross_entropy_with_logits(logits[:, 0], labels[:, 0]),
        "text": -torch.lerp(torch.log1p(-log_labelled.exp()), log_labelled, labels[:, 1]).mean(),
    }
