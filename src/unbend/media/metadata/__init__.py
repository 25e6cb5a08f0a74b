"""Image metadata: colour space, resolution, EXIF, XMP and IPTC."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from unbend.media.metadata import exif, iptc, xmp


class Cicp(NamedTuple):
    """A colour space by its ITU-T H.273 code points, as in HEIF's nclx box and PNG's cICP chunk."""

    primaries: int
    transfer: int

    @property
    def is_srgb(self) -> bool:
        """Whether it displays correctly as sRGB. Code 2 is "unspecified"; transfers 1 and 6 are BT.709 and BT.601."""
        return self.primaries in (1, 2) and self.transfer in (1, 2, 6, 13)


@dataclass(frozen=True)
class Metadata:
    icc_profile: bytes | None = None
    cicp: Cicp | None = None
    exif: bytes | None = None  # A TIFF structure, without JPEG's "Exif" prefix.
    xmp: bytes | None = None
    iptc: bytes | None = None  # IIM records, without a Photoshop resource header.
    pixels_per_mm: tuple[float, float] | None = None
    # Comments and colour hints that only the source's format can store: (format name, key, value).
    native: tuple[tuple[str, str, object], ...] = ()

    @property
    def orientation(self) -> int:
        """The EXIF orientation, 1 to 8, from EXIF or XMP. 1 is the identity."""
        value = exif.read_orientation(self.exif) or xmp.read_orientation(self.xmp) or 1
        return value if value in range(1, 9) else 1

    @property
    def is_unbent(self) -> bool:
        """Whether EXIF or XMP declares that lens distortion has been corrected."""
        return exif.is_unbent(self.exif) or xmp.is_unbent(self.xmp)

    def get_native_entries(self, format_name: str) -> list:
        """Return the (key, value) pairs of `native` that belong to `format_name`."""
        return [(key, value) for entry_format, key, value in self.native if entry_format == format_name]

    def update_for_image(
        self,
        width: int,
        height: int,
        *,
        reoriented: bool = False,
        geometry_changed: bool = False,
        unbent: bool = False,
        generated: bool = False,
    ) -> Metadata:
        """Return the metadata for an upright image of `width` x `height` pixels, without stale fields.

        `reoriented` is true if an EXIF orientation was applied. The other flags are those of `Photo.replace_pixels`.
        """
        # A geometry change drops Camera Raw's lens settings, so the flag must record their correction.
        unbent = unbent or ((geometry_changed or reoriented) and xmp.is_unbent(self.xmp))
        return replace(
            self,
            exif=exif.update_block(
                self.exif, width, height, geometry_changed=geometry_changed, reoriented=reoriented, unbent=unbent
            ),
            xmp=xmp.update_packet(
                self.xmp,
                width,
                height,
                geometry_changed=geometry_changed or reoriented,
                unbent=unbent,
                generated=generated,
            ),
            iptc=iptc.remove_preview(self.iptc),
        )
