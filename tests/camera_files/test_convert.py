"""`convert`, `calibrate --export` and `--camera`."""

import json
from pathlib import Path

import numpy as np
import pytest
from camera_kit import CAMERAS, compute_max_error_px
from photo_kit import build_exif_block, load_pixels, make_texture, save_image

import unbend
from unbend.camera import camera_from_json


def list_file_names(directory):
    return sorted(path.name for path in Path(directory).iterdir())


def test_convert_prints_file_without_output_path(command, known_camera):
    result = command("convert", "camera.json", "--to", "colmap")
    assert result.out[-1] == "1 OPENCV_FISHEYE 96 64 60.0 60.0 48.0 32.0 0.0 0.0 0.0 0.0"
    assert result.err == ["unbend: camera.json: OPENCV_FISHEYE, exact"]


def test_convert_prints_fit_error(command):
    unbend.export(CAMERAS["five terms"], "ros", "ros.yaml")
    assert "fit error at most 0." in command("convert", "ros.yaml", "--to", "kalibr", "-o", "out/").out[0]
    assert list_file_names("out") == ["camchain.yaml"]


def test_convert_accepts_framing_only_for_maps(command, known_camera):
    assert command("convert", "camera.json", "--to", "ffmpeg", "--size", "40x30").status == 0
    assert Path("remap.x.pgm").read_bytes().startswith(b"P5\n40 30\n")
    assert "stmap and ffmpeg only" in command("convert", "camera.json", "--to", "ros", "--size", "40x30").err[0]


def test_convert_does_not_overwrite_files(command, known_camera, work_directory):
    Path("lens.y.pgm").write_text("mine")
    convert = ("convert", "camera.json", "--to", "ffmpeg", "-o")
    assert "--overwrite" in command(*convert, "lens.txt").err[0]
    assert "never overwritten" in command(*convert, "camera.json", "--overwrite").err[0]
    assert (list_file_names(work_directory), Path("lens.y.pgm").read_text()) == (["camera.json", "lens.y.pgm"], "mine")
    assert command(*convert, "lens.txt", "--overwrite").status == 0
    assert Path("lens.y.pgm").read_bytes().startswith(b"P5")


def test_export_without_path_writes_nothing(work_directory):
    files = dict(unbend.export(CAMERAS["fisheye"], "ffmpeg").files)
    assert (list(files), list_file_names(work_directory)) == (["remap.txt", "remap.x.pgm", "remap.y.pgm"], [])


@pytest.mark.parametrize("to", ["opencv", "colmap", "ros", "kalibr", "nerfstudio", "gyroflow", "lensfun"])
def test_fix_gives_same_image_for_every_format(command, known_camera, to):
    save_image("a.png")
    unbend.export(known_camera, to, "lens")
    assert command("fix", "a.png", "--camera", "lens", "--frame", "crop").status == 0
    expected = unbend.fix(make_texture(), camera=known_camera, frame="crop").picture
    assert np.abs(load_pixels("a.unbent.png").astype(int) - expected).max() <= 1


def test_fix_applies_exif_orientation_to_known_camera(work_directory):
    pixels = make_texture(size=(160, 120))
    unbend.export(CAMERAS["fisheye"], "ros", "lens.yaml")
    camera = unbend.fix(save_image("a.png", pixels, exif=build_exif_block(6)), camera="lens.yaml", fill=False).camera
    downscaled = CAMERAS["fisheye"].resize(160, 120)
    assert (camera.width, camera.cx, camera.cy) == pytest.approx((120, 119 - downscaled.cy, downscaled.cx))


def test_fix_reads_lensfun_focal_length_from_exif(command):
    save_image(
        "a.jpg", make_texture(size=(300, 200)), exif=build_exif_block(FocalLength=12.0, FocalLengthIn35mmFilm=19)
    )
    result = command("fix", "a.jpg", "--camera", "lensfun:Canon EF-S 10-22mm", "--no-fill")
    assert "at 12 mm and crop factor 1.6" in result.out[0]


def test_fix_rejects_hint_without_camera(command):
    assert "needs --camera" in command("fix", save_image("a.png"), "--focal-mm", 12).err[0]


def test_calibrate_exports_printed_camera(command, bent_square):
    save_image("a.png", np.rot90(bent_square.pixels), exif=build_exif_block(6))
    result = command("calibrate", "a.png", "--json", "--export", "opencv", "-o", "lens.xml")
    printed, exported = camera_from_json(json.loads(*result.out)), unbend.read_camera("lens.xml")
    assert compute_max_error_px(printed, exported) < 1e-3
    assert printed.exif_orientation == exported.exif_orientation == 6


def test_calibrate_exports_one_file_per_photo_unless_shared(command, bent_square):
    photos = [save_image(f"{name}.png", bent_square.pixels) for name in "ab"]
    assert command("calibrate", *photos, "--export", "ros", "-o", "each").status == 0
    assert list_file_names("each") == ["a.camera_info.yaml", "b.camera_info.yaml"]
    assert command("calibrate", *photos, "--shared", "--export", "ros", "-o", "one.yaml").status == 0
    assert unbend.read_camera("one.yaml").width == 720


@pytest.mark.parametrize(("to", "name"), [("stmap", "map.png"), ("opencv", "lens.npz")])
def test_convert_rejects_suffix_of_another_format(command, known_camera, to, name):
    result = command("convert", "camera.json", "--to", to, "-o", name)
    assert (result.status, len(result.err), list_file_names(".")) == (1, 1, ["camera.json"])
