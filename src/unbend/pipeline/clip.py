"""The steps that correct a clip: calibrate, track, frame, then warp and fill frame by frame."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import av

from unbend.camera import Camera
from unbend.camera_files import CameraFile
from unbend.filling import Filling
from unbend.media.clips.clip import Clip
from unbend.media.clips.codec_selection import select_codec
from unbend.media.clips.copying import can_copy_bitstream, copy_clip, is_source_format
from unbend.media.clips.damage import format_time
from unbend.media.clips.decoding import Decoding
from unbend.media.clips.encoding import Encoding
from unbend.media.clips.frames import get_planes
from unbend.media.clips.reading import salvage_clip
from unbend.media.clips.streams import OutputStream
from unbend.media.clips.writing import decode_once, open_rewriter
from unbend.media.exemptions import CORRECTED, Exemption
from unbend.media.files import check_not_input, check_target, get_file_identity
from unbend.pipeline.camera import check_surround, resolve_camera
from unbend.pipeline.clip_motion import PosePlan, analyze_motion, compute_progress
from unbend.pipeline.request import CameraRequest
from unbend.pipeline.result import describe_view
from unbend.rectify import Framing, View
from unbend.rectify.output_camera import compute_output_camera
from unbend.runtime.progress import Progress, ignore_progress
from unbend.video.frame_mapping import FrameMapping, choose_video_view, round_to_even_size
from unbend.video.renderer import create_renderer
from unbend.video.stabilization.report import Stabilization


@dataclass(frozen=True, eq=False)
class ClipResult:
    """The result of `fix_clip`. `notes` list the automatic choices and the source data that the output omits."""

    path: Path
    camera: Camera
    view: View = field(repr=False)
    frame_count: int
    is_filled: bool
    notes: tuple[str, ...]
    camera_notes: tuple[str, ...]  # What was fitted or assumed to read a camera file.
    exemption: Exemption | None = None
    output_camera: Camera | None = None  # Of a rectilinear output. It has no `rotation` if that varies by frame.
    stabilization: Stabilization | None = None

    def describe(self) -> str:
        """Return a one-line summary of the correction."""
        blank = "generated" if self.is_filled else "black"
        if self.exemption:
            parts = [self.exemption.describe(), *([] if self.view.is_identity else [self.view.describe(blank)])]
        else:
            parts = describe_view(self.camera, self.view, blank)
        if self.stabilization:
            parts = [*parts, self.stabilization.describe()]
        return "; ".join([*parts, f"{self.frame_count} frame{'s' * (self.frame_count != 1)}", *self.notes])


def is_single_pass(request: CameraRequest, framing: Framing, decoding: Decoding, stabilize: float) -> bool:
    """Return whether `fix_clip` decodes a clip only once with these options, so that it can read a stream."""
    camera = request.known
    if isinstance(camera, CameraFile):
        camera = camera.imported.camera if camera.imported else None
    tracks_horizon = framing.needs_up and not (camera and camera.up)
    return request.known is not None and not (decoding.salvage or stabilize or tracks_horizon)


def fix_clip(
    clip: Clip, output: Path, request: CameraRequest, framing: Framing, *arguments: Any, **options: Any
) -> ClipResult:
    """Return `fix_clip_views` for one `output` and its `framing`."""
    return fix_clip_views(clip, [output], request, [framing], *arguments, **options)[0]


def fix_clip_views(
    clip: Clip,
    outputs: Sequence[Path],
    request: CameraRequest,
    framings: Sequence[Framing],
    filling: Filling | None,
    encoding: Encoding,
    *,
    decoding: Decoding,
    stabilize: float = 0.0,
    copy_suffix: str | None = None,
    overwrite: bool = False,
    is_dry_run: bool = False,
    stream: OutputStream | None = None,
    progress: Progress = ignore_progress,
) -> list[ClipResult]:
    """Correct `clip`, which was read with `decoding`, or copy it if there is nothing to correct.

    One decode gives each of `outputs` in the corresponding one of `framings`, which differ only in their angles.
    `stabilize` is the strength of stabilisation, or 0 for none.
    A copy has `copy_suffix`, if that is set, in place of the suffix of its output.
    `progress` is called for every frame. If it raises, the work stops and leaves no file.
    With `is_dry_run`, it only chooses the view and writes nothing. With `stream`, the output is its `prefix_path`.
    """
    output, framing = outputs[0], framings[0]
    copy_path = output.with_suffix(copy_suffix or output.suffix)
    if not is_dry_run:
        for path in (*outputs, copy_path):
            check_not_input(path, [get_file_identity(clip.path)])
        for path in outputs:
            check_target(path, overwrite=overwrite)
    if decoding.salvage:
        clip = salvage_clip(clip)
    can_copy = can_copy_bitstream(clip, encoding) and is_source_format(clip, copy_path.suffix)
    if stream and not clip.stream and clip.container in ("mp4", "mov"):
        can_copy = False  # Its index may come last, where the reader of a pipe cannot use it. It is remuxed instead.
    if not can_copy:  # Refuse an unsupported suffix before calibrating.
        select_codec(clip, encoding, output.suffix, is_stream=bool(stream))
    resolved = resolve_camera(clip, request, framing, progress, is_stabilized=bool(stabilize))
    camera, exemption = resolved.camera, resolved.exemption
    framings = [resolved.adjust_framing(framing) for framing in framings]
    framing = framings[0]
    filling = filling if framing.allows_fill else None
    is_checked = not camera.is_straight and framing.interpolation != "nearest"
    camera_notes = resolved.notes + (check_surround(clip, resolved) if is_checked else ())
    if (framing.level or framing.upright) and clip.stream:
        camera_notes += ("a stream is levelled by the camera's fixed horizon; give a path to track the horizon",)
    motion = analyze_motion(clip, resolved, request, framing, stabilize, progress)
    camera = motion.camera
    views = [choose_video_view(camera, camera.area, framing) for framing in framings]
    view = views[0]
    start, is_unchanged = motion.progress_fraction, view.is_identity and not motion.has_poses

    def report_frame(frame: av.VideoFrame) -> None:
        progress("correcting", start + (1 - start) * compute_progress(frame, clip))

    if is_unchanged and can_copy:
        frame_count = (
            0 if is_dry_run else copy_clip(clip, copy_path, overwrite=overwrite, on_frame=report_frame, stream=stream)
        )
        output_camera = compute_output_camera(camera, view)
        result = ClipResult(
            copy_path,
            camera,
            view,
            frame_count,
            False,
            ("copied",),
            camera_notes,
            exemption,
            output_camera,
            motion.stabilization,
        )
        return [result]
    plans = [
        motion.plan_poses(FrameMapping(round_to_even_size(view, framing), clip.display), framing)
        for view, framing in zip(views, framings, strict=True)
    ]
    frame_count, rewriters, renderers = 0, [], []
    with ExitStack() as stack:
        for output, plan in () if is_dry_run else zip(outputs, plans, strict=True):
            mapping = FrameMapping(plan.view, clip.display)
            context = open_rewriter(
                clip,
                output,
                mapping.output.stored_size,
                encoding,
                overwrite=overwrite,
                is_unchanged=is_unchanged,
                is_generated=plan.has_border and filling is not None,
                is_corrected=exemption == CORRECTED or not view.reprojection.camera.is_straight,
                sphere_crop=plan.view.sphere_crop,
                stream=stream,
            )
            rewriters.append(stack.enter_context(context))
            renderers.append(
                create_renderer(mapping, clip.layout, rewriters[-1].layout, filling, has_border=plan.has_border)
            )
        for frame in () if is_dry_run else decode_once(rewriters):
            report_frame(frame)
            frame_count += 1
            for rewriter, renderer, plan in zip(rewriters, renderers, plans, strict=True):
                if not rewriter.is_copying:
                    rewriter.write(renderer.render(get_planes(frame), *next(plan.poses, (None, None))), frame)

    def build_result(index: int, plan: PosePlan) -> ClipResult:
        notes = [] if is_dry_run else [*_describe_decoding(clip, decoding), *rewriters[index].notes]
        if framing.frame == "auto" and not (
            is_dry_run or plan.has_border or plan.view.is_identity or framing.is_virtual
        ):
            notes.insert(0, "video is cropped by default; --frame whole keeps the scene and fills the border")
        return ClipResult(
            outputs[index],
            camera,
            plan.view,
            frame_count,
            filling is not None and not is_dry_run,
            tuple(notes),
            camera_notes,
            exemption,
            _compute_output_camera(clip, camera, plan.view, has_fixed_rotation=not motion.has_poses),
            plan.stabilization,
        )

    return [build_result(index, plan) for index, plan in enumerate(plans)]


def _compute_output_camera(clip: Clip, camera: Camera, view: View, *, has_fixed_rotation: bool) -> Camera | None:
    """Return the camera of the output's upright frames, which are stored in the orientation of those of `clip`."""
    if (output_camera := compute_output_camera(camera, view)) is None:
        return None
    output_camera = replace(output_camera, exif_orientation=clip.display.orientation if clip.display_matrix else None)
    return output_camera if has_fixed_rotation else replace(output_camera, rotation=None, up=None)


def _describe_decoding(clip: Clip, decoding: Decoding) -> Iterator[str]:
    if clip.intact_prefix:
        yield f"salvaged up to {format_time(clip.duration_s)}, where the source is {clip.intact_prefix.cause}"
    if clip.rate_origin == "assumed":
        yield f"the source states no frame rate, so {clip.frame_rate} frames/s is assumed (--frame-rate sets it)"
    elif decoding.frame_rate and clip.rate_origin == "timestamps":
        yield "--frame-rate ignored: the source has timestamps"
