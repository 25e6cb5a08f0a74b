"""AVIF. libvips codes AV1 at full bit depth; pillow-heif reads the container's colour tags, which libvips skips."""

import io
import struct
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import pillow_heif
import pyvips

from unbend.errors import UnbendError
from unbend.media import pillow, vips
from unbend.media.codecs import heif, jpeg
from unbend.media.codecs.heif_items import ItemFile, Property, parse_items
from unbend.media.formats import AVIF, Header
from unbend.media.metadata import Cicp
from unbend.media.photo import Photo

QUALITY = 92  # On libaom's scale, this matches the fidelity of JPEG at 95.
_GREY_QUALITY = 96  # The equivalent on libavif's scale.


def read_header(file: BinaryIO) -> Header:
    if file.read(12).endswith(b"avis"):
        raise UnbendError("an animation, not a still image")
    return replace(heif.read_header(file), format=AVIF)


def decode(data: bytes) -> Photo:
    return heif.decode_file(data, AVIF, _decode_pixels)


def _decode_pixels(data: bytes, container: pillow_heif.HeifFile) -> np.ndarray:
    pixels = vips.to_pixels(vips.load_image(data, "heifload"))
    # pillow-heif reports grey with alpha as RGBA. Only the absent chroma format indicates greyscale.
    if "chroma" not in container.info and pixels.shape[2] > 2 and (pixels[..., :2] == pixels[..., 2:3]).all():
        return pixels[..., 2:].copy()  # libvips replicates grey into three channels.
    return pixels


def encode(photo: Photo) -> bytes:
    return heif.encode_file(photo, _encode_image)


def _encode_image(photo: Photo) -> ItemFile:
    is_grey = photo.colours.shape[2] == 1 and heif.select_bit_depth(photo) == 8
    data = _encode_grey(photo) if is_grey else _encode_colour(photo)
    file = parse_items(data)
    if (cicp := photo.metadata.cicp) and cicp != heif.SRGB:
        _set_cicp(file, cicp, heif.RGB_MATRIX if photo.encoding.lossless and not is_grey else heif.BT601_MATRIX)
    return file


def _encode_colour(photo: Photo) -> bytes:
    metadata, encoding = photo.metadata, photo.encoding
    image = vips.from_photo(photo)
    keep = pyvips.ForeignKeep.ICC | pyvips.ForeignKeep.XMP
    if metadata.xmp:
        image.set_type(pyvips.GValue.blob_type, "xmp-data", metadata.xmp)
    if metadata.exif:
        keep |= pyvips.ForeignKeep.EXIF
        carrier = jpeg.build_exif_carrier(metadata.exif)
        for name in carrier.get_fields():
            if name.startswith("exif-"):
                image.set_type(carrier.get_typeof(name), name, carrier.get(name))
    return image.heifsave_buffer(
        compression="av1",
        Q=QUALITY,
        lossless=encoding.lossless,
        subsample_mode="off" if encoding.has_full_chroma else "on",
        bitdepth=heif.select_bit_depth(photo),
        effort=1,  # Of 9. At this quality, higher effort is many times slower and saves a few percent.
        keep=keep,
    )


def _encode_grey(photo: Photo) -> bytes:
    """Encode 8-bit greyscale with Pillow, because libvips replicates grey into three channels."""
    image, file = pillow.to_image(photo), io.BytesIO()
    quality = 100 if photo.encoding.lossless else _GREY_QUALITY
    tags = {key: image.info.get(key) for key in ("icc_profile", "exif", "xmp")}
    # Speed 8 equals libvips' effort 1. A fixed thread count makes the output identical on every machine.
    image.save(file, "AVIF", quality=quality, subsampling="4:0:0", speed=8, max_threads=2, **tags)
    return file.getvalue()


def _set_cicp(file: ItemFile, cicp: Cicp, matrix: int) -> None:
    """Write `cicp` and `matrix` to the nclx box and the AV1 sequence header, where both encoders write only sRGB."""
    import av

    item = file.primary
    options = f"color_primaries={cicp.primaries}:transfer_characteristics={cicp.transfer}:matrix_coefficients={matrix}"
    bitstream_filter = av.BitStreamFilterContext(f"av1_metadata={options}", "av1")
    item.extents = [bytes(packet) for packet in bitstream_filter.filter(av.Packet(item.data))]
    full_range = 0x80
    nclx = Property(b"colr", struct.pack(">4sHHHB", b"nclx", *cicp, matrix, full_range))
    item.properties = [nclx, *(entry for entry in item.properties if not entry.body.startswith(b"nclx"))]
