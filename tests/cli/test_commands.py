import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from photo_kit import (
    GENERATED,
    Tag,
    build_exif_block,
    build_icc_profile,
    compute_rmse,
    load_pixels,
    make_texture,
    open_image,
    save_image,
)
from PIL import Image

from unbend.cli import build_parser
from unbend.rectify import FRAMES, PROJECTIONS

CAMERA_ARGUMENTS = ("--camera", "camera.json")
pytestmark = pytest.mark.usefixtures("known_camera")


def test_fix_writes_beside_the_input_and_prints_a_summary(command, bent_square):
    save_image("photo.JPG", bent_square.pixels, quality=95)
    result = command("fix", "photo.JPG", "--projection", "rectilinear")
    assert (result.status, result.err) == (0, [])
    [line] = result.out
    assert line.startswith("photo.JPG -> photo.unbent.JPG: rectilinear")
    assert "kept" in line
    assert "generated" in line
    assert GENERATED in open_image("photo.unbent.JPG").info["xmp"]


def test_fix_copies_an_image_without_evidence_and_reports_it(command):
    source = save_image("uniform.jpg", np.full((240, 320, 3), 150, np.uint8))
    assert "left unbent" in command("fix", source).out[0]
    assert Path("uniform.unbent.jpg").read_bytes() == source.read_bytes()


def test_fix_applies_and_resets_the_exif_orientation(command):
    save_image("upright.png")
    save_image("rotated.jpg", np.rot90(make_texture()), exif=build_exif_block(6), quality=95)
    command("fix", "upright.png", "rotated.jpg", *CAMERA_ARGUMENTS, "--frame", "crop")
    assert open_image("rotated.unbent.jpg").getexif()[Tag.Orientation] == 1
    assert compute_rmse(load_pixels("rotated.unbent.jpg"), load_pixels("upright.unbent.png")) < 4
    command("fix", "rotated.jpg", *CAMERA_ARGUMENTS, "--strength", 0, "-o", "copy.jpg")
    assert Path("copy.jpg").read_bytes() == Path("rotated.jpg").read_bytes()


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_fix_preserves_the_icc_profile_and_pixels_in_lossless_formats(command, suffix):
    profile = build_icc_profile()
    command(
        "fix", save_image(f"a.{suffix}", icc_profile=profile, lossless=True), save_image("plain.png"), *CAMERA_ARGUMENTS
    )
    assert open_image(f"a.unbent.{suffix}").info["icc_profile"] == profile
    np.testing.assert_array_equal(load_pixels(f"a.unbent.{suffix}"), load_pixels("plain.unbent.png"))


def test_no_fill_converts_a_jpeg_to_a_png_whose_transparency_is_the_mask(command):
    command("fix", save_image("a.jpg"), *CAMERA_ARGUMENTS, "--no-fill", "--save-mask")
    alpha = load_pixels("a.unbent.png")[..., 3]
    assert set(np.unique(alpha)) == {0, 255}
    np.testing.assert_array_equal(load_pixels("a.unbent.png.mask.png"), ~alpha)
    assert GENERATED not in Path("a.unbent.png").read_bytes()


def test_no_fill_converts_a_cmyk_jpeg_to_a_tiff(command):
    Image.fromarray(make_texture()).convert("CMYK").save("a.jpg")
    assert command("fix", "a.jpg", *CAMERA_ARGUMENTS, "--no-fill").out[0].startswith("a.jpg -> a.unbent.tif")


def test_no_fill_with_a_jpeg_output_writes_and_reports_a_black_border(command):
    result = command("fix", save_image("a.jpg"), *CAMERA_ARGUMENTS, "--no-fill", "--frame", "whole", "-o", "b.jpg")
    assert "transparency is black" in result.out[0]
    assert load_pixels("b.jpg")[0, 48].max() < 20


def test_fix_does_not_mark_a_crop_as_generated(command):
    command("fix", save_image("a.jpg"), *CAMERA_ARGUMENTS, "--frame", "crop")
    assert GENERATED not in Path("a.unbent.jpg").read_bytes()


def test_fix_applies_the_framing_options(command):
    result = command(
        "fix", save_image("a.png"), *CAMERA_ARGUMENTS, "--size", "50x40", "--projection", "cylindrical", "--fov", "70"
    )
    assert open_image("a.unbent.png").size == (50, 40)
    assert "cylindrical, 70°" in result.out[0]


