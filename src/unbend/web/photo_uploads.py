"""An uploaded photo."""

from functools import partial
from io import BytesIO
from pathlib import Path

from unbend import pipeline
from unbend.batch.names import UNBENT, build_tagged_path
from unbend.camera import Camera
from unbend.errors import UnbendError, prefix_errors
from unbend.media.formats import Header, select_output_format
from unbend.media.reading import decode_photo, read_stream_header
from unbend.media.samples import convert_to_rgb8
from unbend.options import CodecOptions, StabilizationOptions, list_changed_options
from unbend.pipeline.result import Result
from unbend.pipeline.scene_analysis import analyze_scene
from unbend.pipeline.view import choose_photo_view
from unbend.rectify import SceneContent, View
from unbend.runtime.progress import Progress
from unbend.web.limits import Limits, check_image_size
from unbend.web.schemas import Settings
from unbend.web.selections import CameraSelection
from unbend.web.uploads import SourceImage, Upload


class PhotoUpload(Upload):
    def __init__(self, name: Path, data: bytes, header: Header) -> None:
        self._header, self._file_size_bytes = header, len(data)
        self._image = SourceImage.from_photo(decode_photo(data, header.format))
        self._cached_content: tuple[Camera, SceneContent] | None = None
        super().__init__(name, data, self._image.photo)

    @property
    def size_bytes(self) -> int:
        return self._image.size_bytes + self._file_size_bytes

    def get_image(self, time_s: float = 0.0) -> SourceImage:
        return self._image

    def resolve_settings[S: Settings](self, selection: CameraSelection, settings: S) -> S:
        for group in (CodecOptions, StabilizationOptions):
            for option, _ in list_changed_options(group, settings.to_options()):
                raise UnbendError(f"`{option.name}` is for clips, and {self.name} is a photo")
        return settings.apply_marks(selection.marks)

    def get_content(self, selection: CameraSelection) -> SceneContent:
        cached, camera = self._cached_content, selection.camera  # Every preview needs it.
        if cached is None or cached[0] is not camera:
            self._cached_content = cached = camera, analyze_scene(convert_to_rgb8(self._image.photo), camera)
        return cached[1]

    def choose_view(self, selection: CameraSelection, settings: Settings, progress: Progress) -> View:
        get_content = partial(self.get_content, selection)
        return choose_photo_view(self._image.photo, selection.command_camera, settings.to_framing(), get_content)

    def render_image(self, selection: CameraSelection, settings: Settings, progress: Progress) -> Result:
        return pipeline.render_photo(
            self._image.photo, selection.command_camera, settings.to_framing(), settings.to_filling(), progress
        )

    def build_output_name(self, settings: Settings, *, is_copy: bool = False) -> Path:
        needs_alpha = not settings.to_filling() and settings.to_framing().allows_border
        default_suffix = self._header.select_output_suffix(self.name, needs_alpha=needs_alpha)
        default_suffix = self._header.get_copy_suffix(self.name) if is_copy else default_suffix
        return build_tagged_path(self.name, UNBENT, f".{settings.file_type}" if settings.file_type else default_suffix)

    def keeps_transparency(self, settings: Settings) -> bool:
        return select_output_format(self.build_output_name(settings)).supports_alpha


def open_photo(data: bytes, name: Path, limits: Limits) -> PhotoUpload:
    """Decode and calibrate the file content `data`. `name` labels errors; `limits` bounds the pixel count."""
    with prefix_errors(name):
        header = read_stream_header(BytesIO(data), name.suffix)
    check_image_size(name, header.width, header.height, limits)
    with prefix_errors(name):
        return PhotoUpload(name, data, header)
