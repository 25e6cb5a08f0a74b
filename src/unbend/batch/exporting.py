"""Camera export in a batch: the output paths, and the task that calibrates a photo and writes the files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from unbend.batch.inputs import Input
from unbend.batch.job import Task
from unbend.batch.outputs import OutputPaths
from unbend.camera import Camera
from unbend.camera_files import TARGETS, export_camera
from unbend.media.files import write_atomically
from unbend.rectify import Framing
from unbend.runtime.progress import Progress


class ExportPaths(OutputPaths):
    def reserve_export_paths(self, item: Input, to: str, *, is_single_camera: bool) -> tuple[Path, ...]:
        """Reserve and return the paths of an export in the format `to`, the main file first.

        If `is_single_camera`, a file in a directory gets the format's default name; otherwise it is named after `item`.
        """
        default_name = PurePath(TARGETS[to].file_name)
        if is_single_camera and self._target:
            path = self.register_path(item, self._target / default_name if self._is_directory else self._target)
        else:
            path = self.reserve_path(item, default_name.stem, default_name.suffix, always_tag=True)
        return path, *(
            self.register_path(item, path.with_name(name)) for name in TARGETS[to].list_sidecar_names(path.name)
        )


@dataclass(frozen=True)
class ExportSummary:
    camera: Camera
    description: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ExportCamera:
    """The task of `calibrate --export`. Its outputs are the exported files, then those of `calibration_task`."""

    calibration_task: Task
    to: str
    framing: Framing
    crop_factor: float | None
    fits_area: bool = False  # Whether the user gave a squeeze or a region.

    def __call__(self, source: Path, outputs: Sequence[Path], progress: Progress) -> ExportSummary:
        file_name = outputs[0].name if outputs else TARGETS[self.to].file_name
        estimate = self.calibration_task(
            source, outputs[1 + len(TARGETS[self.to].list_sidecar_names(file_name)) :], progress
        )
        progress("exporting", 0.0)
        export = export_camera(
            estimate.camera,
            self.to,
            name=source.stem,
            file_name=file_name,
            framing=replace(self.framing, fits_area=self.fits_area and TARGETS[self.to].is_map),
            area=estimate.area,
            crop_factor=self.crop_factor,
        )
        for path, (_, content) in zip(outputs, export.files, strict=False):
            write_atomically(path, content, overwrite=True)
        return ExportSummary(estimate.camera, export.describe(), estimate.notes)
