"""`unbend calibrate`."""

import argparse
import json
from dataclasses import replace
from typing import TYPE_CHECKING

from unbend.batch.names import OVERLAY
from unbend.cli import options
from unbend.cli.console import print_error
from unbend.cli.startup import load_libraries
from unbend.errors import UnbendError
from unbend.options import CalibrationOptions, CameraHintOptions, FixOptions, ViewOptions, select_values

if TYPE_CHECKING:
    from unbend.camera import Camera

_VERDICT_DESCRIPTIONS = {
    "bent": "the lens bends lines",
    "straight": "the lens is straight",
    "unsure": "too little evidence of a bend, so the lens is taken to be straight",
}


def register_command(commands: options.Commands) -> None:
    parser = options.add_command(commands, "calibrate", "report the camera that took each photo or clip")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line, which `fix --camera` reads")
    parser.add_argument("--overlay", metavar="PATH", help="draw the horizon and the lines used, to a file or directory")
    options.add_export_format(parser, "--export")
    parser.add_argument(
        "-o", "--output", metavar="PATH", help="the export's file or directory (default: beside the photo)"
    )
    options.add_options(parser, CameraHintOptions, only=["crop_factor"])
    options.add_overwrite_flag(parser)
    options.add_shared_flag(parser)
    options.add_options(parser, CalibrationOptions)
    options.add_options(parser.add_argument_group("framing, for --export stmap and ffmpeg"), ViewOptions)
    parser.set_defaults(run_command=run_command)


def run_command(arguments: argparse.Namespace) -> int:
    load_libraries(arguments.weights, needs_calibration=True, needs_fill=False, job=arguments)
    from unbend.batch.exporting import ExportCamera, ExportPaths, ExportSummary
    from unbend.batch.identity import JobIdentity, encode_job
    from unbend.batch.inputs import Input, find_inputs, is_batch
    from unbend.batch.job import Job
    from unbend.batch.legacy_receipts import encode_legacy_calibrate
    from unbend.batch.outputs import OutputPaths
    from unbend.batch.runner import Outcome
    from unbend.batch.tasks import load_models
    from unbend.camera import camera_to_json
    from unbend.camera_files.exporting import validate_target
    from unbend.cli.batch import open_worker_pool, run_batch
    from unbend.cli.shared import build_calibration_job, estimate_shared
    from unbend.media.clips import is_clip
    from unbend.pipeline import CameraRequest
    from unbend.rectify import Framing

    values = vars(arguments)
    framing, request = Framing.from_options(values), CameraRequest(**select_values(CalibrationOptions, values))
    if arguments.export:
        validate_target(arguments.export, framing, arguments.crop_factor)
    elif arguments.output or arguments.crop_factor or framing != Framing():
        raise UnbendError("-o, --crop-factor and the framing options go with --export FORMAT")
    load_models(arguments.weights)
    inputs = find_inputs(arguments.inputs, arguments.overlay)
    outputs = OutputPaths(arguments.overlay, arguments.inputs, inputs, [arguments.weights])
    # With --shared the inputs give one camera, so -o may name one file.
    input_names = [] if arguments.shared else arguments.inputs
    exports = ExportPaths(arguments.output, input_names, inputs, [arguments.weights])

    def plan_job(item: Input) -> Job:
        overlay_paths = outputs.reserve_photo_paths(item, OVERLAY, ".jpg", always_tag=True) if arguments.overlay else ()
        job = build_calibration_job(item, request, shared.get(item), overlay_paths)
        export = arguments.export if item == next(iter(shared), item) else None
        shared_camera = shared[item].camera if item in shared else None
        text = encode_job(
            "calibrate", FixOptions if export else CalibrationOptions, values, shared_camera, export=export
        )
        job = replace(
            job, identity=JobIdentity(text, encode_legacy_calibrate(values, export, is_clip=is_clip(item.path)))
        )
        if not export:
            return job
        paths = exports.reserve_export_paths(item, arguments.export, is_single_camera=not is_batch(input_names))
        task = ExportCamera(job.task, arguments.export, framing, arguments.crop_factor, request.has_geometry)
        return replace(job, task=task, outputs=(*paths, *overlay_paths))

    def format_outcome(outcome: Outcome) -> list[str]:
        name, camera = outcome.item.name, outcome.result.camera
        is_export = isinstance(outcome.result, ExportSummary) and not outcome.was_skipped
        export_lines = [f"{name} -> {outcome.outputs[0]}: {outcome.result.description}"] if is_export else []
        for note in outcome.result.notes:
            print_error(f"{name}: {note}")
        if arguments.json:
            for line in export_lines:
                print_error(line)
            return [json.dumps({"file": name, **camera_to_json(camera)})]
        return [*format_camera(name, camera), *export_lines]

    with open_worker_pool(arguments) as pool:
        shared = estimate_shared(inputs, request, pool) if arguments.shared else {}
        return run_batch(arguments, inputs, plan_job, pool, format_outcome, dependencies=[arguments.weights])


