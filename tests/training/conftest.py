"""Synthetic panoramas and photos, and configs for networks small enough to train in a test."""

import cv2
import numpy as np
import pytest


def draw_panorama(rng):
    """Draw sky over ground, with upright posts all around."""
    panorama = np.empty((256, 512, 3), np.uint8)
    panorama[:128], panorama[128:] = (150, 190, 250), (90, 70, 40)
    for left in rng.integers(0, 500, 24):
        half_height = rng.integers(20, 90)
        panorama[128 - half_height : 128 + half_height, left : left + rng.integers(3, 10)] = rng.integers(0, 256, 3)
    return panorama


def draw_photo(rng):
    return cv2.resize(rng.integers(0, 256, (6, 8, 3), np.uint8), (160, 120), interpolation=cv2.INTER_NEAREST)


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    from unbend.training.data.sources import SourceDirectories

    root, rng = tmp_path_factory.mktemp("sources"), np.random.default_rng(0)
    for name, draw in (("panoramas", draw_panorama), ("photos", draw_photo)):
        (root / name).mkdir()
        for index in range(4):
            cv2.imwrite(str(root / name / f"{index}.png"), draw(rng)[..., ::-1])
    (root / "panoramas" / "manifest.csv").write_text(
        "file,scene\n0.png,indoor\n1.png,indoor\n2.png,urban\n3.png,urban\n"
    )
    return SourceDirectories([root / "panoramas"], [root / "photos"])


@pytest.fixture(scope="session")
def tiny_config():
    """Return a function that builds a config's text; its keywords become lines of the [model] table."""

    def build_text(task="fields", **model):
        model = {"backbone": '"test_resnet"', "pretrained": "false", "sides_px": [64], "width": 16} | model
        lines = [
            f'task = "{task}"',
            "steps = 4",
            "batch_size = 4",
            "validation_size = 8",
            'precision = "no"',
            "[model]",
        ]
        return "\n".join(lines + [f"{name} = {value}" for name, value in model.items()])

    return build_text


@pytest.fixture
def make_config(tiny_config, tmp_path):
    from unbend.training.config import read_config

    def build_config(*arguments, **model):
        (tmp_path / "tiny.toml").write_text(tiny_config(*arguments, **model))
        return read_config(str(tmp_path / "tiny.toml"))

    return build_config


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Fail the test if timm loads pretrained weights."""
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: pytest.fail("a backbone was fetched"))


@pytest.fixture(autouse=True)
def fresh_accelerator():
    """Reset Accelerate, which keeps the first precision that a process requests."""
    from accelerate.state import AcceleratorState

    AcceleratorState._reset_state(reset_partial_state=True)
