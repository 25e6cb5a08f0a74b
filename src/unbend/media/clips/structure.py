"""Validate a container's sizes, markers and checksums. FFmpeg silently skips data or stops where they are invalid."""

import re
import zlib
from typing import BinaryIO

# The offset of the sync byte, by MPEG-TS packet size in bytes.
TRANSPORT_SYNC_OFFSETS = {188: 0, 192: 4, 204: 0}
_SYNC_BYTE = b"G"
_CHUNK_ID = re.compile(rb"[ -~]{4}")
_READ_BYTES = 1 << 20

_SEGMENT_ID, _CLUSTER_ID, _CHECKSUM_ID = 0x18538067, 0x1F43B675, 0xBF
# The other element IDs that Matroska allows directly in a segment, then in a cluster.
_LEAF_IDS = {0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367, 0xEC}
_LEAF_IDS |= {0xE7, 0x5854, 0xA7, 0xAB, 0xA3, 0xA0, 0xAF}


def find_riff_end(file: BinaryIO) -> int:
    """Return the end offset of an AVI's consecutive RIFF chunks. One written to a pipe has the size 0xFFFFFFFF."""
    end = 0
    while (header := file.read(8))[:4] == b"RIFF" and header[4:] != b"\xff" * 4:
        end = file.seek(end + 8 + int.from_bytes(header[4:], "little"))
    return end


def find_riff_error(file: BinaryIO, size_bytes: int) -> int | None:
    """Return the offset of the first chunk with a non-ASCII ID or a size past the end. Camera headers are skipped."""
    end = find_riff_end(file) or size_bytes
    file.seek(0)
    start = file.seek(max(0, file.read(_READ_BYTES).find(b"movi") - 8))
    while start + 8 <= end:
        chunk_id, size = file.read(4), int.from_bytes(file.read(4), "little")
        is_list = chunk_id in (b"RIFF", b"LIST")
        if not _CHUNK_ID.fullmatch(chunk_id) or (not is_list and start + 8 + size > end):
            return start
        start = file.seek(4 if is_list else size + size % 2, 1)
    return None


def find_matroska_end(file: BinaryIO) -> int:
    """Return the end offset of the segment, or 0 for a live recording, whose size is unknown."""
    file.seek(read_element_header(file)[1] or 0, 1)
    element_id, size = read_element_header(file)
    return file.tell() + size if element_id == _SEGMENT_ID and size else 0


def find_matroska_error(file: BinaryIO, size_bytes: int) -> int | None:
    """Return the offset of the first element with an unexpected ID, a size past the end or a wrong checksum."""
    end, cluster_end = find_matroska_end(file) or size_bytes, 0
    while (start := file.tell()) < end:
        element_id, size = read_element_header(file)
        if element_id == _CLUSTER_ID:
            cluster_end = file.tell() + (size or 0)
        elif element_id == _CHECKSUM_ID and size == 4:
            expected_checksum, body_offset = int.from_bytes(file.read(4), "little"), file.tell()
            if body_offset < cluster_end <= size_bytes and _compute_crc32(file, cluster_end) != expected_checksum:
                return start
            file.seek(body_offset)
        elif element_id not in _LEAF_IDS or size is None or file.seek(size, 1) > end:
            return start
    return None


def find_transport_error(file: BinaryIO, size_bytes: int) -> int | None:
    """Return the offset of the first packet without a sync byte. A stream that starts mid-packet is not checked."""
    header = file.read(1024)
    for packet_bytes, offset in TRANSPORT_SYNC_OFFSETS.items():
        if header[offset::packet_bytes].startswith(_SYNC_BYTE * 4):
            file.seek(0)
            chunk_bytes = _READ_BYTES // packet_bytes * packet_bytes
            for start in range(0, size_bytes, chunk_bytes):
                sync_bytes = file.read(chunk_bytes)[offset::packet_bytes]
                if remainder := sync_bytes.lstrip(_SYNC_BYTE):
                    return start + (len(sync_bytes) - len(remainder)) * packet_bytes
    return None


def read_element_header(file: BinaryIO) -> tuple[int, int | None]:
    """Return an EBML element's ID and size. The size is None if unknown (all bits set)."""
    element_id, size = _read_vint(file), _read_vint(file)
    unknown_size = (1 << 7 * len(size)) - 1
    return int.from_bytes(element_id), None if (
        size_bytes := int.from_bytes(size) & unknown_size
    ) == unknown_size else size_bytes


def _read_vint(file: BinaryIO) -> bytes:
    first_byte = file.read(1)
    return first_byte + file.read(8 - int.from_bytes(first_byte).bit_length())  # Leading zero bits encode the length.


def _compute_crc32(file: BinaryIO, end: int) -> int:
    checksum = 0
    while chunk := file.read(min(_READ_BYTES, end - file.tell())):
        checksum = zlib.crc32(chunk, checksum)
    return checksum
