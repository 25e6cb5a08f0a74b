"""An uploaded clip. FFmpeg reads and writes files, so both are kept in temporary directories."""

import math
import shutil
import tempfile
import weakref
from collections import deque
from dataclasses import replace
from itertools import islice
from pathlib import Path

import av

from unbend import camera_files, pipeline
from unbend.batch.names import UNBENT, build_tagged_path
from unbend.errors import UnbendError, prefix_errors
from unbend.media import Photo
from unbend.media.clips.clip import Clip, read_clip
from unbend.media.clips.container import (
    get_time_base_s,
    get_timestamp_s,
    is_elementary,
    open_container,
    select_video_stream,
)
from unbend.media.clips.copying import get_copy_suffix
from unbend.media.clips.decoding import Decoding
from unbend.media.clips.encoding import Encoding
from unbend.media.clips.reading import KEYFRAME_INTERVAL_S, decode_frames, get_end_s, to_upright_image
from unbend.media.clips.remux import select_output_suffix
from unbend.pipeline import CameraRequest
from unbend.pipeline.clip import ClipResult, fix_clip
from unbend.pipeline.clip_motion import ClipMotion, analyze_motion
from unbend.pipeline.result import Result
from unbend.rectify import Framing, View
from unbend.runtime.progress import Progress
from unbend.video.frame_mapping import FrameMapping, choose_video_view, round_to_even_size
from unbend.video.stabilization.strength import validate_strength
from unbend.web.commands import export_command_camera
from unbend.web.limits import Limits, check_image_size
from unbend.web.schemas import Settings
from unbend.web.selections import CameraSelection
from unbend.web.uploads import SourceImage, Upload

_TIME_TOLERANCE_S = 1e-6


class TemporaryFile:
    """A `path` with `suffix` in a private directory, which is deleted with this object or at exit."""

    def __init__(self, suffix: str) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="unbend-"), f"clip{suffix}")
        self.delete = weakref.finalize(self, shutil.rmtree, self.path.parent, ignore_errors=True)


class ClipUpload(Upload):
    """`conversion_progress` is the step and completed fraction of the running conversion, or None."""

    def __init__(self, name: Path, file: TemporaryFile, clip: Clip) -> None:
        self._file, self._clip = file, clip
        self.duration_s = clip.duration_s or float(_count_packets(clip) / clip.frame_rate)
        self.conversion_progress: tuple[str, float] | None = None
        first_frame = _read_frame(clip, -math.inf)
        self._start_s = get_timestamp_s(first_frame)  # Unlike `clip.start_s`, it is on the decoded frames' time scale.
        self._cached_image = 0.0, SourceImage.from_photo(Photo(to_upright_image(first_frame, clip)))
        self._cached_motion: tuple[tuple, ClipMotion] | None = None
        super().__init__(name, file.path, clip)

    @property
    def size_bytes(self) -> int:
        return self._file.path.stat().st_size + self._cached_image[1].size_bytes

    def get_image(self, time_s: float = 0.0) -> SourceImage:
        if (cached := self._cached_image)[0] != time_s:
            with prefix_errors(self.name):
                frame = _read_frame(self._clip, self._start_s + min(time_s, self.duration_s))
            self._cached_image = cached = time_s, SourceImage.from_photo(Photo(to_upright_image(frame, self._clip)))
        return cached[1]

    def resolve_settings[S: Settings](self, selection: CameraSelection, settings: S) -> S:
        if settings.file_type:
            raise UnbendError(f"`file_type` is for photos, and {self.name} is a clip")
        return settings

    def get_content(self, selection: CameraSelection) -> None:
        return None

    def choose_view(self, selection: CameraSelection, settings: Settings, progress: Progress) -> View:
        framing = selection.command_camera.adjust_framing(settings.to_framing())
        motion = self._get_motion(selection, settings, framing, progress)
        view = choose_video_view(motion.camera, motion.camera.area, framing)
        stabilization = motion.stabilization
        if motion.has_poses or not view.is_identity:
            plan = motion.plan_poses(FrameMapping(round_to_even_size(view, framing), self._clip.display), framing)
            view, stabilization = plan.view, plan.stabilization
            frame_index = int((min(settings.time, self.duration_s) + _TIME_TOLERANCE_S) * self._clip.frame_rate)
            for rotation, _ in deque(islice(plan.poses, frame_index + 1), maxlen=1):
                view = FrameMapping(view, self._clip.display).replace_pose(rotation, None).view
        notes = [view.note, stabilization.describe() if stabilization else ""]
        return replace(view, note="; ".join(filter(None, notes)))

    def render_image(self, selection: CameraSelection, settings: Settings, progress: Progress) -> Result:
        view, filling = self.choose_view(selection, settings, progress), settings.to_filling()
        photo, border = pipeline.warp_photo(self.get_image(settings.time).photo, view)
        is_filled = filling is not None and selection.resolved.adjust_framing(settings.to_framing()).allows_fill
        photo = pipeline.paint(photo, border, filling) if filling and is_filled else photo
        return Result(photo, border, selection.camera, view, is_filled=is_filled)

    def build_output_name(self, settings: Settings, *, is_copy: bool = False) -> Path:
        return build_tagged_path(self.name, UNBENT, select_output_suffix(self._clip, _build_encoding(settings)))

    def keeps_transparency(self, settings: Settings) -> bool:
        return False

    def convert(
        self, selection: CameraSelection, settings: Settings, progress: Progress
    ) -> tuple[TemporaryFile, ClipResult]:
        """Run the copied command's job. The result's `path` exists as long as the returned file object."""

        def record_progress(step: str, fraction: float) -> None:
            self.conversion_progress = step, fraction
            progress(step, fraction)

        encoding, output = _build_encoding(settings), TemporaryFile(self.build_output_name(settings).suffix)
        try:
            with prefix_errors(self.name):
                return output, fix_clip(
                    self._clip,
                    output.path,
                    _build_request(selection, settings),
                    settings.to_framing(),
                    settings.to_filling(),
                    encoding,
                    decoding=Decoding(),
                    stabilize=_get_stabilize(settings),
                    copy_suffix=get_copy_suffix(self._clip, encoding, output.path.suffix),
                    progress=record_progress,
                )
        except BaseException:
            output.delete()
            raise
        finally:
            self.conversion_progress = None

    def _get_motion(
        self, selection: CameraSelection, settings: Settings, framing: Framing, progress: Progress
    ) -> ClipMotion:
        """The last result is cached, because it may take a pass over the whole clip."""
        stabilize = _get_stabilize(settings)
        key = selection, framing.level, framing.upright, framing.needs_up, stabilize
        if (cached := self._cached_motion) is None or cached[0] != key:
            request = _build_request(selection, settings)
            with prefix_errors(self.name):
                motion = analyze_motion(self._clip, selection.command_camera, request, framing, stabilize, progress)
            self._cached_motion = cached = key, motion
        return cached[1]


