"""`unbend fix`."""

import argparse
from dataclasses import replace

from unbend.batch.names import UNBENT
from unbend.cli import options
from unbend.cli.startup import enable_parallel_compilation, load_libraries
from unbend.errors import UnbendError
from unbend.options import (
    BorderOptions,
    CalibrationOptions,
    CodecOptions,
    FixClipOptions,
    FixOptions,
    FramingOptions,
    KnownCameraOptions,
    LabelOptions,
    StabilizationOptions,
)


def register_command(commands: options.Commands) -> None:
    parser = options.add_command(commands, "fix", "straighten photos and clips, and fill their borders")
    options.add_output_options(parser, UNBENT)
    parser.add_argument("--json", action="store_true", help="print one JSON object per output, with its output_camera")
    options.add_options(parser.add_argument_group("framing"), FramingOptions)
    options.add_fill_options(parser, BorderOptions)
    lens = parser.add_argument_group("lens")
    options.add_options(lens, KnownCameraOptions)
    options.add_shared_flag(lens)
    options.add_options(lens, CalibrationOptions)
    options.add_camera_hints(parser)
    labels = parser.add_argument_group("labelled datasets")
    options.add_options(labels, LabelOptions)
    labels.add_argument(
        "--fill", dest="requests_fill", action="store_true", help="fill the border of labelled images too"
    )
    clips = parser.add_argument_group("clips")
    options.add_options(clips, StabilizationOptions)
    options.add_options(clips, CodecOptions)
    parser.set_defaults(run_command=run_command)


def run_command(arguments: argparse.Namespace) -> int:
    if arguments.labels or arguments.masks:
        load_libraries(arguments.weights, needs_calibration=arguments.camera is None, needs_fill=False)
        from unbend.cli.labelled import fix_labelled_images

        return fix_labelled_images(arguments)
    needs_fill = arguments.fill and arguments.frame != "crop" and arguments.interpolation != "nearest"
    needs_calibration = arguments.camera is None
    load_libraries(arguments.weights, needs_calibration=needs_calibration, needs_fill=needs_fill, job=arguments)
    if needs_calibration:
        enable_parallel_compilation(with_fill=needs_fill)
    from unbend.batch.identity import JobIdentity, encode_job
    from unbend.batch.inputs import Input, find_inputs_to_edit
    from unbend.batch.job import Job
    from unbend.batch.legacy_receipts import encode_legacy_fix
    from unbend.batch.outputs import OutputPaths
    from unbend.batch.tasks import FixPhoto, load_models, validate_generator
    from unbend.camera import Camera
    from unbend.camera_files import CameraFile
    from unbend.cli.batch import open_worker_pool, run_batch
    from unbend.cli.reporting import FixReporter
    from unbend.cli.shared import complete_shared_camera, estimate_shared
    from unbend.filling import Filling
    from unbend.media import read_header
    from unbend.media.clips import is_clip
    from unbend.media.clips.decoding import Decoding, parse_frame_rate
    from unbend.media.clips.encoding import Encoding
    from unbend.pipeline import CameraRequest
    from unbend.rectify.view_list import list_framings
    from unbend.video.stabilization.strength import validate_strength

    values = vars(arguments)
    framings, filling = list_framings(values), Filling.from_options(values)
    framing, views = framings[0], framings if len(framings) > 1 else ()
    request = CameraRequest.from_options(values)
    camera = request.known
    if camera is None:
        load_models(arguments.weights)
    validate_generator(filling)
    dependencies = [camera.path if isinstance(camera, CameraFile) else None, arguments.weights, filling.weights]
    inputs = find_inputs_to_edit(arguments.inputs, arguments.output, UNBENT)
    encoding = Encoding(arguments.codec, arguments.quality)
    decoding = Decoding(parse_frame_rate(arguments.frame_rate), arguments.salvage)
    if (encoding, decoding) != (Encoding(), Decoding()) and not any(is_clip(item.path) for item in inputs):
        raise UnbendError("--codec, --quality, --frame-rate and --salvage are for clips, and no input is a clip")
    stabilize = validate_strength(arguments.stabilize)
    if stabilize and not any(is_clip(item.path) for item in inputs):
        raise UnbendError("--stabilize is for clips, and no input is a clip")
    outputs = OutputPaths(arguments.output, arguments.inputs, inputs, dependencies)
    needs_alpha = not arguments.fill and framing.allows_border

    def plan_job(item: Input) -> Job:
        # An input that no single lens describes is resolved again individually, which exempts it.
        known = shared[item].camera if item in shared and not shared[item].camera.reason else run_camera
        is_video = is_clip(item.path)
        identity = JobIdentity(
            encode_job(
                "fix", FixClipOptions if is_video else FixOptions, values, known if isinstance(known, Camera) else None
            ),
            encode_legacy_fix(values, known, is_clip=is_video),
        )
        task = FixPhoto(replace(request, known=known), framing, filling if arguments.fill else None)
        job = replace(build_job(item, task, is_video), reruns_when_complete=arguments.json)
        return replace(job, pixel_count=round(job.pixel_count * request.stretch_factor), identity=identity)

    def build_job(item: Input, task: FixPhoto, is_video: bool) -> Job:
        if is_video:
            from unbend.batch.clips import FixClip, build_clip_fix_job

            return build_clip_fix_job(
                item,
                FixClip(task, encoding, decoding, stabilize=stabilize, views=views),
                outputs,
                UNBENT,
                with_mask=arguments.save_mask,
            )
        if views:
            from unbend.batch.views import FixPhotoViews, build_photo_views_job

            return build_photo_views_job(
                item, FixPhotoViews(task, views), outputs, needs_alpha=needs_alpha, with_mask=arguments.save_mask
            )
        header = read_header(item.path)
        suffix = header.select_output_suffix(item.path, needs_alpha=needs_alpha)
        paths = outputs.reserve_photo_paths(
            item, UNBENT, suffix, with_mask=arguments.save_mask, source_format=header.format
        )
        copy_paths = outputs.reserve_copy_paths(item, UNBENT, header.get_copy_suffix(item.path), paths)
        task = replace(task, copy_suffix=copy_paths[0].suffix if copy_paths else None)
        return Job(task, paths, framing.estimate_max_pixel_count(header.width, header.height), copy_outputs=copy_paths)

    reporter = FixReporter(arguments.json, suggests_shared=not (camera or arguments.shared))
    with open_worker_pool(arguments) as pool:
        shared = estimate_shared(inputs, request, pool) if arguments.shared and not camera else {}
        run_camera = complete_shared_camera(inputs, camera, pool) if arguments.shared and camera else camera
        status = run_batch(arguments, inputs, plan_job, pool, reporter.format_outcome, dependencies=dependencies)
    reporter.print_hint()
    return status
