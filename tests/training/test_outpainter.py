import numpy as np
import pytest
import torch

from unbend.errors import UnbendError
from unbend.outpaint import fill_missing
from unbend.outpaint.generator import OUTPUTS, SHIPPED_WEIGHTS
from unbend.runtime.networks import open_session
from unbend.training.checkpoints import LAST_CHECKPOINT_NAME, load_checkpoint
from unbend.training.config import Config, read_config
from unbend.training.loop import train
from unbend.training.optimiser import orthogonalise
from unbend.training.outpainter.critics import CurvatureCritic, compute_adversarial_losses
from unbend.training.outpainter.generator import Generator, InstanceNorm
from unbend.training.outpainter.perception import (
    compute_curve_aware_loss,
    compute_feature_distances,
    compute_perceptual_loss,
)
from unbend.training.tasks import build_task, read_settings

TINY = {"width": 4, "critic_width": 4, "side_px": 32, "pretrained": False}
TINY |= {"features": "test_resnet", "semantics": "test_resnet", "feature_levels": [1]}
PIXELS_ONLY = {"pixel_weight": 1, "perceptual_weight": 0, "curve_aware_weight": 0}
PIXELS_ONLY |= {"curvature_critic_weight": 0, "semantic_critic_weight": 0}


def make_tiny_config(steps=3, **model):
    return Config(
        "outpainter", steps=steps, batch_size=2, validation_size=2, precision="no", optimiser="muon", model=TINY | model
    )


def compute_losses(config, sources):
    torch.manual_seed(0)
    task = build_task(config, sources)
    return task(task.make_batch(np.random.default_rng(0), 2))


def test_paper_config_has_published_hyperparameters():
    config = read_config("outpainter-paper")
    settings = read_settings(config)
    assert (config.batch_size, config.learning_rate, config.optimiser) == (4, 1e-4, "adamw")
    assert (settings.curvature_critic_weight, settings.semantic_critic_weight) == (0.04, 0.02)
    assert (settings.perceptual_weight, settings.curve_aware_weight, settings.pixel_weight) == (1, 1, 0)
    assert settings.features.startswith("vgg19") and settings.drc and not settings.sketch


@pytest.mark.parametrize(
    ("switch", "removed"),
    [
        ("perceptual_weight", {"perceptual"}),
        ("curve_aware_weight", {"curve_aware"}),
        ("curvature_critic_weight", {"curvature_adversarial", "curvature_critic"}),
        ("semantic_critic_weight", {"semantic_adversarial", "semantic_critic"}),
    ],
)
def test_zero_weight_removes_its_losses(sources, switch, removed):
    all_losses = compute_losses(make_tiny_config(), sources)
    assert all(0 < loss < 10 for loss in all_losses.values())
    assert all_losses.keys() - compute_losses(make_tiny_config(**{switch: 0}), sources).keys() == removed


def test_curvature_guidance_changes_only_curvature_losses(sources):
    guided, unguided = (
        compute_losses(make_tiny_config(curvature_guidance=switch), sources) for switch in (True, False)
    )
    assert {name for name in guided if guided[name] != unguided[name]} == {"curvature_adversarial", "curvature_critic"}


def test_generator_has_published_layers():
    def get_dilations(module):
        return [layer.dilation[0] for layer in module.modules() if isinstance(layer, torch.nn.Conv2d)]

    generator = Generator(4, 1, drc=True)
    assert generator.first[0].kernel_size == (7, 7)
    assert not any(isinstance(layer, InstanceNorm) for layer in generator.first)
    assert get_dilations(generator.dilated)[:4] == [2, 4, 8, 16]
    assert get_dilations(generator.to_first.skip) == [1, 2, 4]
    assert get_dilations(Generator(4, 1, drc=False).to_first.skip) == []


def test_instance_norm_matches_torch():
    features, norm = torch.randn(3, 4, 6, 5), InstanceNorm(4, affine=True)
    torch.nn.init.normal_(norm.weight)
    assert torch.allclose(norm.train()(features), norm.eval()(features), atol=1e-5)


def test_compute_adversarial_losses_separates_gradients():
    critic, curvatures = CurvatureCritic(4), torch.ones(2)
    real, fake = torch.rand(2, 3, 32, 32), torch.rand(2, 3, 32, 32, requires_grad=True)
    generator_loss, critic_loss = compute_adversarial_losses(critic, (real, curvatures), (fake, curvatures))
    critic_loss.backward()
    assert fake.grad is None and critic.verdicts.weight.grad.any()
    critic.zero_grad()
    generator_loss.backward()
    assert fake.grad.any() and critic.verdicts.weight.grad is None


