"""The outpainter as a task for the training loop. Each of the paper's components has a switch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch.nn.functional import avg_pool2d

from unbend.errors import UnbendError
from unbend.outpaint.generator import OUTPUTS, STRIDE_PX, compute_generator_size
from unbend.runtime.networks import MAX_SIDE_PX, MIN_SIDE_PX
from unbend.training.config import require_positive
from unbend.training.data.sources import SourceDirectories
from unbend.training.data.views import ViewSampler
from unbend.training.outpainter.critics import (
    CurvatureCritic,
    FeatureCritic,
    SemanticCritic,
    compute_adversarial_losses,
)
from unbend.training.outpainter.generator import Generator
from unbend.training.outpainter.perception import (
    FeatureExtractor,
    compute_curve_aware_loss,
    compute_feature_distances,
    compute_perceptual_loss,
)
from unbend.training.outpainter.samples import draw_paper_sample, draw_product_sample, stack_samples
from unbend.training.task import Batch, Task
from unbend.training.weights import build_dynamic_axes, export_onnx, load_onnx_weights

# Low, so that the auxiliary outputs do not degrade the colours.
AUXILIARY_WEIGHT = 0.03
# Keeps the feature critic's gradient from dominating the norm that clips all gradients. Adam undoes it.
FEATURE_CRITIC_WEIGHT = 0.03
CRITIC_BETAS = (0.5, 0.98)  # Momentum makes adversarial training oscillate.
NOISE_FLOOR = 2 / 255  # Errors and detail below this are the photo's own noise.


@dataclass(frozen=True)
class OutpainterSettings:
    """The defaults are the paper's. A loss with weight 0 is off, and its networks are not built."""

    width: int = 64
    groups: int = 1
    drc: bool = True
    sketch: bool = False
    samples: Literal["paper", "product"] = "paper"
    side_px: int = 256
    aspects: tuple[float, ...] = (1.0,)
    photo_share: float = 1.0
    pixel_weight: float = 0.0
    perceptual_weight: float = 1.0
    curve_aware_weight: float = 1.0
    discount: float = 0.97
    features: str = "vgg19.tv_in1k"
    feature_levels: tuple[int, ...] = (2,)
    curvature_critic_weight: float = 0.04
    curvature_guidance: bool = True
    semantic_critic_weight: float = 0.02
    semantics: str = "inception_v3.tv_in1k"
    feature_critic_ratio: float = 0.0
    critic_width: int = 64
    critic_rate: float = 1.0
    pretrained: bool = True

    def __post_init__(self) -> None:
        require_positive(self, "width", "groups", "critic_width", "critic_rate")
        if not MIN_SIDE_PX <= self.side_px <= MAX_SIDE_PX:
            raise UnbendError(f"'side_px' must lie between {MIN_SIDE_PX} and {MAX_SIDE_PX}, not {self.side_px}")
        if min(self.aspects) <= 0:
            raise UnbendError(f"'aspects' must be above 0, not {self.aspects}")
        if not 0 < self.discount < 1:
            raise UnbendError(f"'discount' must lie between 0 and 1, not {self.discount}")
        if not (self.pixel_weight or self.perceptual_weight or self.curve_aware_weight):
            raise UnbendError("one of 'pixel_weight', 'perceptual_weight' and 'curve_aware_weight' must be above 0")
        if self.feature_critic_ratio and not self.perceptual_weight:
            raise UnbendError("'feature_critic_ratio' is relative to 'perceptual_weight', which must be above 0")


