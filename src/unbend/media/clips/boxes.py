"""Read and rewrite the box tree of an MP4 or QuickTime file."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import SEEK_END, BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np

# The child types that are parsed recursively, by parent type. Fixing the hierarchy bounds the recursion depth.
_CONTAINER_CHILDREN = {
    b"moov": (b"trak", b"udta"),
    b"trak": (b"mdia", b"udta"),
    b"mdia": (b"minf",),
    b"minf": (b"stbl",),
    b"stbl": (b"stsd",),
}
_STSD_HEADER_BYTES, _VISUAL_ENTRY_HEADER_BYTES = 8, 78
_MAX_METADATA_BYTES = 16 << 20  # A larger top-level box, except moov, is identified but not loaded.
_CHUNK_BYTES = 4 << 20


@dataclass
class Box:
    """A node of the box tree. `payload` is the content that precedes `children`."""

    type: bytes
    payload: bytes = b""
    children: list[Box] = field(default_factory=list)

    def find_all(self, *types: bytes) -> list[Box]:
        """Return the descendants at the path of box `types`."""
        boxes = [self]
        for box_type in types:
            boxes = [child for box in boxes for child in box.children if child.type == box_type]
        return boxes

    def serialize(self) -> bytes:
        content = self.payload + b"".join(child.serialize() for child in self.children)
        return struct.pack(">I4s", 8 + len(content), self.type) + content


def read_boxes(path: Path) -> Box:
    """Return a root box whose children are the top-level boxes of `path`. Media data is not loaded."""
    root = Box(b"")
    with path.open("rb") as file:
        for box_type, _, size in _scan_boxes(file):
            if box_type == b"moov":
                root.children.append(_parse_box(box_type, file.read(size)))
            elif box_type not in (b"mdat", b"moof"):
                root.children.append(Box(box_type, file.read(size if size <= _MAX_METADATA_BYTES else 16)))
    return root


def get_sample_entries(root: Box) -> list[Box]:
    """Return the first sample entry of each track, in FFmpeg's stream order."""
    return [
        next(
            (entry for stsd in track.find_all(b"mdia", b"minf", b"stbl", b"stsd") for entry in stsd.children), Box(b"")
        )
        for track in root.find_all(b"moov", b"trak")
    ]


def parse_visual_entry(entry: Box) -> Box:
    """Split the extension boxes of a video sample entry into its `children`, in place."""
    extensions = _parse_children(entry.type, entry.payload[_VISUAL_ENTRY_HEADER_BYTES:])
    entry.payload = entry.payload[:_VISUAL_ENTRY_HEADER_BYTES]
    entry.children += extensions
    return entry


def write_faststart(path: Path, moov: Box, trailer: list[Box]) -> None:
    """Replace the moov box at the end of `path` by `moov` before the media data, and append `trailer`."""
    with path.open("r+b") as file:
        offsets = {box_type: offset for box_type, offset, _ in _scan_boxes(file)}
        file.seek(0)
        start, end = int.from_bytes(file.read(4)), offsets[b"moov"]  # The media data follows ftyp.
        header = _serialize_relocated(moov, end)
        for stop in range(end, start, -_CHUNK_BYTES):
            offset = file.seek(max(start, stop - _CHUNK_BYTES))
            chunk = file.read(stop - offset)
            file.seek(offset + len(header))
            file.write(chunk)
        file.seek(start)
        file.write(header)
        file.seek(end + len(header))
        file.writelines(box.serialize() for box in trailer)
        file.truncate()


def _serialize_relocated(moov: Box, media_end: int) -> bytes:
    """Serialize `moov` with its chunk offsets increased by its own size."""
    tables = [
        (box, np.frombuffer(box.payload, ">u4" if box.type == b"stco" else ">u8", offset=8).astype(np.uint64))
        for box_type in (b"stco", b"co64")
        for box in moov.find_all(b"trak", b"mdia", b"minf", b"stbl", box_type)
    ]
    # 64-bit offsets at most double the size of moov.
    box_type, dtype = (b"co64", ">u8") if media_end + 2 * len(moov.serialize()) >= 1 << 32 else (b"stco", ">u4")

    def serialize_shifted(shift: int) -> bytes:
        for box, chunk_offsets in tables:
            box.type, box.payload = box_type, box.payload[:8] + (chunk_offsets + shift).astype(dtype).tobytes()
        return moov.serialize()

    return serialize_shifted(len(serialize_shifted(0)))


def _scan_boxes(file: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """Yield (type, offset, content size) with `file` positioned at the content. Stops at an invalid header."""
    offset, end = 0, file.seek(0, SEEK_END)
    while offset + 8 <= end:
        file.seek(offset)
        size, box_type = struct.unpack(">I4s", file.read(8))
        size = int.from_bytes(file.read(8)) if size == 1 else size or end - offset
        if not file.tell() <= offset + size <= end:
            return
        yield box_type, offset, offset + size - file.tell()
        offset += size


def _parse_box(box_type: bytes, content: bytes) -> Box:
    header_bytes = _STSD_HEADER_BYTES if box_type == b"stsd" else 0
    return Box(box_type, content[:header_bytes], _parse_children(box_type, content[header_bytes:]))


def _parse_children(parent_type: bytes, content: bytes) -> list[Box]:
    file, containers = BytesIO(content), _CONTAINER_CHILDREN.get(parent_type, ())
    return [
        (_parse_box if box_type in containers else Box)(box_type, file.read(size))
        for box_type, _, size in _scan_boxes(file)
    ]
