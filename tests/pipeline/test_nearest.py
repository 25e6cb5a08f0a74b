"""Nearest-neighbour interpolation: every output value is that of one source pixel, or 0 in the border."""

from pathlib import Path

import numpy as np
import pytest
from photo_kit import save_image
from video.helpers import decode_clip, write_clip

import unbend
from unbend.media import read_photo

WIDTH, HEIGHT = 96, 64


def make_labels(dtype=np.uint8):
    return np.random.default_rng(0).choice(np.array([40, 90, 200], dtype), (HEIGHT, WIDTH))


def correct_photo(image, camera, **options):
    result = unbend.fix(image, camera=camera, interpolation="nearest", **options)
    return result.picture, result.view


def correct_frame(image, camera, **options):
    corrector = unbend.Corrector(camera, interpolation="nearest", **options)
    return corrector(image), corrector.view


@pytest.mark.parametrize("correct", [correct_photo, correct_frame])
@pytest.mark.parametrize("size", [None, (24, 16), (400, 300)])
def test_each_pixel_is_the_nearest_source_pixel_and_the_border_is_0(known_camera, correct, size):
    identifiers = np.arange(1, WIDTH * HEIGHT + 1, dtype=np.uint16).reshape(HEIGHT, WIDTH)
    output, view = correct(identifiers, known_camera, frame="whole", size=size)
    expected, distance_px = view.trace(np.mgrid[: view.width, : view.height].T.astype(float))
    row, column = np.divmod(output.astype(int) - 1, WIDTH)
    assert np.abs(np.dstack([column, row]) - expected)[distance_px > 1].max() < 0.65
    assert (distance_px < -1).any()
    assert not output[distance_px < -1].any()


def test_floats_and_alpha_are_copied_unchanged(known_camera):
    image = np.random.default_rng(0).uniform(0, 1, (HEIGHT, WIDTH, 4)).astype(np.float32)
    output, _ = correct_photo(image, known_camera, frame="crop")
    assert {tuple(pixel) for pixel in output.reshape(-1, 4)} <= {tuple(pixel) for pixel in image.reshape(-1, 4)}


@pytest.mark.usefixtures("known_camera")
@pytest.mark.parametrize(("flags", "channel_count", "word"), [((), 1, "set to 0"), (["--no-fill"], 2, "transparent")])
def test_command_keeps_labels_and_generates_nothing(command, flags, channel_count, word):
    save_image("labels.png", make_labels()[..., None])
    run = command("fix", "labels.png", "--camera", "camera.json", "--interpolation", "nearest", "--extend", 9, *flags)
    output = read_photo(Path("labels.unbent.png")).pixels
    assert output.shape[2] == channel_count
    assert np.unique(output[..., 0]).tolist() == [0, 40, 90, 200]
    assert f"of the frame {word}" in run.out[0]


@pytest.mark.parametrize("interface", ["command", "python"])
def test_lossless_clip_keeps_its_labels(known_camera, command, interface):
    write_clip("labels.mkv", [np.dstack(3 * [make_labels()])] * 2, codec="ffv1", pix_fmt="gray")
    if interface == "command":
        flags = "--camera", "camera.json", "--interpolation", "nearest", "--frame", "whole"
        description = command("fix", "labels.mkv", *flags).out[0]
    else:
        description = unbend.fix_clip(
            "labels.mkv", camera=known_camera, interpolation="nearest", frame="whole"
        ).describe()
    assert np.unique(decode_clip("labels.unbent.mkv").images).tolist() == [0, 40, 90, 200]
    assert "of the frame black" in description


def test_unknown_interpolation_is_rejected():
    with pytest.raises(unbend.UnbendError, match="interpolation must be one of cubic, nearest"):
        unbend.fix(make_labels(), interpolation="linear")
