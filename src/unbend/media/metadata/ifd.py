"""TIFF image file directories (IFDs), the structure of EXIF.

Values remain raw bytes. Pillow and libvips decode and re-encode them, which loses non-ASCII text and unknown tags.
"""

import struct
from mmap import mmap
from typing import NamedTuple

import numpy as np

SHORT, LONG, RATIONAL, UNDEFINED, DOUBLE = 3, 4, 5, 7, 12
EXIF_IFD, GPS_IFD, INTEROP_IFD = 0x8769, 0x8825, 0xA005

_CHILD_TAGS: dict[int | None, tuple[int, ...]] = {None: (EXIF_IFD, GPS_IFD), EXIF_IFD: (INTEROP_IFD,)}
# Field type -> (bytes per word, words per value). Type 129 is EXIF 3's UTF-8.
_FIELD_LAYOUTS = (
    dict.fromkeys((1, 2, 6, 7, 129), (1, 1))
    | dict.fromkeys((3, 8), (2, 1))
    | dict.fromkeys((4, 9, 11, 13), (4, 1))
    | dict.fromkeys((5, 10), (4, 2))
    | {DOUBLE: (8, 1)}
)
_BYTE_ORDERS = {b"II*\0": "<", b"MM\0*": ">"}
_BIGTIFF_BYTE_ORDERS = {b"II+\0": "<", b"MM\0+": ">"}  # BigTIFF has 8-byte counts and offsets, and is read-only.
_LONG8, _IFD8 = 16, 18
_SUB_IFDS, _MAX_IMAGE_COUNT = 330, 16


class Field(NamedTuple):
    type: int
    words: np.ndarray

    @classmethod
    def from_integer(cls, value: int) -> Field:
        return cls(SHORT, np.array([value], np.uint16))

    @classmethod
    def from_bytes(cls, data: bytes) -> Field:
        return cls(UNDEFINED, np.frombuffer(data, np.uint8))


Directory = dict[int, "Field | Directory"]


def get_number(directory: Directory, *tags: int) -> float | None:
    """Return the first value of the unsigned field at the path `tags`, or None."""
    entry = directory.get(tags[0])
    if isinstance(entry, dict):
        return get_number(entry, *tags[1:])
    if entry is None or len(tags) > 1 or not entry.words.size:
        return None
    if entry.type == DOUBLE:  # Pillow writes a float as DOUBLE where EXIF specifies RATIONAL.
        (value,) = struct.unpack("<d", struct.pack("<Q", entry.words[0]))
        return value if 0 <= value < 2**32 else None
    if entry.type == RATIONAL:
        return int(entry.words[0]) / int(entry.words[1]) if entry.words[1] else None
    return int(entry.words[0]) if entry.type in (SHORT, LONG) else None


def get_words(directory: Directory, tag: int) -> list[int]:
    """Return the words of the field `tag` as unsigned integers, or [] if it is absent."""
    entry = directory.get(tag)
    return entry.words.tolist() if isinstance(entry, Field) else []


def get_bytes(directory: Directory, tag: int) -> bytes | None:
    """Return the stored bytes of the field `tag`, or None."""
    entry = directory.get(tag)
    return entry.words.tobytes() if isinstance(entry, Field) else None


