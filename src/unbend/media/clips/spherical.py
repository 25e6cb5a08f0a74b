"""Spherical video metadata (Google's version 2, and Matroska's equivalent), which PyAV cannot pass to a muxer."""

import struct
import zlib
from io import BytesIO
from pathlib import Path

from unbend.camera.sphere import SphereCrop
from unbend.media.clips.boxes import Box
from unbend.media.clips.structure import read_element_header

_VERSION_AND_FLAGS = bytes(4)
_BOUND_SCALE = 1 << 32  # Bounds are 0.32 fixed-point fractions.
_EQUIRECTANGULAR, _EQUIRECTANGULAR_TILE = 0, 2  # AVSphericalProjection.

_SEEK_HEAD, _SEEK, _SEEK_POSITION, _VOID, _CHECKSUM = 0x114D9B74, 0x4DBB, 0x53AC, 0xEC, 0xBF
_TRACKS, _TRACK_ENTRY, _VIDEO = 0x1654AE6B, 0xAE, 0xE0
_PROJECTION, _PROJECTION_TYPE, _PROJECTION_PRIVATE = 0x7670, 0x7671, 0x7672

type Element = tuple[int, bytes]  # An EBML ID and its content.


def read_sphere_crop(side_data: bytes) -> SphereCrop | None:
    """Return the crop in FFmpeg's `AVSphericalMapping`, or None if its projection is not equirectangular."""
    projection, *bounds = struct.unpack_from("=I12x4I", side_data)
    crop = SphereCrop(*(bound / _BOUND_SCALE for bound in bounds))
    is_valid = max(crop.left + crop.right, crop.top + crop.bottom) < 1
    return crop if projection in (_EQUIRECTANGULAR, _EQUIRECTANGULAR_TILE) and is_valid else None


def build_sphere_box(crop: SphereCrop) -> Box:
    """Return the sv3d box, for an MP4 or QuickTime sample entry, of a video that shows `crop`."""
    projection = [Box(b"prhd", _VERSION_AND_FLAGS + bytes(12)), Box(b"equi", _pack_bounds(crop))]
    return Box(b"sv3d", children=[Box(b"svhd", _VERSION_AND_FLAGS + b"unbend\0"), Box(b"proj", children=projection)])


def declare_matroska_sphere(path: Path, crop: SphereCrop) -> None:
    """Add a Projection element for `crop` to the first track of the file that FFmpeg's muxer wrote at `path`.

    The muxer writes SeekHead, Void, Info and Tracks, in this order. Tracks grows into the Void, so no cluster moves.
    """
    with path.open("r+b") as file:
        file.seek(read_element_header(file)[1] or 0, 1)
        read_element_header(file)
        segment_start, elements = file.tell(), {}
        while _TRACKS not in elements:
            start, (element_id, size) = file.tell(), read_element_header(file)
            elements[element_id] = file.read(size or 0)
            if element_id == _VOID:
                void_start, moved_start = start, file.tell()
        end = file.tell()
        file.seek(moved_start)
        moved = file.read(start - moved_start) + _encode_element(_TRACKS, _add_projection(elements[_TRACKS], crop))
        shift = len(moved) - (end - moved_start)
        seek_head = _shift_positions(
            elements[_SEEK_HEAD], range(moved_start - segment_start, end - segment_start), shift
        )
        void_size = moved_start - shift - void_start - 9
        assert void_size >= 0
        file.seek(void_start - len(seek_head))
        file.write(seek_head + bytes([_VOID, 1]) + void_size.to_bytes(7) + bytes(void_size) + moved)


def _pack_bounds(crop: SphereCrop) -> bytes:
    bounds = (crop.top, crop.bottom, crop.left, crop.right)
    return _VERSION_AND_FLAGS + struct.pack(">4I", *(int(bound * _BOUND_SCALE) for bound in bounds))


def _add_projection(tracks: bytes, crop: SphereCrop) -> bytes:
    projection = _encode_children([(_PROJECTION_TYPE, b"\1"), (_PROJECTION_PRIVATE, _pack_bounds(crop))])
    entries = _parse_children(tracks)
    index = next(index for index, (element_id, _) in enumerate(entries) if element_id == _TRACK_ENTRY)
    fields = [
        (element_id, content + _encode_element(_PROJECTION, projection) if element_id == _VIDEO else content)
        for element_id, content in _parse_children(entries[index][1])
    ]
    entries[index] = _TRACK_ENTRY, _encode_children(fields)
    return _encode_children(entries)


def _shift_positions(seek_head: bytes, positions: range, shift: int) -> bytes:
    """Return the content of `seek_head`, at the same length, with `shift` subtracted from each of `positions`."""

    def shift_field(element_id: int, content: bytes) -> Element:
        is_moved = element_id == _SEEK_POSITION and int.from_bytes(content) in positions
        return element_id, (int.from_bytes(content) - shift).to_bytes(len(content)) if is_moved else content

    return _encode_children(
        [
            (_SEEK, _encode_children([shift_field(*field) for field in _parse_children(content)]))
            if element_id == _SEEK
            else (element_id, content)
            for element_id, content in _parse_children(seek_head)
        ]
    )


def _parse_children(content: bytes) -> list[Element]:
    file, children = BytesIO(content), []
    while file.tell() < len(content):
        element_id, size = read_element_header(file)
        children.append((element_id, file.read(size)))
    return children


def _encode_children(children: list[Element]) -> bytes:
    """Return the content of a master element. A leading checksum is recomputed."""
    body = b"".join(_encode_element(*child) for child in children if child[0] != _CHECKSUM)
    has_checksum = children[0][0] == _CHECKSUM
    return _encode_element(_CHECKSUM, zlib.crc32(body).to_bytes(4, "little")) + body if has_checksum else body


def _encode_element(element_id: int, content: bytes) -> bytes:
    size_length = -(-(len(content) + 1).bit_length() // 7)  # A size of all ones is reserved.
    size = (1 << 7 * size_length | len(content)).to_bytes(size_length)
    return element_id.to_bytes(-(-element_id.bit_length() // 8)) + size + content
