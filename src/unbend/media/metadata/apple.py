"""Apple's maker note, two fields of which determine a gain map's HDR headroom."""

from unbend.media.metadata import ifd

_HEADER = b"Apple iOS\0\0\1MM"  # An IFD follows. Its offsets are relative to the start of the note.
_HDR_HEADROOM, _HDR_GAIN = 0x21, 0x30


def reduce_maker_note(note: bytes) -> bytes | None:
    """Return a maker note with only the HDR fields of `note`, or None if it is not Apple's or has none."""
    if not note.startswith(_HEADER):
        return None
    directory = ifd.read_directory_at(note, ">", len(_HEADER))
    kept = {tag: directory[tag] for tag in (_HDR_HEADROOM, _HDR_GAIN) if tag in directory}
    return _HEADER + ifd.pack_directory(kept, ">", len(_HEADER)) if kept else None
