import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
import pyvips
from photo_kit import (
    Tag,
    build_exif_block,
    build_xmp_packet,
    compute_rmse,
    load_pixels,
    make_texture,
    open_image,
    save_image,
)
from PIL import Image, ImageOps

from unbend import UnbendError
from unbend.media import Photo, read_header, read_photo, write_photo
from unbend.media.metadata import Cicp, Metadata, ifd
from unbend.media.photo import Encoding
from unbend.media.samples import append_alpha, convert_to_rgb8

P3_PQ = Cicp(primaries=12, transfer=16)


def reencode_photo(source, target):
    photo = read_photo(source)
    write_photo(photo.replace_pixels(photo.pixels, geometry_changed=True), target)
    return target


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [("png", "uint8"), ("png", "uint16"), ("tif", "uint8"), ("tif", "uint16"), ("tif", "float32")],
)
def test_lossless_round_trip_preserves_every_sample(work_directory, suffix, dtype, channels):
    pixels = make_texture(channels, dtype)
    write_photo(Photo(pixels), work_directory / f"a.{suffix}")
    np.testing.assert_array_equal(read_photo(work_directory / f"a.{suffix}").pixels, pixels, strict=True)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "avif", "heic"])
def test_write_photo_keeps_a_lossless_source_lossless(work_directory, suffix):
    pixels = np.random.default_rng(0).integers(0, 256, (64, 96, 4), np.uint8)
    write_photo(Photo(pixels), work_directory / f"a.{suffix}")
    reencoded = reencode_photo(work_directory / f"a.{suffix}", work_directory / f"b.{suffix}")
    np.testing.assert_array_equal(read_photo(reencoded).pixels, pixels)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("lossless", [False, True])
def test_avif_round_trip_preserves_greyscale_and_metadata(work_directory, channels, lossless):
    metadata = Metadata(exif=build_exif_block()[6:], xmp=build_xmp_packet())
    pixels = make_texture(channels)
    write_photo(Photo(pixels, metadata=metadata, encoding=Encoding(lossless=lossless)), work_directory / "a.avif")
    reencoded = read_photo(work_directory / "a.avif")
    assert reencoded.pixels.shape == pixels.shape
    assert compute_rmse(reencoded.pixels, pixels) <= (0 if lossless else 3)
    assert (b"Acme" in reencoded.metadata.exif, b"dc:source" in reencoded.metadata.xmp) == (True, True)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_read_photo_converts_an_8_bit_lab_tiff_to_srgb(work_directory, compression):
    lab = cv2.cvtColor(make_texture(), cv2.COLOR_RGB2Lab)  # OpenCV offsets a and b by 128; TIFF stores them signed.
    image = Image.frombytes("LAB", (96, 64), (lab ^ np.uint8([0, 128, 128])).tobytes())
    image.save("a.tif", compression=compression, tiffinfo={Tag.Orientation: 3})
    assert read_header(work_directory / "a.tif").width == 96
    assert compute_rmse(read_photo(work_directory / "a.tif").pixels / 257, make_texture()[::-1, ::-1]) < 2


@pytest.mark.parametrize("suffix", ["jpg", "webp", "avif", "heic"])
def test_write_photo_keeps_a_lossy_source_lossy_with_low_error(work_directory, suffix):
    photo = Photo(make_texture(size=(401, 301)), encoding=Encoding(lossless=False, has_full_chroma=False))
    write_photo(photo, work_directory / f"a.{suffix}")
    reencoded = read_photo(reencode_photo(work_directory / f"a.{suffix}", work_directory / f"b.{suffix}"))
    assert not reencoded.encoding.lossless
    assert compute_rmse(reencoded.pixels, photo.pixels) < 3


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("suffix", ["avif", "heic"])
def test_hdr_round_trip_preserves_bit_depth_and_colour_space(work_directory, suffix, lossless):
    pixels = append_alpha(make_texture(3, np.uint16))
    photo = Photo(pixels, metadata=Metadata(cicp=P3_PQ), encoding=Encoding(lossless=lossless, bit_depth=10))
    write_photo(photo, work_directory / f"a.{suffix}")
    reencoded = reencode_photo(work_directory / f"a.{suffix}", work_directory / f"b.{suffix}")
    info = pillow_heif.open_heif(reencoded, convert_hdr_to_8bit=False).info
    assert (info["nclx_profile"]["color_primaries"], info["nclx_profile"]["transfer_characteristics"]) == P3_PQ
    assert info["bit_depth"] == 10
    assert compute_rmse(read_photo(reencoded).pixels, pixels) < (64 if lossless else 600)
    assert not read_photo(reencoded).has_transparency


