"""Decoding of image files into upright photos."""

import stat
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyvips

from unbend.errors import UnbendError, is_out_of_memory, prefix_errors
from unbend.limits import check_size
from unbend.media import vips
from unbend.media.clips import is_clip
from unbend.media.exemptions import find_exemption
from unbend.media.files import map_file
from unbend.media.formats import AVIF, HEIF, RAW, SIGNATURE_BYTES, TIFF, Format, Header, detect_format
from unbend.media.inventory import list_parts
from unbend.media.metadata import exif
from unbend.media.photo import Photo
from unbend.media.raw.structure import is_raw_tiff

# GIS rasters mark missing data with the largest float, which overflows to infinity in any filter.
_MAX_SAMPLE = 1e30
_prefetched_photos: dict[Path, Future[Photo]] = {}


def read_header(path: Path) -> Header:
    """Return the header of the image file at `path`, without decoding pixels.

    The format is detected from the content. Raises `UnbendError` for an unsupported or oversized file.
    """
    with prefix_errors(path):
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            raise UnbendError("a directory, not an image" if stat.S_ISDIR(mode) else "not a regular file")
        if is_clip(path):
            raise UnbendError("a clip, not an image; `unbend fix` and, in Python, `fix_clip` take clips")
        with path.open("rb", buffering=0) as file:
            return read_stream_header(file, path.suffix)


def read_stream_header(file: BinaryIO, suffix: str) -> Header:
    """Return the header of an open `file`, as `read_header` does. `suffix`, of its name, identifies raw files."""
    file_format = detect_format(file.read(SIGNATURE_BYTES), suffix)
    if file_format is TIFF and is_raw_tiff(map_file(file)):
        file_format = RAW
    file.seek(0)
    with _translate_decode_errors(file_format):
        header = file_format.codec.read_header(file)
    check_size(header.width, header.height)
    return header


def read_photo(path: Path) -> Photo:
    """Return the upright photo in the file at `path`, or raise `UnbendError`."""
    prefetched = _prefetched_photos.pop(path.absolute(), None)
    return prefetched.result() if prefetched else _load_photo(path)


def prefetch_photo(path: Path) -> None:
    """Start reading `path` on another thread. The next `read_photo` of it takes the result, or the error."""
    executor = ThreadPoolExecutor(1)
    _prefetched_photos[path.absolute()] = executor.submit(_load_photo, path.absolute())
    executor.shutdown(wait=False)


def _load_photo(path: Path) -> Photo:
    file_format = read_header(path).format
    with prefix_errors(path):
        return replace(decode_photo(path.read_bytes(), file_format), source_path=path.absolute())


def decode_photo(data: bytes, file_format: Format) -> Photo:
    """Return the upright photo in the file content `data`, which must have passed `read_stream_header`."""
    with _translate_decode_errors(file_format):
        photo = replace(file_format.codec.decode(data), source_bytes=None if file_format is RAW else data)
        photo = replace(photo, source_parts=list_parts(data, file_format))
    # In HEIF and AVIF the decoder has applied the container's rotation, which EXIF only duplicates.
    return apply_orientation(photo, is_orientation_applied=file_format in (HEIF, AVIF))


def apply_orientation(photo: Photo, *, is_orientation_applied: bool = False) -> Photo:
    """Return `photo` with its EXIF or XMP orientation applied, and the orientation tags reset to 1."""
    if photo.pixels.dtype.kind == "f" and not np.abs([photo.pixels.min(), photo.pixels.max()]).max() < _MAX_SAMPLE:
        raise UnbendError(f"the image has samples that are not finite numbers within ±{_MAX_SAMPLE:g}")
    orientation = photo.source_orientation if is_orientation_applied else photo.metadata.orientation
    stored_size = photo.unstretched_size or (photo.width, photo.height)
    gain_map = photo.gain_map if photo.gain_map and photo.gain_map.matches_aspect_ratio(*stored_size) else None
    if orientation != 1 and not is_orientation_applied:
        hint = photo.distortion_hint and photo.distortion_hint.orient(orientation, photo.width, photo.height)
        photo = replace(photo, pixels=vips.orient_pixels(photo, orientation), distortion_hint=hint)
        gain_map = gain_map and replace(gain_map, pixels=vips.orient_pixels(Photo(gain_map.pixels), orientation))
    metadata = photo.metadata.update_for_image(photo.width, photo.height, reoriented=orientation != 1)
    focal_px = exif.compute_focal_length_px(photo.metadata.exif, photo.width, photo.height)
    exemption = photo.exemption or find_exemption(photo.metadata)
    return replace(
        photo,
        metadata=metadata,
        source_orientation=orientation,
        exif_focal_px=focal_px,
        exemption=exemption,
        gain_map=gain_map,
    )


@contextmanager
def _translate_decode_errors(file_format: Format) -> Iterator[None]:
    """Re-raise as `UnbendError` any exception type that a decoding library raises for an invalid file."""
    try:
        yield
    except UnbendError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise UnbendError("not enough memory") from error
        detail = (error.detail if isinstance(error, pyvips.Error) else str(error)).strip().partition("\n")[0]
        cause = f"the {file_format.name} file is truncated or damaged"
        raise UnbendError(f"{cause} ({detail.rpartition(': ')[2]})" if detail else cause) from error
