"""ROP's distortion rectification module (Liao et al., ICCV 2021, section 3.2.1)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import smooth_l1_loss

from unbend.calibration.regression_targets import BEND, BEND_RADIUS, LOG_FOCAL, bend_from_radius_ratio
from unbend.training.data.paper_cameras import compute_polynomial_terms, draw_rop_camera
from unbend.training.data.rectified import compute_max_curvature
from unbend.training.data.sources import SourceDirectories
from unbend.training.data.views import View
from unbend.training.estimators.base import EstimatorSettings
from unbend.training.estimators.polynomial import invert_polynomial
from unbend.training.estimators.regressor import Regressor
from unbend.training.task import Batch

# The mean and std of k1..k4 and ρ_max over `draw_rop_camera`. Outputs are in these units, so all five weigh
# alike.
OUTPUT_OFFSETS, OUTPUT_STDS = (1.49, 0.0, 0.0, 0.0, 0.6), (0.56, 0.037, 0.009, 0.0027, 0.52)
# Bounds on a predicted lens that keep its traits finite: k1 in half diagonals, and the angle off axis in radians.
MIN_FOCAL, MAX_ANGLE = 0.3, 1.5


@dataclass(frozen=True)
class RopSettings(EstimatorSettings):
    curvature: bool = True


class RopEstimator(Regressor):
    output_count = len(OUTPUT_OFFSETS)
    predicted_traits = (BEND, LOG_FOCAL)
    draw_camera = staticmethod(draw_rop_camera)

    def __init__(self, settings: RopSettings, directories: SourceDirectories) -> None:
        super().__init__(settings, directories)
        self.supervises_curvature = settings.curvature

    def compute_labels(self, view: View) -> dict[str, np.ndarray]:
        targets = np.append(compute_polynomial_terms(view.camera), compute_max_curvature(view.camera))
        return super().compute_labels(view) | {"targets": (targets - OUTPUT_OFFSETS) / OUTPUT_STDS}

    def forward(self, batch: Batch) -> dict[str, torch.Tensor]:
        """Compute equation 11: L_DRM = L_ps + L_cs."""
        outputs, targets = self.regress(batch["images"]), batch["targets"]
        losses = {"parameters": smooth_l1_loss(outputs[:, :4], targets[:, :4])}
        if self.supervises_curvature:
            losses["curvature"] = smooth_l1_loss(outputs[:, 4], targets[:, 4])
        return losses

    def to_traits(self, outputs: torch.Tensor, aspect: torch.Tensor) -> torch.Tensor:
        k1, k2, k3, k4, _ = (outputs * outputs.new_tensor(OUTPUT_STDS) + outputs.new_tensor(OUTPUT_OFFSETS)).unbind(
            dim=1
        )
        focal = k1.clamp(min=MIN_FOCAL)
        angle = invert_polynomial(BEND_RADIUS / focal, [k2 / focal, k3 / focal, k4 / focal], MAX_ANGLE)
        bend, zero = bend_from_radius_ratio(BEND_RADIUS / (focal * angle.tan()), torch), torch.zeros_like(focal)
        return torch.stack([bend, zero, zero, focal.log(), zero, zero], dim=1)
