import sys

import numpy as np
import onnx
import pytest
import torch

from unbend.calibration import estimate_camera
from unbend.calibration.prior import ATTITUDE_OUTPUT, load_network
from unbend.calibration.regression_targets import CX, TILT_X
from unbend.errors import UnbendError
from unbend.runtime.networks import SHIPPED_CALIBRATOR
from unbend.training.backbone import Backbone
from unbend.training.config import BUILT_IN_DIRECTORY, read_config
from unbend.training.data.views import ViewSampler
from unbend.training.tasks import build_task, read_settings


@pytest.mark.parametrize("task", ["fields", "rop", "lopez"])
def test_train_exports_network_that_calibrates_and_reloads(command, work_directory, tiny_config, sources, task):
    (work_directory / "tiny.toml").write_text(tiny_config(task))
    result = command(
        "train", "tiny.toml", "--panoramas", sources.panoramas[0], "--photos", sources.photos[0], "-o", "run"
    )
    assert result.status == 0 and result.out[0].startswith("run/model.onnx: the best of 4 steps")
    weights = work_directory / "run" / "model.onnx"
    view = ViewSampler(*sources.find_split_sources()).draw(np.random.default_rng(0), 200, 150)
    estimate = estimate_camera(view.image, weights=weights)
    assert estimate.camera.uncertainty.focal_pct > 0
    stds = np.sqrt(np.diag(estimate.observation.scene.prior.covariance))
    if task == "rop":
        assert stds[[CX, TILT_X]] == pytest.approx([0.03, 0.3])

    (work_directory / "again.toml").write_text(tiny_config(task, pretrained="true"))
    started = build_task(read_config("again.toml"), sources, start=weights).eval()
    image = view.image[None, :64, :160].astype(np.float32)
    (expected,) = load_network(weights).session.run(["traits"], {"picture": image})
    assert started.predict(torch.from_numpy(image))[0].detach().numpy() == pytest.approx(expected, abs=1e-3)


def test_build_task_loads_shipped_weights(sources):
    task = build_task(read_config("fine-tune"), sources, start=SHIPPED_CALIBRATOR).eval()
    image = task.prepare_batch(task.make_batch(np.random.default_rng(0), 1))["images"]
    (expected,) = load_network(SHIPPED_CALIBRATOR).session.run(["traits"], {"picture": image.numpy()})
    assert task.predict(image)[0].detach().numpy() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("depth", [8, 10])
def test_build_task_rejects_weights_of_other_depth(sources, depth):
    config = read_config("fine-tune")
    config.model["depth"] = depth
    with pytest.raises(UnbendError, match="another network"):
        build_task(config, sources, start=SHIPPED_CALIBRATOR)


@pytest.mark.parametrize("path", sorted(BUILT_IN_DIRECTORY.glob("*.toml")), ids=lambda path: path.stem)
def test_built_in_configs_name_pretrained_backbones(path):
    import timm

    settings = vars(read_settings(read_config(path.stem)))
    named = {settings[key] for key in ("backbone", "features", "semantics") if key in settings}
    assert named and named <= set(timm.list_pretrained())


@pytest.mark.parametrize(
    "name", ["test_resnet", "test_efficientnet", "test_vit", "test_convnext", "vit_tiny_patch16_224"]
)
def test_backbone_returns_feature_grid_and_uses_all_weights(name):
    backbone = Backbone(name, pretrained=False, depth=int(name.startswith("vit")))
    features = backbone(torch.rand(2, 64, 96, 3))
    assert features.shape == (2, 64 // backbone.stride_px, 96 // backbone.stride_px, backbone.channels)
    features.sum().backward()
    assert all(weight.grad is not None for weight in backbone.parameters())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "'task' is missing"),
        ("task = fields", "not a TOML file"),
        ('task = "field"', "'task' must be one of"),
        ('task = "rop"\nbatchsize = 4', "'batchsize' is not a setting"),
        ('task = "rop"\nbatch_size = 0', "'batch_size' must be above 0"),
        ('task = "rop"\nbatch_size = "4"', "'batch_size' must be a whole number"),
        ('task = "rop"\nminutes = nan', "'minutes' must be a number"),
        ('task = "rop"\nseed = -1', "'seed' must be a whole number (0 or more)"),
        ('task = "rop"\nprecision = "half"', "'precision' must be one of"),
        ('task = "rop"\n[model]\nloss = "bearing"', "'loss' is not a setting"),
        ('task = "lopez"\n[model]\nloss = "l2"', "'loss' must be one of"),
        ('task = "rop"\n[model]\nsides_px = 224', "'sides_px' must be a list"),
        ('task = "rop"\n[model]\nsides_px = [100000]', "'sides_px' must lie between"),
        ('task = "rop"\n[model]\nbackbone = "resnet5o"', "backbone 'resnet5o' cannot be loaded"),
        ('task = "rop"\n[model]\ndepth = 3', "for ViT and DeiT backbones"),
    ],
)
def test_train_rejects_invalid_config_in_one_line(command, work_directory, sources, text, cause):
    (work_directory / "bad.toml").write_text(text)
    result = command("train", "bad.toml", "--panoramas", sources.panoramas[0], "-o", "run")
    assert result.status == 1 and len(result.err) == 1 and cause in result.err[0]
    assert not (work_directory / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.toml"], "built-in configs: "),
        (["tiny.toml"], "no images were given"),
        (["tiny.toml", "--photos", "nowhere"], "nowhere: not a directory"),
        (["lopez", "--photos", "photos"], "learns from panoramas"),
        (["tiny.toml", "--photos", "photos", "--start", "tiny.toml"], "tiny.toml: not an ONNX file"),
        (["tiny.toml", "--photos", "photos", "--start", "shipped"], "another network"),
    ],
)
def test_train_rejects_invalid_arguments_in_one_line(command, work_directory, tiny_config, sources, arguments, cause):
    (work_directory / "tiny.toml").write_text(tiny_config())
    (work_directory / "photos").symlink_to(sources.photos[0])
    result = command("train", *arguments, "-o", "run")
    assert result.status == 1 and len(result.err) == 1 and cause in result.err[0]


@pytest.mark.parametrize(
    ("module", "arguments"), [("timm", ["train", "shipped", "-o", "run"]), ("skimage", ["evaluate"])]
)
def test_missing_extra_names_install_command(command, monkeypatch, module, arguments):
    monkeypatch.setitem(sys.modules, module, None)
    result = command(*arguments)
    assert result.status == 1 and len(result.err) == 1 and "pip install '.[train]'" in result.err[0]


def test_train_starts_from_export_without_attitude_head(command, work_directory, tiny_config, sources):
    (work_directory / "tiny.toml").write_text(tiny_config())
    config = read_config("tiny.toml")
    original = build_task(config, sources).eval()
    predict = original.predict
    original.output_names, original.predict = original.output_names[:-1], lambda images: predict(images)[:-1]
    original.export(work_directory / "old.onnx")
    assert not any("attitude" in tensor.name for tensor in onnx.load("old.onnx").graph.initializer)
    assert torch.equal(
        build_task(config, sources, start=work_directory / "old.onnx").embed.weight, original.embed.weight
    )

    result = command("train", "tiny.toml", "--panoramas", sources.panoramas[0], "--start", "old.onnx", "-o", "run")
    assert result.status == 0
    assert onnx.load("run/model.onnx").graph.output[-1].name == ATTITUDE_OUTPUT
