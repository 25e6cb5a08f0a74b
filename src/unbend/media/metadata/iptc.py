"""IPTC records, and the Photoshop resource block that contains them in JPEG and PNG."""

import struct
from collections.abc import Iterator

IPTC_RESOURCE, DIGEST_RESOURCE = 0x0404, 0x0425
_MARKER, _EXTENDED_LENGTH_FLAG = 0x1C, 0x8000
_PREVIEW_DATA_SETS = ((2, 200), (2, 201), (2, 202))  # The preview's format, version and data.


def iterate_records(records: bytes | None) -> Iterator[tuple[int, int, bytes]]:
    """Yield the record number, data set number and bytes of each record, up to the first invalid one."""
    offset = 0
    while records and offset + 5 <= len(records) and records[offset] == _MARKER:
        record, data_set, size = struct.unpack_from(">BBH", records, offset + 1)
        end = offset + 5 + size % _EXTENDED_LENGTH_FLAG
        if size >= _EXTENDED_LENGTH_FLAG:  # The field is the byte count of the actual length.
            end += int.from_bytes(records[offset + 5 : end])
        yield record, data_set, records[offset:end]
        offset = end


def remove_preview(records: bytes | None) -> bytes | None:
    """Return `records` without the preview, and without data after an invalid record, which may contain one."""
    kept = (data for record, data_set, data in iterate_records(records) if (record, data_set) not in _PREVIEW_DATA_SETS)
    return b"".join(kept) or None


def iterate_resources(block: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the ID and body of each Photoshop resource."""
    offset = 0
    while block[offset : offset + 4] == b"8BIM" and offset + 12 <= len(block):
        resource_id, name_bytes = struct.unpack_from(">HB", block, offset + 4)
        offset += 6 + (name_bytes + 2) // 2 * 2
        size = int.from_bytes(block[offset : offset + 4])
        yield resource_id, block[offset + 4 : offset + 4 + size]
        offset += 4 + size + size % 2


def from_resources(block: bytes) -> bytes | None:
    """Return the IPTC records in `block`, or None. Other resources (thumbnails, paths, guides, slices) are stale."""
    return next((body for resource_id, body in iterate_resources(block) if resource_id == IPTC_RESOURCE), None) or None


def to_resources(records: bytes) -> bytes:
    """Return a Photoshop resource block that contains `records`."""
    return b"8BIM" + struct.pack(">HHI", IPTC_RESOURCE, 0, len(records)) + records + bytes(len(records) % 2)
