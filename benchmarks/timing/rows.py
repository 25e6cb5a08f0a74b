"""The comparisons. Each function in `ROWS` yields lines of a Markdown table."""

import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from timing.measure import LONG_RUN_S, Cost, measure_median_cost, run_process

TABLE_HEADER = "| Work | Size | Through | unbend | Beside | Its cost | Times as fast |\n|---|---|---|---|---|---|---|"
SMALL_MP, TYPICAL_MP, HUGE_MP = 0.3, 12, 120
DIRECTORY_PHOTO_COUNT, DIRECTORY_MP = 200, 2
PATCHMATCH_MP = 0.8  # Past this it takes minutes.
FRAME_COUNT, SHORT_FRAME_COUNT = 240, 60
UNBEND = (sys.executable, "-m", "unbend")
V360 = "ffmpeg's `v360`"
WORKER = (sys.executable, "-m", "timing.worker")


@dataclass(frozen=True)
class BenchmarkInputs:
    """Creates the directory of inputs for each size on first use."""

    source: Path
    directory: Path
    sizes_mp: list[float]

    def get_photo_directory(self, megapixels: float) -> Path:
        return self._get_directory(f"{megapixels:g}-mp", "inputs.write_photo_inputs", self.source, megapixels)

    def get_clip_directory(self, width: int, frame_count: int) -> Path:
        return self._get_directory(f"{width}-{frame_count}", "inputs.write_clip_inputs", width, frame_count)

    def get_views_directory(self, frame_count: int) -> Path:
        return self._get_directory(f"views-{frame_count}", "views.write_inputs", frame_count)

    def _get_directory(self, name: str, function: str, *arguments: object) -> Path:
        if not (directory := self.directory / name).exists():
            directory.mkdir()
            run_process(*WORKER, "once", function, directory, *arguments)
        return directory


def time_fix(inputs: BenchmarkInputs) -> Iterator[str]:
    for size in inputs.sizes_mp:
        directory, min_run_count = inputs.get_photo_directory(size), 3 if size == TYPICAL_MP else 1
        script_cost, call_cost = _measure_baseline("baselines.prepare_fix", directory, min_run_count)
        baseline = "OpenCV, given the lens", script_cost
        cost = _measure_process(*_build_command("fix", directory), min_run_count=min_run_count)
        yield _format_line("Fix", size, "Command", cost, *baseline)
        if size == TYPICAL_MP:
            total_cost = _measure_process(
                *_build_command("fix", directory), "--frame", "whole", min_run_count=min_run_count
            )
            yield _format_line("Fix, `--frame whole`", size, "Command", total_cost, *baseline)
        yield _format_line(
            "Fix", size, "Python", _measure_warm_call("workloads.prepare_fix", directory), baseline[0], call_cost
        )


def time_directory(inputs: BenchmarkInputs, photo_count: int = DIRECTORY_PHOTO_COUNT) -> Iterator[str]:
    directory = inputs.get_photo_directory(DIRECTORY_MP)
    run_process(*WORKER, "once", "inputs.write_photo_series", directory, inputs.source, photo_count)
    command = (*UNBEND, "fix", directory / "series", "-o", directory / "fixed")
    cost = run_process(*command, XDG_CACHE_HOME=str(directory / "receipts"))[0]
    baseline = _run_worker("once", "baselines.prepare_directory", directory)[0]
    size = f"{photo_count} of {DIRECTORY_MP} MP"
    yield _format_line("Fix, a directory", size, "Command", cost, "OpenCV, given the lens, on two processes", baseline)


def time_defringing(inputs: BenchmarkInputs) -> Iterator[str]:
    directory = inputs.get_photo_directory(TYPICAL_MP)
    run_process(*WORKER, "once", "fringes.write_fringed_photo", directory)
    for label, name in ("Fix, a clean photo", "bent.jpg"), ("Fix, with colour fringes", "fringed.jpg"):
        command = (*UNBEND, "fix", directory / name, "-o", directory / "out.jpg", "--overwrite")
        cost, baseline = (_measure_process(*command, *flags, min_run_count=5) for flags in ((), ("--no-defringe",)))
        yield _format_line(label, TYPICAL_MP, "Command", cost, "`--no-defringe`", baseline)