def read_directory(tiff: bytes | mmap) -> Directory:
    """Return the first directory and its children. Invalid fields, which cameras and editors write, are skipped."""
    byte_order, offset_format, header_bytes = _BYTE_ORDERS.get(tiff[:4]), "I", 8
    if is_bigtiff(tiff):
        byte_order, offset_format, header_bytes = _BIGTIFF_BYTE_ORDERS[tiff[:4]], "Q", 16
    if byte_order is None or len(tiff) < header_bytes:
        return {}
    return read_directory_at(
        tiff, byte_order, struct.unpack_from(byte_order + offset_format, tiff, header_bytes // 2)[0], None
    )


def has_second_directory(tiff: bytes) -> bool:
    """Return whether the first directory links to another, which in EXIF is the thumbnail's."""
    return 0 < _read_next_offset(tiff, _read_integer(tiff, 4, 4)) < len(tiff)


def list_image_directories(tiff: bytes | mmap) -> list[Directory]:
    """Return the first `_MAX_IMAGE_COUNT` directories of the file's chain and SubIFDs. Of a BigTIFF, only the first."""
    if (byte_order := _BYTE_ORDERS.get(tiff[:4])) is None:
        return [read_directory(tiff)]
    offsets, directories = [_read_integer(tiff, 4, 4)], []
    for offset in offsets:
        directories.append(read_directory_at(tiff, byte_order, offset))
        linked = [*get_words(directories[-1], _SUB_IFDS)[:_MAX_IMAGE_COUNT], _read_next_offset(tiff, offset)]
        offsets += [link for link in linked if link and link not in offsets][: _MAX_IMAGE_COUNT - len(offsets)]
    return directories


def _read_next_offset(tiff: bytes | mmap, start: int) -> int:
    return _read_integer(tiff, start + 2 + 12 * _read_integer(tiff, start, 2), 4)


def _read_integer(tiff: bytes | mmap, offset: int, byte_count: int) -> int:
    return int.from_bytes(tiff[offset : offset + byte_count], "little" if tiff[:2] == b"II" else "big")


def is_bigtiff(tiff: bytes | mmap) -> bool:
    return tiff[:4] in _BIGTIFF_BYTE_ORDERS


def read_directory_at(tiff: bytes | mmap, byte_order: str, start: int, parent_tag: int | None = None) -> Directory:
    """Return the directory at offset `start`. `byte_order` is "<" or ">"; `parent_tag` is the tag pointing to it."""
    directory: Directory = {}
    count_struct, entry_struct = (
        struct.Struct(byte_order + layout) for layout in (("Q", "HHQQ") if is_bigtiff(tiff) else ("H", "HHII"))
    )
    inline_bytes, table_offset = (entry_struct.size - 4) // 2, start + count_struct.size
    if table_offset > len(tiff):
        return directory
    entry_count = min(count_struct.unpack_from(tiff, start)[0], (len(tiff) - table_offset) // entry_struct.size, 2**16)
    remaining_bytes = len(tiff)  # Bounds the total size, which overlapping fields would multiply on writing.
    for entry_offset in range(table_offset, table_offset + entry_count * entry_struct.size, entry_struct.size):
        tag, field_type, value_count, pointer = entry_struct.unpack_from(tiff, entry_offset)
        inline_offset = entry_offset + entry_struct.size - inline_bytes
        if tag in _CHILD_TAGS.get(parent_tag, ()) and tag not in directory:
            child_offset = (
                pointer
                if field_type in (_LONG8, _IFD8)
                else struct.unpack_from(f"{byte_order}I", tiff, inline_offset)[0]
            )
            directory[tag] = read_directory_at(tiff, byte_order, child_offset, tag)
        if field_type not in _FIELD_LAYOUTS or tag in directory:
            continue
        word_bytes, words_per_value = _FIELD_LAYOUTS[field_type]
        size = word_bytes * words_per_value * value_count
        value_offset = inline_offset if size <= inline_bytes else pointer
        if value_offset + size <= len(tiff) and size <= remaining_bytes:
            remaining_bytes -= size
            directory[tag] = Field(
                field_type,
                np.frombuffer(tiff, f"{byte_order}u{word_bytes}", words_per_value * value_count, value_offset),
            )
    return directory


def append_directory(tiff: bytes, directory: Directory) -> bytes:
    """Return `tiff` with `directory` appended and set as its first. Existing data keeps its offsets."""
    byte_order = _BYTE_ORDERS[tiff[:4]]
    padding = bytes(len(tiff) % 2)
    start = max(len(tiff) + len(padding), 8)
    body = memoryview(tiff)[8:]
    return b"".join(
        [tiff[:4], struct.pack(f"{byte_order}I", start), body, padding, pack_directory(directory, byte_order, start)]
    )


def pack_directory(directory: Directory, byte_order: str, start: int) -> bytes:
    """Serialise `directory` and its values for storage at offset `start`. `byte_order` is "<" or ">"."""
    table, value_area = struct.pack(f"{byte_order}H", len(directory)), bytearray()
    value_area_start = start + 2 + 12 * len(directory) + 4
    for tag, value in sorted(directory.items()):
        value_offset = value_area_start + len(value_area)
        if isinstance(value, dict):
            table += struct.pack(f"{byte_order}HHII", tag, LONG, 1, value_offset)
            value_area += pack_directory(value, byte_order, value_offset)
            continue
        word_bytes, words_per_value = _FIELD_LAYOUTS[value.type]
        data = value.words.astype(f"{byte_order}u{word_bytes}").tobytes()
        value_or_offset = data if len(data) <= 4 else struct.pack(f"{byte_order}I", value_offset)
        table += struct.pack(
            f"{byte_order}HHI4s", tag, value.type, value.words.size // words_per_value, value_or_offset
        )
        if len(data) > 4:
            value_area += data + bytes(len(data) % 2)
    return table + bytes(4) + value_area
