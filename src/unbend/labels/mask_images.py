"""Class, palette and depth images. Their values are copied, never converted or interpolated."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from unbend.errors import UnbendError, prefix_errors
from unbend.labels.mapper import LabelMapper
from unbend.media import Photo, read_header, read_photo
from unbend.media.formats import PHOTO_SUFFIXES, TIFF, select_output_format
from unbend.media.writing import encode_photo

# The last three cannot be read. They are listed so that they are reported, not skipped.
MASK_SUFFIXES = PHOTO_SUFFIXES | {".npy", ".npz", ".exr", ".pfm"}
IGNORE_INDEX = 255
_DEPTH_NAME = re.compile("depth|disparity", re.IGNORECASE)
_SINGLE_CHANNEL_MODES = ("1", "L", "P", "I", "I;16", "I;16B", "I;16L", "F")


@dataclass(frozen=True, eq=False)
class MaskImage:
    """`values` is (H, W) or (H, W, C). A palette image has its indices, its flat RGB `palette` and `transparency`."""

    values: np.ndarray
    border_value: int = 0
    palette: list[int] | None = None
    transparency: int | bytes | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[0]

    def remap_values(self, mapper: LabelMapper) -> MaskImage:
        return replace(self, values=mapper.map_image(self.values, self.border_value))

    def encode_file(self, path: Path) -> bytes:
        """Return the content of a file in the format of `path`, whose suffix is from `select_mask_suffix`."""
        file = BytesIO()
        if path.suffix.lower() == ".npy":
            np.save(file, self.values)
        elif self.values.ndim == 3:
            return encode_photo(Photo(self.values), select_output_format(path))
        else:
            image = Image.fromarray(self.values)
            if self.palette is not None:  # A shorter palette would lower the bit depth, and lose the border's index.
                image.putpalette([*self.palette, *[255] * (768 - len(self.palette))])
            if path.suffix.lower() in TIFF.suffixes:
                image.save(file, "TIFF", compression="tiff_adobe_deflate")
            else:
                image.save(file, "PNG", transparency=self.transparency)
        return file.getvalue()


def select_mask_suffix(path: Path) -> str:
    """Return the suffix of a lossless format for the mask at `path`."""
    return path.suffix if path.suffix.lower() in (".png", ".npy", *TIFF.suffixes) else ".png"


def read_mask(path: Path, name: str) -> MaskImage:
    """Return the mask at `path`, upright. 8-bit values are classes, unless its `name` says depth; others are depth."""
    with prefix_errors(path):
        mask = MaskImage(_load_array(path)) if path.suffix.lower() == ".npy" else _read_image(path)
    is_array_of_classes = path.suffix.lower() == ".npy" and mask.values.dtype in (np.int32, np.int64)
    has_classes = (mask.values.dtype == np.uint8 or is_array_of_classes) and not _DEPTH_NAME.search(name)
    return replace(mask, border_value=IGNORE_INDEX * has_classes)


def _load_array(path: Path) -> np.ndarray:
    try:
        values = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise UnbendError(f"not a NumPy array of numbers ({error})") from error
    if not isinstance(values, np.ndarray) or values.ndim not in (2, 3) or values.dtype.kind not in "biuf":
        raise UnbendError("a mask must be an array of numbers, (height, width) or (height, width, channels)")
    return np.asarray(values)


def _read_image(path: Path) -> MaskImage:
    """Read one channel with Pillow, which keeps palette indices, and more with libvips, which keeps 16 bits."""
    read_header(path)  # It enforces the size limits.
    with suppress(UnidentifiedImageError, Image.DecompressionBombError), Image.open(path) as file:
        if file.mode in _SINGLE_CHANNEL_MODES:
            image = ImageOps.exif_transpose(file)
            values = np.asarray(image)
            values = values.astype(np.uint8 if image.mode == "1" else values.dtype.newbyteorder("="), copy=False)
            if image.mode == "I" and file.format == "PPM":  # Netpbm has at most 16 bits.
                values = values.astype(np.uint16)
            return MaskImage(values, palette=image.getpalette(), transparency=image.info.get("transparency"))
    return MaskImage(read_photo(path).pixels)