def test_curve_aware_loss_scales_error_by_weight():
    true = torch.ones(1, 4, 8, 8)
    predicted, weights = true.clone(), torch.zeros(1, 1, 16, 16)
    predicted[..., :2] += 1
    distances = compute_feature_distances([predicted], [true])
    assert compute_perceptual_loss(distances) == pytest.approx(1 / 4)
    weights[..., 4:] = 1
    assert compute_curve_aware_loss(distances, weights) == 0
    assert compute_curve_aware_loss(distances, (1 - weights) / 2) == pytest.approx(1 / 8)


@pytest.mark.parametrize("seed", range(5))
def test_orthogonalise_keeps_singular_vectors_and_equalises_values(seed):
    matrix = torch.randn(8, 40, generator=torch.Generator().manual_seed(seed)) * torch.logspace(0, -1.5, 8)[:, None]
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    inner = left.T @ orthogonalise(matrix) @ right.T
    assert torch.allclose(inner, torch.eye(8), atol=0.35)


def test_train_resumed_run_equals_uninterrupted_run(sources, tmp_path):
    config = make_tiny_config(samples="product", sketch=True)
    train(lambda: build_task(config, sources), config, tmp_path / "whole", export=False)
    for minutes in (0, 60):
        train(lambda: build_task(config, sources), config, tmp_path / "cut", export=False, stop_after_minutes=minutes)
    uninterrupted, resumed = (
        load_checkpoint(tmp_path / name / LAST_CHECKPOINT_NAME, config)["task"] for name in ("whole", "cut")
    )
    assert all(torch.equal(uninterrupted[name], resumed[name]) for name in uninterrupted)


def test_train_reduces_error_and_exports_usable_generator(sources, tmp_path):
    config = Config("outpainter", steps=40, batch_size=4, learning_rate=1e-2, precision="no", validation_size=16)
    config.model.update(TINY | PIXELS_ONLY | {"samples": "product", "width": 8})
    train(lambda: build_task(config, sources), config, tmp_path)
    scores = []
    for start in (None, tmp_path / "model.onnx"):
        task = build_task(config, sources, start=start).eval()
        with torch.no_grad():
            scores.append(task.validate([task.make_batch(np.random.default_rng(1), 16)])["score"])
    assert scores[1] < 0.75 * scores[0]

    pixels = np.random.default_rng(0).integers(0, 256, (50, 90, 3), np.uint8)
    missing = np.indices((50, 90))[1] < 20
    trained, shipped = (fill_missing(pixels, missing, weights=path) for path in (tmp_path / "model.onnx", None))
    assert np.array_equal(trained[~missing], pixels[~missing]) and not np.array_equal(trained, shipped)


@pytest.mark.parametrize("name", ["outpainter-warm-up", "outpainter-features", "outpainter"])
def test_build_task_loads_shipped_weights_for_each_stage(sources, name):
    config = read_config(name)
    config.model.update(PIXELS_ONLY)
    task = build_task(config, sources, start=SHIPPED_WEIGHTS).eval()
    sketches = task.make_batch(np.random.default_rng(0), 1)["sketch"]
    session = open_session(SHIPPED_WEIGHTS, OUTPUTS, "an outpainter", is_small=True)
    for actual, expected in zip(
        task.generator(sketches), session.run(None, {"picture": sketches.numpy()}), strict=True
    ):
        assert actual.detach().numpy() == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("model", "cause"),
    [({"discount": 1}, "discount"), ({"side_px": 8}, "side_px"), (PIXELS_ONLY | {"pixel_weight": 0}, "must be above")],
)
def test_read_settings_rejects_invalid_values(model, cause):
    with pytest.raises(UnbendError, match=cause):
        read_settings(make_tiny_config(**model))


@pytest.mark.parametrize(
    ("loss_name", "prefix"), [("feature_adversarial", "generator"), ("feature_critic", "critics.feature")]
)
def test_feature_critic_losses_have_gradients_only_for_their_own_network(sources, loss_name, prefix):
    torch.manual_seed(0)
    task = build_task(make_tiny_config(feature_critic_ratio=0.5), sources)
    task(task.make_batch(np.random.default_rng(0), 2))[loss_name].backward()
    names = [name for name, weight in task.named_parameters() if weight.grad is not None and weight.grad.any()]
    assert names and all(name.startswith(prefix) for name in names)
