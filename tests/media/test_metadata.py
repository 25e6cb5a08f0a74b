import struct
from xml.etree import ElementTree

import numpy as np
import pillow_heif
import pytest
from photo_kit import (
    GENERATED,
    IFD,
    Tag,
    build_exif_block,
    build_icc_profile,
    build_xmp_packet,
    make_texture,
    open_image,
    save_image,
)
from PIL import ExifTags, Image, IptcImagePlugin, PngImagePlugin, TiffImagePlugin

from unbend.media import Photo, read_photo, write_photo
from unbend.media.metadata import Metadata, exif, ifd, iptc, xmp

SUFFIXES = ["jpg", "png", "webp", "tif", "avif", "heic"]
CAPTION = b"\x1c\x02\x78\x00\x05Hello"


def crop_photo(source, target, *, geometry_changed=True, generated=False):
    photo = read_photo(source)
    write_photo(
        photo.replace_pixels(photo.pixels[:40, :50], geometry_changed=geometry_changed, generated=generated), target
    )
    return target


def pack_segment(marker, payload):
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload


def read_metadata_blocks(path):
    """Return the ICC profile, EXIF and XMP of `path`, as read by Pillow or pillow-heif."""
    if path.suffix != ".heic":
        image = open_image(path)
        return image.info["icc_profile"], image.getexif(), image.info["xmp"]
    info, tags = pillow_heif.open_heif(path).info, Image.Exif()
    tags.load(info["exif"])
    return info["icc_profile"], tags, info["xmp"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_round_trip_preserves_the_icc_profile_exif_and_xmp(work_directory, suffix):
    profile = build_icc_profile()
    source = save_image("a.jpg", icc_profile=profile, exif=build_exif_block(ExifImageWidth=96), xmp=build_xmp_packet())
    actual_profile, tags, packet = read_metadata_blocks(
        crop_photo(crop_photo(source, work_directory / f"b.{suffix}"), work_directory / f"c.{suffix}")
    )
    assert actual_profile == profile
    assert tags[Tag.Make] == "Acme"
    assert tags[Tag.Artist].encode("latin-1").decode() == "Zoë"
    assert tags.get_ifd(IFD.Exif)[Tag.DateTimeOriginal] == "2020:01:02 03:04:05"
    assert tags.get_ifd(IFD.Exif)[Tag.ExifImageWidth] == 50
    assert tags.get_ifd(IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] == (48, 51, 30)
    assert "Café & <bar>" in ElementTree.fromstring(packet).itertext()


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("generated", [False, True])
def test_write_photo_declares_generated_pixels_only_if_present(work_directory, suffix, generated):
    result = crop_photo(save_image("a.jpg"), work_directory / f"b.{suffix}", generated=generated)
    assert result.read_bytes().count(GENERATED) == generated


@pytest.mark.parametrize(
    ("before", "after"),
    [("digitalCapture", "compositeWithTrainedAlgorithmicMedia"), ("trainedAlgorithmicMedia",) * 2],
)
def test_update_packet_replaces_the_source_type_unless_fully_generated(before, after):
    source_type = (
        f"<ext:DigitalSourceType>http://cv.iptc.org/newscodes/digitalsourcetype/{before}</ext:DigitalSourceType>"
    )
    packet = xmp.update_packet(
        build_xmp_packet(elements=source_type), 1, 1, geometry_changed=True, generated=True
    ).decode()
    assert packet.count("digitalsourcetype/") == packet.count(f"digitalsourcetype/{after}") == 1


@pytest.mark.parametrize("form", ['rdf:resource="http://{}"/>', ">https://{}</ext:DigitalSourceType>"])
def test_update_packet_recognises_each_form_of_the_fully_generated_uri(form):
    uri = "cv.iptc.org/newscodes/digitalsourcetype/trainedAlgorithmicMedia"
    packet = build_xmp_packet(elements="<ext:DigitalSourceType " + form.format(uri))
    packet = xmp.update_packet(packet, 1, 1, geometry_changed=True, generated=True)
    assert (uri.encode() in packet, GENERATED in packet) == (True, False)


@pytest.mark.parametrize("intermediate_suffix", ["jpg", "png", "tif"])
def test_round_trip_preserves_iptc_and_drops_the_photoshop_thumbnail(work_directory, intermediate_suffix):
    thumbnail = b"8BIM" + struct.pack(">HHI", 0x040C, 0, 9) + b"old thumb\0"
    source = save_image("a.jpg", extra=pack_segment(0xED, b"Photoshop 3.0\0" + thumbnail + iptc.to_resources(CAPTION)))
    result = crop_photo(crop_photo(source, work_directory / f"b.{intermediate_suffix}"), work_directory / "c.jpg")
    assert IptcImagePlugin.getiptcinfo(open_image(result))[2, 120] in (b"Hello", [b"Hello"])
    assert b"old thumb" not in result.read_bytes()


def test_write_photo_drops_stale_metadata_after_a_geometry_change(work_directory):
    block = build_exif_block(SubjectLocation=(10, 20), MakerNote=b"lens corrections") + b"\xff\xd8old thumb"
    attributes = 'crs:LensProfileEnable="1" crs:CropTop="0.1" crs:Exposure2012="+1" tiff:ImageWidth="96" '
    attributes += 'hdrgm:Version="1.0" GCamera:MotionPhoto="1"'
    source = save_image(
        "a.jpg",
        format="MPO",
        save_all=True,
        append_images=[Image.fromarray(make_texture(1)[..., 0])],
        exif=block,
        xmp=build_xmp_packet(attributes, "<mwg-rs:Regions>a face</mwg-rs:Regions>"),
    )
    source.write_bytes(source.read_bytes() + b"an old clip")
    result = crop_photo(source, work_directory / "b.jpg")
    data = result.read_bytes()
    stale = b"old thumb", b"lens corr", b"LensProfile", b"CropTop", b"gain-map", b"Motion", b"a face", b"MPF", b"clip"
    assert [text for text in stale if text in data] == []
    assert b'crs:Exposure2012="+1"' in data
    assert b'tiff:ImageWidth="50"' in data
    assert Tag.SubjectLocation not in open_image(result).getexif().get_ifd(IFD.Exif)


def test_write_photo_keeps_regions_if_the_geometry_is_unchanged(work_directory):
    source = save_image("a.jpg", xmp=build_xmp_packet(elements="<mwg-rs:Regions>a face</mwg-rs:Regions>"))
    assert b"a face" in crop_photo(source, work_directory / "b.jpg", geometry_changed=False).read_bytes()


def test_jpeg_round_trip_preserves_extended_xmp(work_directory):
    long_text = "word " * 30_000
    source = save_image("a.webp", xmp=build_xmp_packet(elements=f"<dc:coverage>{long_text}</dc:coverage>"))
    result = crop_photo(source, work_directory / "b.jpg", generated=True)
    assert GENERATED in open_image(result).info["xmp"]
    assert long_text.encode() in read_photo(result).metadata.xmp


@pytest.mark.parametrize(
    "packet",
    [
        b"<open",
        b"<a/>",
        b'<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>',
        build_xmp_packet(elements="<a>" * 5000 + "</a>" * 5000),
    ],
    ids=["unclosed", "not rdf", "entities", "deeply nested"],
)
def test_update_packet_declares_generated_pixels_for_malformed_xmp(packet):
    result = xmp.update_packet(packet, 1, 1, geometry_changed=True, generated=True)
    assert GENERATED in ElementTree.tostring(ElementTree.fromstring(result))


def test_update_packet_accepts_null_padding():
    packet = build_xmp_packet() + b"\0\0"
    assert "Café" in xmp.update_packet(packet, 1, 1, geometry_changed=True, generated=False).decode()


def test_png_round_trip_preserves_text_gamma_and_resolution(work_directory):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Title", "Harbour", zip=True)
    chunks.add(b"gAMA", struct.pack(">I", 100_000))
    info = open_image(crop_photo(save_image("a.png", pnginfo=chunks, dpi=(300, 300)), work_directory / "b.png")).info
    assert (info["Title"], info["gamma"], round(info["dpi"][0])) == ("Harbour", 1.0, 300)


@pytest.mark.parametrize(
    ("exif_tags", "focal_px"),
    [
        ({"FocalLengthIn35mmFilm": 18}, 450),
        (
            {
                "FocalLength": 8.0,
                "FocalPlaneXResolution": TiffImagePlugin.IFDRational(2000),
                "FocalPlaneResolutionUnit": 3,
                "ExifImageWidth": 3600,
            },
            400,
        ),
        ({"FocalLength": 8.0}, None),
        ({"FocalLengthIn35mmFilm": 0}, None),
    ],
)
def test_compute_focal_length_px_scales_to_the_image_size(exif_tags, focal_px):
    assert exif.compute_focal_length_px(exif.strip_prefix(build_exif_block(**exif_tags)), 600, 900) == pytest.approx(
        focal_px
    )


def test_update_block_returns_valid_exif_or_none_for_corrupt_input():
    rng, block = np.random.default_rng(0), exif.strip_prefix(build_exif_block(6, FocalLength=8.0))
    for _ in range(500):
        data = np.frombuffer(block, np.uint8)[: rng.integers(len(block) // 2, len(block) + 1)].copy()
        data[rng.integers(0, len(data), 4)] = rng.integers(0, 256, 4)
        exif.compute_focal_length_px(data.tobytes(), 4, 3)
        cleaned = exif.update_block(data.tobytes(), 4, 3, geometry_changed=True)
        assert cleaned is None or ifd.get_number(ifd.read_directory(cleaned), exif.ORIENTATION) == 1


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("size", [b"\0\x0b", b"\x80\x04\0\0\0\x0b"])
def test_write_photo_drops_the_iptc_preview(work_directory, suffix, size):
    keyword, byline = b"\x1c\x02\x19\0\3sea", b"\x1c\x02\x50\0\2me"
    records = keyword + b"\x1c\x02\xca" + size + b"old preview" + byline
    write_photo(Photo(make_texture(), metadata=Metadata(iptc=records)), work_directory / f"a.{suffix}")
    write_photo(
        read_photo(work_directory / f"a.{suffix}").replace_pixels(make_texture(seed=1)), work_directory / f"b.{suffix}"
    )
    assert read_photo(work_directory / f"b.{suffix}").metadata.iptc == keyword + byline
    assert b"old preview" not in (work_directory / f"b.{suffix}").read_bytes()


def test_bigtiff_round_trip_preserves_exif(work_directory):
    source = save_image("a.tif", big_tiff=True, exif=build_exif_block())
    assert source.read_bytes().startswith(b"II+")
    write_photo(read_photo(source).replace_pixels(make_texture(seed=1)), work_directory / "b.tif")
    tags = open_image("b.tif").getexif()
    assert (tags[Tag.Make], tags.get_ifd(IFD.Exif)[Tag.DateTimeOriginal]) == ("Acme", "2020:01:02 03:04:05")


@pytest.mark.parametrize(("size", "focal_px"), [((90, 60), 180), ((45, 30), 90), ((60, 60), None)])
@pytest.mark.parametrize("orientation", [1, 6])
def test_read_photo_returns_the_exif_focal_length_unless_cropped(work_directory, orientation, size, focal_px):
    focal_plane_tags = {"FocalPlaneXResolution": TiffImagePlugin.IFDRational(200), "FocalPlaneResolutionUnit": 3}
    block = build_exif_block(orientation, FocalLength=9.0, ExifImageWidth=90, ExifImageHeight=60, **focal_plane_tags)
    Image.new("RGB", size).save("a.jpg", exif=block)
    assert read_photo(work_directory / "a.jpg").exif_focal_px == pytest.approx(focal_px)


@pytest.mark.parametrize(
    ("recorded_height", "orientation", "geometry_changed", "focal_35mm"),
    [(64, 1, True, None), (64, 1, False, 18), (64, 6, False, 18), (96, 1, False, None), (96, 6, False, None)],
    ids=["warped", "filled", "rotated", "cropped before", "cropped and rotated"],
)
def test_write_photo_keeps_the_35_mm_focal_length_only_while_valid(
    work_directory, recorded_height, orientation, geometry_changed, focal_35mm
):
    exif_tags = {
        "FocalLength": 3.0,
        "FocalLengthIn35mmFilm": 18,
        "ExifImageWidth": 96,
        "ExifImageHeight": recorded_height,
    }
    photo = read_photo(save_image("a.jpg", exif=build_exif_block(orientation, **exif_tags)))
    write_photo(photo.replace_pixels(photo.pixels, geometry_changed=geometry_changed), work_directory / "b.jpg")
    tags = open_image("b.jpg").getexif().get_ifd(IFD.Exif)
    assert (tags.get(Tag.FocalLengthIn35mmFilm), tags[Tag.FocalLength]) == (focal_35mm, 3)
    assert (read_photo(work_directory / "b.jpg").exif_focal_px is None) == (focal_35mm is None)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("unbent", [False, True])
def test_write_photo_declares_lens_correction(work_directory, suffix, unbent):
    write_photo(
        Photo(make_texture()).replace_pixels(make_texture(), geometry_changed=True, unbent=unbent),
        work_directory / f"a.{suffix}",
    )
    assert read_photo(work_directory / f"a.{suffix}").metadata.is_unbent == unbent


def test_update_packet_sets_the_dji_flag_and_drops_its_calibration():
    attributes = 'dji:DewarpFlag="0" dji:DewarpData="1,2" aux:DistortionCorrectionAlreadyApplied="False" '
    attributes += 'exif:FocalLengthIn35mmFilm="24"'
    assert not xmp.is_unbent(build_xmp_packet(attributes))
    packet = xmp.update_packet(
        build_xmp_packet(attributes), 1, 1, geometry_changed=True, generated=False, unbent=True
    ).decode()
    assert ('dji:DewarpFlag="1"' in packet, 'AlreadyApplied="True"' in packet) == (True, True)
    assert [text for text in ("DewarpData", "False", "In35mm") if text in packet] == []


@pytest.mark.parametrize("flag", ['aux:DistortionCorrectionAlreadyApplied="True"', 'dji:DewarpFlag="1"'])
def test_rotation_preserves_the_lens_correction_flag(work_directory, flag):
    source = save_image("a.jpg", exif=build_exif_block(6), xmp=build_xmp_packet(flag))
    assert read_photo(crop_photo(source, work_directory / "b.jpg")).metadata.is_unbent


def test_write_photo_drops_the_xmp_pantry(work_directory):
    source = save_image("a.jpg", xmp=build_xmp_packet(elements="<xmpMM:Pantry>old thumb</xmpMM:Pantry>"))
    assert b"old thumb" not in crop_photo(source, work_directory / "b.jpg", geometry_changed=False).read_bytes()
