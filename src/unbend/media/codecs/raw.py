"""Camera raw files, which LibRaw develops to 16-bit sRGB. They are read-only, and never copied."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from io import BytesIO
from typing import Any, BinaryIO

import numpy as np
import pyvips

from unbend.errors import UnbendError, describe_install
from unbend.media.files import map_file
from unbend.media.formats import RAW, Header
from unbend.media.photo import Encoding, Photo
from unbend.media.raw.opcodes import read_distortion_hint
from unbend.media.raw.shot import read_baseline_exposure, read_shot_metadata
from unbend.media.raw.structure import compute_data_end
from unbend.media.raw.tone import apply_tone_curve

try:
    import rawpy
except ModuleNotFoundError:
    raise UnbendError(f"a raw file needs rawpy, from the raw extra: {describe_install('raw')}") from None


def read_header(file: BinaryIO) -> Header:
    data = map_file(file)
    # LibRaw would develop some truncated files, and prints a line of its own for the others.
    if (required_bytes := compute_data_end(data)) > len(data):
        raise UnbendError(f"the raw file is truncated: it has {len(data):,} of {required_bytes:,} bytes")
    with _open_raw(file) as raw:
        sizes = raw.sizes
    # Non-square pixels are stretched along one axis.
    aspect = sizes.pixel_aspect
    return Header(RAW, round(sizes.width * max(aspect, 1)), round(sizes.height / min(aspect, 1)))


def decode(data: bytes) -> Photo:
    with _open_raw(BytesIO(data)) as raw:
        # The preview is read first, because `unpack` releases LibRaw's reference to the input.
        metadata = read_shot_metadata(data, raw, lambda: _read_preview(raw))
        sizes = raw.sizes
        linear = raw.postprocess(
            use_camera_wb=True,
            highlight_mode=rawpy.HighlightMode.Blend,
            output_color=rawpy.ColorSpace.sRGB,
            output_bps=16,
            gamma=(1, 1),
            no_auto_bright=True,
            user_flip=0,
        )
        # So that no channel clips, LibRaw divides the white balance multipliers by the largest, which darkens white.
        multipliers = [value for value in raw.auto_whitebalance[: raw.num_colors] if value > 0]
        white_level = min(multipliers, default=1) / max(multipliers, default=1) / 2 ** read_baseline_exposure(data)
    hint = None
    if linear.shape[:2] == (sizes.height, sizes.width):  # Otherwise LibRaw has stretched or rotated the pixel grid.
        rows, columns = _find_default_crop(sizes)
        hint = read_distortion_hint(data, sizes.width, sizes.height)
        linear, hint = linear[rows, columns], hint and hint.crop(columns.start, rows.start)
    pixels = apply_tone_curve(linear, white_level)
    return Photo(
        np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else pixels,  # The profile is for three channels.
        metadata=replace(metadata, icc_profile=pyvips.Image.profile_load("srgb")),
        encoding=Encoding(RAW, lossless=False),
        distortion_hint=hint,
    )


@contextmanager
def _open_raw(file: BinaryIO) -> Iterator[Any]:
    """Yield `file` opened by LibRaw, and translate the errors of the block."""
    # By path LibRaw reads only the header, but rawpy accepts no path that is invalid in UTF-8.
    path = str(getattr(file, "name", ""))
    try:
        with rawpy.imread(path if path and path.isprintable() else file) as raw:
            yield raw
    except rawpy.LibRawFileUnsupportedError as error:
        version = ".".join(map(str, rawpy.libraw_version or ()))
        raise UnbendError(
            f"the raw file is damaged, or LibRaw {version} does not support its camera or compression"
        ) from error
    except rawpy.LibRawTooBigError as error:
        raise UnbendError("the raw file is too large for LibRaw to develop") from error
    except rawpy.LibRawUnsufficientMemoryError as error:
        raise MemoryError from error
    except rawpy.LibRawError as error:
        raise UnbendError("the raw file is truncated or damaged") from error


def _read_preview(raw: Any) -> bytes:
    with suppress(rawpy.LibRawNonFatalError, NotImplementedError):
        preview = raw.extract_thumb()
        return preview.data if preview.format == rawpy.ThumbFormat.JPEG else b""
    return b""


def _find_default_crop(sizes: Any) -> tuple[slice, slice]:
    """Return the rows and columns of the active area that the camera's own JPEG shows."""
    left, top = sizes.crop_left_margin - sizes.left_margin, sizes.crop_top_margin - sizes.top_margin
    right, bottom = left + sizes.crop_width, top + sizes.crop_height
    if 0 <= left < right <= sizes.width and 0 <= top < bottom <= sizes.height:
        return slice(top, bottom), slice(left, right)
    return slice(0, sizes.height), slice(0, sizes.width)
