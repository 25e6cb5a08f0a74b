"""Distinguish a Motion JPEG stream from a photo that has auxiliary images appended."""

import mmap
from pathlib import Path

from unbend.media.formats import JPEG

_SOI, _EOI, _SOS, _APP1, _APP2 = b"\xff\xd8\xff", b"\xff\xd9", 0xDA, 0xE1, 0xE2
_SOF_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MAX_PADDING_BYTES = 4096  # Between frames: alignment padding or a multipart boundary.
# XMP namespaces that declare appended gain maps, depth maps and motion clips.
_ATTACHMENT_NAMESPACES = (b"ns.google.com/photos/", b"ns.adobe.com/hdr-gain-map/")


def is_jpeg_stream(path: Path) -> bool:
    """Return whether `path`, which starts with a JPEG image, contains consecutive frames of equal size.

    A file with a JPEG suffix needs three: phones append one undeclared full-size original to a portrait photo.
    """
    frame_count = 3 if path.suffix.lower() in JPEG.suffixes else 2
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        first_size, offset = _parse_frame_header(data, 0)
        if first_size is None:
            return False
        for _ in range(frame_count - 1):
            end = data.find(_EOI, offset)
            if end < 0 or (start := data.find(_SOI, end, end + _MAX_PADDING_BYTES)) < 0:
                return False
            size, offset = _parse_frame_header(data, start)
            if size != first_size:
                return False
    return True


def _parse_frame_header(data: mmap.mmap, start: int) -> tuple[bytes | None, int]:
    """Return the encoded dimensions (None if the image is invalid or declares attachments) and the scan offset."""
    size, offset = None, start + 2
    while offset + 4 <= len(data) and data[offset] == 0xFF:
        marker, end = data[offset + 1], offset + 2 + int.from_bytes(data[offset + 2 : offset + 4])
        payload = data[offset + 4 : end]
        if marker == _SOS:
            return size, end
        if marker == _APP2 and payload.startswith(b"MPF\0"):
            break
        if marker == _APP1 and any(namespace in payload for namespace in _ATTACHMENT_NAMESPACES):
            break
        if marker in _SOF_MARKERS:
            size = payload[1:5]
        offset = end
    return None, offset
