"""The task and job of `fix` for several aimed views of one photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from unbend.batch.inputs import Input
from unbend.batch.job import Job
from unbend.batch.names import UNBENT
from unbend.batch.outputs import OutputPaths
from unbend.batch.reports import FixReport
from unbend.batch.tasks import FixPhoto
from unbend.media import read_header, read_photo
from unbend.pipeline.photo import fix_photo_views
from unbend.rectify import Framing
from unbend.runtime.progress import Progress


@dataclass(frozen=True)
class FixPhotoViews:
    """`photo_task` for each of `framings`, with one decode and calibration. Outputs are grouped by view."""

    photo_task: FixPhoto
    framings: tuple[Framing, ...]

    def __call__(self, source: Path, outputs: Sequence[Path], progress: Progress) -> tuple[FixReport, ...]:
        task, count = self.photo_task, len(self.framings)
        filling = task.filling if outputs else None
        results = fix_photo_views(read_photo(source), task.request, self.framings, filling, progress)
        groups = batched(outputs, len(outputs) // count, strict=True) if outputs else [()] * count
        return tuple(task.write_result(result, paths, progress) for result, paths in zip(results, groups, strict=True))


def build_photo_views_job(
    item: Input, task: FixPhotoViews, outputs: OutputPaths, *, needs_alpha: bool, with_mask: bool
) -> Job:
    """Reserve the output paths of each view of the photo `item`, and return its job."""
    header = read_header(item.path)
    suffix = header.select_output_suffix(item.path, needs_alpha=needs_alpha)
    paths = tuple(
        path
        for framing in task.framings
        for path in outputs.reserve_photo_paths(item, UNBENT, suffix, with_mask=with_mask, view=framing)
    )
    return Job(task, paths, task.framings[0].estimate_max_pixel_count(header.width, header.height))
