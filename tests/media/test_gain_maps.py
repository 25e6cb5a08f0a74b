import io
import struct
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
import pyvips
from photo_kit import IFD, Tag, build_exif_block, build_xmp_packet, compute_rmse, make_texture, open_image, save_image
from PIL import Image

import unbend
from unbend.media import Photo, read_photo, write_photo
from unbend.media.codecs.heif_gain_map import Descriptor
from unbend.media.codecs.heif_items import Item, Property
from unbend.media.formats import JPEG, select_output_format
from unbend.media.gain_map import GainMap
from unbend.media.photo import Encoding

ULTRA_HDR = build_xmp_packet('hdrgm:Version="1.0" hdrgm:GainMapMax="2" hdrgm:HDRCapacityMax="2"')
APPLE_TYPE = b"urn:com:apple:photo:2020:aux:hdrgainmap"
# Versions, flags, two headrooms, then one channel's minimum, maximum, gamma and two offsets.
ISO_METADATA = struct.pack(">HHB14I", 0, 0, 0x40, 0, 1, 2, 1, 0, 1, 2, 1, 1, 1, 0, 1, 0, 1)
SEGMENTS = {
    "ultra hdr": (0xE1, b"http://ns.adobe.com/xap/1.0/\0" + ULTRA_HDR),
    "iso": (0xE2, b"urn:iso:std:iso:ts:21496:-1\0" + ISO_METADATA),
    "apple": (0xE1, b"http://ns.adobe.com/xap/1.0/\0" + build_xmp_packet(f'dc:type="{APPLE_TYPE.decode()}"')),
}


def compute_gain(pixels):
    """Return a gain map that is a known function of `pixels`: the inverted channel mean, at half resolution."""
    return 255 - cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).mean(axis=2).astype(np.uint8)


def save_hdr_jpeg(standard, pixels, **options):
    marker, payload = SEGMENTS[standard]
    gain = Image.fromarray(compute_gain(pixels))
    gain.encoderinfo = {"extra": struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload, "exif": b""}
    return save_image("a.jpg", pixels, format="MPO", save_all=True, append_images=[gain], quality=95, **options)


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("standard", SEGMENTS)
def test_fix_warps_and_fills_a_jpeg_gain_map(command, known_camera, standard, orientation):
    save_hdr_jpeg(standard, make_texture(), exif=build_exif_block(orientation))
    assert "not kept" not in command("fix", "a.jpg", "--camera", "camera.json", "-o", "b.jpg").out[0]
    data = Path("b.jpg").read_bytes()
    entry = open_image("b.jpg")._getmp()[0xB002][1]
    gain_data = data[data.index(b"MPF\0") + 4 + entry["DataOffset"] :]
    assert len(gain_data) == entry["Size"]
    assert SEGMENTS[standard][1] in gain_data
    assert (
        compute_rmse(np.asarray(Image.open(io.BytesIO(gain_data))), compute_gain(np.asarray(open_image("b.jpg")))) < 3
    )


def test_fill_writes_a_gain_map_that_libultrahdr_reads(work_directory):
    unbend.fill(save_hdr_jpeg("ultra hdr", make_texture()), extend=25).save("b.jpg")
    image = pyvips.Image.uhdrload("b.jpg")
    assert image.get("gainmap-max-content-boost") == pytest.approx([4] * 3)
    assert pyvips.Image.jpegload_buffer(image.get("gainmap-data")).width == image.width // 2 == 72


def test_fix_keeps_only_the_hdr_fields_of_an_apple_maker_note(work_directory, known_camera):
    fields = struct.pack(">HHHIIHHII4x", 2, 0x21, 10, 1, 44, 0x2F, 2, 5, 52) + struct.pack(">ii", 3, 2) + b"focus"
    source = save_hdr_jpeg("apple", make_texture(), exif=build_exif_block(MakerNote=b"Apple iOS\0\0\1MM" + fields))
    with pytest.warns(UserWarning, match="not kept: maker note$"):
        unbend.fix(source, camera=known_camera, frame="crop").save("b.jpg")
    note = open_image("b.jpg").getexif().get_ifd(IFD.Exif)[Tag.MakerNote]
    assert note[14:] == struct.pack(">HHHII4xii", 1, 0x21, 10, 1, 32, 3, 2)


@pytest.mark.parametrize("suffix", ["heic", "avif"])
def test_fix_warps_and_fills_a_heif_gain_map(command, known_camera, suffix):
    source = Path(f"a.{suffix}")
    tone_map = Item(b"tmap", extents=[b"\0" + ISO_METADATA])
    xmp = Item(b"mime", b"\0application/rdf+xml\0", extents=[ULTRA_HDR])
    descriptor = Descriptor([Property(b"auxC", bytes(4) + APPLE_TYPE + b"\0", True)], [xmp], tone_map, [])
    gain_map = GainMap(
        compute_gain(make_texture())[..., None], select_output_format(source), descriptor, primary_xmp=ULTRA_HDR
    )
    write_photo(Photo(make_texture(), encoding=Encoding(lossless=False), gain_map=gain_map), source)
    line = command("fix", source, "--camera", "camera.json", "-o", f"b.{suffix}").out[0]
    assert line.endswith("generated")
    output = read_photo(Path(f"b.{suffix}"))
    assert compute_rmse(output.gain_map.pixels[..., 0], compute_gain(output.pixels)) < 3
    assert output.gain_map.descriptor.tone_map.data == tone_map.data
    assert output.gain_map.descriptor.metadata[0].data == ULTRA_HDR
    assert b'hdrgm:GainMapMax="2"' in output.gain_map.primary_xmp
    assert list(pillow_heif.open_heif(f"b.{suffix}").info["aux"]) == [APPLE_TYPE.decode()]


def test_gain_map_fill_is_continuous_at_the_boundary():
    gain = np.linspace(40, 200, 32).round().astype(np.uint8)[:, None, None].repeat(48, axis=1)
    missing = np.zeros((64, 96), bool)
    missing[:, 80:] = True
    gain_map = GainMap(gain * ~missing[::2, ::2, None], JPEG, None)
    filled = gain_map.fill(np.full((64, 96, 3), 128, np.uint8), missing).pixels
    assert compute_rmse(filled[:, 40], gain[:, 40]) < 5
    np.testing.assert_array_equal(filled[:, :40], gain[:, :40])


def test_write_photo_reports_a_dropped_gain_map(work_directory):
    photo = read_photo(save_hdr_jpeg("iso", make_texture()))
    assert write_photo(photo, work_directory / "b.png") == ["not kept: HDR gain map"]
    assert not replace(photo.gain_map, pixels=photo.gain_map.pixels[:, :32]).matches_aspect_ratio(
        photo.width, photo.height
    )
