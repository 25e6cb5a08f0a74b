"""Recognise raw files and their truncation without LibRaw. The first image of a TIFF-based one is a preview."""

import re
from mmap import mmap

from unbend.media.metadata import exif, ifd

CR3_BRAND = b"ftypcrx "  # At offset 4.
_MAX_BOX_COUNT = 16
_DNG_VERSION = 50706
_COMPRESSION, _PHOTOMETRIC = 259, 262
_STRIP_OFFSETS, _STRIP_BYTE_COUNTS, _TILE_OFFSETS, _TILE_BYTE_COUNTS = 273, 279, 324, 325
_RAW_PHOTOMETRICS = (32803, 34892)  # Colour filter array, and linear raw.
_RAW_COMPRESSIONS = (32767, 32769, 32770, 32772, 34713, 65000, 65535)  # Sony, Epson, Samsung, Nikon, Kodak, Pentax.
_RAW_HEADER = re.compile(rb"II\*\0\x10\0\0\0CR\x02|.{8}(IIII.waR|MMMMRaw)", re.DOTALL)  # CR2, and Phase One's IIQ.
_MAX_PREVIEW_FRACTION, _MIN_SENSOR_BYTES = 0.1, 2**20


def is_raw_tiff(data: bytes | mmap) -> bool:
    """Return whether the TIFF file `data` holds sensor data, whatever its name."""
    directories = ifd.list_image_directories(data)
    return (
        bool(_RAW_HEADER.match(data[:16]))
        or any(map(_is_raw_directory, directories))
        or _has_unlisted_data(data, directories)
    )


def compute_data_end(data: bytes | mmap) -> int:
    """Return the file size in bytes that a TIFF-based, RAF or CR3 file `data` declares, or 0 for another format."""
    if data[:8] == b"FUJIFILM":  # The offset and the size of the sensor data.
        return int.from_bytes(data[100:104]) + int.from_bytes(data[104:108])
    if data[4:12] == CR3_BRAND:
        return _find_media_box_end(data)
    extents = (extent for tags in ifd.list_image_directories(data) for extent in _list_extents(tags))
    return max((offset + byte_count for offset, byte_count in extents), default=0)


def _find_media_box_end(data: bytes | mmap) -> int:
    offset = 0
    for _ in range(_MAX_BOX_COUNT):
        size, box_type = int.from_bytes(data[offset : offset + 4]), data[offset + 4 : offset + 8]
        offset += int.from_bytes(data[offset + 8 : offset + 16]) if size == 1 else size
        if box_type == b"mdat":
            break
    return offset


def _is_raw_directory(tags: ifd.Directory) -> bool:
    return (
        _DNG_VERSION in tags
        or ifd.get_number(tags, _PHOTOMETRIC) in _RAW_PHOTOMETRICS
        or ifd.get_number(tags, _COMPRESSION) in _RAW_COMPRESSIONS
    )


def _has_unlisted_data(data: bytes | mmap, directories: list[ifd.Directory]) -> bool:
    """Detect sensor data that only the maker note points to, as in the .TIF files of Canon's first EOS-1D bodies."""
    exif_ifd = directories[0].get(ifd.EXIF_IFD) if len(directories) == 1 else None
    if not (isinstance(exif_ifd, dict) and exif.MAKER_NOTE in exif_ifd) or len(data) < _MIN_SENSOR_BYTES:
        return False
    image_bytes = sum(byte_count for _, byte_count in _list_extents(directories[0]))
    tag_bytes = sum(field.words.nbytes for field in directories[0].values() if isinstance(field, ifd.Field))
    return image_bytes + tag_bytes < _MAX_PREVIEW_FRACTION * len(data)


def _list_extents(tags: ifd.Directory) -> list[tuple[int, int]]:
    """Return the (offset, byte count) of each strip or tile."""
    offsets = ifd.get_words(tags, _STRIP_OFFSETS) or ifd.get_words(tags, _TILE_OFFSETS)
    byte_counts = ifd.get_words(tags, _STRIP_BYTE_COUNTS) or ifd.get_words(tags, _TILE_BYTE_COUNTS)
    return list(zip(offsets, byte_counts, strict=False))