@pytest.mark.parametrize("option", ["--level", "--upright"])
def test_level_and_upright_rotate_the_image_of_a_tilted_camera(command, option):
    camera = json.loads(Path("camera.json").read_text())
    Path("camera.json").write_text(json.dumps(camera | {"up": [0.2, -1, 0]}))
    command("fix", save_image("a.png"), *CAMERA_ARGUMENTS)
    command("fix", "a.png", *CAMERA_ARGUMENTS, option, "-o", "level.png")
    assert compute_rmse(load_pixels("level.png"), load_pixels("a.unbent.png")) > 5


def test_build_parser_accepts_every_frame_and_projection():
    for option, choices in ("frame", FRAMES), ("projection", PROJECTIONS):
        for choice in choices:
            assert getattr(build_parser().parse_args(["fix", "a", f"--{option}", choice]), option) == choice


def test_fill_fills_transparency_and_keeps_file_names_in_a_directory(command):
    pixels = np.dstack([make_texture(), np.pad(np.full((56, 88), 255, np.uint8), 4)])
    assert command("fill", save_image("a.png", pixels), "-o", "out/").status == 0
    filled = load_pixels("out/a.png")
    assert filled[..., 3].min() == 255
    np.testing.assert_array_equal(filled[4:-4, 4:-4], pixels[4:-4, 4:-4])


def test_fill_excludes_the_mask_from_the_input_directory(command):
    save_image("in/a.png")
    save_image("in/hole.png", np.pad(np.full((16, 24), 255, np.uint8), ((24, 24), (36, 36))))
    assert command("fill", "in", "--mask", "in/hole.png").out == ["in/a.png -> in/a.filled.png: generated 6.2%"]


def test_fill_reports_an_image_with_nothing_to_fill(command):
    assert command("fill", save_image("a.jpg")).out == ["a.jpg -> a.filled.jpg: nothing to fill"]


def test_calibrate_prints_json_that_fix_reads(command, bent_square):
    save_image("a.png", bent_square.pixels)
    lines = command("calibrate", "--json", "./a.png", save_image("b.png")).out
    assert [json.loads(line)["file"] for line in lines] == ["./a.png", "b.png"]
    Path("estimated.json").write_text(lines[0])
    framing = ("--frame", "crop", "--projection", "rectilinear")  # `auto` depends on whether the lens is estimated.
    command("fix", "a.png", *framing, "--camera", "estimated.json", "-o", "given.png")
    command("fix", "a.png", *framing, "-o", "blind.png")
    assert compute_rmse(load_pixels("given.png"), load_pixels("blind.png")) < 0.5


def test_calibrate_prints_a_text_report_and_draws_an_overlay(command, bent_square):
    text = "\n".join(command("calibrate", save_image("a.png", bent_square.pixels), "--overlay", "lines.png").out)
    assert all(phrase in text for phrase in ("the lens bends lines", "field of view", "roll", "pitch", "±"))
    assert 0 < np.mean(load_pixels("lines.png") != bent_square.pixels) <= 1


def test_help_does_not_import_numpy():
    arguments = [sys.executable, "-X", "importtime", "-m", "unbend", "fix", "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "--no-fill" in result.stdout
    assert "numpy" not in result.stderr


def test_fill_reports_the_omitted_pages_of_a_converted_file(command):
    save_image("pages.tif", save_all=True, append_images=[Image.fromarray(make_texture(seed=1))])
    assert "main image" not in command("fill", "pages.tif").out[0]
    assert "main image of the source's 2" in command("fill", "pages.tif", "-o", "one.png").out[0]


def test_an_output_without_a_suffix_is_rejected_with_the_directory_syntax(command):
    assert "a / for a directory" in command("fix", save_image("a.png"), *CAMERA_ARGUMENTS, "-o", "straight").err[0]


def test_version_prints_the_version(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        command("--version")
    assert capsys.readouterr().out.startswith("unbend 0.")


def test_fill_copies_a_bmp_with_nothing_to_fill(command):
    source = save_image("a.bmp")
    assert command("fill", source).out == ["a.bmp -> a.filled.bmp: nothing to fill"]
    assert Path("a.filled.bmp").read_bytes() == source.read_bytes()
