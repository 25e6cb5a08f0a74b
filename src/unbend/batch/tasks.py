"""Each command's task for one photo. Paths are absolute, because cluster workers have other working directories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unbend import pipeline
from unbend.batch.names import build_mask_path
from unbend.batch.reports import FixReport
from unbend.calibration import Estimate, draw_overlay
from unbend.calibration.prior import load_network
from unbend.camera import Camera
from unbend.camera_files import CameraFile
from unbend.errors import prefix_errors
from unbend.filling import Filling
from unbend.media import Photo, read_photo, write_photo
from unbend.media.masks import binarize_mask
from unbend.media.samples import convert_to_rgb8
from unbend.media.writing import build_mask_photo
from unbend.pipeline.camera import ResolvedCamera, calibrate_media, complete_camera
from unbend.pipeline.request import CameraRequest
from unbend.pipeline.result import Result
from unbend.rectify import Framing
from unbend.runtime.networks import SHIPPED_CALIBRATOR
from unbend.runtime.progress import Progress


@dataclass(frozen=True)
class FixPhoto:
    """The task of `fix`. It writes the image and, given a second output, its mask, and returns a report.

    Without outputs it only reports. If `copy_suffix` is set, an unchanged photo is written with that suffix instead of
    the output's.
    """

    request: CameraRequest
    framing: Framing
    filling: Filling | None
    copy_suffix: str | None = None

    def __call__(self, source: Path, outputs: Sequence[Path], progress: Progress) -> FixReport:
        filling = self.filling if outputs else None
        result = pipeline.fix_photo(read_photo(source), self.request, self.framing, filling, progress)
        return self.write_result(result, outputs, progress)

    def write_result(self, result: Result, outputs: Sequence[Path], progress: Progress) -> FixReport:
        """Write `result` to `outputs`, which may be empty, and return its report."""
        description = _write_result(result, outputs, progress, self.copy_suffix) if outputs else result.describe()
        return FixReport("; ".join([description, *result.camera_notes]), result.camera, result.output_camera)


@dataclass(frozen=True)
class FillPhoto:
    """The task of `fill`. Its outputs are those of `FixPhoto`, and it returns a one-line summary."""

    mask: Path | None
    filling: Filling
    extend_pct: float
    copy_suffix: str | None = None

    def __call__(self, source: Path, outputs: Sequence[Path], progress: Progress) -> str:
        photo = read_photo(source)
        with prefix_errors(self.mask):
            fill_mask = binarize_mask(read_photo(self.mask), photo.width, photo.height) if self.mask else None
        progress("filling", 0.0)
        result = pipeline.fill_photo(photo, fill_mask, self.filling, self.extend_pct)
        return _write_result(result, outputs, progress, self.copy_suffix)


@dataclass(frozen=True)
class CalibratePhoto:
    """The task of `calibrate`. It returns the estimate, or `known` if set, and draws its overlay to each output."""

    request: CameraRequest
    known: Estimate | None = None

    def __call__(self, source: Path, outputs: Sequence[Path], progress: Progress) -> Estimate:
        if self.known and not outputs:
            return self.known
        photo = read_photo(source)
        estimate = self.known or calibrate_media(photo, self.request, progress)
        for path in outputs:
            progress("writing", 0.0)
            write_photo(Photo(draw_overlay(convert_to_rgb8(photo), estimate)), path, overwrite=True)
        return estimate


@dataclass(frozen=True)
class CompletePhotoCamera:
    """A task without outputs that returns `known` with the bars and image circle detected in the photo."""

    known: Camera | CameraFile

    def __call__(self, source: Path, outputs: Sequence[Path], progress: Progress) -> ResolvedCamera:
        return complete_camera(read_photo(source), self.known)


def load_models(weights: Path | None) -> None:
    """Load the calibration network before the jobs, so that threads share it and a bad file is reported once."""
    load_network(weights or SHIPPED_CALIBRATOR)


def validate_generator(filling: Filling) -> None:
    """Run `filling.weights`, if set, on a small image before the jobs, so that a bad file is reported once."""
    if filling.weights:
        replace(filling, method="generator").apply(np.zeros((8, 8, 3), np.uint8), np.eye(8, dtype=bool))


def _write_result(result: Result, outputs: Sequence[Path], progress: Progress, copy_suffix: str | None = None) -> str:
    progress("writing", 0.0)
    path, *mask_paths = outputs
    if copy_suffix and result.photo.copied_format:
        path = path.with_suffix(copy_suffix)
        mask_paths = [mask_path.with_name(build_mask_path(path).name) for mask_path in mask_paths]
    format_warnings = write_photo(result.photo, path, overwrite=True)
    for mask_path in mask_paths:
        write_photo(build_mask_photo(result.mask), mask_path, overwrite=True)
    return "; ".join([result.describe(), *format_warnings])
