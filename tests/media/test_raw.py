"""Raw input: development, metadata, output names and bad files."""

import io
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import rawpy
from photo_kit import IFD, Tag, build_exif_block, build_xmp_packet, open_image, save_image
from PIL import Image, ImageCms, ImageOps
from raw_kit import build_integers, build_rationals, build_shorts, build_text, build_warp_opcode, save_raw

import unbend
from unbend.calibration.accuracy import compute_bend_error_px
from unbend.errors import UnbendError
from unbend.media import read_header, read_photo
from unbend.media.formats import TIFF
from unbend.media.metadata import ifd
from unbend.media.raw.shot import read_shot_metadata

pytestmark = pytest.mark.usefixtures("work_directory")
GREY = np.full((64, 96, 3), 0.1)
BARREL = [[1, -0.1, 0, 0, 0, 0]]


def build_patches(*colours):
    """Return (64, 32 × N, 3) linear light with one vertical band per colour."""
    return np.array(colours, float).reshape(1, len(colours), -1).repeat(32, 1).repeat(64, 0) * np.ones(3)


def test_development_applies_the_white_balance_and_declares_srgb():
    photo = read_photo(save_raw("a.dng", build_patches((0.11,) * 3, (0.1, 0.02, 0.02), (1,) * 3)))
    grey, red, _ = photo.pixels[32, 16::32] / 257
    assert photo.pixels.dtype == np.uint16
    assert grey == pytest.approx([118] * 3, abs=2)  # Mid-grey.
    assert red == pytest.approx([112, 45, 45], abs=3)
    assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(photo.metadata.icc_profile))


def test_highlights_stay_distinct_and_saturated_ones_are_neutral():
    bands = read_photo(save_raw("a.dng", build_patches(0.6, 0.8, 0.98, 5))).pixels[32, 16::32] / 257
    assert (np.diff(bands[:, 1]) > 3).all()
    assert np.ptp(bands[-1]) < 1
    assert bands[-1].min() > 245


def test_baseline_exposure_compensates_a_darker_capture():
    light = build_patches(0.1, 0.7)
    expected = read_photo(save_raw("a.dng", light)).pixels[32, 16]
    darker = save_raw("b.dng", light / 4, {50730: build_rationals(2, field_type=10)})
    assert read_photo(darker).pixels[32, 16] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once_to_pixels_and_to_the_opcode_centre(orientation):
    light, marker = GREY.copy(), Image.new("L", (96, 64))
    light[12:21, 20:29] = 0.9
    marker.putpixel((24, 16), 255)
    marker.getexif()[Tag.Orientation] = orientation
    expected = np.argwhere(np.asarray(ImageOps.exif_transpose(marker)))[0]
    opcode = build_warp_opcode(1, BARREL, (24.5 / 96, 16.5 / 64))
    photo = read_photo(save_raw("a.dng", light, {274: build_shorts(orientation)}, opcode))
    assert np.argwhere(photo.pixels[..., 1] > 50000).mean(axis=0) == pytest.approx(expected, abs=0.5)
    assert photo.distortion_hint.centre == pytest.approx(expected[::-1])
    assert (photo.source_orientation, photo.metadata.orientation) == (orientation, 1)


def test_the_default_crop_is_applied():
    crop = {50719: build_integers(4, 2), 50720: build_integers(88, 60)}
    photo = read_photo(save_raw("a.dng", GREY, sensor_tags=crop | build_warp_opcode(1, BARREL)))
    assert (photo.width, photo.height) == (88, 60)
    assert photo.distortion_hint.centre == pytest.approx((43.5, 29.5))


