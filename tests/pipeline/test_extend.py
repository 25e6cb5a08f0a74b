"""`extend`: a frame that grows on each side."""

import io
from dataclasses import replace

import numpy as np
import pytest
from photo_kit import GENERATED, IFD, Tag, build_exif_block, load_pixels, make_texture, open_image, save_image
from PIL import Image

import unbend
from unbend import UnbendError
from unbend.rectify import Framing, build_map, choose_view

KNOWN = ("--camera", "camera.json")
INNER = np.s_[16:-16, 24:-24]  # Where a 96x64 image lies once extended by 25%.


@pytest.mark.parametrize("options", [{}, {"frame": "crop"}, {"frame": "whole"}, {"fov_deg": 70}], ids=str)
def test_extend_preserves_position_and_scale(known_camera, options):
    plain, extended = (unbend.fix(make_texture(), camera=known_camera, extend=extend, **options) for extend in (0, 25))
    assert extended.picture.shape == (96, 144, 3)
    assert (extended.mask[INNER] != plain.mask).mean() < 0.002
    known = ~plain.mask & ~extended.mask[INNER]
    assert np.abs(extended.picture[INNER][known].astype(int) - plain.picture[known]).max() <= 3
    points = [[47.5, 31.5], [30, 20], [60, 45]]
    np.testing.assert_allclose(extended.to_output(points), plain.to_output(points) + np.array([24, 16]), atol=1e-6)
    assert extended.view.blank_share == pytest.approx(extended.mask_fraction, abs=0.01)
    assert extended.picture.min() > 40


def test_extend_restores_cropped_pixels_before_generating_any(known_camera):
    plain, extended = (choose_view(known_camera, None, Framing("crop", extend_pct=extend)) for extend in (0, 25))
    assert plain.kept_share < 0.95 and extended.kept_share > 0.99
    assert extended.blank_share < 1 - 1 / 1.5**2 - 0.05


def test_extend_respects_the_requested_size(known_camera):
    sized, extended = (choose_view(known_camera, None, Framing(size=size, extend_pct=25)) for size in ((96, 64), None))
    assert (sized.width, sized.height) == (96, 64)
    assert sized.window == extended.window


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("channels", [1, 3])
def test_extend_copies_an_uncorrected_image_exactly(known_camera, dtype, channels):
    pixels = make_texture(channels, dtype)
    for result in unbend.fix(pixels, camera=known_camera, strength=0, extend=25), unbend.fill(pixels, extend=25):
        np.testing.assert_array_equal(result.picture[INNER], pixels)
        np.testing.assert_array_equal(result.mask, np.pad(np.zeros((64, 96)), ((16,), (24,)), constant_values=1))
        assert result.picture.dtype == dtype and result.picture.min() > pixels.min() / 2
        np.testing.assert_allclose(result.to_output([[0, 0], [95, 63]]), [[24, 16], [119, 79]], atol=1e-6)
        assert np.isnan(result.to_source([5, 5])).all()
        np.testing.assert_allclose(result.boxes_to_source([0, 0, 34, 26]), [-0.5, -0.5, 10, 10], atol=0.05)


def test_build_map_of_an_extended_copy_is_a_translation(known_camera):
    view = choose_view(replace(known_camera, fy=66, cx=40), None, Framing(strength=0, extend_pct=25))
    source = build_map(view).source_pixels()
    np.testing.assert_allclose(source[INNER], np.indices((96, 64)).T, atol=1e-3)
    assert np.isnan(source).any(axis=2).sum() == 144 * 96 - 96 * 64


def test_fill_generates_the_band_and_the_transparent_or_marked_pixels():
    hole = np.zeros((64, 96), bool)
    hole[20:30, 10:40] = True
    rgba = np.dstack([make_texture(), ~hole * np.uint8(255)])
    for result in unbend.fill(rgba, extend=25), unbend.fill(make_texture(), mask=hole, extend=25):
        np.testing.assert_array_equal(result.mask[INNER], hole)
        np.testing.assert_array_equal(result.picture[INNER][~hole][:, :3], make_texture()[~hole])
        assert result.mask[0].all() and result.picture.min() > 40 and result.view is None


def test_extend_updates_the_summary_mask_and_metadata(command, known_camera):
    save_image("a.jpg", exif=build_exif_block(ExifImageWidth=96, ExifImageHeight=64))
    lines = [
        *command("fill", "a.jpg", "--extend", "25%", "--save-mask").out,
        *command("fix", "a.jpg", *KNOWN, "--strength", 0, "--extend", 25, "--save-mask").out,
    ]
    assert [line.partition(": ")[2] for line in lines] == [
        "extended by 25% to 144x96; generated 55.6%",
        "nothing to correct; left unbent; extended by 25% to 144x96; 56% of the frame generated",
    ]
    for name in "a.filled.jpg", "a.unbent.jpg":
        capture = open_image(name).getexif().get_ifd(IFD.Exif)
        assert open_image(name).size == (capture[Tag.ExifImageWidth], capture[Tag.ExifImageHeight]) == (144, 96)
        assert GENERATED in open_image(name).info["xmp"]
        assert load_pixels(f"{name}.mask.png").mean() / 255 == pytest.approx(1 - 1 / 1.5**2)


def test_extend_without_fill_leaves_the_band_transparent(command, known_camera):
    command("fix", save_image("a.jpg"), *KNOWN, "--frame", "crop", "--extend", 25, "--no-fill")
    alpha = load_pixels("a.unbent.png")[..., 3]
    assert alpha[INNER].min() == 255 and alpha[0, 72] == 0


@pytest.mark.parametrize("extend", [-1, 50.5, float("nan"), "10", True])
def test_invalid_extend_is_rejected_before_reading_the_image(extend):
    for function in unbend.fix, unbend.fill:
        with pytest.raises(UnbendError, match="extend must be a number from 0 to 50"):
            function("missing.jpg", extend=extend)


def test_oversized_extended_output_is_rejected_from_the_header(command, work_directory):
    whole = io.BytesIO()
    Image.new("L", (20_000, 8)).save(whole, "PNG")
    (work_directory / "a.png").write_bytes(whole.getvalue()[:-30])
    [line] = command("fill", "a.png", "--extend", 50).err
    assert "the output is too large at 40000x16" in line


def test_extend_rejects_a_cylindrical_view_wider_than_360_degrees(known_camera):
    framing = Framing(projection="cylindrical", fov_deg=290, extend_pct=10)
    assert choose_view(known_camera, None, framing).hfov_deg == pytest.approx(290 * 116 / 96)
    with pytest.raises(UnbendError, match="extend can be at most 12 here"):
        choose_view(known_camera, None, replace(framing, extend_pct=20))
