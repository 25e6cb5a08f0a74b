"""EXIF: reading camera parameters, and updating fields after the pixels change."""

import math

from unbend.camera.camera import FULL_FRAME_DIAGONAL_MM
from unbend.media.metadata import apple
from unbend.media.metadata.ifd import (
    EXIF_IFD,
    GPS_IFD,
    Directory,
    Field,
    append_directory,
    get_number,
    is_bigtiff,
    read_directory,
)

PREFIX = b"Exif\0\0"
ORIENTATION = 0x0112
_PIXEL_X_DIMENSION, _PIXEL_Y_DIMENSION = 0xA002, 0xA003
_FOCAL_LENGTH, _FOCAL_LENGTH_35MM = 0x920A, 0xA405
_FOCAL_PLANE_X_RESOLUTION, _FOCAL_PLANE_Y_RESOLUTION, _FOCAL_PLANE_UNIT = 0xA20E, 0xA20F, 0xA210
_DISTORTION_CORRECTION = 0xA40F  # Exif 3.1: 1 if applied.
_CUSTOM_RENDERED, _APPLE_PANORAMA = 0xA401, 6
_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}

# The other tags of IFD0 describe the encoding of the source pixels, or corrections for them.
_DESCRIPTIVE_TAGS = {
    *(0x010D, 0x010E, 0x010F, 0x0110, 0x011D),  # Document name, description, make, model, page name
    *(ORIENTATION, 0x011A, 0x011B, 0x0128),  # Resolution
    *(0x0131, 0x0132, 0x013B, 0x013C, 0x8298),  # Software, date, artist, computer, copyright
    *(0x013E, 0x013F, 0x0213),  # White point, primaries, chroma siting
    *(0x4746, 0x4749, *range(0x9C9B, 0x9CA0)),  # Windows' rating, title, comment, author, keywords, subject
    *(0xC614, 0xC62F),  # Unique model, serial number
    *(EXIF_IFD, GPS_IFD),
}
# A maker note has previews, focus points and lens corrections in private layouts, which relocation corrupts.
MAKER_NOTE, _MAKER_NOTE_OFFSET = 0x927C, 0xEA1D
_SUBJECT_POSITION_TAGS = (0x9214, 0xA214)
_GEOMETRY_TAGS = (*_SUBJECT_POSITION_TAGS, _FOCAL_PLANE_X_RESOLUTION, _FOCAL_PLANE_Y_RESOLUTION, _FOCAL_PLANE_UNIT)


def strip_prefix(block: bytes | None) -> bytes | None:
    """Return `block` without JPEG's `PREFIX`, or None if it is empty."""
    return block.removeprefix(PREFIX) if block else None


def read_orientation(exif: bytes | None) -> int | None:
    value = get_number(read_directory(exif or b""), ORIENTATION)
    return None if value is None else int(value)


def is_unbent(exif: bytes | None) -> bool:
    return get_number(read_directory(exif or b""), EXIF_IFD, _DISTORTION_CORRECTION) == 1


def is_panorama(exif: bytes | None) -> bool:
    return get_number(read_directory(exif or b""), EXIF_IFD, _CUSTOM_RENDERED) == _APPLE_PANORAMA


def compute_focal_length_px(exif: bytes | None, width: int, height: int) -> float | None:
    """Return the recorded focal length in pixels of the possibly resized `width` x `height` image.

    Returns None if there is none, or if a crop or padding has changed the aspect ratio, which makes the scale unknown.
    """
    directory = read_directory(exif or b"")

    def get_value(tag: int) -> float:
        return get_number(directory, EXIF_IFD, tag) or 0

    short_px, long_px = sorted([get_value(_PIXEL_X_DIMENSION), get_value(_PIXEL_Y_DIMENSION)])
    if short_px and not math.isclose(long_px / short_px, max(width, height) / min(width, height), rel_tol=0.02):
        return None
    if get_value(_FOCAL_LENGTH_35MM):
        return get_value(_FOCAL_LENGTH_35MM) / FULL_FRAME_DIAGONAL_MM * math.hypot(width, height)
    sensor_px_per_mm = get_value(_FOCAL_PLANE_X_RESOLUTION) / _MM_PER_UNIT.get(int(get_value(_FOCAL_PLANE_UNIT)), 25.4)
    recorded_side_px = long_px or max(width, height)
    return get_value(_FOCAL_LENGTH) * sensor_px_per_mm * max(width, height) / recorded_side_px or None


def read_focal_length_mm(exif: bytes | None) -> float | None:
    """Return the recorded focal length in millimetres, or None."""
    return get_number(read_directory(exif or b""), EXIF_IFD, _FOCAL_LENGTH) or None


def compute_crop_factor(exif: bytes | None, focal_px: float | None, width: int, height: int) -> float | None:
    """Return the ratio of the full-frame diagonal to the image's diagonal on the sensor, or None if it is unknown.

    `focal_px` is the focal length in pixels of the `width` x `height` image.
    """
    focal_mm = read_focal_length_mm(exif)
    return focal_px / math.hypot(width, height) * FULL_FRAME_DIAGONAL_MM / focal_mm if focal_mm and focal_px else None


def read_descriptive_fields(tiff: bytes) -> Directory:
    """Return the fields of IFD0 that describe the capture. The thumbnail's directory is excluded."""
    return select_descriptive_fields(read_directory(tiff))


def select_descriptive_fields(directory: Directory) -> Directory:
    """Return the fields of the IFD0 `directory` that describe the capture."""
    return {tag: value for tag, value in directory.items() if tag in _DESCRIPTIVE_TAGS}


def update_block(
    exif: bytes | None,
    width: int,
    height: int,
    *,
    geometry_changed: bool,
    reoriented: bool = False,
    unbent: bool = False,
) -> bytes | None:
    """Return `exif` for an upright `width` x `height` image, or None if it has no usable fields.

    The flags are those of `Metadata.update_for_image`.
    """
    directory = read_descriptive_fields(exif or b"")
    if exif is None or not directory or is_bigtiff(exif):
        return None
    directory[ORIENTATION] = Field.from_integer(1)
    if isinstance(exif_ifd := directory.get(EXIF_IFD), dict):
        note = exif_ifd.pop(MAKER_NOTE, None)
        if isinstance(note, Field) and (reduced := apple.reduce_maker_note(note.words.tobytes())):
            exif_ifd[MAKER_NOTE] = Field.from_bytes(reduced)
        for tag in (_MAKER_NOTE_OFFSET, *(_GEOMETRY_TAGS if geometry_changed or reoriented else ())):
            exif_ifd.pop(tag, None)
        if unbent:
            exif_ifd[_DISTORTION_CORRECTION] = Field.from_integer(1)
        if geometry_changed and is_panorama(exif):
            del exif_ifd[_CUSTOM_RENDERED]
        # This tag implies a field of view. After an earlier crop, new dimensions would hide that it is stale.
        if geometry_changed or compute_focal_length_px(exif, width, height) is None:
            exif_ifd.pop(_FOCAL_LENGTH_35MM, None)
        # A focal plane resolution that is kept refers to the recorded dimensions, which must then be kept too.
        if geometry_changed or reoriented or _FOCAL_PLANE_X_RESOLUTION not in exif_ifd:
            exif_ifd |= {_PIXEL_X_DIMENSION: Field.from_integer(width), _PIXEL_Y_DIMENSION: Field.from_integer(height)}
    return append_directory(exif[:4], directory)
