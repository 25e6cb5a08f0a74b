"""The shipped estimator: every patch regresses its ray and up direction, and pooled features give the camera.

Dense targets make a short training sufficient: each image supervises a hundred patches, not six numbers.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from unbend.calibration.prior import ATTITUDE_OUTPUT, OUTPUTS
from unbend.calibration.regression_targets import TARGET_NAMES
from unbend.training.data.sources import SourceDirectories
from unbend.training.data.tensor_augment import augment_views
from unbend.training.data.tensor_random import BatchRandom
from unbend.training.data.tensor_render import ViewRenderer
from unbend.training.data.view_specs import draw_view_spec
from unbend.training.estimators.attitude import AttitudeHead, compute_attitude_labels
from unbend.training.estimators.base import TRAIT_SCALES, Estimator, EstimatorSettings, stack_rows
from unbend.training.estimators.field_labels import compute_field_labels
from unbend.training.task import Batch

# A typical error of each field, in the order of `field_labels`.
FIELD_SCALES = (0.3, 0.12, 0.08, 0.08, 0.06, 0.06)
# Outputs are initialised near their mean and scaled by about their standard deviation.
FIELD_MEANS, FIELD_STDS = (1.5, 0.0, 0.6, 0.0, 0.0, -0.9), (1.5, 0.5, 0.4, 0.5, 0.4, 0.3)
TRAIT_MEANS, TRAIT_STDS = (1.5, 0.0, 0.0, 0.0, 0.0, 0.0), (1.5, 0.03, 0.03, 0.5, 0.25, 0.35)
# Degrees of freedom of the errors' Student distribution: outliers must not dominate the covariance.
STUDENT_DOF = 5
POOL_COUNT = 4


@dataclass(frozen=True)
class FieldSettings(EstimatorSettings):
    backbone_rate: float = 0.15
    layer_decay: float = 1.0


class FieldEstimator(Estimator):
    output_names = (*OUTPUTS, ATTITUDE_OUTPUT)
    optional_layers = ("fields", "attitude")

    def __init__(self, settings: FieldSettings, directories: SourceDirectories) -> None:
        super().__init__(settings, directories)
        width, count = settings.width, len(TARGET_NAMES)
        self.backbone_rate, self.layer_decay = settings.backbone_rate, settings.layer_decay
        groups = [
            group
            for sampler in (self.training_views, self.validation_views)
            for group in (sampler.panoramas, sampler.photos)
        ]
        self.renderer = ViewRenderer([source for group in groups if group for source in group.items])
        self.source_indices = {source: index for index, source in enumerate(self.renderer.sources)}
        self.embed = nn.Linear(self.backbone.channels, width)
        # Checkpoints store these names: `place` is the positional encoding, and `spread` the covariance head.
        self.place = nn.Sequential(nn.Linear(6, width), nn.GELU(), nn.Linear(width, 2 * width))
        self.mix = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.fields = nn.Linear(width, len(FIELD_SCALES))
        self.attention = nn.Linear(width, POOL_COUNT)
        self.summary = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
        self.traits = nn.Linear(width, count + 1)
        self.spread = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, count * count))
        self.attitude = AttitudeHead(self.backbone.channels)
        for output_layer in (self.fields, self.traits, self.spread[-1]):
            for weight in output_layer.parameters():
                nn.init.normal_(weight, std=0.002)

    def build_parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        """Return groups whose rate falls by `layer_decay` with each transformer block towards the input."""
        depth = len(self.backbone.network.blocks) if self.backbone.is_transformer else 0
        groups: dict[float, list[nn.Parameter]] = {}
        for name, weight in self.named_parameters():
            level = int(name.split(".")[3]) + 1 if depth and ".blocks." in name else depth * (".norm." in name)
            factor = self.backbone_rate * self.layer_decay ** (depth - level) if name.startswith("backbone.") else 1
            if weight.requires_grad:
                groups.setdefault(factor, []).append(weight)
        return [{"params": weights, "lr": learning_rate * factor} for factor, weights in groups.items()]

    def make_batch(self, rng: np.random.Generator, size: int, *, validation: bool = False) -> Batch:
        """Return view specifications only; `prepare_batch` renders them."""
        width, height = self.draw_input_size(rng, validation=validation)
        sampler = self.validation_views if validation else self.training_views
        drawn = [draw_view_spec(sampler, rng, width, height) for _ in range(size)]
        specs = stack_rows([spec | {"source_index": np.array(self.source_indices[source])} for source, spec in drawn])
        return specs | {"size_and_seed": torch.tensor([width, height, rng.integers(2**31)])}

    def prepare_batch(self, batch: Batch) -> Batch:
        width, height, seed = batch["size_and_seed"].tolist()
        random = BatchRandom(seed, len(batch["traits"]), batch["traits"].device)
        images, is_surround = augment_views(self.renderer.render_views(batch, width, height, random), batch, random)
        labels = compute_field_labels(batch, is_surround, self.backbone.stride_px)
        return batch | labels | {"images": images.permute(0, 2, 3, 1)}

    def predict(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        features = self.extract_features(images)
        return *self._pool_patches(self._embed_patches(features)), self.attitude(features).softmax(dim=1)

    def forward(self, batch: Batch) -> dict[str, torch.Tensor]:
        features = self.extract_features(batch["images"])
        patches = self._embed_patches(features)
        traits, whitening, straight_logits = self._pool_patches(patches)
        to_tensor = traits.new_tensor
        fields = self.fields(patches).float() * to_tensor(FIELD_STDS) + to_tensor(FIELD_MEANS)
        errors = (traits - batch["traits"]) * batch["known"]
        field_errors = (fields - batch["fields"]) * batch["fields_known"]
        # The errors are detached, or the covariance would down-weight hard images.
        whitened = (whitening * errors.detach()[:, None]).sum(dim=2) * batch["known"]
        count = batch["known"].sum(dim=1)
        negative_log_likelihood = (STUDENT_DOF + count) / 2 * torch.log1p(whitened.square().sum(dim=1) / STUDENT_DOF)
        negative_log_likelihood = negative_log_likelihood - (
            whitening.diagonal(dim1=1, dim2=2).log() * batch["known"]
        ).sum(dim=1)
        return {
            "traits": _compute_smooth_l1(errors / to_tensor(TRAIT_SCALES)),
            "fields": _compute_smooth_l1(field_errors / to_tensor(FIELD_SCALES)),
            "spread": 0.05 * negative_log_likelihood.mean(),
            "straight": 0.3 * functional.binary_cross_entropy_with_logits(straight_logits, batch["straight"]),
            "attitude": 0.3 * functional.cross_entropy(self.attitude(features), compute_attitude_labels(batch)),
        }

    def extract_features(self, images: torch.Tensor) -> torch.Tensor:
        """Return the backbone's (B, rows, columns, channels) features of (B, H, W, 3) images from 0 to 255."""
        return self.backbone(_normalise_exposure(images))

    def _embed_patches(self, features: torch.Tensor) -> torch.Tensor:
        """Return features with a positional encoding: whether a slant means roll or distortion depends on position."""
        features = self.embed(features)
        y, x = (torch.arange(count, device=features.device) + 0.5 for count in features.shape[1:3])
        half_height, half_width = y.mean(), x.mean()
        half_diagonal = (half_height**2 + half_width**2).sqrt()
        y, x = torch.meshgrid((y - half_height) / half_diagonal, (x - half_width) / half_diagonal, indexing="ij")
        position = torch.stack(
            [x, y, 2 * x * y, x * x, y * y, (half_width - half_height) / half_diagonal + 0 * x], dim=-1
        )
        gain, shift = self.place(3 * position).chunk(2, dim=-1)
        patches = (features * (1 + gain) + shift).flatten(1, 2).float()
        return patches + self.mix(patches)

    def _pool_patches(self, patches: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with torch.autocast(patches.device.type, enabled=False):
            weights = self.attention(patches).softmax(dim=1)
            pooled = (patches.unflatten(2, (POOL_COUNT, -1)) * weights[..., None]).sum(dim=1).flatten(1)
            pooled = pooled + self.summary(pooled)
            outputs, to_tensor = self.traits(pooled), pooled.new_tensor
            traits = outputs[:, :-1] * to_tensor(TRAIT_STDS) + to_tensor(TRAIT_MEANS)
            # Lower triangular, so that the first traits' covariance is valid when the last are unknown.
            raw = self.spread(pooled).unflatten(1, (len(TARGET_NAMES), len(TARGET_NAMES)))
            identity = torch.eye(len(TARGET_NAMES), device=raw.device)
            gains = (raw * identity).sum(dim=2, keepdim=True).clamp(-5, 5).exp()
            whitening = gains * (identity + raw.tril(-1)) / to_tensor(TRAIT_SCALES)
            return traits, whitening, 3 * outputs[:, -1]


def _normalise_exposure(images: torch.Tensor) -> torch.Tensor:
    """Normalise dark and overexposed images to the brightness and contrast that the backbone was trained on."""
    centred = images - images.mean(dim=(1, 2, 3), keepdim=True)
    return 115 + 70 * centred / (10 + centred.square().mean(dim=(1, 2, 3), keepdim=True).sqrt())


def _compute_smooth_l1(errors: torch.Tensor) -> torch.Tensor:
    return functional.smooth_l1_loss(errors, torch.zeros_like(errors), beta=0.1)
