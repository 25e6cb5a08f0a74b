"""Detect the lossless modes of VP9 and AV1, in which a frame's quantizer index is 0."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

_PACKET_COUNT = 30
_VP9_RGB = 7
_OBU_SEQUENCE_HEADER, _OBU_FRAME_HEADER, _OBU_FRAME = 1, 3, 6
_SELECT = 2  # AV1: each frame header has the flag.
_MAX_TILE_WIDTH_PX, _MAX_TILE_AREA_PX, _MAX_TILE_COUNT = 4096, 4096 * 2304, 64
_HEADER_BYTES = 512


class _BitReader:
    def __init__(self, data: bytes) -> None:
        self._value, self._remaining = int.from_bytes(data[:_HEADER_BYTES]), 8 * len(data[:_HEADER_BYTES])

    def read(self, count: int = 1) -> int:
        """Return the next `count` bits. Raises ValueError past the end."""
        self._remaining -= count
        return self._value >> self._remaining & (1 << count) - 1

    def read_bounded(self, limit: int) -> int:
        """Return a value below `limit`, in AV1's non-symmetric code ns(n)."""
        threshold = (1 << limit.bit_length()) - limit
        value = self.read(limit.bit_length() - 1)
        return value if value < threshold else 2 * value - threshold + self.read()


def has_lossless_frames(codec_name: str, packets: Iterable[bytes]) -> bool:
    """Return whether the first `packets` of `codec_name`, "vp9" or "av1", all have a quantizer index of 0.

    A keyframe is not enough: a lossy encoder at a high bit rate also gives it that index.
    """
    packets = islice(packets, _PACKET_COUNT)
    with suppress(ValueError, IndexError):
        quantizers = map(_read_vp9_quantizer, packets) if codec_name == "vp9" else _iterate_av1_quantizers(packets)
        known = (quantizer for quantizer in quantizers if quantizer is not None)
        return next(known, None) == 0 and not any(known)
    return False


def _read_vp9_quantizer(packet: bytes) -> int | None:
    """Return None for a repeated or intra-only frame."""
    bits = _BitReader(packet)
    bits.read(2)
    profile = bits.read() + 2 * bits.read()
    bits.read(profile == 3)
    if bits.read():
        return None
    is_inter, is_shown, is_error_resilient = bits.read(), bits.read(), bits.read()
    if not is_inter:
        bits.read(24 + (profile >= 2))
        bits.read(profile % 2 if bits.read(3) == _VP9_RGB else 1 + 3 * (profile % 2))  # Range and subsampling.
    elif not is_shown and bits.read():
        return None
    else:
        bits.read(2 * (not is_error_resilient) + 8 + 3 * 4)  # Context reset, refreshed frames and references.
    bits.read(0 if is_inter and any(bits.read() for _ in range(3)) else 32)  # The size, unless a reference has it.
    bits.read(32 * bits.read())  # The render size.
    if is_inter:
        bits.read()
        bits.read(0 if bits.read() else 2)  # The interpolation filter.
    bits.read(2 * (not is_error_resilient) + 2 + 9)  # Context flags and index, loop filter level and sharpness.
    if bits.read() and bits.read():
        for _ in range(6):  # Loop filter deltas.
            bits.read(7 * bits.read())
    return bits.read(8)


@dataclass
class _Av1Sequence:
    """The fields of a sequence header that determine the layout of a frame header."""

    size: tuple[int, int] = (0, 0)
    frame_id_bits: int = 0
    frame_id_delta_bits: int = 0
    has_reference_motion: bool = False
    order_hint_bits: int = 0
    superblock_px: int = 64
    screen_content: int = _SELECT
    integer_motion: int = _SELECT
    has_superres: bool = False


def _iterate_av1_quantizers(packets: Iterable[bytes]) -> Iterator[int | None]:
    sequence = None
    for obu_type, bits in chain.from_iterable(map(_iterate_obus, packets)):
        if obu_type == _OBU_SEQUENCE_HEADER:
            sequence = _read_av1_sequence(bits)
        elif obu_type in (_OBU_FRAME_HEADER, _OBU_FRAME) and sequence:
            yield _read_av1_quantizer(bits, sequence)


def _iterate_obus(packet: bytes) -> Iterator[tuple[int, _BitReader]]:
    offset = 0
    while offset < len(packet):
        header, size_bytes = packet[offset], 0
        offset += 1 + (header >> 2 & 1)
        for shift in range(0, 56, 7) if header & 2 else ():
            size_bytes |= (packet[offset] & 0x7F) << shift
            offset += 1
            if packet[offset - 1] < 0x80:
                break
        yield header >> 3 & 15, _BitReader(packet[offset : offset + _HEADER_BYTES])
        offset += size_bytes if header & 2 else len(packet)