def open_clip(data: bytes, name: Path, limits: Limits) -> ClipUpload:
    """Store and calibrate the file content `data`. `name` labels errors; `limits` bounds the frame size."""
    with prefix_errors(name):
        file = TemporaryFile(name.suffix)
        file.path.write_bytes(data)
        clip = read_clip(file.path)
    check_image_size(name, *clip.display.upright_size, limits)
    with prefix_errors(name):
        return ClipUpload(name, file, clip)


def _get_stabilize(settings: Settings) -> float:
    return validate_strength(settings.to_options()["stabilize"])


def _build_encoding(settings: Settings) -> Encoding:
    values = settings.to_options()
    return Encoding(values["codec"], values["quality"])


def _build_request(selection: CameraSelection, settings: Settings) -> CameraRequest:
    """Return the request of the copied command, which reads any camera but the estimate from a file."""
    request = settings.to_camera_request()
    if selection.origin == "estimate":
        return request
    name, data = export_command_camera(selection).files[0]
    known = camera_files.parse_camera(data, name, camera_files.Hints())
    return replace(request, known=known, squeeze=None, region=None, digital_lens="auto")


def _count_packets(clip: Clip) -> int:
    with open_container(clip.path) as container:
        return sum(packet.size > 0 for packet in container.demux(select_video_stream(container)))


def _read_frame(clip: Clip, timestamp_s: float) -> av.VideoFrame:
    """Return the frame of `clip` that is shown at `timestamp_s`, or else its first or last frame."""
    # In a container without an index, a seek lands after the keyframe that is needed.
    for seek_s in (timestamp_s, timestamp_s - KEYFRAME_INTERVAL_S, -math.inf):
        with open_container(clip.path) as container:
            stream, frame = select_video_stream(container), None
            if is_seeking := seek_s > clip.start_s and not is_elementary(container):
                container.seek(int(seek_s / get_time_base_s(stream)), stream=stream)
            for index, frame in enumerate(decode_frames(container, clip, container.demux(stream))):
                if get_end_s(frame) > timestamp_s + _TIME_TOLERANCE_S:
                    is_late = index == 0 and get_timestamp_s(frame) > timestamp_s + _TIME_TOLERANCE_S
                    frame = None if is_late and is_seeking else frame
                    break
            if frame:
                return frame
    raise UnbendError("contains no decodable frame")