def format_camera(name: str, camera: Camera) -> list[str]:
    """Return the lines of the human-readable report of `camera`, for the input `name`."""
    from unbend.camera.dual_fisheye import is_rig

    if is_rig(camera):
        return _format_rig(name, camera)

    def format_margin(field: str, unit: str = "°") -> str:
        return f" ± {getattr(camera.uncertainty, field):.1f}{unit}" if camera.uncertainty else ""

    lens = camera.remove_stretch().radial_lens
    rows = {
        "field of view": f"{camera.hfov_deg:.1f}° across, {camera.vfov_deg:.1f}°{format_margin('vfov_deg')} high, "
        f"{camera.dfov_deg:.1f}° corner to corner",
        "focal length": f"{camera.fx:.1f} px{format_margin('focal_pct', '%')}",
        "centre": f"({camera.cx:.1f}, {camera.cy:.1f}) in {camera.width}x{camera.height}",
        "lens": f"{lens.model} [{', '.join(f'{term:.4g}' for term in lens.dist)}]",
    }
    if frame := camera.stretched_frame:
        rows["digital lens"] = frame.stretch.mode
    if circle := camera.image_circle:
        radii = " by ".join(dict.fromkeys(f"{radius_px:.1f}" for radius_px in circle.radii_px))
        rows["image circle"] = f"radius {radii} px around ({circle.cx:.1f}, {circle.cy:.1f})"
    if bars := camera.bars:
        rows["bars"] = (
            f"{bars.left_px:g} px left, {bars.top_px:g} top, {bars.right_px:g} right, {bars.bottom_px:g} bottom"
        )
    if camera.up:
        rows["roll"] = f"{camera.roll_deg:+z.1f}°{format_margin('roll_deg')}"
        rows["pitch"] = f"{camera.pitch_deg:+z.1f}°{format_margin('pitch_deg')} (positive looks up)"
    if camera.uncertainty:
        rows["bend left"] = f"within {camera.uncertainty.bend_px:.1f} px in 1,000 (all margins are 90% intervals)"
    if camera.reason:
        return [f"{name}: {camera.reason}, so no one lens describes it"]
    return [
        f"{name}: {_VERDICT_DESCRIPTIONS[camera.verdict or 'bent']}",
        *(f"  {label:<15}{text}" for label, text in rows.items()),
    ]


def _format_rig(name: str, camera: Camera) -> list[str]:
    from unbend.camera.dual_fisheye import get_rig

    rig = get_rig(camera)
    rows = {
        f"{side} lens": f"{max(member.hfov_deg, member.vfov_deg):.1f}°, focal length {member.fx:.1f} px, "
        f"centre ({member.cx:.1f}, {member.cy:.1f}), [{', '.join(f'{term:.4g}' for term in member.radial_lens.dist)}]"
        for side, member in zip(("front", "back"), rig.cameras, strict=True)
    }
    rows["misalignment"] = f"{rig.misalignment_deg:.2f}° between the lenses' axes"
    rows["roll"], rows["pitch"] = f"{camera.roll_deg:+z.1f}°", f"{camera.pitch_deg:+z.1f}° (positive looks up)"
    return [f"{name}: a dual fisheye", *(f"  {label:<15}{text}" for label, text in rows.items())]