def test_write_photo_accepts_hdr_for_png_and_rejects_it_for_jpeg(work_directory):
    photo = Photo(make_texture(3, np.uint16), metadata=Metadata(cicp=P3_PQ))
    write_photo(photo, work_directory / "a.png")
    assert read_photo(work_directory / "a.png").metadata.cicp == P3_PQ
    with pytest.raises(UnbendError, match=r"a\.jpg: .*HDR"):
        write_photo(photo, work_directory / "a.jpg")


def test_write_photo_keeps_cmyk_in_formats_that_support_it(work_directory):
    Image.frombytes("CMYK", (96, 64), make_texture(4).tobytes()).save("a.jpg", quality=95)
    for name in "b.jpg", "b.tif":
        assert open_image(reencode_photo(work_directory / "a.jpg", work_directory / name)).mode == "CMYK"
        assert compute_rmse(load_pixels(name), make_texture(4)) < 3
    assert open_image(reencode_photo(work_directory / "a.jpg", work_directory / "b.png")).mode == "RGB"


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_photo_applies_and_resets_the_exif_orientation(work_directory, suffix, orientation):
    source = save_image(f"a.{suffix}", exif=build_exif_block(orientation))
    expected = np.asarray(ImageOps.exif_transpose(open_image(source)))
    np.testing.assert_array_equal(read_photo(source).pixels, expected)
    assert open_image(reencode_photo(source, work_directory / f"b.{suffix}")).getexif()[Tag.Orientation] == 1
    assert compute_rmse(load_pixels(f"b.{suffix}"), expected) < 3


def test_read_photo_applies_and_resets_the_xmp_orientation(work_directory):
    source = save_image("a.jpg", xmp=build_xmp_packet('tiff:Orientation="6"'))
    result = open_image(reencode_photo(source, work_directory / "b.jpg"))
    assert result.size == ImageOps.exif_transpose(result).size == (64, 96)


def test_read_photo_applies_the_heic_rotation_once(work_directory):
    pillow_heif.encode("RGB", (96, 64), make_texture().tobytes(), "a.heic", exif=build_exif_block(6), quality=90)
    result = pillow_heif.open_heif(reencode_photo(work_directory / "a.heic", work_directory / "b.heic"))
    assert compute_rmse(np.asarray(result), np.rot90(make_texture(), -1)) < 4
    assert pillow_heif.set_orientation(result.info) is None


