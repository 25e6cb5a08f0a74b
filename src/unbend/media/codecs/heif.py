"""HEVC-coded HEIF (HEIC), and the container metadata handling that AVIF also uses."""

import io
import struct
from collections.abc import Callable
from dataclasses import replace
from typing import Any, BinaryIO

import cv2
import numpy as np
import pillow_heif
import pyvips

from unbend.errors import UnbendError
from unbend.limits import check_size
from unbend.media.codecs import heif_gain_map
from unbend.media.codecs.heif_items import ItemFile, parse_items, serialize_items
from unbend.media.exemptions import STEREO_PAIR
from unbend.media.formats import HEIF, Format, Header
from unbend.media.gain_map import GainMap
from unbend.media.metadata import Cicp, Metadata, exif, xmp
from unbend.media.narrow_range import expand_narrow_range
from unbend.media.photo import Encoding, Photo
from unbend.media.samples import unpremultiply_alpha

QUALITY = 75  # On x265's scale, this matches the fidelity of JPEG at 95.
SRGB = Cicp(primaries=1, transfer=13)
RGB_MATRIX, BT601_MATRIX = 0, 6

_UNSPECIFIED = Cicp(primaries=2, transfer=2)
# Light levels, colour volumes, the viewing environment, a description and dates.
_KEPT_PROPERTIES = (b"clli", b"mdcv", b"cclv", b"amve", b"ndwt", b"udes", b"crtt", b"mdft")
_TILE_PX = 512  # As on phones, whose hardware decoders reject a single large frame.
_MAX_TILE_COUNT = 900  # libheif reads at most 1,000 items.
# HEIF has no lossless flag. Lossy 4:4:4 files rarely exceed this bit rate, and lossless files always do
# unless the image is uniform.
_LOSSLESS_BITS_PER_SAMPLE = 2

type PixelDecoder = Callable[[bytes, pillow_heif.HeifFile], np.ndarray]


def read_header(file: BinaryIO) -> Header:
    """Return the header. For non-square pixels, its pixel count is that after `decode` has stretched them."""
    container = pillow_heif.open_heif(file)
    width, height = container.size
    return Header(HEIF, round(width * max(_compute_stretch(container))), height)


def decode(data: bytes) -> Photo:
    return decode_file(data, HEIF, lambda _, container: np.atleast_3d(np.asarray(container))[:, : container.size[0]])


def decode_file(data: bytes, file_format: Format, decode_pixels: PixelDecoder) -> Photo:
    """Return the upright photo in the HEIF or AVIF file `data`, with its gain map."""
    file = parse_items(data)
    photo = _decode_primary(data, file, file_format, decode_pixels)
    if (gain_map_id := heif_gain_map.find_gain_map_id(file)) is None:
        return photo
    try:
        gain_data, descriptor = heif_gain_map.extract_gain_map(file, gain_map_id)
        gain_photo = _decode_primary(gain_data, parse_items(gain_data), file_format, decode_pixels)
    except EOFError, RuntimeError, ValueError, struct.error, pyvips.Error, UnbendError:
        return photo  # The primary image is valid, and the inventory reports the loss.
    primary_xmp = xmp.select_gain_map_properties(photo.metadata.xmp)
    return replace(photo, gain_map=GainMap(gain_photo.colours, file_format, descriptor, primary_xmp=primary_xmp))


def _decode_primary(data: bytes, file: ItemFile, file_format: Format, decode_pixels: PixelDecoder) -> Photo:
    container = pillow_heif.open_heif(data, convert_hdr_to_8bit=False)
    check_size(*container.size)
    info, pixels = container.info, decode_pixels(data, container)
    bit_depth, is_grey = info["bit_depth"], pixels.shape[2] < 3
    if bit_depth > 8:
        pixels = pixels | pixels >> bit_depth  # Decoders pad with zeros, which leaves white and alpha below full scale.
    nclx = info.get("nclx_profile")
    cicp = Cicp(nclx["color_primaries"], nclx["transfer_characteristics"]) if nclx else None
    if not nclx and (is_grey or not info.get("icc_profile")):
        nclx = _probe_bitstream(file)
        bitstream_cicp = Cicp(nclx["color_primaries"], nclx["transfer_characteristics"])
        cicp = None if bitstream_cicp.is_srgb or info.get("icc_profile") else bitstream_cicp
    nclx = nclx or {}
    metadata = Metadata(
        icc_profile=info.get("icc_profile") or None,
        cicp=cicp,
        exif=exif.strip_prefix(info.get("exif")),
        xmp=info.get("xmp"),
        native=tuple((HEIF.name, "property", entry) for entry in file.primary.select_properties(*_KEPT_PROPERTIES)),
    )
    chroma = info.get("chroma", 444)
    coded_bit_count = 8 * sum(
        len(extent) for item_id in file.list_inputs(file.primary_id) for extent in file.items[item_id].extents
    )
    lossless = nclx.get("matrix_coefficients") == RGB_MATRIX or (
        chroma == 444 and coded_bit_count > _LOSSLESS_BITS_PER_SAMPLE * Photo(pixels).colours.size
    )
    photo = Photo(
        pixels,
        metadata=metadata,
        encoding=Encoding(file_format, lossless, chroma != 420, bit_depth if bit_depth > 8 else None),
        image_count=file.count_images(),
        source_orientation=file.primary.compute_orientation(),
        exemption=STEREO_PAIR if any(group_type == b"ster" for group_type, _ in file.groups) else None,
    )
    if is_grey and nclx.get("full_range_flag") == 0:  # libheif expands the range only when it converts YCbCr.
        photo = expand_narrow_range(photo)
    if container.premultiplied_alpha:
        photo = replace(photo, pixels=unpremultiply_alpha(photo.pixels, pixels.dtype))
    return _stretch_to_square_pixels(photo, _compute_stretch(container))


