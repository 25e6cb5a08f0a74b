"""The fill method and custom generator weights, through every interface."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from photo_kit import load_pixels, make_texture, save_image
from PIL import Image
from video.helpers import CAMERA, render_pan, write_clip

import unbend
from unbend import UnbendError, outpaint
from unbend.outpaint.generator import SHIPPED_WEIGHTS
from unbend.outpaint.methods import METHODS
from unbend.runtime.networks import SHIPPED_CALIBRATOR

KNOWN = ("--camera", "camera.json")
pytestmark = pytest.mark.usefixtures("known_camera")


@pytest.fixture
def calls(monkeypatch):
    """The known pixels and the keywords of each call to `fill_missing`."""
    recorded, fill_missing = [], outpaint.fill_missing

    def record_call(pixels, missing, **keywords):
        recorded.append({"known": pixels[~missing], **keywords})
        return fill_missing(pixels, missing, **keywords)

    monkeypatch.setattr(outpaint, "fill_missing", record_call)
    return recorded


@pytest.fixture
def custom_weights(work_directory):
    return Path(shutil.copy(SHIPPED_WEIGHTS, work_directory / "own.onnx"))


def test_fill_methods_differ_and_the_cli_matches_the_api(command):
    save_image("a.png")
    images = [unbend.fill("a.png", extend=20, fill_method=method).picture for method in METHODS]
    assert len({image.tobytes() for image in images}) == 3
    for method, image in zip(METHODS, images, strict=True):
        command("fill", "a.png", "--extend", 20, "--fill-method", method, "--overwrite")
        np.testing.assert_array_equal(load_pixels("a.filled.png"), image)


INTERFACES = {
    "fix": lambda **keywords: unbend.fix(make_texture(), camera="camera.json", **keywords),
    "fill": lambda **keywords: unbend.fill(make_texture(), extend=10, **keywords),
    "fix_clip": lambda **keywords: unbend.fix_clip(
        write_clip("clip.mp4", render_pan(1)), camera=CAMERA, frame="whole", overwrite=True, **keywords
    ),
    "Corrector": lambda **keywords: unbend.Corrector(CAMERA, frame="whole", **keywords)(render_pan(1)[0]),
}


@pytest.mark.parametrize("interface", INTERFACES)
def test_fill_keywords_are_passed_to_fill_missing(calls, custom_weights, interface):
    INTERFACES[interface]()
    INTERFACES[interface](fill_method="generator", fill_weights="own.onnx", seed=3)
    assert [(call["method"], call["weights"], call["seed"]) for call in calls] == [
        ("both", None, 0),
        ("generator", Path("own.onnx"), 3),
    ]


@pytest.mark.parametrize("interface", INTERFACES)
def test_invalid_fill_options_raise_a_specific_error(interface):
    with pytest.raises(UnbendError, match="must be one of both, generator, patches"):
        INTERFACES[interface](fill_method="telea")
    with pytest.raises(UnbendError, match="'patches' does not use"):
        INTERFACES[interface](fill_method="patches", fill_weights="own.onnx")


def test_cli_fill_options_apply_to_photos_and_clips(command, calls, custom_weights):
    write_clip("clip.mp4", [make_texture()])
    options = ("--frame", "whole", "--fill-method", "generator", "--fill-weights", "own.onnx")
    assert command("fix", save_image("a.png"), "clip.mp4", *KNOWN, *options).status == 0
    assert len(calls) > 2 and {(call["method"], call["weights"]) for call in calls} == {("generator", custom_weights)}


def test_fill_passes_the_cmyk_flag(calls):
    unbend.fill(Image.fromarray(make_texture()).convert("CMYK"), extend=10)
    assert calls[0]["is_cmyk"]


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le"])
def test_fix_clip_passes_rgb_to_the_generator(calls, pix_fmt):
    orange = np.array([220, 120, 40], np.uint8)
    write_clip("clip.mkv", [np.tile(orange, (96, 160, 1))], codec="ffv1", pix_fmt=pix_fmt)
    unbend.fix_clip("clip.mkv", camera=CAMERA, frame="whole", codec="ffv1")
    known = calls[0]["known"]
    np.testing.assert_allclose(np.median(known, axis=0) / np.iinfo(known.dtype).max, orange / 255, atol=0.08)


@pytest.mark.parametrize("verb", ["fix", "fill"])
@pytest.mark.parametrize("weights", ["missing.onnx", "a.png", SHIPPED_CALIBRATOR], ids=lambda path: Path(path).name)
def test_invalid_fill_weights_give_one_error_per_batch(command, verb, weights):
    run = command(verb, save_image("a.png"), save_image("b.png"), "--extend", 10, "--fill-weights", weights)
    assert (run.status, run.out, len(run.err)) == (1, [], 1)
    assert Path(weights).name in run.err[0]


@pytest.mark.parametrize("start", [("fix", *KNOWN), ("fill",)], ids=lambda start: start[0])
def test_batch_does_not_resume_after_options_or_weights_change(command, custom_weights, start):
    save_image("in/a.png")
    batch = (*start, "in", "-o", "out", "--extend", 10, "--fill-weights", "own.onnx")
    command(*batch)
    assert command(*batch).out[0].endswith("already done")
    for other in (*batch, "--extend", 11), (*batch, "--fill-method", "generator"), batch[:-2]:
        assert "already exists" in command(*other).err[0]
    shutil.copy(SHIPPED_WEIGHTS, custom_weights)
    assert "already exists" in command(*batch).err[0]
