"""Copy the MP4 and QuickTime metadata boxes that FFmpeg's muxer does not write."""

from collections.abc import Callable, Sequence
from pathlib import Path

from unbend.media.clips.boxes import Box, get_sample_entries, parse_visual_entry, read_boxes, write_faststart
from unbend.media.clips.gpmf import remove_lens_data

_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
# Unknown user data may contain thumbnails, file offsets or lens parameters, so only these and text boxes are copied.
_GOPRO_TYPES = (b"FIRM", b"LENS", b"CAME", b"SETT", b"MUID", b"HMMT", b"BCID", b"GUMI", b"GPMF")  # LENS is a serial.
_3GPP_TYPES = (b"titl", b"auth", b"perf", b"gnre", b"dscp", b"cprt", b"yrrc", b"albm", b"kywd", b"rtng", b"loci")
# The muxer writes the comment and the encoder name itself.
MUXER_TEXT_TYPES = (b"\xa9cmt", b"\xa9swr", b"\xa9too", b"\xa9enc")


def find_xmp(root: Box) -> bytes | None:
    """Return the XMP packet from MP4's top-level uuid box or QuickTime's user data."""
    packets = [box.payload[16:] for box in root.find_all(b"uuid") if box.payload.startswith(_XMP_UUID)]
    return next(iter(packets + [box.payload for box in root.find_all(b"moov", b"udta", b"XMP_")]), None)


def is_xmp_box(box: Box) -> bool:
    return box.type == b"XMP_" or (box.type == b"uuid" and box.payload.startswith(_XMP_UUID))


def remove_keys_box(root: Box) -> None:
    """Remove QuickTime's key-value metadata, so that `finalize_mp4` does not copy it."""
    for moov in root.find_all(b"moov"):
        moov.children = [box for box in moov.children if box.type != b"meta"]


def finalize_mp4(
    path: Path,
    source: Box,
    video_index: int,
    refresh_xmp: Callable[[bytes | None], bytes | None],
    *,
    is_quicktime: bool,
    entry_boxes: Sequence[Box] = (),
) -> None:
    """Add the metadata of `source` to the muxed file at `path`, and move its index before the media data.

    `video_index` is the source's main video track. `refresh_xmp` maps the source's XMP packet to the output's.
    `entry_boxes` are added to the video's sample entry.
    """
    root, trailer = read_boxes(path), []
    root.find_all(b"moov")[0].children += source.find_all(b"moov", b"meta")
    _copy_user_data(source, root)
    _copy_colour_boxes(source, video_index, root)
    get_sample_entries(root)[0].children += entry_boxes
    if packet := refresh_xmp(find_xmp(source)):
        if is_quicktime:
            _ensure_user_data(root).children.append(Box(b"XMP_", packet))
        else:
            trailer.append(Box(b"uuid", _XMP_UUID + packet))
    write_faststart(path, root.find_all(b"moov")[0], trailer)


def _copy_user_data(source: Box, target: Box) -> None:
    """Add the camera header and text boxes that `target` lacks, without their lens parameters."""
    excluded = {*MUXER_TEXT_TYPES, *(box.type for udta in target.find_all(b"moov", b"udta") for box in udta.children)}
    for udta in source.find_all(b"moov", b"udta"):
        for box in udta.children:
            if box.type not in excluded and (box.type[0] == 0xA9 or box.type in _GOPRO_TYPES + _3GPP_TYPES):
                payload = remove_lens_data(box.payload) if box.type == b"GPMF" else box.payload
                _ensure_user_data(target).children.append(Box(box.type, payload))


def _copy_colour_boxes(source: Box, source_index: int, target: Box) -> None:
    """Add the ICC profile, gamma and static HDR boxes of track `source_index` to the first track of `target`."""
    entry = parse_visual_entry(get_sample_entries(target)[0])
    for source_entry in get_sample_entries(source)[source_index : source_index + 1]:
        for box in parse_visual_entry(source_entry).children:
            is_icc = box.type == b"colr" and box.payload[:4] in (b"prof", b"rICC")
            is_missing = box not in entry.children if is_icc else not entry.find_all(box.type)
            if is_missing and (is_icc or box.type in (b"amve", b"mdcv", b"clli", b"gama")):
                entry.children.append(box)


def _ensure_user_data(root: Box) -> Box:
    moov = root.find_all(b"moov")[0]
    if not moov.find_all(b"udta"):
        moov.children.append(Box(b"udta"))
    return moov.find_all(b"udta")[0]
