"""The result of a run on a dataset."""

from dataclasses import dataclass, field
from pathlib import Path

from unbend.camera import Camera
from unbend.labels.counts import LabelCounts


@dataclass
class DatasetResult:
    """The outputs and counts of a run.

    Attributes:
        images: The input path of each corrected image, by output path.
        output_cameras: The camera of each, by output path, or None if it is not rectilinear.
        labels_path: The COCO file or the directory of YOLO files, if any was written.
        counts: How many labels were kept, dropped and split.
        mask_count: How many masks were remapped.
        failures: One line for each image that was left out because of an error.
        notes: What was assumed or omitted.
    """

    images: dict[Path, Path] = field(default_factory=dict, repr=False)
    output_cameras: dict[Path, Camera | None] = field(default_factory=dict, repr=False)
    labels_path: Path | None = None
    counts: LabelCounts = field(default_factory=LabelCounts)
    mask_count: int = 0
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def describe(self) -> str:
        """Return a one-line summary."""
        parts = [f"{len(self.images)} image{'s' * (len(self.images) != 1)}"]
        parts += [f"{self.labels_path}: {self.counts.describe()}"] * bool(self.labels_path)
        parts += [f"{self.mask_count} mask{'s' * (self.mask_count != 1)}"] * bool(self.mask_count)
        return "; ".join([*parts, *self.notes])
