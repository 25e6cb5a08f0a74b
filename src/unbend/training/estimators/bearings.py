"""The camera of López et al. (CVPR 2019), its proxies and its losses.

Lengths are in image heights from the image's centre, angles in radians. A camera's five parameters and its four
proxies are each a column of a batch: (B, 1), to broadcast over points.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from unbend.camera.lenses import evaluate_even_polynomial
from unbend.training.data.paper_cameras import compute_k2
from unbend.training.estimators.polynomial import invert_polynomial

# tan(80°): past any frame that this model can describe.
MAX_TANGENT = 5.67
# A bearing behind the predicted camera has no projection. Its depth is clamped to this, which gives a large error.
MIN_DEPTH = 0.02


class Parameters(NamedTuple):
    """(k1, k2, θ, ψ, f). Positive tilt looks up."""

    k1: Tensor
    k2: Tensor
    tilt: Tensor
    roll: Tensor
    focal: Tensor


class Proxies(NamedTuple):
    """(k̂1, ρ, ψ, F_v): directly observable parameters. The horizon's offset is positive below the centre."""

    apparent_k1: Tensor
    horizon: Tensor
    roll: Tensor
    vfov: Tensor


def to_proxies(camera: Parameters) -> Proxies:
    k1, k2, tilt, roll, focal = camera
    horizon = focal * tilt.tan() * evaluate_even_polynomial(tilt.tan() ** 2, (k1, k2))
    return Proxies(k1 / focal**2, horizon, roll, 2 * torch.atan(1 / (2 * focal)))


def from_proxies(proxies: Proxies) -> Parameters:
    focal = 1 / (2 * torch.tan(proxies.vfov / 2))
    k1 = proxies.apparent_k1 * focal**2
    k2 = compute_k2(k1)
    tilt = invert_polynomial(proxies.horizon / focal, (k1, k2), MAX_TANGENT).atan()
    return Parameters(k1, k2, tilt, proxies.roll, focal)


def compute_rotation(camera: Parameters) -> Tensor:
    """Return the (B, 3, 3) rotation from camera to level axes: its rows are the world's right, down and forward."""
    sin_roll, cos_roll, sin_tilt, cos_tilt = camera.roll.sin(), camera.roll.cos(), camera.tilt.sin(), camera.tilt.cos()
    rows = [
        [cos_roll, sin_roll, torch.zeros_like(cos_roll)],
        [-sin_roll * cos_tilt, cos_roll * cos_tilt, -sin_tilt],
        [-sin_roll * sin_tilt, cos_roll * sin_tilt, cos_tilt],
    ]
    return torch.stack([torch.cat(row, dim=1) for row in rows], dim=1)


def to_bearings(points: Tensor, camera: Parameters) -> Tensor:
    """Unproject (N, 2) points to (B, N, 3) unit rays in the world."""
    radius = points.norm(dim=1).clamp(min=1e-6)
    tangent = invert_polynomial(radius / camera.focal, (camera.k1, camera.k2), MAX_TANGENT)[..., None]
    rays = torch.cat([points / radius[:, None] * tangent, torch.ones_like(tangent)], dim=2)
    return torch.nn.functional.normalize(rays, dim=2) @ compute_rotation(camera).mT


def from_bearings(bearings: Tensor, camera: Parameters) -> Tensor:
    rays = bearings @ compute_rotation(camera)
    straight = rays[..., :2] / rays[..., 2:].clamp(min=MIN_DEPTH)
    return (
        straight
        * (camera.focal * evaluate_even_polynomial(straight.square().sum(dim=2), (camera.k1, camera.k2)))[..., None]
    )


def compute_bearing_loss(prediction: Proxies, truth: Proxies, points: Tensor) -> Tensor:
    """Return the mean squared distance between the rays that the two cameras give the same points."""
    difference = to_bearings(points, from_proxies(prediction)) - to_bearings(points, from_proxies(truth))
    return difference.square().sum(dim=2).mean()


def compute_disentangled_bearing_loss(prediction: Proxies, truth: Proxies, points: Tensor) -> Tensor:
    """Average one bearing loss per proxy, with the other three true, so that errors cannot cancel."""
    variants = [truth._replace(**{name: proxy}) for name, proxy in prediction._asdict().items()]
    return torch.stack([compute_bearing_loss(variant, truth, points) for variant in variants]).mean()


def compute_reprojection_loss(prediction: Proxies, truth: Proxies, points: Tensor) -> Tensor:
    """Return the mean squared distance from each point to the predicted camera's projection of its true ray."""
    reprojected = from_bearings(to_bearings(points, from_proxies(truth)), from_proxies(prediction))
    return (reprojected - points).square().sum(dim=2).mean()


LOSSES: dict[str, Callable[[Proxies, Proxies, Tensor], Tensor]] = {
    "bearing": compute_bearing_loss,
    "disentangled": compute_disentangled_bearing_loss,
    "reprojection": compute_reprojection_loss,
}