def time_calibration(inputs: BenchmarkInputs) -> Iterator[str]:
    small_directory = inputs.get_photo_directory(SMALL_MP)  # The network's input has one size, whatever the photo's.
    script_cost, forward_cost = _measure_baseline("baselines.prepare_densenet", small_directory)
    for size in inputs.sizes_mp:
        directory = inputs.get_photo_directory(size)
        command_cost = _measure_process(*UNBEND, "calibrate", directory / "bent.jpg")
        yield _format_line("Calibrate", size, "Command", command_cost, "DenseNet-161", script_cost)
        call_cost = _measure_warm_call("workloads.prepare_calibration", directory)
        yield _format_line("Calibrate", size, "Python", call_cost, "DenseNet-161", forward_cost)


def time_warp(inputs: BenchmarkInputs) -> Iterator[str]:
    for size in inputs.sizes_mp:
        directory = inputs.get_photo_directory(size)
        command = _build_command("fix", directory) + _build_camera_flags(directory, "crop")
        yield from _compare_cli_and_api(
            "Map and warp", size, directory, command, "workloads.prepare_warp", "OpenCV", "baselines.prepare_warp"
        )


def time_fill(inputs: BenchmarkInputs) -> Iterator[str]:
    for size in sorted({PATCHMATCH_MP, *inputs.sizes_mp}):
        directory = inputs.get_photo_directory(size)
        baseline = (
            ("PyPatchMatch", "baselines.prepare_patchmatch")
            if size <= PATCHMATCH_MP
            else ("Telea", "baselines.prepare_telea")
        )
        command = (*_build_command("fill", directory), "--mask", directory / "mask.png")
        yield from _compare_cli_and_api("Fill", size, directory, command, "workloads.prepare_fill", *baseline)


def time_video(inputs: BenchmarkInputs) -> Iterator[str]:
    directory, size = inputs.get_clip_directory(1920, FRAME_COUNT), f"{FRAME_COUNT} frames of 1080p"
    for label, workload, output_options in (
        ("Video: decode and warp", "workloads.prepare_video", ()),
        ("`Corrector`: decode, convert to RGB and warp", "workloads.prepare_corrector", ("-pix_fmt", "rgb24")),
    ):
        baseline = _measure_process(*_build_v360_command(directory), *output_options, "-f", "null", "-")
        yield _format_line(label, size, "Python", _measure_warm_call(workload, directory), V360, baseline)
    command, baseline = _build_command("fix", directory, ".mp4"), _measure_v360_encoding(directory)
    for label, flags in (
        ("Video: also encode", _build_camera_flags(directory, "crop")),
        ("Video: also fill and encode", _build_camera_flags(directory, "whole")),
        ("Video: calibrate, warp and encode", ()),
    ):
        yield _format_line(label, size, "Command", _measure_process(*command, *flags), V360, baseline)
    cost, baseline = (
        _measure_pipeline(directory / "bent.mp4", *filter_command)
        for filter_command in (
            (*UNBEND, "fix", "-", *_build_camera_flags(directory, "crop")),
            (*_build_v360_command(directory, "-"), "-f", "yuv4mpegpipe", "-"),
        )
    )
    yield _format_line("Video: YUV4MPEG2 through pipes", size, "Command", cost, V360, baseline)


