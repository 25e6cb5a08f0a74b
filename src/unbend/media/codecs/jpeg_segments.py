"""JPEG's marker segments, and the index of a multi-picture file (MPF, CIPA DC-007)."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unbend.errors import UnbendError
from unbend.media.metadata import ifd, xmp

APP0, APP1, APP2, APP3, APP10, APP13, COMMENT = 0xE0, 0xE1, 0xE2, 0xE3, 0xEA, 0xED, 0xFE
XMP = b"http://ns.adobe.com/xap/1.0/\0"
XMP_EXTENSION = b"http://ns.adobe.com/xmp/extension/\0"
PHOTOSHOP = b"Photoshop 3.0\0"
MPF = b"MPF\0"
MAX_PAYLOAD = 65_533
PREVIEW, VIEW = 1, 2  # Categories of the images in an index. A stereo pair has two views.

_START_OF_SCAN = 0xDA
_MARKER = re.compile(rb"\xff([\xc0-\xfe])")
_MPF_VERSION, _MPF_IMAGE_COUNT, _MPF_ENTRIES = 0xB000, 0xB001, 0xB002
_MPF_PRIMARY = 0x030000


class Segment(NamedTuple):
    """`offset` is the byte offset of `body` in the file."""

    marker: int
    body: bytes
    offset: int = 0


class IndexEntry(NamedTuple):
    """An image of a multi-picture file. `start` and `end` are offsets in the file."""

    category: int
    start: int
    end: int


def iterate_segments(data: bytes, start: int = 0) -> Iterator[Segment]:
    """Yield the segments before the first scan of the image that begins at offset `start`."""
    offset = start + 2
    while (match := _MARKER.search(data, offset)) and match[1][0] != _START_OF_SCAN:
        offset = match.end() + int.from_bytes(data[match.end() : match.end() + 2])
        yield Segment(match[1][0], data[match.end() + 2 : offset], match.end() + 2)


def select_payloads(segments: list[Segment], marker: int, prefix: bytes = b"") -> list[bytes]:
    """Return the bodies, without `prefix`, of the `segments` that have `marker` and start with `prefix`."""
    return [
        body[len(prefix) :]
        for segment_marker, body, _ in segments
        if segment_marker == marker and body.startswith(prefix)
    ]


def read_xmp(segments: list[Segment]) -> bytes | None:
    """Return the XMP packet, merged with any extended XMP, or None."""
    packet = next(iter(select_payloads(segments, APP1, XMP)), None)
    if parts := select_payloads(segments, APP1, XMP_EXTENSION):
        # Each part starts with a digest, the total length and its offset, so sorting orders them by offset.
        return xmp.merge_packets(packet, b"".join(part[40:] for part in sorted(parts)))
    return packet


def read_index(segments: list[Segment]) -> list[IndexEntry]:
    """Return the MPF entries after the first. A truncated or edited file may list images that it does not contain."""
    for marker, body, offset in segments:
        if marker == APP2 and body.startswith(MPF):
            entries = ifd.read_directory(body[len(MPF) :]).get(_MPF_ENTRIES)
            table = entries.words.tobytes() if isinstance(entries, ifd.Field) else b""
            layout = "<III4x" if body.startswith(MPF + b"II") else ">III4x"
            origin = offset + len(MPF)
            return [
                IndexEntry(attributes >> 16 & 0xFF, origin + start, origin + start + size)
                for attributes, size, start in struct.iter_unpack(layout, table[16 : len(table) // 16 * 16])
            ]
    return []


def append_image(head: bytes, tail: bytes, image: bytes) -> bytes:
    """Return the JPEG `head + tail`, with an MPF index inserted between the two, followed by `image`."""

    def pack_index(primary_size: int) -> bytes:
        origin = len(head) + 4 + len(MPF)
        entries = struct.pack(">III4xIII4x", _MPF_PRIMARY, primary_size, 0, 0, len(image), primary_size - origin)
        directory: ifd.Directory = {
            _MPF_VERSION: ifd.Field.from_bytes(b"0100"),
            _MPF_IMAGE_COUNT: ifd.Field(ifd.LONG, np.array([2], np.uint32)),
            _MPF_ENTRIES: ifd.Field.from_bytes(entries),
        }
        return pack_segment(APP2, MPF + ifd.append_directory(b"MM\0*", directory))

    size = len(head) + len(tail)
    return b"".join([head, pack_index(size + len(pack_index(size))), tail, image])


def pack_segment(marker: int, payload: bytes) -> bytes:
    if len(payload) > MAX_PAYLOAD:
        raise UnbendError(
            f"the photo's EXIF has {len(payload):,} bytes, over this format's limit of 64 kB: write PNG or TIFF"
        )
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload
