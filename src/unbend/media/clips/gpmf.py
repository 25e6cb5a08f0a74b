"""Read and remove the lens data in a GoPro's header, which is in the GoPro Metadata Format (GPMF)."""

import struct

from unbend.media.clips.boxes import Box

# The keys of the field of view, projection and distortion model, and the IDs of devices that store calibrations.
_LENS_KEYS = (b"VFOV", b"ZFOV", b"PRJT", b"POLY", b"ZMPL", b"ARUW", b"ARWA", b"MXCF", b"MAPX", b"MYCF", b"MAPY")
_LENS_DEVICES = (b"FOVL", b"FOVS", b"GEOC", b"BACK", b"FRNT")
# The global settings, and the lens at its widest crop.
_READ_DEVICES = (b"\0\0\0\1", b"FOVL")
_NUMBER_FORMATS = {b"f": "f", b"d": "d", b"L": "I", b"l": "i", b"S": "H", b"s": "h"}


def read_header(root: Box) -> tuple[dict[str, tuple[float, ...]], dict[str, tuple[str, ...]]]:
    """Return the numbers and the strings of the GoPro header in `root`, by key. Malformed entries are omitted."""
    numbers, strings = {}, {}
    for box in root.find_all(b"moov", b"udta", b"GPMF")[:1]:
        for key, device in _split_entries(box.payload):
            entries = _split_entries(device[8:])
            if key != b"DEVC" or not _has_device_id(entries, _READ_DEVICES):
                continue
            for name, entry in entries:
                item_type, item_size, item_count = struct.unpack_from(">cBH", entry, 4)
                data = entry[8 : 8 + item_size * item_count]
                if not data or len(data) < item_size * item_count:
                    continue
                if item_type in (b"c", b"F"):  # One string has items of one byte; otherwise each item is a string.
                    items = struct.unpack(f"{item_size}s" * item_count, data) if item_size > 1 else (data,)
                    strings[name.decode("latin-1")] = tuple(item.strip(b"\0 ").decode("latin-1") for item in items)
                elif (code := _NUMBER_FORMATS.get(item_type)) and not len(data) % struct.calcsize(code):
                    numbers[name.decode("latin-1")] = tuple(value for (value,) in struct.iter_unpack(f">{code}", data))
    return numbers, strings


def remove_lens_data(data: bytes) -> bytes:
    """Return the header `data` without the entries that describe the lens."""
    devices = []
    for key, device in _split_entries(data):
        entries = _split_entries(device[8:])
        if key != b"DEVC":
            devices.append(device)
        elif not _has_device_id(entries, _LENS_DEVICES):
            content = b"".join(entry for name, entry in entries if name not in _LENS_KEYS)
            item_size = 1 if len(content) <= 0xFFFF else device[5]
            devices.append(struct.pack(">4sxBH", key, item_size, len(content) // item_size) + content)
    return b"".join(devices)


def _has_device_id(entries: list[tuple[bytes, bytes]], device_ids: tuple[bytes, ...]) -> bool:
    return any(name == b"DVID" and entry[8:12] in device_ids for name, entry in entries)


def _split_entries(data: bytes) -> list[tuple[bytes, bytes]]:
    """Return (key, entry bytes) of each key-length-value entry. Entries are 32-bit aligned and may be zero-padded."""
    entries, offset = [], 0
    while offset + 8 <= len(data) and data[offset]:
        key, item_size, item_count = struct.unpack_from(">4sxBH", data, offset)
        end = offset + 8 + (item_size * item_count + 3) // 4 * 4
        entries.append((key, data[offset:end]))
        offset = end
    return entries