@pytest.mark.parametrize("suffix", ["jpg", "webp", "avif"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_write_photo_copies_an_unedited_photo(work_directory, suffix, orientation):
    source = save_image(f"a.{suffix}", quality=60, exif=build_exif_block(orientation))
    write_photo(read_photo(source), work_directory / f"b.{suffix}")
    assert (work_directory / f"b.{suffix}").read_bytes() == source.read_bytes()


def test_read_photo_converts_a_palette_with_transparency_to_rgba(work_directory):
    Image.fromarray(make_texture()).quantize(8).save("a.png", transparency=0)
    np.testing.assert_array_equal(read_photo(work_directory / "a.png").pixels, open_image("a.png").convert("RGBA"))


@pytest.mark.parametrize(("suffix", "dtype"), [("bmp", "uint8"), ("ppm", "uint16")])
def test_read_only_formats_are_decoded_and_default_to_png_output(work_directory, suffix, dtype):
    source = work_directory / f"a.{suffix}"
    cv2.imwrite(str(source), make_texture(3, dtype)[..., ::-1])
    np.testing.assert_array_equal(read_photo(source).pixels, make_texture(3, dtype), strict=True)
    assert read_header(source).select_output_suffix(source) == ".png"


def test_read_photo_detects_the_format_from_content(work_directory):
    source = save_image("odd [name=1].jpg", format="PNG")
    np.testing.assert_array_equal(read_photo(source).pixels, make_texture())
    assert read_header(source).select_output_suffix(source) == ".png"


def test_to_rgb8_stretches_12_bit_data_in_uint16():
    assert convert_to_rgb8(Photo(make_texture(1, np.uint16) >> 4)).mean() > 128


@pytest.mark.parametrize("suffix", ["gif", "webp", "png", "avif"])
def test_read_photo_rejects_an_animation(work_directory, suffix):
    source = save_image(f"a.{suffix}", save_all=True, append_images=[Image.fromarray(make_texture(seed=1))])
    with pytest.raises(UnbendError, match="animation"):
        read_photo(source)


@pytest.mark.parametrize("kept_fraction", [0.02, 0.5, 0.9])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif", "heic", "bmp", "gif", "ppm"])
def test_read_photo_rejects_a_truncated_file_with_a_one_line_error(work_directory, capfd, suffix, kept_fraction):
    source, pixels = work_directory / f"a.{suffix}", make_texture(size=(200, 150))
    write_photo(Photo(pixels), source) if suffix == "heic" else save_image(source, pixels)
    data = source.read_bytes()
    source.write_bytes(data[: int(kept_fraction * len(data))])
    with pytest.raises(UnbendError, match=rf"^[^\n]*a\.{suffix}: [^\n]*(truncated|not an image)[^\n]*$"):
        read_photo(source)
    assert capfd.readouterr().err == ""


def test_read_photo_rejects_missing_scan_data_and_accepts_extra_bytes(work_directory):
    data = save_image("a.jpg", make_texture(size=(200, 150))).read_bytes()
    nonconforming = data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)
    (work_directory / "nonconforming.jpg").write_bytes(nonconforming + b"trailer")
    (work_directory / "incomplete.jpg").write_bytes(data[: len(data) // 2] + b"\xff\xd9")
    (work_directory / "both.jpg").write_bytes(nonconforming[: len(data) // 2] + b"\xff\xd9")
    expected = read_photo(work_directory / "a.jpg").pixels

    def classify_read(name):
        try:
            return "intact" if np.array_equal(read_photo(work_directory / name).pixels, expected) else "wrong"
        except UnbendError as error:
            return "truncated" if "truncated" in str(error) else str(error)

    with ThreadPoolExecutor(8) as executor:
        outcomes = list(executor.map(classify_read, ["nonconforming.jpg", "incomplete.jpg", "both.jpg"] * 20))
    assert outcomes == ["intact", "truncated", "truncated"] * 20


def test_read_photo_rejects_a_tiff_that_starts_with_a_preview(work_directory):
    with pytest.raises(UnbendError, match="raw file"):
        read_photo(save_image("a.tif", tiffinfo={254: 1}))


@pytest.mark.parametrize("sample", [np.nan, np.inf, -3.4e38])
def test_read_photo_rejects_non_finite_and_no_data_samples(work_directory, sample):
    with pytest.raises(UnbendError, match="not finite"):
        read_photo(save_image("a.tif", np.array([[0, 1], [1, sample]], np.float32)))


def test_read_photo_rejects_signed_samples_and_names_their_type(work_directory):
    pyvips.Image.new_from_array(np.zeros((8, 8), np.int16)).tiffsave("a.tif")
    with pytest.raises(UnbendError, match="'short'"):
        read_photo(work_directory / "a.tif")


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_read_photo_decodes_a_corrupt_file_or_raises_a_one_line_error(work_directory, image_format):
    file = io.BytesIO()
    Image.fromarray(make_texture(size=(24, 16))).save(
        file, image_format, exif=build_exif_block(6), xmp=build_xmp_packet()
    )
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(60):
        data = np.frombuffer(file.getvalue(), np.uint8).copy()
        data[rng.integers(0, len(data), 3)] = rng.integers(0, 256, 3)
        (work_directory / "a").write_bytes(data.tobytes())
        try:
            outcomes.add(read_photo(work_directory / "a").pixels.ndim)
        except UnbendError as error:
            outcomes.add(len(str(error).splitlines()))
    assert outcomes <= {1, 3}


def save_tiff_with_extra_samples(pixels, interpretation, extra_types):
    data = pyvips.Image.new_from_array(pixels).copy(interpretation=interpretation).tiffsave_buffer()
    extra_samples = {338: ifd.Field(ifd.SHORT, np.array(extra_types, np.uint16))}
    Path("a.tif").write_bytes(ifd.append_directory(data, ifd.read_directory(data) | extra_samples))
    return Path("a.tif")


@pytest.mark.parametrize(
    ("interpretation", "channels", "extra_types", "expected_channels"),
    [
        ("srgb", 4, [0], [0, 1, 2]),
        ("srgb", 6, [0, 2, 0], [0, 1, 2, 4]),
        ("cmyk", 5, [0], [0, 1, 2, 3]),
        ("b-w", 2, [0], [0]),
        ("srgb", 4, [2], [0, 1, 2, 3]),
    ],
)
def test_read_photo_drops_extra_tiff_channels_that_are_not_alpha(
    work_directory, interpretation, channels, extra_types, expected_channels
):
    pixels = np.dstack([make_texture(1, seed=seed) for seed in range(channels)])
    photo = read_photo(save_tiff_with_extra_samples(pixels, interpretation, extra_types))
    np.testing.assert_array_equal(photo.pixels, pixels[..., expected_channels])
    assert bool(photo.omissions) == (0 in extra_types)


def test_read_photo_reads_three_unspecified_bands_as_rgb_and_rejects_four(work_directory):
    np.testing.assert_array_equal(
        read_photo(save_tiff_with_extra_samples(make_texture(), "b-w", [0, 0])).pixels, make_texture()
    )
    with pytest.raises(UnbendError, match="4 channels are not marked as colours"):
        read_photo(save_tiff_with_extra_samples(make_texture(4), "b-w", [0, 0, 0]))


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_read_photo_converts_a_ycbcr_tiff_and_rotates_it_once(work_directory, compression):
    stored = Image.fromarray(np.rot90(make_texture())).convert("YCbCr")
    stored.save("a.tif", compression=compression, tiffinfo={Tag.Orientation: 6})
    assert compute_rmse(read_photo(Path("a.tif")).pixels, make_texture()) < 2


@pytest.mark.parametrize("is_text", [False, True])
@pytest.mark.parametrize(("maxval", "full_scale_value"), [(15, 255), (255, 255), (1023, 65535), (65535, 65535)])
def test_read_photo_scales_netpbm_samples_by_maxval(work_directory, is_text, maxval, full_scale_value):
    values = np.array([0, maxval // 3, maxval], "u1" if full_scale_value == 255 else ">u2")
    body = " ".join(map(str, values)).encode() + b"\n" if is_text else values.tobytes()
    Path("a.pgm").write_bytes(f"P{2 if is_text else 5}\n# 10 bits\n3 1\n{maxval}\n".encode() + body)
    assert read_photo(Path("a.pgm")).pixels.ravel().tolist() == [0, full_scale_value // 3, full_scale_value]
