"""`--shared`: a first pass over the inputs that estimates one camera for all of them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from unbend.batch.inputs import Input
from unbend.batch.job import Job
from unbend.batch.runner import BatchRunner, Outcome
from unbend.batch.tasks import CalibratePhoto, CompletePhotoCamera
from unbend.batch.workers import WorkerPool
from unbend.calibration import Estimate
from unbend.camera import Camera
from unbend.camera.surround import describe_surround, select_median_area
from unbend.camera_files import CameraFile
from unbend.cli.console import print_error
from unbend.cli.progress import open_progress_bar
from unbend.media import read_header
from unbend.media.clips import is_clip
from unbend.pipeline.camera import pool_estimates
from unbend.pipeline.request import CameraRequest


def build_calibration_job(
    item: Input, request: CameraRequest, known: Estimate | None = None, overlay_paths: tuple[Path, ...] = ()
) -> Job:
    """Return the job that calibrates `item`, unless its estimate is `known`, and writes `overlay_paths`."""
    if is_clip(item.path):
        from unbend.batch import clips

        return clips.build_clip_calibration_job(item, clips.CalibrateClip(request, known), overlay_paths)
    header = read_header(item.path)
    return Job(CalibratePhoto(request, known), overlay_paths, header.width * header.height, reruns_when_complete=True)


def estimate_shared(inputs: Sequence[Input], request: CameraRequest, pool: WorkerPool) -> dict[Input, Estimate]:
    """Return an estimate for each readable input. An outlier is reported, keeps its own estimate and sorts last."""
    individual = collect_results(inputs, lambda item: build_calibration_job(item, request), pool)
    with open_progress_bar(inputs, lambda outcome: None) as bar:
        bar.show_status("fitting one lens")
        pooled = dict(zip(individual, pool_estimates(list(individual.values())), strict=True))
    for item in (item for item, estimate in pooled.items() if estimate is None and not individual[item].camera.reason):
        print_error(f"{item.name}: from another camera, or cropped or rotated since; left out and calibrated alone")
    for item in filter(pooled.get, pooled):
        for note in individual[item].notes if is_clip(item.path) else ():
            print_error(f"{item.name}: {note}")
    if first := next(filter(None, pooled.values()), None):
        _report_surround(first.camera)
    return {item: pooled[item] or individual[item] for item in sorted(pooled, key=lambda item: pooled[item] is None)}


def complete_shared_camera(
    inputs: Sequence[Input], known: Camera | CameraFile, pool: WorkerPool
) -> Camera | CameraFile:
    """Return `known` with the median bars and image circle of the inputs, or unchanged if no input is readable."""

    def plan_job(item: Input) -> Job:
        if is_clip(item.path):
            from unbend.batch import clips

            return clips.build_clip_calibration_job(item, clips.CompleteClipCamera(known), ())
        header = read_header(item.path)
        return Job(CompletePhotoCamera(known), pixel_count=header.width * header.height)

    results = collect_results(inputs, plan_job, pool).values()
    if not results:
        return known
    for note in dict.fromkeys(note for result in results for note in result.notes):
        print_error(note)
    camera = select_median_area([result.camera for result in results])
    _report_surround(camera)
    return camera


def collect_results(inputs: Sequence[Input], plan_job: Callable[[Input], Job], pool: WorkerPool) -> dict[Input, Any]:
    """Run the job of each input, with a progress bar, and return the results of those that succeed."""
    results = {}

    def store_result(outcome: Outcome) -> None:
        if not outcome.failure:  # The second pass reports the same error in input order.
            results[outcome.item] = outcome.result

    with open_progress_bar(inputs, store_result) as bar:
        BatchRunner(pool, bar).run_jobs(inputs, plan_job)
    return results


def _report_surround(camera: Camera) -> None:
    if description := describe_surround(camera):
        print_error(f"at {camera.width}x{camera.height}, excluded from all inputs: {description}")
