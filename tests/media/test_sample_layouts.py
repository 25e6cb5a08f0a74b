"""Range, premultiplication, orientation, tiling and pixel aspect ratio, as HEIF, AVIF and PNG declare them."""

import io
from pathlib import Path

import av
import numpy as np
import pillow_heif
import pytest
from photo_kit import add_png_chunk, build_exif_block, compute_rmse, make_texture, open_image, save_image

import unbend
from unbend.media import Photo, read_photo, write_photo
from unbend.media.codecs.heif_items import parse_items, serialize_items
from unbend.media.metadata import Cicp, Metadata
from unbend.media.photo import Encoding


def test_read_photo_converts_premultiplied_avif_to_straight_alpha(work_directory):
    source = save_image(
        "a.avif", np.full((64, 96, 4), (200, 100, 50, 128), np.uint8), alpha_premultiplied=True, quality=100
    )
    assert read_photo(source).pixels[9, 9].tolist() == pytest.approx([200, 100, 50, 128], abs=2)


def test_read_photo_expands_narrow_range(work_directory):
    source = save_image("a.avif", np.full((64, 96, 3), 30, np.uint8), range="limited", subsampling="4:0:0", quality=100)
    assert read_photo(source).pixels[9, 9].tolist() == [30]
    for pixels, expected in (np.uint8([16, 42, 235]), [0, 30, 255]), (np.uint16([4096, 60160]), [0, 65535]):
        source = add_png_chunk(save_image("a.png", np.tile(pixels, (2, 1))), b"cICP", bytes([9, 18, 0, 0]))
        assert read_photo(source).pixels[0, :, 0].tolist() == expected


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize(("channels", "dtype"), [(3, np.uint16), (1, np.uint8)])
def test_pq_round_trips_through_the_av1_header_without_nclx(work_directory, channels, dtype, lossless):
    pq, source = Cicp(9, 16), work_directory / "a.avif"
    encoding = Encoding(lossless=lossless, bit_depth=10)
    write_photo(Photo(make_texture(channels, dtype), metadata=Metadata(cicp=pq), encoding=encoding), source)
    file = parse_items(source.read_bytes())
    file.primary.properties = [entry for entry in file.primary.properties if entry.type != b"colr"]
    source.write_bytes(serialize_items(file))
    with av.open(io.BytesIO(source.read_bytes())) as container:
        frame = next(container.decode(video=0))
    assert (frame.color_primaries, frame.color_trc) == read_photo(source).metadata.cicp == pq
    assert compute_rmse(read_photo(source).pixels, make_texture(channels, dtype)) < np.iinfo(dtype).max / 100


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_photo_reports_the_container_rotation_as_source_orientation(work_directory, orientation):
    assert read_photo(save_image("a.avif", exif=build_exif_block(orientation))).source_orientation == orientation


def test_read_photo_does_not_count_unhidden_tiles_as_images(work_directory):
    pillow_heif.encode("RGB", (128, 128), make_texture(size=(128, 128)).tobytes(), "a.heic", tile_size=64)
    file = parse_items(Path("a.heic").read_bytes())
    for item in file.items.values():
        item.is_hidden = False
    Path("a.heic").write_bytes(serialize_items(file))
    assert (len(file.items), read_photo(Path("a.heic")).omissions) == (5, [])


@pytest.mark.parametrize(("aspect", "size"), [((2, 1), (192, 64)), ((2, 3), (96, 96))])
def test_fix_stretches_non_square_pixels_and_the_camera(work_directory, known_camera, aspect, size):
    pillow_heif.encode("RGB", (96, 64), make_texture().tobytes(), "a.heic", pixel_aspect_ratio=aspect)
    for camera in known_camera, known_camera.stretch(*size):
        result = unbend.fix("a.heic", camera=camera, frame="crop")
        assert result.camera.fx / result.camera.fy == pytest.approx(aspect[0] / aspect[1])
    result.save("b.png")
    assert open_image("b.png").size == size
