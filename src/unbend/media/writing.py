"""Encoding and writing of photos."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyvips

from unbend.errors import UnbendError, prefix_errors
from unbend.media import samples, vips
from unbend.media.files import check_not_input, check_target, get_file_identity, write_atomically
from unbend.media.formats import Format, select_output_format
from unbend.media.inventory import describe_parts, list_parts
from unbend.media.photo import Photo


def write_photo(photo: Photo, path: Path, *, overwrite: bool = False) -> list[str]:
    """Write `photo` to `path` in the format of its suffix, and return descriptions of what the output lost.

    An existing file is replaced only if `overwrite` is true, and never if it is the photo's source.
    """
    file_format = select_output_format(path, photo.copied_format)
    if photo.source_path:
        check_not_input(path, [get_file_identity(photo.source_path)])
    check_target(path, overwrite=overwrite)
    with prefix_errors(path):
        data = encode_photo(photo, file_format)
    write_atomically(path, data, overwrite=overwrite)
    return describe_losses(photo, data, file_format)


def describe_losses(photo: Photo, data: bytes, file_format: Format) -> list[str]:
    """Return descriptions of what the source file has and `data`, `photo` encoded as `file_format`, lacks."""
    if _get_reusable_bytes(file_format, photo):
        return []
    missing_parts = photo.source_parts and photo.source_parts - list_parts(data, file_format)
    part_losses = [f"not kept: {describe_parts(missing_parts)}"] if missing_parts else []
    return [*photo.omissions, *_describe_sample_losses(photo, file_format), *part_losses]


def _describe_sample_losses(photo: Photo, file_format: Format) -> list[str]:
    losses = {
        "transparency is black": not file_format.supports_alpha and photo.has_transparency,
        "CMYK became sRGB": photo.is_cmyk and not file_format.supports_cmyk,
        "the bit depth is lower": photo.pixels.dtype.name not in file_format.sample_types,
    }
    return [f"{loss} in {file_format.name}" for loss, applies in losses.items() if applies]


def encode_photo(photo: Photo, file_format: Format) -> bytes:
    """Return `photo` encoded as `file_format`. An unedited photo in that format returns its source bytes."""
    if data := _get_reusable_bytes(file_format, photo):
        return data
    try:
        return file_format.codec.encode(_convert_for_format(file_format, photo))
    except (pyvips.Error, RuntimeError, ValueError) as error:
        raise UnbendError(f"cannot be written as {file_format.name} ({' '.join(str(error).split())})") from error


def _get_reusable_bytes(file_format: Format, photo: Photo) -> bytes | None:
    return photo.source_bytes if photo.encoding.format is file_format else None


def _convert_for_format(file_format: Format, photo: Photo) -> Photo:
    """Return `photo` in the closest colour space, channels and sample type that `file_format` supports."""
    if max(photo.width, photo.height) > file_format.max_side_px:
        raise UnbendError(
            f"the image is {photo.width}x{photo.height}, and {file_format.name} supports at most "
            f"{file_format.max_side_px:,} px on a side: write PNG or TIFF"
        )
    cicp = photo.metadata.cicp
    if cicp and not cicp.is_srgb and not (file_format.supports_cicp or photo.metadata.icc_profile):
        raise UnbendError(
            f"{file_format.name} cannot signal this HDR or wide-gamut colour space: write PNG, AVIF or HEIC"
        )
    if photo.gain_map and photo.gain_map.format is not file_format:
        photo = replace(photo, gain_map=None)
    if photo.is_cmyk and not file_format.supports_cmyk:
        photo = as_srgb(photo)
    if photo.has_alpha and not file_format.supports_alpha:
        photo = replace(photo, pixels=samples.composite_on_black(photo))
    if photo.pixels.dtype.name not in file_format.sample_types:
        photo = replace(photo, pixels=samples.convert_samples(photo.pixels, file_format.sample_types[-1]))
    return photo


def as_srgb(photo: Photo) -> Photo:
    """Convert a CMYK `photo` to sRGB, using its ICC profile if it has one."""
    return replace(
        photo,
        pixels=vips.convert_cmyk_to_srgb(photo),
        is_cmyk=False,
        metadata=replace(photo.metadata, icc_profile=None),
    )


def build_mask_photo(mask: np.ndarray) -> Photo:
    """Return a greyscale photo that is white where the (H, W) bool `mask` is true, and black elsewhere."""
    return Photo(mask[..., None] * np.uint8(255))
