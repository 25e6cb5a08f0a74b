"""The tasks and jobs for clips. Imported only when an input is a clip, because it imports PyAV."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from unbend.batch.inputs import Input
from unbend.batch.job import Job
from unbend.batch.outputs import OutputPaths
from unbend.batch.reports import FixReport
from unbend.batch.tasks import FixPhoto
from unbend.calibration import Estimate, draw_overlay
from unbend.camera import Camera
from unbend.camera_files import CameraFile
from unbend.errors import UnbendError
from unbend.media import Photo, write_photo
from unbend.media.clips.clip import Clip, read_clip
from unbend.media.clips.copying import get_copy_suffix
from unbend.media.clips.decoding import Decoding
from unbend.media.clips.encoding import Encoding
from unbend.media.clips.remux import select_output_suffix
from unbend.pipeline.camera import ResolvedCamera, calibrate_media, complete_camera
from unbend.pipeline.request import CameraRequest
from unbend.rectify import Framing
from unbend.runtime.progress import Progress
from unbend.video.calibration import sample_informative_frames
from unbend.video.estimate import ClipEstimate

# The codecs buffer dozens of compact frames, which together use the memory of a photo of this many frames.
BUFFERED_FRAME_COUNT = 4


@dataclass(frozen=True)
class FixClip:
    """The task of `fix` for a clip. Without outputs it only reports.

    `photo_task` holds the options shared with photos. If `copy_suffix` is set, an unchanged clip is copied with that
    suffix instead of the output's. Several `views` replace the framing of `photo_task`, each with an output.
    """

    photo_task: FixPhoto
    encoding: Encoding
    decoding: Decoding
    copy_suffix: str | None = None
    stabilize: float = 0.0
    views: tuple[Framing, ...] = ()

    def __call__(self, source: Path, outputs: Sequence[Path], progress: Progress) -> FixReport | tuple[FixReport, ...]:
        from unbend.pipeline.clip import fix_clip_views  # Deferred, so that `calibrate` does not import numba.

        clip, photo_task = read_clip(source, self.decoding), self.photo_task
        framings = self.views or (photo_task.framing,)
        results = fix_clip_views(
            clip,
            outputs or [source.with_suffix(select_output_suffix(clip, self.encoding))] * len(framings),
            photo_task.request,
            framings,
            photo_task.filling,
            self.encoding,
            decoding=self.decoding,
            stabilize=self.stabilize,
            copy_suffix=self.copy_suffix,
            overwrite=True,
            is_dry_run=not outputs,
            progress=progress,
        )
        reports = tuple(
            FixReport("; ".join([result.describe(), *result.camera_notes]), result.camera, result.output_camera)
            for result in results
        )
        return reports if self.views else reports[0]


@dataclass(frozen=True)
class CompleteClipCamera:
    """The equivalent of `CompletePhotoCamera` for a clip."""

    known: Camera | CameraFile

    def __call__(self, source: Path, outputs: Sequence[Path], progress: Progress) -> ResolvedCamera:
        return complete_camera(read_clip(source), self.known)


@dataclass(frozen=True)
class CalibrateClip:
    """The equivalent of `CalibratePhoto` for a clip. The overlay uses the frame whose horizon is reported."""

    request: CameraRequest
    known: Estimate | None = None

    def __call__(self, source: Path, outputs: Sequence[Path], progress: Progress) -> Estimate:
        clip = read_clip(source)
        estimate = self.known or calibrate_media(clip, self.request, progress)
        assert isinstance(estimate, ClipEstimate)
        for path in outputs:
            progress("writing", 0.0)
            _, image = next(islice(sample_informative_frames(clip), estimate.index, None))
            write_photo(Photo(draw_overlay(image, estimate)), path, overwrite=True)
        return estimate


def build_clip_fix_job(item: Input, task: FixClip, outputs: OutputPaths, tag: str, *, with_mask: bool) -> Job:
    """Reserve the output paths of the clip `item` and return its job. `tag` is the TAG of NAME.TAG.EXT."""
    if with_mask:
        raise UnbendError("--save-mask is for photos; --no-fill shows a clip's border in black")
    clip = read_clip(item.path, task.decoding)
    suffix = select_output_suffix(clip, task.encoding)
    paths = tuple(outputs.reserve_path(item, tag, suffix, view=view) for view in task.views or [None])
    copy_suffix = None if task.views else get_copy_suffix(clip, task.encoding, paths[0].suffix)
    copy_paths = outputs.reserve_copy_paths(item, tag, copy_suffix, paths) if copy_suffix else ()
    task = replace(task, copy_suffix=copy_suffix if copy_paths else None)
    return Job(
        task,
        paths,
        len(paths) * BUFFERED_FRAME_COUNT * task.photo_task.framing.estimate_max_pixel_count(*clip.layout.size),
        copy_outputs=copy_paths,
    )


def build_clip_calibration_job(
    item: Input, task: CalibrateClip | CompleteClipCamera, overlay_paths: tuple[Path, ...]
) -> Job:
    """Return the job that runs `task` on the clip `item` and writes `overlay_paths`, which may be empty."""
    return Job(task, overlay_paths, _count_frame_pixels(read_clip(item.path)), reruns_when_complete=True)


def _count_frame_pixels(clip: Clip) -> int:
    return clip.layout.width * clip.layout.height
