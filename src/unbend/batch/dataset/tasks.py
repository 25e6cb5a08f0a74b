"""The tasks for one image of a dataset: inspect it and its masks, then correct them and its labels."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from unbend.batch.dataset.sources import Sidecar
from unbend.batch.reports import FixReport
from unbend.batch.tasks import FixPhoto
from unbend.errors import UnbendError
from unbend.labels.coco import Record, remap_annotation
from unbend.labels.counts import LabelCounts
from unbend.labels.mapper import LabelMapper
from unbend.labels.mask_images import read_mask
from unbend.labels.yolo import Row, YoloFormat, remap_rows
from unbend.media import read_photo
from unbend.media.files import write_atomically
from unbend.pipeline.photo import fix_photo_views
from unbend.pipeline.result import Result
from unbend.pipeline.sphere import read_sphere_camera
from unbend.rectify import Framing
from unbend.runtime.progress import Progress


@dataclass(frozen=True)
class SampleGeometry:
    """An image's upright `size` and EXIF `orientation`, and its masks' sizes, or the error in reading one."""

    size: tuple[int, int]
    orientation: int
    is_tagged_sphere: bool = False
    mask_sizes: tuple[tuple[int, int], ...] = ()
    mask_error: str | None = None

    @property
    def stored_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.orientation > 4 else self.size

    def select_orientation(self, size: tuple[int, int] | None, prefers_stored: bool) -> int:
        """Return the orientation to apply to labels for an image of `size`. `prefers_stored` decides if both fit."""
        is_ambiguous = size is None or self.stored_size == self.size
        return self.orientation if (prefers_stored if is_ambiguous else size != self.size) else 1


@dataclass(frozen=True)
class InspectSample:
    """A task without outputs that decodes an image and its `masks`."""

    masks: Sequence[Sidecar]

    def __call__(self, source: Path, outputs: Sequence[Path], progress: Progress) -> SampleGeometry:
        photo = read_photo(source)
        geometry = SampleGeometry(
            (photo.width, photo.height), photo.source_orientation, read_sphere_camera(photo) is not None
        )
        try:
            return replace(geometry, mask_sizes=tuple(read_mask(mask.path, mask.name).size for mask in self.masks))
        except UnbendError as error:
            return replace(geometry, mask_error=str(error))


@dataclass(frozen=True)
class SampleReport(FixReport):
    """Adds the output's `size`, the label `counts`, and what each COCO annotation became, by index."""

    size: tuple[int, int] = (0, 0)
    counts: LabelCounts = field(default_factory=LabelCounts)
    annotations: Mapping[int, list[Record]] = field(default_factory=dict)

    def to_json(self, source: str, output: Path | str, *, was_skipped: bool = False) -> dict[str, Any]:
        return super().to_json(source, output, was_skipped=was_skipped) | {"labels": asdict(self.counts)}


@dataclass(frozen=True)
class FixSample:
    """The task of `fix` for a labelled image, in each of `framings`. Without outputs it only reports.

    The outputs of each view are those of `photo_task`, the masks, and the YOLO file if there is a `yolo_format`.
    Each mask, and the COCO `annotations` by index, come with the EXIF orientation to apply to them first.
    Without `has_transparent_border`, a border that is not filled is black.
    """

    photo_task: FixPhoto
    framings: Sequence[Framing]
    has_transparent_border: bool
    masks: Sequence[tuple[Sidecar, int]]
    annotations: Mapping[int, tuple[Record, int]]
    rows: Sequence[Row]
    yolo_format: YoloFormat | None

    def __call__(self, source: Path, outputs: Sequence[Path], progress: Progress) -> tuple[SampleReport, ...]:
        photo, task, count = read_photo(source), self.photo_task, len(outputs) // len(self.framings)
        if photo.source_orientation != 1:  # A copy would keep its orientation tag, which data loaders disagree on.
            photo = replace(photo, source_bytes=None)
        reports = []
        results = fix_photo_views(photo, task.request, self.framings, task.filling if outputs else None, progress)
        for index, result in enumerate(results):
            if result.photo.has_alpha and not (self.has_transparent_border or photo.has_alpha):
                result = replace(result, photo=result.photo.replace_pixels(result.photo.colours.copy()))
            reports.append(self._write_view(result, outputs[index * count : (index + 1) * count], progress))
        return tuple(reports)

    def _write_view(self, result: Result, outputs: Sequence[Path], progress: Progress) -> SampleReport:
        assert result.view
        get_mapper, counts = cache(partial(LabelMapper, result.view)), LabelCounts()
        progress("remapping labels", 0.0)
        annotations = {
            index: remap_annotation(annotation, get_mapper(orientation), counts)
            for index, (annotation, orientation) in self.annotations.items()
        }
        yolo_text = remap_rows(self.rows, self.yolo_format, get_mapper(1), counts) if self.yolo_format else None
        photo_output_count = max(0, len(outputs) - len(self.masks) - bool(self.yolo_format))
        for (mask, orientation), path in zip(self.masks, outputs[photo_output_count:], strict=False):
            remapped = read_mask(mask.path, mask.name).remap_values(get_mapper(orientation))
            write_atomically(path, remapped.encode_file(path), overwrite=True)
        if outputs and yolo_text is not None:
            write_atomically(outputs[-1], yolo_text, overwrite=True)
        report = self.photo_task.write_result(result, outputs[:photo_output_count], progress)
        description = "; ".join([report.description, *[counts.describe()] * bool(counts.kept or counts.dropped)])
        return SampleReport(description, report.camera, report.output_camera, result.view.size, counts, annotations)
