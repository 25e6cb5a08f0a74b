"""Conversion between Pillow images and `Photo`."""

import numpy as np
from PIL import Image

from unbend.errors import UnbendError
from unbend.media.metadata import Metadata, exif
from unbend.media.photo import Encoding, Photo

_MODES_BY_CHANNEL_COUNT = ("L", "LA", "RGB", "RGBA")
_MAX_DPI = 25_400_000  # The maximum that libvips writes.


def from_image(image: Image.Image) -> Photo:
    """Convert the current frame of `image` to a photo, without applying its orientation."""
    try:
        image.load()
    except (EOFError, OSError, SyntaxError, ValueError) as error:
        raise UnbendError(f"the image's file is truncated, damaged or closed ({error})") from error
    packet = image.info.get("xmp") or image.info.get("XML:com.adobe.xmp")
    tags = image.getexif()
    block = image.info.get("exif") or (tags.tobytes() if tags else None)
    if tags.get(exif.ORIENTATION) not in (None, exif.read_orientation(exif.strip_prefix(block))):
        block = tags.tobytes()  # The caller has changed the orientation tag.
    dpi = image.info.get("dpi", (0, 0))
    has_resolution = all(0 < value < _MAX_DPI for value in dpi)
    metadata = Metadata(
        icc_profile=None if image.mode == "LAB" else image.info.get("icc_profile") or None,
        exif=exif.strip_prefix(block),
        xmp=packet.encode() if isinstance(packet, str) else packet,
        pixels_per_mm=(float(dpi[0]) / 25.4, float(dpi[1]) / 25.4) if has_resolution else None,
    )
    encoding = Encoding(lossless=image.format not in ("JPEG", "MPO"))
    return Photo(np.atleast_3d(_read_samples(image)), image.mode == "CMYK", metadata, encoding)


def _read_samples(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):
        samples = np.asarray(image)
        if samples.min() < 0 or samples.max() > 65535:
            raise UnbendError("samples of more than 16 bits are not supported: convert the image to mode 'F'")
        return samples.astype(np.uint16)
    if image.mode in ("F", "CMYK"):
        return np.asarray(image)
    mode = ("L" if image.mode in ("1", "L", "LA", "La") else "RGB") + ("A" if image.has_transparency_data else "")
    return np.asarray(image if image.mode == mode else image.convert(mode))


def to_image(photo: Photo) -> Image.Image:
    """Convert `photo`, which must be uint8 or single-channel, to a Pillow image with its metadata."""
    channel_count = photo.pixels.shape[2]
    if photo.pixels.dtype == np.uint8:
        mode = "CMYK" if photo.is_cmyk else _MODES_BY_CHANNEL_COUNT[channel_count - 1]
        image = Image.frombytes(mode, (photo.width, photo.height), np.ascontiguousarray(photo.pixels).data)
    else:
        image = Image.fromarray(photo.pixels[..., 0].copy())
    metadata = photo.metadata
    info = {
        "icc_profile": metadata.icc_profile,
        "exif": metadata.exif and exif.PREFIX + metadata.exif,
        "xmp": metadata.xmp,
        "dpi": metadata.pixels_per_mm and tuple(25.4 * value for value in metadata.pixels_per_mm),
    }
    image.info.update({key: value for key, value in info.items() if value})
    return image
