"""Photos that are copied byte for byte: exempt by their metadata, or with nothing to correct."""

from pathlib import Path

import numpy as np
import pytest
from photo_kit import IFD, add_png_chunk, build_exif_block, build_xmp_packet, make_texture, open_image, save_image
from PIL import Image

import unbend
from unbend.media import read_photo
from unbend.media.exemptions import CORRECTED, PANORAMA, STEREO_FRAME, STEREO_PAIR

DISTORTION_CORRECTION = 0xA40F
GPANO = 'xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" GPano:ProjectionType='


def build_exif(tag, value):
    exif = Image.Exif()
    exif[IFD.Exif] = {tag: value}
    return exif.tobytes()


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ('aux:DistortionCorrectionAlreadyApplied="True"', CORRECTED),
        ('dji:DewarpFlag="1"', CORRECTED),
        ('dji:DewarpFlag="0"', None),
        ('crs:LensProfileEnable="1" crs:AlreadyApplied="True"', CORRECTED),
        ('crs:LensProfileEnable="1" crs:AlreadyApplied="False"', None),
        ('crs:LensProfileEnable="1" crs:LensProfileDistortionScale="0"', None),
        (GPANO + '"equirectangular"', PANORAMA),
        (GPANO + '"rectilinear"', None),
        ('aux:IsMergedPanorama="true"', PANORAMA),
    ],
)
@pytest.mark.parametrize("orientation", [1, 6])
def test_read_photo_finds_the_exemption_in_xmp(work_directory, attributes, expected, orientation):
    assert (
        read_photo(save_image("a.jpg", xmp=build_xmp_packet(attributes), exif=build_exif_block(orientation))).exemption
        == expected
    )


@pytest.mark.parametrize(
    ("tag", "value", "expected"),
    [(DISTORTION_CORRECTION, 1, CORRECTED), (DISTORTION_CORRECTION, 0, None), (0xA401, 6, PANORAMA)],
)
def test_read_photo_finds_the_exemption_in_exif(work_directory, tag, value, expected):
    assert read_photo(save_image("a.jpg", exif=build_exif(tag, value))).exemption == expected


def test_read_photo_finds_the_stereo_exemption_in_the_container(work_directory):
    assert read_photo(add_png_chunk(save_image("a.png"), b"sTER", b"\0")).exemption == STEREO_FRAME
    source = save_image("a.mpo", save_all=True, append_images=[Image.fromarray(make_texture(seed=1))])
    data = bytearray(source.read_bytes())
    first_entry = data.index(b"\0\0\3\0", data.index(b"MPF\0") + 50)
    data[first_entry : first_entry + 4] = data[first_entry + 16 : first_entry + 20] = b"\2\0\2\0"  # Disparity images.
    source.write_bytes(data)
    assert read_photo(source).exemption == STEREO_PAIR


def test_fix_corrects_its_own_output_only_with_force(command, known_camera):
    save_image("a.jpg", exif=build_exif(DISTORTION_CORRECTION, 0))
    options = "--camera", "camera.json", "--frame", "crop"
    command("fix", "a.jpg", *options, "-o", "b.jpg")
    assert open_image("b.jpg").getexif().get_ifd(IFD.Exif)[DISTORTION_CORRECTION] == 1
    assert "already corrected" in command("fix", "b.jpg", *options, "-o", "c.jpg").out[0]
    assert Path("c.jpg").read_bytes() == Path("b.jpg").read_bytes()
    assert "rectilinear" in command("fix", "b.jpg", *options, "--force", "-o", "d.jpg").out[0]


def test_fix_resizes_a_corrected_photo_and_copies_a_panorama(work_directory):
    corrected = save_image("a.jpg", xmp=build_xmp_packet('dji:DewarpFlag="1"'))
    assert unbend.fix(corrected, size=(48, 32), fill=False).picture.shape[:2] == (32, 48)
    panorama = save_image("b.jpg", xmp=build_xmp_packet(GPANO + '"equirectangular"'))
    unbend.fix(panorama, size=(48, 32), level=True).save("c.jpg")
    assert Path("c.jpg").read_bytes() == panorama.read_bytes()
    camera = unbend.calibrate(panorama)
    assert (camera.verdict, camera.reason) == ("unsure", PANORAMA.reason)


@pytest.mark.parametrize(("suffix", "options"), [("bmp", ()), ("gif", ("--save-mask",)), ("jpg", ("--no-fill",))])
def test_fix_keeps_the_source_format_for_an_unchanged_photo(command, suffix, options):
    source = save_image(f"in/a.{suffix}", np.full((64, 96, 3), 90, np.uint8))
    assert command("fix", "in", "-o", "out", *options).out[0].startswith(f"in/a.{suffix} -> out/a.{suffix}:")
    assert Path(f"out/a.{suffix}").read_bytes() == source.read_bytes()
    assert {path.name.removesuffix(".mask.png") for path in Path("out").iterdir()} == {source.name}
    assert "already done" in command("fix", "in", "-o", "out", *options).out[0]
    unbend.fix(source).save(f"b.{suffix}")
    assert Path(f"b.{suffix}").read_bytes() == source.read_bytes()
