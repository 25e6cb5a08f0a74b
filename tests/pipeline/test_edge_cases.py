"""Degenerate images, odd names and system failures give a correct result or one error line, and lose no data."""

import errno
import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
import pyvips
from photo_kit import IFD, Tag, build_exif_block, load_pixels, make_texture, open_image, save_image
from PIL import Image

import unbend
from unbend import Camera, UnbendError
from unbend.camera import KannalaBrandt
from unbend.errors import prefix_errors

KNOWN = ("--camera", "camera.json")
NOISE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
IMAGES = {
    "1x1": NOISE[:1, :1],
    "1x30000": np.resize(NOISE, (30_000, 1, 3)),
    "30000x1": np.resize(NOISE, (1, 30_000, 3)),
    "black": np.zeros_like(NOISE),
    "noise": NOISE,
    "transparent": np.zeros((64, 96, 4), np.uint8),
}
pytestmark = pytest.mark.usefixtures("known_camera")


@pytest.mark.parametrize("pixels", IMAGES.values(), ids=IMAGES)
def test_fix_copies_a_featureless_image(command, pixels):
    Image.fromarray(pixels).save("a.png")
    run = command("fix", "a.png")
    assert (run.status, run.err, run.out[0].endswith("left unbent")) == (0, [], True)
    assert Path("a.unbent.png").read_bytes() == Path("a.png").read_bytes()


def test_upright_does_not_rotate_a_blank_image():
    result = unbend.fix(np.zeros((120, 160, 3), np.uint8), upright=True)
    assert (result.mask_fraction, "not levelled" in result.describe()) == (0, True)


@pytest.mark.parametrize("name", ["1x1", "1x30000", "30000x1", "black"])
def test_fix_preserves_a_constant_image_of_any_shape(name):
    height, width = IMAGES[name].shape[:2]
    focal = 0.6 * max(width, height)
    camera = Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2, KannalaBrandt((0, 0, 0, 0)))
    image = unbend.fix(np.full_like(IMAGES[name], 99), camera=camera, frame="crop").picture
    np.testing.assert_array_equal(image, np.full_like(IMAGES[name], 99), strict=True)


@pytest.mark.parametrize("name", ["1x30000", "30000x1", "black", "noise"])
def test_fill_handles_any_image_shape(name):
    pixels = IMAGES[name]
    mask = np.zeros(pixels.shape[:2], bool)
    mask[len(mask) * 4 // 5 :, mask.shape[1] * 4 // 5 :] = True
    filled = unbend.fill(np.where(mask[..., None], np.uint8(255), pixels), mask=mask).picture
    np.testing.assert_array_equal(filled[~mask], pixels[~mask])
    assert abs(filled[mask].mean() - pixels.mean()) < 40


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("A.JPEG", "A.unbent.JPEG"),
        ("a.png", "a.unbent.jpg"),
        ("a.mp4", "a.unbent.jpg"),
        ("a.DNG", "a.unbent.jpg"),
        ("a", "a.unbent.jpg"),
    ],
)
def test_fix_detects_jpeg_under_any_file_name(command, name, output):
    assert command("fix", save_image(name, format="JPEG"), *KNOWN, "--frame", "crop").status == 0
    assert open_image(output).format == "JPEG"


def test_fill_does_not_parse_a_file_name_with_a_leading_dash_as_an_option(command):
    run = command("fill", save_image("-out.png"), save_image("a.png"))
    assert (run.status, run.err) == (2, ["unbend: -out.png: its name looks like an option; give it as ./-out.png"])
    assert not Path("ut.png").exists()
    assert command("fill", "--", "-out.png").status == 0


def test_too_long_file_name_raises_unbend_error(known_camera):
    result = unbend.fill(save_image("a.png"))
    with pytest.raises(UnbendError, match="name too long"):
        result.save("a" * 300 + ".png")
    with pytest.raises(UnbendError, match="name too long"):
        unbend.export(known_camera, "ros", "a" * 300)


@contextmanager
def limit_file_size():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("arguments", "output"), [(["fill", "a.png"], "old.png"), (["convert", "camera.json", "--to", "stmap"], "old.exr")]
)
def test_full_disk_gives_one_error_line_and_keeps_the_old_file(command, work_directory, arguments, output):
    save_image("a.png", NOISE)
    command(*arguments, "-o", output)
    before = {path: path.read_bytes() for path in work_directory.iterdir()}
    with limit_file_size():
        run = command(*arguments, "-o", output, "--overwrite")
    assert (run.status, len(run.err), run.err[0].endswith(f"{output}: file too large")) == (1, 1, True)
    assert {path: path.read_bytes() for path in work_directory.iterdir()} == before


def test_sigkill_during_write_keeps_the_old_file(work_directory):
    script = """
import os, pathlib, signal
from unbend.media.files import stage_output_file
with stage_output_file(pathlib.Path("old.png"), overwrite=True) as draft:
    draft.write_bytes(b"half")
    os.kill(os.getpid(), signal.SIGKILL)
"""
    save_image("old.png")
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -signal.SIGKILL
    np.testing.assert_array_equal(load_pixels("old.png"), make_texture())
    assert sorted(path.name for path in work_directory.glob("[!.]*")) == ["camera.json", "old.png"]


def test_overwrite_preserves_file_permissions(command):
    for name in "by_command.png", "by_python.png":
        Path(name).touch(0o600)
    command("fill", save_image("a.png"), "-o", "by_command.png", "--overwrite")
    unbend.fill("a.png").save("by_python.png", overwrite=True)
    for name in "by_command.png", "by_python.png":
        assert (Path(name).stat().st_mode & 0o777, open_image(name).size) == (0o600, (96, 64))


@pytest.mark.parametrize(
    "fault",
    [
        MemoryError(),
        OSError(errno.ENOMEM, os.strerror(errno.ENOMEM)),
        pyvips.Error("unable to write to memory", "vips_tracked: out of memory -- size == 38MB"),
    ],
)
def test_fill_reports_allocation_failure_as_out_of_memory(command, monkeypatch, fault):
    def raise_error(image):
        raise fault

    monkeypatch.setattr("unbend.media.vips.to_pixels", raise_error)
    assert command("fill", save_image("a.png")).err == ["unbend: a.png: not enough memory"]


def test_opencv_allocation_failure_is_reported_as_out_of_memory():
    with pytest.raises(UnbendError, match=r"^a\.png: not enough memory$"), prefix_errors("a.png"):
        cv2.resize(NOISE, (2**28, 2**28))


def test_fix_does_not_reapply_a_lens_profile_to_its_output(command):
    Path("lens.xml").write_text(
        "<lensdatabase><lens><model>Wide</model><cropfactor>1</cropfactor><calibration>"
        '<distortion model="poly3" focal="18" k1="-0.02"/></calibration></lens></lensdatabase>'
    )
    save_image("a.jpg", exif=build_exif_block(FocalLength=18.0, FocalLengthIn35mmFilm=18))
    assert command("fix", "a.jpg", "--camera", "lens.xml").status == 0
    assert Tag.FocalLengthIn35mmFilm not in open_image("a.unbent.jpg").getexif().get_ifd(IFD.Exif)
    assert "already corrected" in command("fix", "a.unbent.jpg", "--camera", "lens.xml").out[0]
    assert Path("a.unbent.unbent.jpg").read_bytes() == Path("a.unbent.jpg").read_bytes()
