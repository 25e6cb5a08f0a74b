"""The estimator of López et al., "Deep Single Image Camera Calibration with Radial Distortion", CVPR 2019."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from unbend.calibration.regression_targets import BEND, BEND_RADIUS, LOG_FOCAL, TILT_X, TILT_Z, bend_from_radius_ratio
from unbend.camera import Camera
from unbend.camera.gravity import LEVEL_UP, angles_from_up
from unbend.errors import UnbendError
from unbend.training.data.paper_cameras import draw_lopez_camera
from unbend.training.data.sources import SourceDirectories
from unbend.training.data.views import View
from unbend.training.estimators import bearings
from unbend.training.estimators.base import EstimatorSettings
from unbend.training.estimators.polynomial import invert_polynomial
from unbend.training.estimators.regressor import Regressor, compute_aspect
from unbend.training.task import Batch

# Each proxy is bounded to its offset ± its radius: a little more than `draw_lopez_camera` draws.
OUTPUT_OFFSETS, OUTPUT_RADII = (-0.25, 0.0, 0.0, 0.96), (0.8, 1.0, 0.6, 0.6)
GRID_SIDE = 8


@dataclass(frozen=True)
class LopezSettings(EstimatorSettings):
    loss: Literal["bearing", "disentangled", "reprojection"] = "disentangled"


def compute_lopez_parameters(camera: Camera) -> np.ndarray:
    """Return (k1, k2, θ, ψ, f) of a camera with a Brown lens."""
    roll, tilt = np.radians(angles_from_up(camera.up or LEVEL_UP))
    return np.array([*camera.radial_lens.dist[:2], tilt, roll, camera.fy / camera.height])


class LopezEstimator(Regressor):
    output_count = len(OUTPUT_OFFSETS)
    predicted_traits = (BEND, LOG_FOCAL, TILT_X, TILT_Z)
    draw_camera = staticmethod(draw_lopez_camera)

    def __init__(self, settings: LopezSettings, directories: SourceDirectories) -> None:
        if not directories.panoramas:
            raise UnbendError("this estimator learns from panoramas; give a directory of them with --panoramas")
        super().__init__(settings, SourceDirectories(directories.panoramas))
        self.loss_name = settings.loss

    def compute_labels(self, view: View) -> dict[str, np.ndarray]:
        return super().compute_labels(view) | {"parameters": compute_lopez_parameters(view.camera)}

    def forward(self, batch: Batch) -> dict[str, torch.Tensor]:
        images = batch["images"]
        prediction = _decode_proxies(self.regress(images))
        with torch.autocast(images.device.type, enabled=False):
            truth = bearings.to_proxies(bearings.Parameters(*batch["parameters"].split(1, dim=1)))
            # A panorama that may be tilted supervises only the lens.
            is_level = batch["known"][:, [TILT_X]] > 0
            prediction = prediction._replace(
                horizon=prediction.horizon.where(is_level, truth.horizon),
                roll=prediction.roll.where(is_level, truth.roll),
            )
            steps = torch.linspace(-0.5, 0.5, GRID_SIDE, device=images.device)
            points = torch.cartesian_prod(steps * compute_aspect(images), steps)
            return {self.loss_name: bearings.LOSSES[self.loss_name](prediction, truth, points)}

    def to_traits(self, outputs: torch.Tensor, aspect: torch.Tensor) -> torch.Tensor:
        camera = bearings.from_proxies(_decode_proxies(outputs))
        focal = camera.focal / ((1 + aspect**2).sqrt() / 2)
        tangent = invert_polynomial(BEND_RADIUS / focal, (camera.k1, camera.k2), bearings.MAX_TANGENT)
        bend = bend_from_radius_ratio(BEND_RADIUS / (focal * tangent), torch)
        # `gravity.tilt_from_up`, in operations that ONNX has.
        up = -bearings.compute_rotation(camera)[:, 1]
        tilt_sine = up[:, ::2].norm(dim=1, keepdim=True).clamp(min=1e-6)
        tilt = up[:, ::2] / tilt_sine * torch.atan2(tilt_sine, -up[:, 1:2])
        return torch.cat([bend, torch.zeros_like(tilt), focal.log(), tilt], dim=1)


def _decode_proxies(outputs: torch.Tensor) -> bearings.Proxies:
    return bearings.Proxies(
        *(outputs.tanh() * outputs.new_tensor(OUTPUT_RADII) + outputs.new_tensor(OUTPUT_OFFSETS)).split(1, dim=1)
    )
