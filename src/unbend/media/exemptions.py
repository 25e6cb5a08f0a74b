"""Photos that `fix` does not correct because of what their metadata declares."""

from dataclasses import dataclass

from unbend.media.metadata import Metadata, exif, xmp

_PANORAMA = "http://ns.google.com/photos/1.0/panorama/"
_MICROSOFT_STITCH = "http://ns.microsoft.com/photo/1.1/PanoramicStitchMapType"
_MERGED_PANORAMA = "http://ns.adobe.com/exif/1.0/aux/IsMergedPanorama"


@dataclass(frozen=True)
class Exemption:
    """Why a photo is not corrected. `reason` is a clause of the result line.

    `has_single_lens` is false if no single camera model describes the image, so that calibration is meaningless.
    `allows_reframing` is true if the decoded image can safely be levelled or resized as a pinhole image.
    """

    reason: str
    has_single_lens: bool = True
    allows_reframing: bool = False

    def describe(self) -> str:
        """Return the text for the result line."""
        return f"{self.reason}; left unbent (--force overrides this)"


PANORAMA = Exemption("its metadata says that it is a panorama", has_single_lens=False)
SPHERICAL = Exemption("its metadata says that it is 360° video", has_single_lens=False)
STEREO_PAIR = Exemption("its metadata says that it is a stereo pair")
STEREO_FRAME = Exemption("its metadata says that it is a side-by-side stereo image", has_single_lens=False)
CORRECTED = Exemption("its metadata says that the lens is already corrected", allows_reframing=True)


def find_exemption(metadata: Metadata) -> Exemption | None:
    """Return the exemption that EXIF or XMP declares, or None. Codecs set those that a container declares."""
    values = xmp.read_values(metadata.xmp)
    is_panorama = (
        values.get(_PANORAMA + "ProjectionType", "").lower() not in ("", "rectilinear", "flat")
        or _PANORAMA + "FullPanoWidthPixels" in values
        or _MICROSOFT_STITCH in values
        or xmp.is_true(values.get(_MERGED_PANORAMA))
        or exif.is_panorama(metadata.exif)
    )
    if is_panorama:
        return PANORAMA
    return CORRECTED if metadata.is_unbent else None
