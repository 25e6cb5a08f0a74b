"""The gain map of a JPEG: a second image in its MPF index, marked as Ultra HDR, ISO 21496-1 or Apple's."""

from dataclasses import dataclass

from unbend.media.codecs.jpeg_segments import (
    APP1,
    APP2,
    APP10,
    VIEW,
    XMP,
    IndexEntry,
    Segment,
    iterate_segments,
    read_index,
)

ISO_21496 = b"urn:iso:std:iso:ts:21496:-1\0"
_ULTRA_HDR = b"ns.adobe.com/hdr-gain-map/"
_APPLE = b"urn:com:apple:photo:2020:aux:hdrgainmap"
_APPLE_GAIN_CURVE = b"AROT\0"


@dataclass(frozen=True)
class Descriptor:
    """The segments of the primary image and of the gain map that hold its parameters. None depends on geometry."""

    primary_segments: list[Segment]
    gain_map_segments: list[Segment]

    @property
    def is_ultra_hdr(self) -> bool:
        return any(_ULTRA_HDR in segment.body for segment in self.gain_map_segments)


def find_gain_map(data: bytes, segments: list[Segment]) -> tuple[IndexEntry, Descriptor] | None:
    """Return the gain map's index entry and descriptor, or None. `segments` are those of the primary image."""
    for entry in read_index(segments)[:8]:  # Phones attach up to about six images.
        if entry.category == VIEW or not data.startswith(b"\xff\xd8\xff", entry.start):
            continue
        gain_map_segments = _select_segments(list(iterate_segments(data, entry.start)), (APP1, XMP), (APP2, ISO_21496))
        if any(
            identifier in segment.body
            for segment in gain_map_segments
            for identifier in (ISO_21496, _ULTRA_HDR, _APPLE)
        ):
            return entry, Descriptor(
                _select_segments(segments, (APP2, ISO_21496), (APP10, _APPLE_GAIN_CURVE)), gain_map_segments
            )
    return None


def _select_segments(segments: list[Segment], *signatures: tuple[int, bytes]) -> list[Segment]:
    return [
        segment
        for segment in segments
        if any(segment.marker == marker and segment.body.startswith(prefix) for marker, prefix in signatures)
    ]