def time_4k_video(inputs: BenchmarkInputs) -> Iterator[str]:
    directory, size = inputs.get_clip_directory(3840, FRAME_COUNT // 2), f"{FRAME_COUNT // 2} frames of 2160p"
    cost = _measure_process(*_build_command("fix", directory, ".mp4"), *_build_camera_flags(directory, "crop"))
    yield _format_line("Video: warp and encode", size, "Command", cost, V360, _measure_v360_encoding(directory))


def time_views(inputs: BenchmarkInputs) -> Iterator[str]:
    directory, size = inputs.get_views_directory(FRAME_COUNT), f"{FRAME_COUNT} frames of 1080p"
    labels = {
        "strip": "Ceiling strip",
        "aimed": "Aimed view",
        "sphere": "Aimed view of 360° video",
        "stitch": "Dual fisheye stitch",
    }
    for name, label in labels.items():
        unbend_cost = _run_worker("warm", "views.prepare_case", directory, name)[1]
        arguments = (directory / f"{name}.txt").read_text().splitlines()
        baseline = _measure_process("ffmpeg", "-v", "error", *arguments, "-f", "null", "-")
        yield _format_line(f"{label}: decode and warp", size, "Python", unbend_cost, V360, baseline)


def time_stabilization(inputs: BenchmarkInputs, width: int = 1920, frame_count: int = FRAME_COUNT) -> Iterator[str]:
    directory = inputs.get_clip_directory(width, frame_count)
    run_process(*WORKER, "once", "inputs.write_handheld_clip", directory, frame_count)
    source, v360 = directory / "handheld.mp4", (directory / "warp.txt").read_text().split()[1]
    command = (*UNBEND, "fix", source, "-o", directory / "out.mp4", "--overwrite", "--stabilize")
    cost = _measure_process(*command, *_build_camera_flags(directory, "crop"))
    ffmpeg, transforms_path = ("ffmpeg", "-v", "error", "-y", "-i", source, "-vf"), directory / "transforms.trf"
    detection = _measure_process(*ffmpeg, f"{v360},vidstabdetect=result={transforms_path}", "-f", "null", "-")
    encoding = (*(directory / "encode.txt").read_text().split(), directory / "out.mp4")
    transformation = _measure_process(*ffmpeg, f"{v360},vidstabtransform=input={transforms_path}", *encoding)
    baseline = Cost(
        detection.wall_s + transformation.wall_s,
        detection.cpu_s + transformation.cpu_s,
        max(detection.peak_mb, transformation.peak_mb),
    )
    size = f"{frame_count} frames of {width * 9 // 16}p"
    yield _format_line("Video: stabilise and encode", size, "Command", cost, "`v360`, then vidstab", baseline)


def time_startup(inputs: BenchmarkInputs) -> Iterator[str]:
    help_cost, python_cost = _measure_process(*UNBEND, "--help"), _measure_process(sys.executable, "-c", "")
    yield _format_line("`--help`", "", "Command", help_cost, "Python", python_cost)
    command = _build_command("fix", inputs.get_photo_directory(SMALL_MP))
    first_cost = run_process(*command, NUMBA_CACHE_DIR=str(inputs.directory / "empty-kernel-cache"))[0]
    yield _format_line(
        "Fix, the first time", SMALL_MP, "Command", first_cost, "A later time", _measure_process(*command)
    )


def time_scaling(inputs: BenchmarkInputs) -> Iterator[str]:
    huge_cost, typical_cost = (
        _measure_process(*_build_command("fix", inputs.get_photo_directory(size))) for size in (HUGE_MP, TYPICAL_MP)
    )
    yield _format_line("Fix", HUGE_MP, "Command", huge_cost, f"Itself at {TYPICAL_MP} MP", typical_cost)
    for frame in ("crop", "whole"):
        directories = (
            inputs.get_clip_directory(640, frame_count) for frame_count in (10 * SHORT_FRAME_COUNT, SHORT_FRAME_COUNT)
        )
        long_cost, short_cost = (
            run_process(*_build_command("fix", directory, ".mp4"), *_build_camera_flags(directory, frame))[0]
            for directory in directories
        )
        size = f"{10 * SHORT_FRAME_COUNT} frames of 360p"
        yield _format_line(
            f"Video, `--frame {frame}`", size, "Command", long_cost, f"Itself on {SHORT_FRAME_COUNT}", short_cost
        )


ROWS = {
    "fix": time_fix,
    "directory": time_directory,
    "fringes": time_defringing,
    "calibrate": time_calibration,
    "warp": time_warp,
    "fill": time_fill,
    "video": time_video,
    "video4k": time_4k_video,
    "views": time_views,
    "stabilize": time_stabilization,
    "start": time_startup,
    "scale": time_scaling,
}


def compile_kernels(inputs: BenchmarkInputs, rows: list[str]) -> None:
    run_process(*_build_command("fix", inputs.get_photo_directory(SMALL_MP)))
    if {"video", "video4k", "stabilize", "scale"} & set(rows):
        directory = inputs.get_clip_directory(640, SHORT_FRAME_COUNT)
        run_process(*_build_command("fix", directory, ".mp4"), *_build_camera_flags(directory, "whole"))


def _build_command(subcommand: str, directory: Path, suffix: str = ".jpg") -> tuple[object, ...]:
    return *UNBEND, subcommand, directory / f"bent{suffix}", "-o", directory / f"out{suffix}", "--overwrite"


def _build_camera_flags(directory: Path, frame: str) -> tuple[object, ...]:
    return "--camera", directory / "camera.json", "--frame", frame


def _measure_process(*command: object, min_run_count: int = 1) -> Cost:
    return measure_median_cost(lambda: run_process(*command)[0], min_run_count)


def _build_v360_command(directory: Path, source: str | None = None) -> tuple[object, ...]:
    filter_options = (directory / "warp.txt").read_text().split()
    return "ffmpeg", "-v", "error", "-y", "-i", source or directory / "bent.mp4", *filter_options


def _measure_v360_encoding(directory: Path) -> Cost:
    encoder_options = (directory / "encode.txt").read_text().split()
    return _measure_process(*_build_v360_command(directory), *encoder_options, directory / "out.mp4")


def _measure_pipeline(source: Path, *filter_command: object) -> Cost:
    """Return the cost of decoding `source` with ffmpeg and piping its frames through `filter_command`."""
    decoder_command = "ffmpeg", "-nostdin", "-v", "error", "-i", source, "-f", "yuv4mpegpipe", "-"
    stages = (shlex.join(map(str, command)) for command in (decoder_command, filter_command))
    return _measure_process("bash", "-o", "pipefail", "-c", f"{' | '.join(stages)} | cat > /dev/null")


def _measure_warm_call(function: str, directory: Path) -> Cost:
    return _run_worker("warm", function, directory)[1]


def _measure_baseline(function: str, directory: Path, min_run_count: int = 1) -> tuple[Cost, Cost]:
    """Return the cost as a script and as a warm call. A long run needs no warm-up, so one process gives both."""
    call_costs = []

    def measure_run() -> Cost:
        script_cost, call_cost = _run_worker("once", function, directory)
        call_costs.append(call_cost)
        return script_cost

    script_cost = measure_median_cost(measure_run, min_run_count)
    is_long = min(call_costs).cpu_s > LONG_RUN_S
    return script_cost, min(call_costs) if is_long else _measure_warm_call(function, directory)


def _run_worker(mode: str, function: str, directory: Path, *arguments: object) -> tuple[Cost, Cost]:
    """Return the cost of the whole worker process, and of the workload inside it."""
    total_cost, stdout = run_process(*WORKER, mode, function, directory, *arguments)
    return total_cost, Cost(*map(float, stdout.split()[-2:]), total_cost.peak_mb)


def _compare_cli_and_api(
    label: str,
    size: float,
    directory: Path,
    command: tuple[object, ...],
    workload: str,
    baseline_name: str,
    baseline: str,
) -> Iterator[str]:
    script_cost, call_cost = _measure_baseline(baseline, directory)
    yield _format_line(label, size, "Command", _measure_process(*command), baseline_name, script_cost)
    yield _format_line(label, size, "Python", _measure_warm_call(workload, directory), baseline_name, call_cost)


def _format_line(
    label: str, size: float | str, interface: str, unbend_cost: Cost, baseline_name: str, baseline: Cost
) -> str:
    size = size if isinstance(size, str) else f"{size:g} MP"
    costs = [f"{cost.wall_s:.3g} s ({cost.cpu_s:.3g}), {cost.peak_mb:.0f} MB" for cost in (unbend_cost, baseline)]
    speedup = baseline.wall_s / unbend_cost.wall_s
    return f"| {label} | {size} | {interface} | {costs[0]} | {baseline_name} | {costs[1]} | {speedup:.2f} |"
