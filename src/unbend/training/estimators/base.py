"""What all camera estimators share: their views, their validation and the form in which they are exported."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from unbend.calibration.prior import OUTPUTS
from unbend.calibration.regression_targets import (
    BEND,
    LOG_FOCAL,
    TARGET_NAMES,
    TILT_X,
    TILT_Z,
    compute_input_size,
    compute_regression_targets,
    radius_ratio_from_bend,
)
from unbend.errors import UnbendError
from unbend.runtime.networks import MAX_SIDE_PX, MIN_SIDE_PX
from unbend.training.backbone import Backbone
from unbend.training.data.cameras import ASPECTS
from unbend.training.data.sources import SourceDirectories, Split
from unbend.training.data.views import CameraDrawer, View, ViewSampler
from unbend.training.task import Batch, Task
from unbend.training.weights import export_onnx, load_onnx_weights

# A typical error of each trait, which puts them on one scale.
TRAIT_SCALES = (0.3, 0.03, 0.03, 0.12, 0.05, 0.08)
NORMAL_90 = 1.645


@dataclass(frozen=True)
class EstimatorSettings:
    """Each batch takes one of `sides_px` as the side of a square of its area; the export takes the last."""

    backbone: str = "resnet18.a1_in1k"
    pretrained: bool = True
    depth: int = 0
    frozen: int = 0
    drop_path: float = 0.0
    sides_px: tuple[int, ...] = (224,)
    aspects: tuple[float, ...] = ASPECTS
    photo_share: float = 0.15
    width: int = 256

    def __post_init__(self) -> None:
        if not all(MIN_SIDE_PX <= values <= MAX_SIDE_PX for values in self.sides_px):
            raise UnbendError(f"'sides_px' must lie between {MIN_SIDE_PX} and {MAX_SIDE_PX}, not {self.sides_px}")
        if min(self.aspects) <= 0:
            raise UnbendError(f"'aspects' must be above 0, not {self.aspects}")
        if self.photo_share > 1:
            raise UnbendError(f"'photo_share' must be 1 at most, not {self.photo_share}")
        if self.width < 4 or self.width % 4:
            raise UnbendError(f"'width' must be a multiple of 4, above 0, not {self.width}")


def stack_rows(rows: list[dict[str, np.ndarray]]) -> Batch:
    return {name: torch.from_numpy(np.stack([row[name] for row in rows])).float() for name in rows[0]}


class Estimator(Task):
    error_scales: torch.Tensor
    draw_camera: CameraDrawer | None = None
    output_names: tuple[str, ...] = tuple(OUTPUTS)
    # Layers that an exported file may lack, and that a run from such a file initialises randomly.
    optional_layers: tuple[str, ...] = ()

    def __init__(self, settings: EstimatorSettings, directories: SourceDirectories) -> None:
        super().__init__()
        self.sides_px, self.aspects = settings.sides_px, settings.aspects
        self.training_views = self.build_view_sampler(settings, directories, "train")
        self.validation_views = self.build_view_sampler(settings, directories, "validation")
        self.backbone = Backbone(
            settings.backbone, settings.pretrained, settings.depth, settings.frozen, settings.drop_path
        )
        # Validation sets these, so that the stated uncertainty holds at held-out locations.
        self.register_buffer("error_scales", torch.ones(len(TARGET_NAMES)))

    @abstractmethod
    def predict(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Return `output_names`: first the traits, their errors' whitening matrix and a straight lens's log odds."""

    def build_view_sampler(
        self, settings: EstimatorSettings, directories: SourceDirectories, split: Split
    ) -> ViewSampler:
        return ViewSampler(*directories.find_split_sources(split), settings.photo_share, draw_camera=self.draw_camera)

    def compute_labels(self, view: View) -> dict[str, np.ndarray]:
        known_count = LOG_FOCAL if not view.has_true_focal else TILT_X if view.camera.up is None else len(TARGET_NAMES)
        return {"traits": compute_regression_targets(view.camera), "known": np.arange(len(TARGET_NAMES)) < known_count}

    def draw_input_size(self, rng: np.random.Generator, *, validation: bool) -> tuple[int, int]:
        side_px = self.sides_px[-1] if validation else int(rng.choice(self.sides_px))
        return compute_input_size(rng.choice(self.aspects), side_px, self.backbone.stride_px)

    def make_batch(self, rng: np.random.Generator, size: int, *, validation: bool = False) -> Batch:
        width, height = self.draw_input_size(rng, validation=validation)
        sampler = self.validation_views if validation else self.training_views
        views = [sampler.draw(rng, width, height) for _ in range(size)]
        rows = [{"images": view.image, **self.compute_labels(view)} for view in views]
        return stack_rows(rows)

    def validate(self, batches: list[Batch]) -> dict[str, float]:
        predictions = [self.predict(batch["images"]) for batch in batches]
        traits, whitening = (torch.cat([outputs[part] for outputs in predictions]) for part in (0, 1))
        truth, known = (torch.cat([batch[name] for batch in batches]) for name in ("traits", "known"))
        errors = (traits - truth).abs().where(known > 0, torch.nan)
        predicted_stds = torch.linalg.inv(whitening).norm(dim=2)
        self.error_scales.copy_(((errors / predicted_stds).nanquantile(0.9, dim=0) / NORMAL_90).nan_to_num(1.0))
        medians = errors.nanmedian(dim=0).values
        true_shrink, shrink = (radius_ratio_from_bend(values[:, BEND].cpu().numpy()) for values in (truth, traits))
        metrics = {
            "score": (errors.nanmean(dim=0) / errors.new_tensor(TRAIT_SCALES)).nanmean(),
            "bend": medians[BEND],
            "distortion_pct": 100 * np.median(np.abs(shrink - true_shrink)),
            "focal_pct": 100 * medians[LOG_FOCAL],
            "roll_deg": medians[TILT_X].rad2deg(),
            "pitch_deg": medians[TILT_Z].rad2deg(),
        }
        return {name: float(value) for name, value in metrics.items() if name == "score" or not math.isnan(value)}

    def export(self, path: Path) -> None:
        side_px, stride_px = self.sides_px[-1], self.backbone.stride_px
        generator = torch.Generator().manual_seed(0)
        sizes = [compute_input_size(aspect, side_px, stride_px) for aspect in (3 / 2, 9 / 16)]
        export_onnx(
            ExportWrapper(self).eval(),
            [255 * torch.rand(1, height, width, 3, generator=generator) for width, height in sizes],
            path,
            output_names=list(self.output_names),
            dynamic_axes={1: torch.export.Dim.AUTO, 2: torch.export.Dim.AUTO},
            metadata={"side_px": str(side_px), "stride_px": str(stride_px)},
        )

    def load_exported(self, path: Path) -> None:
        load_onnx_weights(ExportWrapper(self), path, self.optional_layers)


class ExportWrapper(torch.nn.Module):
    """An estimator in the form that `unbend.calibration.prior` runs."""

    def __init__(self, estimator: Estimator) -> None:
        super().__init__()
        self.estimator = estimator

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        traits, whitening, *others = self.estimator.predict(image)
        return traits, whitening / self.estimator.error_scales, *others
