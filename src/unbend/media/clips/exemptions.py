"""Clips that `fix` does not correct because of what their own metadata declares."""

from unbend.media.clips.boxes import read_boxes
from unbend.media.clips.clip import Clip
from unbend.media.clips.container import open_container
from unbend.media.clips.mp4_metadata import find_xmp
from unbend.media.exemptions import CORRECTED, SPHERICAL, Exemption, find_exemption
from unbend.media.metadata import Metadata

CORRECTED_TAG = "DISTORTION_CORRECTION_APPLIED"  # An MP4 or QuickTime file, unlike a stream, has XMP instead.
STEREOSCOPIC = Exemption("its metadata says that it is stereo video", has_single_lens=False)
_SINGLE_LENS_PROJECTIONS = (4, 5)  # AVSphericalProjection: rectilinear and fisheye.
_MONOSCOPIC_PACKINGS = (0, 8)  # AVStereo3DType: 2D and unspecified.


def find_clip_exemption(clip: Clip) -> Exemption | None:
    """Return the exemption that the side data, XMP packet or Matroska tag of `clip` declares, or None."""
    if (data := clip.side_data.get("SPHERICAL")) and _read_enum(data) not in _SINGLE_LENS_PROJECTIONS:
        return SPHERICAL
    if is_stereoscopic(clip):
        return STEREOSCOPIC
    if clip.container in ("mp4", "mov") and (packet := find_xmp(read_boxes(clip.path))):
        return find_exemption(Metadata(xmp=packet))
    with open_container(clip.path) as container:
        return CORRECTED if CORRECTED_TAG in container.metadata else None


def is_stereoscopic(clip: Clip) -> bool:
    data = clip.side_data.get("STEREO_3D") or clip.side_data.get("STEREO3D")
    return bool(data and (_read_enum(data) not in _MONOSCOPIC_PACKINGS or clip.is_multilayer))


def _read_enum(side_data: bytes) -> int:
    """Return the first field of an FFmpeg side data structure."""
    return int.from_bytes(side_data[:4], "little")
