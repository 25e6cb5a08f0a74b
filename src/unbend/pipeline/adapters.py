"""One interface to photos and clips, for `resolve_camera`."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol

from unbend.calibration import Estimate, find_valid_region
from unbend.calibration.lens_hint import LensHint
from unbend.calibration.stretch_selection import select_stretch_by_lines
from unbend.camera import Camera, ValidRegion
from unbend.camera_files import CaptureMetadata
from unbend.media import Photo, samples
from unbend.media.exemptions import Exemption
from unbend.media.metadata import exif
from unbend.runtime.progress import Progress
from unbend.video.estimate import Estimator

if TYPE_CHECKING:
    from unbend.media.clips.clip import Clip


class MediaAdapter(Protocol):
    """An input whose camera is to be resolved. Sizes and coordinates are those of its upright image."""

    @property
    def unstretched_size(self) -> tuple[int, int] | None:
        """(width, height) before the reader made its pixels square, or None."""

    def get_capture_metadata(self) -> CaptureMetadata:
        """Return its size, EXIF orientation, focal length (mm) and crop factor."""

    def find_exemption(self) -> Exemption | None:
        """Return the exemption that its metadata declares."""

    def estimate_camera(self, estimator: Estimator, progress: Progress, focal_px: float | None = None) -> Estimate:
        """Estimate its camera. A photo takes `focal_px` as a hint, in place of the focal length in EXIF."""

    def detect_area(self, camera: Camera) -> ValidRegion:
        """Return the area inside the bars and image circle that it shows. `camera` has its size."""


@dataclass(frozen=True)
class _PhotoAdapter:
    photo: Photo

    @property
    def unstretched_size(self) -> tuple[int, int] | None:
        return self.photo.unstretched_size

    def get_capture_metadata(self) -> CaptureMetadata:
        photo = self.photo
        tags, size = photo.metadata.exif, (photo.width, photo.height)
        orientation = photo.source_orientation if tags or photo.source_orientation != 1 else None
        return CaptureMetadata(
            *size,
            orientation,
            exif.read_focal_length_mm(tags),
            exif.compute_crop_factor(tags, photo.exif_focal_px, *size),
        )

    def find_exemption(self) -> Exemption | None:
        return self.photo.exemption

    def estimate_camera(self, estimator: Estimator, progress: Progress, focal_px: float | None = None) -> Estimate:
        photo = self.photo
        estimate_photo = partial(
            estimator,
            samples.convert_to_rgb8(photo),
            focal_hint_px=focal_px or photo.exif_focal_px,
            distortion_hint=photo.distortion_hint,
            orientation=photo.source_orientation,
        )
        estimate = estimate_photo()
        # A frame that was exported from a clip may be stretched.
        stretch = select_stretch_by_lines([estimate])
        return (
            estimate
            if stretch == estimate.observation.geometry.stretch
            else estimate_photo(lens_hint=LensHint(stretch))
        )

    def detect_area(self, camera: Camera) -> ValidRegion:
        return find_valid_region(samples.convert_to_rgb8(self.photo), camera)


@dataclass(frozen=True)
class _ClipAdapter:
    """Its methods import what they need, so that a photo does not load FFmpeg."""

    clip: Clip
    unstretched_size = None

    def get_capture_metadata(self) -> CaptureMetadata:
        display = self.clip.display
        return CaptureMetadata(*display.upright_size, display.orientation if self.clip.display_matrix else None)

    def find_exemption(self) -> Exemption | None:
        from unbend.media.clips.exemptions import find_clip_exemption

        return find_clip_exemption(self.clip)

    def estimate_camera(self, estimator: Estimator, progress: Progress, focal_px: float | None = None) -> Estimate:
        from unbend.video.digital_lens import calibrate_with_digital_lens

        return calibrate_with_digital_lens(self.clip, estimator, progress)

    def detect_area(self, camera: Camera) -> ValidRegion:
        from unbend.video.calibration import detect_area

        return detect_area(self.clip, camera)


def to_adapter(media: Photo | Clip) -> MediaAdapter:
    return _PhotoAdapter(media) if isinstance(media, Photo) else _ClipAdapter(media)