def test_fix_writes_a_tiff_with_the_shot_metadata_and_without_editor_settings(command, known_camera):
    shot = {36867: build_text(b"2020:01:02 03:04:05"), 0xA001: build_shorts(65535), 0xA40F: build_shorts(1)}
    packet = build_xmp_packet('crs:LensProfileEnable="1" crs:Exposure2012="+2" dji:DewarpFlag="1"')
    tags = {ifd.EXIF_IFD: shot, 700: ifd.Field.from_bytes(packet), 315: build_text("Zoë".encode("latin-1"))}
    save_raw("a.dng", GREY, tags)
    result = command("fix", "a.dng", "--camera", "camera.json", "--frame", "crop")
    assert "a.unbent.tif: developed from raw; " in result.out[0]
    assert "left unbent" not in result.out[0]
    image = open_image("a.unbent.tif")
    assert (image.tag_v2[Tag.BitsPerSample], image.tag_v2[Tag.Artist]) == ((16, 16, 16), "Zoë")
    exif = image.getexif().get_ifd(IFD.Exif)
    assert (exif[Tag.DateTimeOriginal], exif[Tag.ColorSpace]) == ("2020:01:02 03:04:05", 1)
    assert "Café".encode() in image.info["xmp"]
    assert b"Exposure2012" not in image.info["xmp"]
    assert read_header(Path("a.unbent.tif")).format is TIFF


@pytest.mark.parametrize("container", ["CR3", "ORF", "RAF"])
def test_exif_is_read_from_containers_that_are_not_tiff(container):
    block = build_exif_block().removeprefix(b"Exif\0\0")
    first = ifd.read_directory(block)
    boxes = {b"CMT2": first.pop(ifd.EXIF_IFD), b"CMT4": first.pop(ifd.GPS_IFD), b"CMT1": first}
    bodies = [name + ifd.append_directory(b"II*\0", tags) for name, tags in boxes.items()]
    data = {
        "CR3": b"\0\0\0\x0cftypcrx " + b"".join((len(body) + 4).to_bytes(4) + body for body in bodies),
        "ORF": (b"IIRO" if block.startswith(b"II") else b"MMOR") + block[4:],
        "RAF": b"FUJIFILMCCD-RAW ",
    }[container]
    with rawpy.imread(str(save_raw("a.dng", GREY))) as raw:
        preview = save_image("a.jpg", exif=build_exif_block()).read_bytes() if container == "RAF" else b""
        exif = Image.Exif()
        exif.load(read_shot_metadata(data, raw, lambda: preview).exif)
    assert exif[Tag.Make] == "Acme"
    assert exif.get_ifd(IFD.Exif)[Tag.DateTimeOriginal] == "2020:01:02 03:04:05"
    assert exif.get_ifd(IFD.GPSInfo)[1] == "N"


@pytest.mark.parametrize("name", ["a.nef", "a.tif", "a", "caf\udce9.dng"])
@pytest.mark.parametrize("is_dng", [True, False])
def test_a_tiff_based_raw_file_is_never_read_as_its_preview(name, is_dng):
    path = save_raw(name, GREY, is_dng=is_dng)
    assert read_photo(path).pixels.shape == (64, 96, 3)
    assert unbend.fill(path.read_bytes()).picture.shape == (64, 96, 3)


def test_a_preview_whose_sensor_data_is_in_the_maker_note_is_refused():
    data = save_image("a.tif").read_bytes()
    tags = ifd.read_directory(data) | {ifd.EXIF_IFD: {0x927C: ifd.Field.from_bytes(bytes(16))}}
    Path("a.tif").write_bytes(ifd.append_directory(data, tags) + bytes(2**21))
    with pytest.raises(UnbendError, match="raw file"):
        read_photo(Path("a.tif"))


