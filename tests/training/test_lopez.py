import numpy as np
import pytest
import torch

from unbend.camera.gravity import world_axes
from unbend.training.data.paper_cameras import draw_lopez_camera
from unbend.training.estimators import lopez
from unbend.training.estimators.bearings import (
    LOSSES,
    Parameters,
    Proxies,
    compute_bearing_loss,
    compute_disentangled_bearing_loss,
    compute_reprojection_loss,
    from_proxies,
    to_bearings,
    to_proxies,
)
from unbend.training.tasks import build_task

POINTS = torch.cartesian_prod(torch.linspace(-1.05, 1.05, 6), torch.linspace(-0.5, 0.5, 6)).double()
SEEDS = pytest.mark.parametrize("seed", range(25))


def draw_camera_and_parameters(seed):
    camera = draw_lopez_camera(np.random.default_rng(seed), 210, 100)
    return camera, Parameters(*torch.tensor(lopez.compute_lopez_parameters(camera))[None].split(1, dim=1))


def make_proxies(*values):
    return Proxies(*torch.tensor([values], dtype=torch.float64).split(1, dim=1))


@SEEDS
def test_from_proxies_inverts_to_proxies(seed):
    _, parameters = draw_camera_and_parameters(seed)
    assert torch.cat(from_proxies(to_proxies(parameters))) == pytest.approx(torch.cat(parameters), abs=1e-9)


@SEEDS
def test_to_proxies_horizon_matches_projected_horizon(seed):
    camera, parameters = draw_camera_and_parameters(seed)
    x, y = (camera.project(world_axes(camera.up)[2])[0] - (camera.cx, camera.cy)) / camera.height
    assert to_proxies(parameters).horizon.item() == pytest.approx(np.hypot(x, y) * np.sign(y))


@SEEDS
def test_to_bearings_matches_camera_unproject(seed):
    camera, parameters = draw_camera_and_parameters(seed)
    rays, valid = camera.unproject(POINTS.numpy() * camera.height + (camera.cx, camera.cy))
    assert valid.all()
    assert to_bearings(POINTS, parameters)[0].numpy() == pytest.approx(rays @ world_axes(camera.up).T, abs=1e-5)


@pytest.mark.parametrize("loss", LOSSES.values())
def test_loss_is_zero_at_truth_and_passes_gradcheck(loss):
    truth = make_proxies(-0.3, 0.1, 0.05, 1.0)
    assert loss(truth, truth, POINTS) == pytest.approx(0, abs=1e-12)
    prediction = torch.tensor([[-0.2, 0.15, -0.1, 0.9]], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda values: loss(Proxies(*values.split(1, dim=1)), truth, POINTS), prediction)


def test_errors_cancel_in_bearing_loss_but_not_disentangled_loss():
    truth, too_bent, also_narrower = (
        make_proxies(-0.1, 0, 0, 1.0),
        make_proxies(-0.2, 0, 0, 1.0),
        make_proxies(-0.2, 0, 0, 0.93),
    )
    assert compute_bearing_loss(also_narrower, truth, POINTS) < compute_bearing_loss(too_bent, truth, POINTS)
    assert compute_disentangled_bearing_loss(also_narrower, truth, POINTS) > compute_disentangled_bearing_loss(
        too_bent, truth, POINTS
    )


def test_outlier_gives_large_reprojection_loss_and_bounded_bearing_loss():
    truth, outlier = make_proxies(-0.5, 0.4, 0, 1.3), make_proxies(-0.5, -0.6, 0.5, 1.3)
    assert compute_bearing_loss(outlier, truth, POINTS) <= 4
    assert 1e3 < compute_reprojection_loss(outlier, truth, POINTS) < np.inf


def test_to_traits_of_true_proxies_equals_labels(make_config, sources):
    task = build_task(make_config("lopez", aspects=[2.0]), sources)
    batch = task.make_batch(np.random.default_rng(0), 16)
    truth = torch.cat(to_proxies(Parameters(*batch["parameters"].split(1, dim=1))), dim=1)
    outputs = ((truth - torch.tensor(lopez.OUTPUT_OFFSETS)) / torch.tensor(lopez.OUTPUT_RADII)).atanh()
    assert task.to_traits(outputs, lopez.compute_aspect(batch["images"])) == pytest.approx(batch["traits"], abs=1e-3)


@pytest.mark.parametrize("loss", LOSSES)
def test_loss_and_gradient_are_finite_for_all_head_outputs(loss):
    outputs = (3 * torch.randn(500, 4, generator=torch.Generator().manual_seed(0))).requires_grad_()
    truth = Proxies(*(proxy.float().expand(500, 1) for proxy in make_proxies(-0.5, 0.3, 0.2, 1.3)))
    LOSSES[loss](lopez._decode_proxies(outputs), truth, POINTS.float()).backward()
    assert outputs.grad.isfinite().all()
