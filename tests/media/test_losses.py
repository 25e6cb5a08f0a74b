"""The report of the source file's parts that an output lacks."""

from pathlib import Path

import pillow_heif
import pytest
from photo_kit import add_png_chunk, build_exif_block, build_icc_profile, build_xmp_packet, make_texture, save_image

from unbend.media import read_photo, write_photo

SUFFIXES = ["jpg", "png", "webp", "tif", "avif", "heic"]


def list_losses(source, output_name):
    photo = read_photo(Path(source))
    return write_photo(photo.replace_pixels(photo.pixels, geometry_changed=True), Path(output_name))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_write_photo_reports_no_losses_if_all_parts_are_kept(work_directory, suffix):
    source = save_image(
        "a.jpg", icc_profile=build_icc_profile(), exif=build_exif_block(6), xmp=build_xmp_packet('tiff:Orientation="6"')
    )
    assert list_losses(source, f"b.{suffix}") == list_losses(f"b.{suffix}", f"c.{suffix}") == []
    assert list_losses(f"c.{suffix}", "d.jpg") == []


def test_fix_reports_a_motion_clip_an_unknown_segment_and_stale_geometry(command, known_camera):
    exif, xmp = build_exif_block(SubjectLocation=(1, 2)), build_xmp_packet('crs:CropTop="0.1"')
    source = save_image("a.jpg", exif=exif, xmp=xmp, extra=b"\xff\xe6\0\x0aGoPro\0\0\0")
    source.write_bytes(source.read_bytes() + b"\0\0\0\x18ftypmp42 frames")
    line = command("fix", source, "--camera", "camera.json", "--frame", "crop").out[0]
    assert line.endswith("; not kept: motion clip, EXIF (SubjectLocation), JPEG segments (APP6 GoPro), XMP (CropTop)")


def test_write_photo_reports_unknown_chunks_and_tags_as_printable_text(work_directory):
    source = add_png_chunk(add_png_chunk(save_image("a.png"), b"prVt", b"private"), b"tEXt", b"a\x1b[2J\0text")
    assert list_losses(source, "b.png") == ["not kept: PNG chunks (prVt)"]
    assert list_losses(source, "b.jpg") == ["not kept: PNG chunks (prVt), PNG texts (a?[2J)"]
    assert list_losses(save_image("a.tif", tiffinfo={0xFDE8: "private"}), "b.tif") == ["not kept: EXIF (0xFDE8)"]
    assert list_losses(save_image("a.webp", xmp=b"<open"), "b.webp") == ["not kept: malformed XMP"]


def test_write_photo_reports_a_heif_thumbnail_and_keeps_the_light_level_in_avif(work_directory):
    light_level = {"max_content_light_level": 700, "max_pic_average_light_level": 160}
    pillow_heif.encode(
        "RGB", (96, 64), make_texture().tobytes(), "a.heic", thumbnails=[32], content_light_level=light_level
    )
    assert list_losses("a.heic", "b.avif") == ["not kept: thumbnail"]
    assert pillow_heif.open_heif("b.avif").info["content_light_level"] == light_level
    assert list_losses("a.heic", "b.png") == ["not kept: thumbnail, HEIF boxes (clli)"]