@pytest.mark.parametrize("value", b"IM")
def test_a_tiff_whose_first_samples_resemble_a_raw_marker_is_a_tiff(value):
    cv2.imwrite("a.tif", np.full((64, 96), value, np.uint8), [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    assert Path("a.tif").read_bytes()[8] == value
    assert read_header(Path("a.tif")).format is TIFF


def test_a_raw_file_with_nothing_to_correct_is_developed(command):
    save_raw("a.dng", GREY)
    result = command("fix", "a.dng", "-o", "b.jpg")
    assert "developed from raw" in result.out[0]
    assert "left unbent" in result.out[0]
    assert open_image("b.jpg").size == (96, 64)


@pytest.mark.parametrize(("name", "output"), [("a.dng", "a.dng"), ("a.tif", "a.tif"), ("a.dng", "b.dng")])
def test_no_output_is_a_raw_file(command, name, output):
    content = save_raw(name, GREY).read_bytes()
    result = command("fix", name, "-o", output, "--overwrite")
    assert (result.status, len(result.err)) == (1, 1)
    assert [path.read_bytes() for path in Path().iterdir()] == [content]


def test_twins_get_separate_outputs_and_earlier_receipts_stay_valid(command, known_camera):
    arguments = "fix", "in", "-o", "out", "--camera", "camera.json", "--frame", "crop"
    save_image("in/a.jpg"), save_image("in/a.tif")
    command(*arguments)
    modification_time = Path("out/a.jpg").stat().st_mtime_ns
    save_raw("in/a.dng", GREY), save_raw("in/a.NEF", GREY), save_raw("in/b.dng", GREY)
    assert command(*arguments).status == 0
    assert {path.name for path in Path("out").iterdir()} == {"a.jpg", "a.tif", "a.dng.tif", "a.NEF.tif", "b.tif"}
    assert Path("out/a.jpg").stat().st_mtime_ns == modification_time


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda data: data[:-100], "truncated: it has 20,380 of 20,480 bytes"),
        (lambda data: data[:100], "truncated|damaged"),
        (lambda data: b"FUJIFILMCCD-RAW " + bytes(9000), "does not support|damaged"),
        (lambda data: b"FUJIFILM".ljust(100) + (200).to_bytes(4) + (700).to_bytes(4), "it has 108 of 900 bytes"),
        (lambda data: b"\0\0\0\x0cftypcrx \0\0\0\x01mdat" + (888).to_bytes(8), "it has 28 of 900 bytes"),
        (lambda data: b"text" * 3000, "does not support"),
    ],
)
def test_a_bad_raw_file_gets_one_line(capfd, content, message):
    path = save_raw("a.dng", GREY)
    path.write_bytes(content(path.read_bytes()))
    with pytest.raises(UnbendError, match=f"^a.dng: the raw file .*({message})"):
        read_photo(path)
    assert not capfd.readouterr().err


def test_the_size_limit_applies_to_the_header():
    path = save_raw("a.dng", GREY, sensor_tags={256: build_integers(20000), 257: build_integers(15000)})
    with pytest.raises(UnbendError, match="too large at 20000x15000"):
        read_header(path)


def test_without_rawpy_the_error_gives_the_install_command(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    monkeypatch.delitem(sys.modules, "unbend.media.codecs.raw", raising=False)
    save_raw("in/a.dng", GREY)
    result = command("fix", "in")
    assert result.status == 1
    assert "pip install '.[raw]'" in result.err[0]


@pytest.mark.parametrize("coefficients", [[[1, 0, 0, 0, 0, 0]], [[np.nan] * 6], [[-1, 0, 0, 0, 0, 0]], [[1, -0.1]]])
def test_an_identity_or_invalid_opcode_is_ignored(coefficients):
    path = save_raw("a.dng", GREY, sensor_tags=build_warp_opcode(1, coefficients))
    assert read_photo(path).distortion_hint is None


def test_an_opcode_gives_the_lens_of_a_scene_with_few_lines():
    light = np.full((320, 480, 3), 0.1)
    light[:, 240:] = 0.4  # A line through the centre is straight in any lens.
    camera = unbend.calibrate(save_raw("a.dng", light, sensor_tags=build_warp_opcode(1, BARREL)))
    focal_px = np.hypot(480, 320) / 2
    expected = unbend.Camera(480, 320, focal_px, focal_px, 239.5, 159.5, unbend.camera.Brown((-0.1, 0, 0, 0, 0)))
    assert camera.verdict == "bent"
    # The prior is the bend at one radius, and the solver's lens family supplies the rest of the curve.
    uncorrected_px = compute_bend_error_px(expected, replace(expected, lens=unbend.camera.Brown()))
    assert compute_bend_error_px(expected, camera) < uncorrected_px / 4


def test_lines_override_a_wrong_opcode(bent_square):
    path = save_raw("a.dng", (bent_square.pixels / 255) ** 2.2, sensor_tags=build_warp_opcode(1, BARREL))
    assert compute_bend_error_px(bent_square.camera, unbend.calibrate(path)) < 1.5


def test_a_fisheye_opcode_gives_the_equidistant_curve():
    hint = read_photo(save_raw("a.dng", GREY, sensor_tags=build_warp_opcode(2, [[1, 0, 0, 0]]))).distortion_hint
    unit_px = np.hypot(96, 64) / 2
    assert hint.rectilinear_radii_px / unit_px == pytest.approx(np.tan(hint.radii_px / unit_px))