def _probe_bitstream(file: ItemFile) -> dict[str, int]:
    """Return the AV1 or HEVC header's colour description as nclx fields. It applies if there is no nclx box."""
    import av

    coded_image = file.extract_image(file.list_inputs(file.primary_id)[-1])
    with av.open(io.BytesIO(serialize_items(coded_image)), "r", "mov") as container:
        context = container.streams.video[0].codec_context
        return {
            "color_primaries": context.color_primaries,
            "transfer_characteristics": context.color_trc,
            "matrix_coefficients": context.colorspace,
            "full_range_flag": context.color_range != av.video.reformatter.ColorRange.MPEG,
        }


def _compute_stretch(container: pillow_heif.HeifFile) -> tuple[float, float]:
    """Return the (x, y) scale factors, each at least 1, that make the stored pixels square."""
    horizontal, vertical = container.info.get("pixel_aspect_ratio", (1, 1))
    smaller = min(horizontal, vertical)
    return (horizontal / smaller, vertical / smaller) if smaller else (1, 1)


def _stretch_to_square_pixels(photo: Photo, stretch: tuple[float, float]) -> Photo:
    scale_x, scale_y = stretch[::-1] if photo.source_orientation > 4 else stretch
    size = round(photo.width * scale_x), round(photo.height * scale_y)
    if size == (photo.width, photo.height):
        return photo
    check_size(*size)
    pixels = np.atleast_3d(cv2.resize(photo.pixels, size, interpolation=cv2.INTER_CUBIC))
    return replace(photo, pixels=pixels, unstretched_size=(photo.width, photo.height))


def select_bit_depth(photo: Photo) -> int:
    """Return the bit depth at which to encode `photo`. The encoders support at most 12."""
    return 8 if photo.pixels.dtype == np.uint8 else min(photo.encoding.bit_depth or 12, 12)


def encode(photo: Photo) -> bytes:
    return encode_file(photo, _encode_image)


def encode_file(photo: Photo, encode_image: Callable[[Photo], ItemFile]) -> bytes:
    """Return `photo` as a HEIF or AVIF file with its item properties and gain map, coded by `encode_image`."""
    if photo.gain_map and photo.gain_map.primary_xmp:
        packet = xmp.merge_packets(photo.metadata.xmp, photo.gain_map.primary_xmp)
        photo = replace(photo, metadata=replace(photo.metadata, xmp=packet))
    file = encode_image(photo)
    file.primary.properties[:0] = [entry for _, entry in photo.metadata.get_native_entries(HEIF.name)]
    if photo.gain_map:
        encoding = Encoding(lossless=photo.encoding.lossless, bit_depth=10)
        gain_photo = Photo(photo.gain_map.pixels, metadata=Metadata(cicp=_UNSPECIFIED), encoding=encoding)
        heif_gain_map.attach_gain_map(file, encode_image(gain_photo), photo.gain_map.descriptor)
    return serialize_items(file)


def _encode_image(photo: Photo) -> ItemFile:
    metadata, encoding = photo.metadata, photo.encoding
    channel_count = photo.pixels.shape[2]
    mode = ("L", "LA", "RGB", "RGBA")[channel_count - 1] + ("" if photo.pixels.dtype == np.uint8 else ";16")
    cicp = metadata.cicp or (_UNSPECIFIED if metadata.icc_profile else SRGB)
    options: dict[str, Any] = {}
    if metadata.icc_profile:
        options["icc_profile"] = metadata.icc_profile
    tile_px = _TILE_PX if photo.width * photo.height < _MAX_TILE_COUNT * _TILE_PX**2 / 2 else 2 * _TILE_PX
    file = io.BytesIO()
    pillow_heif.encode(
        mode,
        (photo.width, photo.height),
        photo.pixels.tobytes(),
        file,
        quality=-1 if encoding.lossless else QUALITY,
        chroma=444 if encoding.lossless or encoding.has_full_chroma else 420,
        enc_params={"preset": "ultrafast"},  # At this quality, slower presets bring no improvement.
        bit_depth=select_bit_depth(photo),
        tile_size=tile_px,
        color_primaries=cicp.primaries,
        transfer_characteristics=cicp.transfer,
        matrix_coefficients=RGB_MATRIX if encoding.lossless and channel_count > 2 else BT601_MATRIX,
        full_range_flag=1,
        exif=metadata.exif and exif.PREFIX + metadata.exif,
        xmp=metadata.xmp,
        **options,
    )
    return parse_items(file.getvalue())
