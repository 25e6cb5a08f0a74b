"""Clip decoding and encoding through PyAV. This module does not import PyAV, so that clip detection is cheap."""

import os
import re
from contextlib import suppress
from pathlib import Path

from unbend.media.clips.jpeg_stream import is_jpeg_stream
from unbend.media.formats import JPEG, SIGNATURE_BYTES, find_format

CLIP_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".wmv", ".flv", ".3gp"}
    | {".lrv", ".lrf", ".insv", ".mxf", ".asf", ".ogv", ".vob", ".dv", ".y4m", ".nut"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"}
)
# Routed to the clip reader, whose error message identifies them as playlists.
_PLAYLIST_SUFFIXES = frozenset({".m3u", ".m3u8", ".mpd", ".ffconcat", ".sdp"})
# Audio-only files that match _SIGNATURE.
_AUDIO_SUFFIXES = frozenset({".m4a", ".m4b", ".m4r", ".3ga", ".mka", ".weba"})
# MP4 and QuickTime (by brand, since HEIC, AVIF and Canon raw files also have an ftyp box), Matroska and AVI.
_SIGNATURE = re.compile(rb"....ftyp(iso|mp4|qt  |avc1|M4V|3g|XAVC|MSNV)|\x1aE\xdf\xa3|RIFF....AVI ", re.DOTALL)


def is_clip(path: Path) -> bool:
    """Return whether `path` is a clip: by signature for images and common containers, otherwise by suffix."""
    prefix = _read_prefix(path, SIGNATURE_BYTES)
    image_format = find_format(prefix)
    if image_format is JPEG:
        return is_jpeg_stream(path)
    has_clip_suffix = path.suffix.lower() in CLIP_SUFFIXES | _PLAYLIST_SUFFIXES
    return bool(_SIGNATURE.match(prefix)) or (has_clip_suffix and image_format is None)


def has_clip_signature(prefix: bytes) -> bool:
    """Return whether `prefix`, the first bytes of a file, is that of an MP4, QuickTime, Matroska or AVI clip."""
    return bool(_SIGNATURE.match(prefix))


def is_discoverable_clip(path: Path) -> bool:
    """Return whether directory discovery includes `path` as a clip. Sync bytes distinguish MPEG-TS from TypeScript."""
    suffix = path.suffix.lower()
    if suffix == ".ts" and path.is_file():
        prefix = _read_prefix(path, 1024)
        has_sync_bytes = any(prefix[offset::188].startswith(b"GGG") for offset in range(188))
        return has_sync_bytes or bool(_SIGNATURE.match(prefix)) or not os.access(path, os.R_OK)
    return suffix in CLIP_SUFFIXES or (suffix not in _PLAYLIST_SUFFIXES | _AUDIO_SUFFIXES and is_clip(path))


def _read_prefix(path: Path, size_bytes: int) -> bytes:
    """Return the first `size_bytes` of `path`, or b"" if it is unreadable, which its job reports.

    Only a regular file is opened: opening a FIFO would block until it has a writer.
    """
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(size_bytes)
    return b""
