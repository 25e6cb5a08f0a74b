"""A decoded image with the metadata and encoding parameters that are needed to write it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from unbend.camera.distortion_hint import DistortionHint
from unbend.camera.sphere import SphereCrop
from unbend.media.exemptions import Exemption
from unbend.media.formats import RAW, Format
from unbend.media.gain_map import GainMap
from unbend.media.inventory import Part
from unbend.media.metadata import Metadata, gpano


@dataclass(frozen=True)
class Encoding:
    """The source's encoding parameters, which the output should match."""

    format: Format | None = None
    lossless: bool = True
    has_full_chroma: bool = True
    bit_depth: int | None = None  # 10 or 12, if the uint16 samples were stored at that bit depth.


@dataclass(frozen=True, eq=False)
class Photo:
    """`pixels` is (H, W, C): grey, RGB or CMYK, then straight alpha if any; uint8, uint16 or float32."""

    pixels: np.ndarray
    is_cmyk: bool = False
    metadata: Metadata = field(default_factory=Metadata)
    encoding: Encoding = field(default_factory=Encoding)
    source_path: Path | None = None
    image_count: int = 1  # The number of images in the source file. Only the main image is decoded.
    extra_channel_count: int = 0  # Source channels that are neither colour nor alpha. They are not in `pixels`.
    source_orientation: int = 1  # The EXIF orientation (1 to 8) that was applied to the source.
    exif_focal_px: float | None = None  # From the source's EXIF, before a rotation or an edit rewrites it.
    distortion_hint: DistortionHint | None = field(default=None, repr=False)  # From a DNG's opcodes.
    gain_map: GainMap | None = field(default=None, repr=False)
    unstretched_size: tuple[int, int] | None = None  # The upright (width, height) of a source with non-square pixels.
    source_parts: frozenset[Part] = field(default=frozenset(), repr=False)  # The source file's inventory.
    exemption: Exemption | None = None  # Why `fix` does not correct it.
    # The source file's content while `pixels` is unedited. Copying it avoids a lossy re-encoding.
    source_bytes: bytes | None = field(default=None, repr=False)

    @property
    def width(self) -> int:
        return self.pixels.shape[1]

    @property
    def height(self) -> int:
        return self.pixels.shape[0]

    @property
    def has_alpha(self) -> bool:
        return self.pixels.shape[2] in ((5,) if self.is_cmyk else (2, 4))

    @property
    def colours(self) -> np.ndarray:
        return self.pixels[..., :-1] if self.has_alpha else self.pixels

    @property
    def has_transparency(self) -> bool:
        return self.has_alpha and bool(self.pixels[..., -1].min() < get_full_scale(self.pixels))

    @property
    def is_developed(self) -> bool:
        """Whether its source is a raw file."""
        return self.encoding.format is RAW

    @property
    def copied_format(self) -> Format | None:
        """The format in which this photo is written as a byte-for-byte copy, or None once it is edited."""
        return self.encoding.format if self.source_bytes else None

    @property
    def omissions(self) -> list[str]:
        """Descriptions of the images and channels of the source file that this photo omits."""
        channel_text = f"{self.extra_channel_count} spare channel{'s' * (self.extra_channel_count > 1)}"
        conditions = {
            f"this is only the main image of the source's {self.image_count}": self.image_count > 1,
            f"without the source's {channel_text}": self.extra_channel_count > 0,
        }
        return [description for description, applies in conditions.items() if applies]

    def replace_pixels(
        self,
        pixels: np.ndarray,
        *,
        geometry_changed: bool = False,
        unbent: bool = False,
        generated: bool = False,
        sphere_crop: SphereCrop | None = None,
    ) -> Photo:
        """Return a copy with the (H, W, C) `pixels`, and with metadata that is updated to match.

        `geometry_changed` is true if image content has changed position, `unbent` if lens distortion was corrected, and
        `generated` if some pixels were synthesised. A geometry change drops the gain map, which the caller must warp.
        `sphere_crop` declares the new geometry to be that part of an equirectangular sphere.
        """
        height, width = pixels.shape[:2]
        metadata = self.metadata.update_for_image(
            width, height, geometry_changed=geometry_changed, unbent=unbent, generated=generated
        )
        if sphere_crop:
            metadata = replace(metadata, xmp=gpano.declare_sphere(metadata.xmp, width, height, sphere_crop))
        gain_map, hint = (None, None) if geometry_changed else (self.gain_map, self.distortion_hint)
        return replace(
            self, pixels=pixels, metadata=metadata, gain_map=gain_map, distortion_hint=hint, source_bytes=None
        )


def get_full_scale(pixels: np.ndarray) -> float:
    """Return the sample value of white and of opaque alpha for the dtype of `pixels`."""
    return 1.0 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