def _read_av1_sequence(bits: _BitReader) -> _Av1Sequence | None:
    """Return None for a still image, and for a decoder model, which only broadcast streams have."""
    bits.read(4)
    if bits.read():
        return None
    if bits.read():  # Timing information.
        bits.read(64)
        if bits.read():
            zero_count = 0
            while not bits.read():
                zero_count += 1
            bits.read(zero_count)
        if bits.read():
            return None
    has_display_delay = bits.read()
    for _ in range(bits.read(5) + 1):  # Operating points.
        bits.read(12)
        bits.read(bits.read(5) > 7)
        bits.read(4 * (has_display_delay and bits.read()))
    width_bits, height_bits = bits.read(4) + 1, bits.read(4) + 1
    sequence = _Av1Sequence((bits.read(width_bits) + 1, bits.read(height_bits) + 1))
    if bits.read():
        sequence.frame_id_delta_bits = bits.read(4) + 2
        sequence.frame_id_bits = sequence.frame_id_delta_bits + bits.read(3) + 1
    sequence.superblock_px = 64 << bits.read()
    bits.read(6)
    has_order_hint = bits.read()
    sequence.has_reference_motion = bool(bits.read(2 * has_order_hint) & 1)
    sequence.screen_content = _SELECT if bits.read() else bits.read()
    if sequence.screen_content:
        sequence.integer_motion = _SELECT if bits.read() else bits.read()
    sequence.order_hint_bits = has_order_hint and bits.read(3) + 1
    sequence.has_superres = bool(bits.read())
    return sequence


def _read_av1_quantizer(bits: _BitReader, sequence: _Av1Sequence) -> int | None:
    """Return None for a repeated, intra-only, switch or rescaled frame."""
    if bits.read() or (is_inter := bits.read(2)) > 1:
        return None
    is_shown = bits.read()
    bits.read(not is_shown)
    is_shown_keyframe = is_shown and not is_inter
    is_error_resilient, disables_cdf_update = is_shown_keyframe or bits.read(), bits.read()
    has_screen_content = bits.read() if sequence.screen_content == _SELECT else sequence.screen_content
    is_integer = has_screen_content and (bits.read() if sequence.integer_motion == _SELECT else sequence.integer_motion)
    bits.read(sequence.frame_id_bits)
    if bits.read():
        return None
    bits.read(sequence.order_hint_bits + 3 * (is_inter and not is_error_resilient))
    if not is_shown_keyframe and (bits.read(8) != 0xFF or is_inter) and is_error_resilient:
        bits.read(8 * sequence.order_hint_bits)
    if is_inter:
        is_abbreviated = sequence.order_hint_bits and bits.read()
        bits.read((6 if is_abbreviated else 7 * 3) + 7 * sequence.frame_id_delta_bits)  # The references.
    if sequence.has_superres and bits.read():
        return None
    bits.read(32 * bits.read())  # The render size.
    if is_inter:
        bits.read(not is_integer)
        bits.read(0 if bits.read() else 2)  # The interpolation filter.
        bits.read(1 + (sequence.has_reference_motion and not is_error_resilient))
    bits.read((has_screen_content and not is_inter) + (not disables_cdf_update))
    _skip_av1_tiles(bits, sequence)
    return bits.read(8)


def _skip_av1_tiles(bits: _BitReader, sequence: _Av1Sequence) -> None:
    def compute_log2(unit: int, target: int) -> int:
        return (-(-target // unit) - 1).bit_length()

    def read_log2(low: int, count: int) -> int:
        while low < compute_log2(1, min(count, _MAX_TILE_COUNT)) and bits.read():
            low += 1
        return low

    def read_sizes(count: int, max_size: int) -> list[int]:
        sizes: list[int] = []
        while sum(sizes) < count:
            sizes.append(bits.read_bounded(min(count - sum(sizes), max_size)) + 1)
        return sizes

    column_count, row_count = (-(-side // sequence.superblock_px) for side in sequence.size)
    max_width, block_count = _MAX_TILE_WIDTH_PX // sequence.superblock_px, column_count * row_count
    min_columns_log2 = compute_log2(max_width, column_count)
    min_log2 = max(min_columns_log2, compute_log2(_MAX_TILE_AREA_PX // sequence.superblock_px**2, block_count))
    if bits.read():  # Uniform spacing.
        columns_log2 = read_log2(min_columns_log2, column_count)
        tiles_log2 = columns_log2 + read_log2(max(min_log2 - columns_log2, 0), row_count)
    else:
        widths = read_sizes(column_count, max_width)
        heights = read_sizes(row_count, max((block_count >> (min_log2 and min_log2 + 1)) // max(widths), 1))
        tiles_log2 = compute_log2(1, len(widths)) + compute_log2(1, len(heights))
    bits.read(tiles_log2 and tiles_log2 + 2)
