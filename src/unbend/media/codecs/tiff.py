"""TIFF. Its EXIF fields are among the file's own tags, which libvips neither reads nor writes."""

from dataclasses import replace
from typing import BinaryIO

import cv2
import numpy as np
import pyvips

from unbend.errors import UnbendError
from unbend.media import vips
from unbend.media.files import map_file
from unbend.media.formats import TIFF, Header
from unbend.media.metadata import exif, ifd, iptc
from unbend.media.photo import Encoding, Photo

_SUBFILE_TYPE, _XMP, _IPTC = 254, 700, 33723
_WIDTH, _HEIGHT, _BITS_PER_SAMPLE, _COMPRESSION, _PHOTOMETRIC, _EXTRA_SAMPLES = 256, 257, 258, 259, 262, 338
_BYTE, _UNDEFINED = 1, 7
_RGB, _YCBCR, _CIELAB = 2, 6, 8
_JPEG_COMPRESSIONS = (6, 7)
_NOT_ALPHA = 0


def read_header(file: BinaryIO) -> Header:
    tags = ifd.read_directory(map_file(file))
    if _is_lab8(tags):
        return Header(TIFF, int(ifd.get_number(tags, _WIDTH) or 0), int(ifd.get_number(tags, _HEIGHT) or 0))
    return vips.read_header(file, TIFF, "tiffload")


def decode(data: bytes) -> Photo:
    tags = ifd.read_directory(data)
    if int(ifd.get_number(tags, _SUBFILE_TYPE) or 0) & 1:
        raise UnbendError("a damaged raw file or a TIFF that starts with a preview: export the image as a plain TIFF")
    # libvips 8.18 rejects 8-bit Lab with "bad labq format", so the samples are tagged as RGB.
    readable = _replace_tag(data, tags, _PHOTOMETRIC, _RGB) if _is_lab8(tags) else data
    image = vips.load_image(readable, "tiffload", unlimited=True)  # The default rejects large single strips.
    if _is_lab8(tags):
        image = _as_lab(image)
    exif_fields = exif.read_descriptive_fields(data)
    if (orientation := vips.get_field(image, "orientation") or 1) != 1:
        exif_fields[exif.ORIENTATION] = ifd.Field.from_integer(orientation)
    metadata = replace(
        vips.read_colour_metadata(image),
        exif=ifd.append_directory(b"II*\0" if ifd.is_bigtiff(data) else data[:4], exif_fields),
        xmp=vips.get_field(image, "xmp-data"),
        iptc=vips.get_field(image, "iptc-data") or iptc.from_resources(vips.get_field(image, "photoshop-data") or b""),
    )
    if image.interpretation.startswith("lab"):
        metadata = replace(metadata, icc_profile=None)  # The pixels become sRGB.
    kept_channels = _drop_extra_channels(image, tags)
    return Photo(
        _decode_ycbcr(data, tags) if _is_non_jpeg_ycbcr(tags) else vips.to_pixels(kept_channels),
        image.interpretation == "cmyk",
        metadata,
        Encoding(TIFF),
        image_count=vips.get_field(image, "n-pages") or 1,
        extra_channel_count=image.bands - kept_channels.bands,
    )


def _drop_extra_channels(image: pyvips.Image, tags: ifd.Directory) -> pyvips.Image:
    """Return only the colour and alpha channels. libvips would treat an editor's saved selection as alpha."""
    extra_types = ifd.get_words(tags, _EXTRA_SAMPLES)
    colour_count = image.bands - len(extra_types)
    if colour_count == 1 and extra_types[:2] == [_NOT_ALPHA] * 2:  # GDAL's layout for 16-bit RGB and arbitrary bands.
        if _NOT_ALPHA in extra_types[2:]:
            raise UnbendError(f"its {image.bands} channels are not marked as colours: save them as grey or RGB files")
        return image
    if _NOT_ALPHA not in extra_types:
        return image
    alphas = [image[colour_count + index] for index, extra_type in enumerate(extra_types) if extra_type != _NOT_ALPHA]
    return image[:colour_count].bandjoin(alphas[0]) if alphas else image[:colour_count]


def _is_non_jpeg_ycbcr(tags: ifd.Directory) -> bool:
    return ifd.get_number(tags, _PHOTOMETRIC) == _YCBCR and ifd.get_number(tags, _COMPRESSION) not in _JPEG_COMPRESSIONS


def _decode_ycbcr(data: bytes, tags: ifd.Directory) -> np.ndarray:
    """Decode with OpenCV, because libvips returns YCbCr samples unconverted.

    The orientation tag is reset first, because OpenCV would apply it.
    """
    without_orientation = _replace_tag(data, tags, exif.ORIENTATION, 1)
    bgr = cv2.imdecode(np.frombuffer(without_orientation, np.uint8), cv2.IMREAD_COLOR)
    if bgr is None:
        raise EOFError
    return bgr[..., ::-1].copy()


def _replace_tag(data: bytes, tags: ifd.Directory, tag: int, value: int) -> bytes:
    if ifd.is_bigtiff(data):
        raise UnbendError("a BigTIFF in 8-bit Lab or YCbCr is not supported: save it as RGB, or as a plain TIFF")
    return ifd.append_directory(data, tags | {tag: ifd.Field.from_integer(value)})


def _is_lab8(tags: ifd.Directory) -> bool:
    return (ifd.get_number(tags, _PHOTOMETRIC), ifd.get_number(tags, _BITS_PER_SAMPLE)) == (_CIELAB, 8)


def _as_lab(stored: pyvips.Image) -> pyvips.Image:
    signed_ab = (stored[1:3] ^ 128) - 128
    lab = (stored[0] * (100 / 255)).bandjoin(signed_ab)
    return (lab.bandjoin(stored[3:]) if stored.bands > 3 else lab).copy(interpretation="lab")


def encode(photo: Photo) -> bytes:
    predictor = "float" if photo.pixels.dtype.kind == "f" else "horizontal"
    data = vips.from_photo(photo).tiffsave_buffer(
        compression="deflate", level=3, predictor=predictor, resunit="inch", keep="icc"
    )
    tags = exif.read_descriptive_fields(photo.metadata.exif or b"") | ifd.read_directory(data)
    for tag, field_type, block in (_XMP, _BYTE, photo.metadata.xmp), (_IPTC, _UNDEFINED, photo.metadata.iptc):
        if block:
            tags[tag] = ifd.Field(field_type, np.frombuffer(block, np.uint8))
    return ifd.append_directory(data, tags)
