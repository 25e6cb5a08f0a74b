import cv2
import numpy as np
import pytest
import torch
from PIL import ImageFont

from unbend.errors import UnbendError
from unbend.outpaint import segmentation
from unbend.runtime.networks import open_session
from unbend.training.config import read_config
from unbend.training.data.sources import SourceDirectories
from unbend.training.segmenter import samples, teacher
from unbend.training.segmenter.text_overlay import TextRenderer
from unbend.training.tasks import build_task, get_shipped_weights


class ColourBackbone(torch.nn.Module):
    """A stub of DINOv2: a cell's features are its colour."""

    stride_px = 8

    def forward(self, images):
        return torch.nn.functional.avg_pool2d(images.permute(0, 3, 1, 2) / 32, 8).permute(0, 2, 3, 1)


@pytest.fixture(autouse=True)
def small_teachers(monkeypatch, tmp_path):
    """Stub the detector with one centred person per image."""
    boxes = np.array([[0.5, 0.5, 0.5, 0.5]]), np.array([0.99])
    monkeypatch.setattr(teacher, "load_detector", lambda _: lambda _: boxes)
    monkeypatch.setattr(samples, "Backbone", lambda _: ColourBackbone())
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path)


@pytest.fixture
def fonts(tmp_path):
    (tmp_path / "fonts").mkdir()
    (tmp_path / "fonts" / "own.ttf").write_bytes(ImageFont.load_default(20).font_bytes)
    return tmp_path / "fonts"


def test_label_images_learns_shapes_from_boxes():
    image = np.full((128, 128, 3), 100, np.uint8)
    cv2.circle(image, (64, 64), 28, (220, 60, 60), -1)
    shifted = np.roll(image, 32, axis=1)
    (probabilities,) = teacher.label_images([shifted], [image], ColourBackbone())
    assert probabilities[8, 12] > 0.9
    assert probabilities[4, 8] < 0.1 and probabilities[8, 4] < 0.1  # the box's corner, and where the box was


def test_draw_blocks_labels_text_and_plates_occlude_people(fonts):
    renderer, rng = TextRenderer(fonts, 8), np.random.default_rng(0)
    images = np.full((20, 96, 96, 3), 128, np.float32)
    labels = np.tile(np.float32([1, 0]), (20, 96, 96, 1))
    for image, label in zip(images, labels, strict=True):
        renderer.draw_blocks(image, label, rng, 1)
    is_changed, people, letters = np.abs(images - 128).max(axis=3) > 20, labels[..., 0], labels[..., 1]
    assert is_changed[letters > 0.5].mean() > 0.2
    assert (people < 0.5).any() and not is_changed[(people == 1) & (letters == 0)].any()


def test_text_renderer_rejects_directory_without_fonts(tmp_path):
    with pytest.raises(UnbendError, match="no TrueType"):
        TextRenderer(tmp_path, 8)


def test_load_labelled_images_requires_photos(sources):
    with pytest.raises(UnbendError, match="use --photos"):
        samples.load_labelled_images(SourceDirectories(sources.panoramas), "any")


def test_load_labelled_images_caches_labels(sources, monkeypatch):
    first = samples.load_labelled_images(sources, "any")
    monkeypatch.setattr(samples, "label_images", lambda *_: pytest.fail("labelled again"))
    repeated = samples.load_labelled_images(sources, "any")
    assert len(first["train"]) == 6
    for split in first:
        assert all(
            np.array_equal(a.probabilities, b.probabilities) for a, b in zip(first[split], repeated[split], strict=True)
        )


def test_train_exports_usable_spotter(command, work_directory, tiny_config, sources, fonts, monkeypatch):
    text = tiny_config("spotter", side_px=64, texts=8, fonts=f"'{fonts}'").replace("sides_px = [64]", "")
    (work_directory / "tiny.toml").write_text(text)
    assert command("train", "tiny.toml", "--photos", sources.photos[0], "-o", "run").status == 0
    monkeypatch.setattr(segmentation, "SHIPPED_WEIGHTS", work_directory / "run" / "model.onnx")
    assert segmentation.segment_people_and_text(np.zeros((50, 70, 3), np.float32))[0].shape == (8, 12, 2)


def test_build_task_loads_shipped_spotter(sources, fonts):
    config = read_config("spotter")
    config.model.update(fonts=str(fonts), texts=8)
    task = build_task(config, sources, start=get_shipped_weights(config)).eval()
    images = task.make_batch(np.random.default_rng(0), 1)["images"]
    session = open_session(segmentation.SHIPPED_WEIGHTS, segmentation.OUTPUTS, "a spotter", is_small=True)
    (expected,) = session.run(["logits"], {"picture": images.numpy()})
    assert task.network(images)[0].detach().numpy() == pytest.approx(expected, abs=1e-2)