class Outpainter(Task):
    exports_pretrained = False

    def __init__(self, settings: OutpainterSettings, directories: SourceDirectories) -> None:
        super().__init__()
        self.settings = settings
        self.training_views = ViewSampler(*directories.find_split_sources("train"), settings.photo_share)
        self.validation_views = ViewSampler(*directories.find_split_sources("validation"), settings.photo_share)
        self.generator = Generator(settings.width, settings.groups, settings.drc)
        if settings.perceptual_weight or settings.curve_aware_weight:
            self.perception = FeatureExtractor(settings.features, settings.feature_levels, settings.pretrained)
        self.critics = torch.nn.ModuleDict()
        if settings.feature_critic_ratio:
            self.critics["feature"] = FeatureCritic(4 * settings.critic_width, self.perception.channels)
        if settings.curvature_critic_weight:
            self.critics["curvature"] = CurvatureCritic(settings.critic_width)
        if settings.semantic_critic_weight:
            self.semantics = FeatureExtractor(settings.semantics, (-1,), settings.pretrained)
            self.critics["semantic"] = SemanticCritic(settings.critic_width, self.semantics.channels[0])

    def make_batch(self, rng: np.random.Generator, size: int, *, validation: bool = False) -> Batch:
        settings, sampler = self.settings, self.validation_views if validation else self.training_views
        width, height = compute_generator_size(rng.choice(settings.aspects), settings.side_px)
        draw = draw_paper_sample if settings.samples == "paper" else draw_product_sample
        return stack_samples([draw(sampler, rng, width, height) for _ in range(size)], is_sketched=settings.sketch)

    def forward(self, batch: Batch) -> dict[str, torch.Tensor]:
        """Compute equation 12, and the critics' own losses."""
        predicted, error, detail = self.generator(batch["sketch"])
        features, true_features = self._extract_features(predicted, batch["full"])
        losses = self._compute_reconstruction_losses(
            predicted, batch, features, true_features
        ) | self._compute_critic_losses(predicted, batch)
        if self.settings.feature_critic_ratio:
            losses |= self._compute_feature_critic_losses(features, true_features, batch["blank"], losses["perceptual"])
        absolute_error = (predicted.detach() - batch["full"]).abs().mean(dim=1, keepdim=True)
        losses["error"] = (
            AUXILIARY_WEIGHT * _compute_masked_mean(_compute_scale_loss(error, absolute_error), batch["blank"]).mean()
        )
        losses["detail"] = AUXILIARY_WEIGHT * _compute_scale_loss(detail, _measure_detail(batch["full"])).mean()
        return losses

    def validate(self, batches: list[Batch]) -> dict[str, float]:
        rows = []
        for batch in batches:
            predicted = self.generator(batch["sketch"])[0].clamp(0, 1)
            losses = self._compute_reconstruction_losses(
                predicted, batch, *self._extract_features(predicted, batch["full"])
            )
            squared = (predicted - batch["full"]).square().mean(dim=(1, 2, 3)).clamp(min=1e-6)
            rows.append({"score": sum(losses.values()), "psnr": -10 * squared.log10().mean()} | losses)
        return {name: float(np.mean([float(row[name]) for row in rows])) for name in rows[0]}

    def build_parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        inner = [weight for name, weight in self.generator.named_parameters() if _is_inner_kernel(name, weight)]
        outer = [weight for name, weight in self.generator.named_parameters() if not _is_inner_kernel(name, weight)]
        return [
            {"params": inner, "lr": learning_rate, "is_inner": True},
            {"params": outer, "lr": learning_rate},
            {
                "params": list(self.critics.parameters()),
                "lr": learning_rate * self.settings.critic_rate,
                "betas": CRITIC_BETAS,
            },
        ]

    def export(self, path: Path) -> None:
        side_px, rng = self.settings.side_px, torch.Generator().manual_seed(0)
        examples = [torch.rand(1, *compute_generator_size(aspect, side_px), 5, generator=rng) for aspect in (1.5, 0.6)]
        export_onnx(
            self.generator,
            examples,
            path,
            output_names=list(OUTPUTS),
            dynamic_axes=build_dynamic_axes(STRIDE_PX),
            metadata={"side_px": str(side_px), "is_sketched": str(int(self.settings.sketch))},
        )

    def load_exported(self, path: Path) -> None:
        load_onnx_weights(self.generator, path)

    def _extract_features(self, *images: torch.Tensor) -> list[list[torch.Tensor]]:
        is_used = self.settings.perceptual_weight or self.settings.curve_aware_weight
        return [self.perception(image) if is_used else [] for image in images]

    def _compute_feature_critic_losses(
        self,
        features: list[torch.Tensor],
        true_features: list[torch.Tensor],
        blank: torch.Tensor,
        perceptual: torch.Tensor,
    ) -> dict[str, torch.Tensor]:
        """Return both losses, the generator's scaled to `feature_critic_ratio` of the perceptual gradient."""
        critic = self.critics["feature"]
        rms = [torch.linalg.vector_norm(level, dtype=torch.float32) / level.numel() ** 0.5 for level in true_features]
        fake, real = (
            [level / unit for level, unit in zip(side, rms, strict=True)] for side in (features, true_features)
        )

        def compute_gradient_norm(loss: torch.Tensor) -> torch.Tensor:
            gradients = zip(torch.autograd.grad(loss, features, retain_graph=True), rms, strict=True)
            return torch.stack(
                [unit * torch.linalg.vector_norm(part, 1, dtype=torch.float32) for part, unit in gradients]
            ).sum()

        generator_loss = critic.requires_grad_(False)(fake, blank, is_real=True)
        balance = (compute_gradient_norm(perceptual) / (compute_gradient_norm(generator_loss) + 1e-12)).clamp(max=1)
        critic.requires_grad_(True)
        critic_loss = critic(real, blank, is_real=True) + critic(
            [level.detach() for level in fake], blank, is_real=False
        )
        return {
            "feature_adversarial": self.settings.feature_critic_ratio * balance * generator_loss,
            "feature_critic": FEATURE_CRITIC_WEIGHT * critic_loss,
        }

    def _compute_reconstruction_losses(
        self, predicted: torch.Tensor, batch: Batch, features: list[torch.Tensor], true_features: list[torch.Tensor]
    ) -> dict[str, torch.Tensor]:
        settings, full, blank = self.settings, batch["full"], batch["blank"]
        losses = {}
        if settings.pixel_weight:
            # The absolute error keeps edges sharp, and the squared one keeps gross errors rare.
            absolute, squared = (
                _compute_masked_mean(term, blank) for term in ((predicted - full).abs(), (predicted - full) ** 2)
            )
            losses["pixel"] = settings.pixel_weight * (absolute + (squared + NOISE_FLOOR**2).sqrt()).mean()
        distances = compute_feature_distances(features, true_features)
        if settings.perceptual_weight:
            losses["perceptual"] = settings.perceptual_weight * compute_perceptual_loss(distances)
        if settings.curve_aware_weight:
            weights = blank * settings.discount ** batch["distance_px"]  # Equation 7.
            losses["curve_aware"] = settings.curve_aware_weight * compute_curve_aware_loss(distances, weights)
        return losses

    def _compute_critic_losses(self, predicted: torch.Tensor, batch: Batch) -> dict[str, torch.Tensor]:
        settings, losses = self.settings, {}

        def build_critic_inputs(name: str, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            if name == "curvature":
                return (2 * image - 1) * batch["blank"], batch["curvature"] * settings.curvature_guidance
            return 2 * image - 1, self.semantics(image)[0].mean(dim=(2, 3))

        for name in [name for name in ("curvature", "semantic") if name in self.critics]:
            generator_loss, critic_loss = compute_adversarial_losses(
                self.critics[name], build_critic_inputs(name, batch["full"]), build_critic_inputs(name, predicted)
            )
            # The weight is on both, since all gradients are clipped together. Adam undoes it for the critic.
            weight = getattr(settings, f"{name}_critic_weight")
            losses[f"{name}_adversarial"], losses[f"{name}_critic"] = weight * generator_loss, weight * critic_loss
        return losses


def _is_inner_kernel(name: str, weight: torch.Tensor) -> bool:
    return weight.ndim == 4 and weight.shape[2] == 3 and not name.startswith("last")


def _compute_masked_mean(values: torch.Tensor, blank: torch.Tensor) -> torch.Tensor:
    """Return each image's mean over its blank pixels."""
    return (values * blank).mean(dim=(1, 2, 3)) / blank.mean(dim=(1, 2, 3)).clamp(min=1e-6)


def _compute_scale_loss(expected: torch.Tensor, observed: torch.Tensor) -> torch.Tensor:
    """Return a loss that is minimal where `expected` is the mean of `observed`.

    It depends on their ratio, so flat and textured regions weigh equally.
    """
    ratio = (observed + NOISE_FLOOR) / (expected + NOISE_FLOOR)
    return ratio - ratio.log() - 1


def _measure_detail(images: torch.Tensor) -> torch.Tensor:
    """Return the absolute difference of each pixel's brightness from its 3x3 mean."""
    grey = images.mean(dim=1, keepdim=True)
    return (grey - avg_pool2d(grey, 3, 1, 1, count_include_pad=False)).abs()
