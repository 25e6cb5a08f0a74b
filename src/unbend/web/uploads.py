"""The interface of an uploaded photo or clip."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from unbend.camera.dual_fisheye import is_rig
from unbend.errors import UnbendError
from unbend.media import Photo
from unbend.pipeline import CameraRequest
from unbend.pipeline.result import Result
from unbend.rectify import Framing, SceneContent, View
from unbend.runtime.progress import Progress
from unbend.web.display import convert_for_display
from unbend.web.schemas import Settings
from unbend.web.selections import CameraCache, CameraOverride, CameraSelection

if TYPE_CHECKING:
    from unbend.media.clips.clip import Clip

# The long side of the copy that previews are warped from. A larger one adds latency but little visible detail.
PREVIEW_SOURCE_SIDE_PX = 1280


@dataclass(frozen=True)
class SourceImage:
    """A photo or a clip's frame, and its downscaled copy for display."""

    photo: Photo
    preview: Photo
    has_transparency: bool

    @classmethod
    def from_photo(cls, photo: Photo) -> SourceImage:
        return cls(photo, convert_for_display(photo, PREVIEW_SOURCE_SIDE_PX), photo.has_transparency)

    @property
    def size_bytes(self) -> int:
        return self.photo.pixels.nbytes + self.preview.pixels.nbytes


class Upload(ABC):
    """An opened file with its cached cameras. `name` is only a label: no file is opened or written under it.

    `source` is the uploaded file's content, or the path of its temporary copy.
    """

    def __init__(self, name: Path, source: bytes | Path, media: Photo | Clip) -> None:
        self.name, self.source = name, source
        self._camera_cache = CameraCache(media)
        self.default_selection = self._camera_cache.get_selection(None, CameraRequest())
        self.width, self.height = self.default_selection.camera.width, self.default_selection.camera.height

    def select_camera(
        self, override: CameraOverride | None, request: CameraRequest, framing: Framing | None = None
    ) -> CameraSelection:
        """Return the camera for `request` and `framing`. An exempt photo ignores `override` unless forced."""
        if override and override.camera_file and request.has_geometry:
            raise UnbendError(
                "squeeze and region are for an estimated camera; a camera file takes `camera_size` and `camera_offset`"
            )
        default = self.default_selection
        if default.has_single_lens and not default.resolved.exemption and not request.has_geometry:
            request = replace(request, force=False)  # It has no effect here, so the estimate is reused.
        is_default = override is None and request == CameraRequest()
        selection = default if is_default else self._camera_cache.get_selection(override, request)
        # Only these two properties of a framing change the camera, and only for these inputs.
        if framing and framing.is_virtual and selection.resolved.exemption:  # It may be a 360° panorama.
            return self._camera_cache.get_selection(override, request, Framing(yaw_deg=0))
        if framing and framing.interpolation == "nearest" and is_rig(selection.camera):  # Its seam differs.
            return self._camera_cache.get_selection(override, request, Framing(interpolation="nearest"))
        return selection

    @property
    @abstractmethod
    def size_bytes(self) -> int:
        """The storage that it occupies."""

    @abstractmethod
    def get_image(self, time_s: float = 0.0) -> SourceImage:
        """Return the photo, or the frame that a clip shows `time_s` seconds after its start."""

    @abstractmethod
    def resolve_settings[S: Settings](self, selection: CameraSelection, settings: S) -> S:
        """Return the settings of the equivalent command, or raise if `settings` are for the other kind of file."""

    @abstractmethod
    def get_content(self, selection: CameraSelection) -> SceneContent | None:
        """Return the content that a natural view protects, or None if views do not depend on it."""

    @abstractmethod
    def choose_view(self, selection: CameraSelection, settings: Settings, progress: Progress) -> View:
        """Return the view of `get_image(settings.time)` that `unbend fix` uses, for resolved `settings`."""

    @abstractmethod
    def render_image(self, selection: CameraSelection, settings: Settings, progress: Progress) -> Result:
        """Return `get_image(settings.time)` corrected at full size, for resolved `settings`."""

    @abstractmethod
    def build_output_name(self, settings: Settings, *, is_copy: bool = False) -> Path:
        """Return the result's file name. `is_copy` is true if the result is a byte-for-byte copy of the upload."""

    @abstractmethod
    def keeps_transparency(self, settings: Settings) -> bool:
        """Return whether the output file can store transparent pixels, which are otherwise black."""
