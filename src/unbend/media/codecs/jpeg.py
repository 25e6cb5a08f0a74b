"""JPEG. Metadata is read from and written to the segments directly, because libvips rewrites it."""

import hashlib
import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import pyvips

from unbend.errors import UnbendError
from unbend.limits import check_size
from unbend.media import vips
from unbend.media.codecs.jpeg_gain_map import find_gain_map
from unbend.media.codecs.jpeg_segments import (
    APP0,
    APP1,
    APP3,
    APP13,
    COMMENT,
    MAX_PAYLOAD,
    PHOTOSHOP,
    VIEW,
    XMP,
    XMP_EXTENSION,
    Segment,
    append_image,
    iterate_segments,
    pack_segment,
    read_index,
    read_xmp,
    select_payloads,
)
from unbend.media.exemptions import STEREO_FRAME, STEREO_PAIR
from unbend.media.formats import JPEG, Header
from unbend.media.gain_map import GainMap
from unbend.media.metadata import Metadata, exif, iptc, xmp
from unbend.media.photo import Encoding, Photo

QUALITY = 95  # Visually lossless at 100% zoom. Higher settings mostly encode noise.


def read_header(file: BinaryIO) -> Header:
    return vips.read_header(file, JPEG, "jpegload")


def decode(data: bytes) -> Photo:
    try:
        image = vips.load_image(data, "jpegload", fail_on="warning")
        pixels = vips.to_pixels(image)
    except pyvips.Error:
        _check_scans(data)
        image = vips.load_image(data, "jpegload")
        pixels = vips.to_pixels(image)
    segments = list(iterate_segments(data))
    metadata = replace(
        vips.read_colour_metadata(image),
        exif=next(iter(select_payloads(segments, APP1, exif.PREFIX)), None),
        xmp=read_xmp(segments),
        iptc=iptc.from_resources(b"".join(select_payloads(segments, APP13, PHOTOSHOP))),
        native=tuple((JPEG.name, "comment", comment) for comment in select_payloads(segments, COMMENT)),
    )
    has_full_chroma = not vips.get_field(image, "jpeg-chroma-subsample").startswith("4:2:0")
    view_count = 1 + sum(entry.category == VIEW for entry in read_index(segments))
    is_side_by_side = bool(select_payloads(segments, APP3, b"_JPSJPS_"))
    return Photo(
        pixels,
        image.interpretation == "cmyk",
        metadata,
        Encoding(JPEG, lossless=False, has_full_chroma=has_full_chroma),
        image_count=view_count,
        exemption=STEREO_FRAME if is_side_by_side else STEREO_PAIR if view_count > 1 else None,
        gain_map=_decode_gain_map(data, segments),
    )


def _decode_gain_map(data: bytes, segments: list[Segment]) -> GainMap | None:
    if (match := find_gain_map(data, segments)) is None:
        return None
    entry, descriptor = match
    gain_data = data[entry.start : entry.end]
    try:
        image = vips.load_image(gain_data, "jpegload")
        check_size(image.width, image.height)
        return GainMap(vips.to_pixels(image), JPEG, descriptor, vips.get_field(image, "icc-profile-data"))
    except pyvips.Error, UnbendError:
        return None  # The primary image is valid, and the inventory reports the loss.


def _check_scans(data: bytes) -> None:
    """Raise `EOFError` if FFmpeg finds that scan data is missing.

    libjpeg warns both of harmless nonconformance and of missing data. Its message cannot distinguish them: it reports
    only the first warning, and libvips has one message buffer for all threads.
    """
    import av

    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode"}
    try:
        decoder.decode(av.Packet(data))
    except av.InvalidDataError as error:
        raise EOFError from error


def encode(photo: Photo) -> bytes:
    if photo.gain_map is None:
        return b"".join(_encode_image(photo, _pack_metadata_segments(photo.metadata)))
    descriptor = photo.gain_map.descriptor
    gain_photo = Photo(photo.gain_map.pixels, metadata=Metadata(photo.gain_map.icc_profile))
    image = b"".join(_encode_image(gain_photo, _pack_segments(descriptor.gain_map_segments)))
    segments = _pack_metadata_segments(photo.metadata, len(image) if descriptor.is_ultra_hdr else None)
    return append_image(*_encode_image(photo, [*segments, *_pack_segments(descriptor.primary_segments)]), image)


def _encode_image(photo: Photo, segments: Iterable[bytes]) -> tuple[bytes, bytes]:
    """Return the encoded file in two parts, split after the inserted `segments`."""
    data = vips.from_photo(photo).jpegsave_buffer(
        Q=QUALITY, subsample_mode="off" if photo.encoding.has_full_chroma else "on", keep="icc"
    )
    marker, body, _ = next(iterate_segments(data))
    insert_offset = 6 + len(body) if marker == APP0 else 2  # JFIF must stay first.
    return b"".join([data[:insert_offset], *segments]), data[insert_offset:]


def _pack_segments(segments: list[Segment]) -> list[bytes]:
    return [pack_segment(segment.marker, segment.body) for segment in segments]


def build_exif_carrier(block: bytes) -> pyvips.Image:
    """Return a 1x1 libvips image with the EXIF `block`. libvips saves only the tags that it has parsed itself."""
    placeholder = Photo(np.zeros((1, 1, 1), np.uint8), metadata=Metadata(exif=block))
    return pyvips.Image.jpegload_buffer(encode(placeholder))


def _pack_metadata_segments(metadata: Metadata, gain_map_bytes: int | None = None) -> Iterator[bytes]:
    """Yield the segments. `gain_map_bytes` is an Ultra HDR gain map's size, which the standard XMP must state."""

    def complete_packet(packet: bytes | None) -> bytes:
        return xmp.declare_gain_map(packet, gain_map_bytes) if gain_map_bytes else packet or b""

    if metadata.exif:
        yield pack_segment(APP1, exif.PREFIX + metadata.exif)
    packet = complete_packet(metadata.xmp)
    if packet and len(XMP + packet) <= MAX_PAYLOAD:
        yield pack_segment(APP1, XMP + packet)
    elif metadata.xmp:
        digest = hashlib.md5(metadata.xmp, usedforsecurity=False).hexdigest().upper()
        yield pack_segment(APP1, XMP + complete_packet(xmp.build_extension_pointer(metadata.xmp, digest)))
        for offset, part in _split_block(metadata.xmp):
            header = XMP_EXTENSION + digest.encode() + struct.pack(">II", len(metadata.xmp), offset)
            yield pack_segment(APP1, header + part)
    if metadata.iptc:
        for _, part in _split_block(iptc.to_resources(metadata.iptc)):
            yield pack_segment(APP13, PHOTOSHOP + part)
    for _, comment in metadata.get_native_entries(JPEG.name):
        yield pack_segment(COMMENT, comment)


def _split_block(block: bytes) -> Iterator[tuple[int, bytes]]:
    part_size = 65_400  # `MAX_PAYLOAD` less a margin for the longest prefix.
    return ((offset, block[offset : offset + part_size]) for offset in range(0, len(block), part_size))
