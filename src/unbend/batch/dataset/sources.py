"""A dataset's files: its images, and the labels and masks that belong to each."""

import os
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unbend.batch.inputs import Input, find_inputs_to_edit
from unbend.batch.names import UNBENT
from unbend.errors import UnbendError, prefix_errors
from unbend.labels.coco import CocoFile, Record, read_coco
from unbend.labels.mask_images import MASK_SUFFIXES
from unbend.labels.matching import ImageIndex
from unbend.labels.yolo import Row, read_rows
from unbend.media.formats import PHOTO_SUFFIXES

CLASS_LIST_NAME = "classes.txt"  # LabelImg and Label Studio write it among the labels.


@dataclass(frozen=True)
class Sidecar:
    """A YOLO file or a mask. `name` is its path below the given directory, which its output keeps."""

    path: Path
    name: str


@dataclass
class Sample:
    """What belongs to one image: its records in the COCO file, its YOLO file with the `rows`, and its masks."""

    coco_images: list[Record] = field(default_factory=list)
    yolo_file: Sidecar | None = None
    rows: list[Row] = field(default_factory=list)
    masks: list[Sidecar] = field(default_factory=list)


@dataclass
class DatasetSources:
    """The `samples` by input. `omitted_images` have labels or masks, and lie beside a named input but are not one."""

    samples: dict[Input, Sample]
    coco: CocoFile | None = None
    class_lists: list[Sidecar] = field(default_factory=list)
    omitted_images: set[Path] = field(default_factory=set)

    def list_sidecars(self) -> list[Sidecar]:
        sidecars = (sidecar for sample in self.samples.values() for sidecar in (sample.yolo_file, *sample.masks))
        return [*filter(None, sidecars), *self.class_lists]


def read_sources(names: Sequence[str], output: str, labels: Path | None, masks: Path | None) -> DatasetSources:
    """Return the dataset of the input paths `names`. Raises `UnbendError` if a label or mask has no image.

    Args:
        names: The images, or directories of them.
        output: The output directory, which is not searched.
        labels: A COCO file, or a YOLO file or a directory of them.
        masks: A mask, or a directory of them.
    """
    inputs = find_inputs_to_edit(names, output, UNBENT, with_clips=False)
    mask_files = _list_sidecars(masks, MASK_SUFFIXES, "masks") if masks else []
    mask_paths = {sidecar.path.resolve() for sidecar in mask_files}
    inputs = [item for item in inputs if item.path.resolve() not in mask_paths]
    if not inputs:
        raise UnbendError(f"{masks}: the images must not be inside the directory of the masks")
    for item in inputs:
        with prefix_errors(item.name):
            if item.error_message:
                raise UnbendError(item.error_message)
            os.lstat(item.name)
    sources = DatasetSources({item: Sample() for item in inputs})
    finder = _SampleFinder(sources, names, mask_paths)
    if labels and (labels.is_dir() or labels.suffix.lower() == ".txt"):
        _add_yolo_files(sources, finder, labels)
    elif labels:
        sources.coco = read_coco(labels)
        samples = finder.match_samples(labels, [image["file_name"] for image in sources.coco.images], has_suffix=True)
        for image in sources.coco.images:
            if sample := samples.get(image["file_name"]):
                sample.coco_images.append(image)
    samples = finder.match_samples(masks, [mask.name for mask in mask_files], is_mask=True) if masks else {}
    for mask in mask_files:
        if sample := samples.get(mask.name):
            sample.masks.append(mask)
    return sources


def _add_yolo_files(sources: DatasetSources, finder: _SampleFinder, labels: Path) -> None:
    files = _list_sidecars(labels, {".txt"}, "YOLO .txt files")
    sources.class_lists = [file for file in files if file.path.name == CLASS_LIST_NAME]
    files = [file for file in files if file.path.name != CLASS_LIST_NAME]
    samples = finder.match_samples(labels, [file.name for file in files])
    for file in files:
        if sample := samples.get(file.name):
            sample.yolo_file, sample.rows = file, read_rows(file.path)


def _list_sidecars(root: Path, suffixes: Container[str], description: str) -> list[Sidecar]:
    def raise_error(error: OSError) -> None:
        raise error

    with prefix_errors(root):
        if root.is_file():
            return [Sidecar(root, root.name)]
        sidecars = []
        for directory, subdirectories, file_names in os.walk(root, onerror=raise_error):
            subdirectories[:] = sorted(name for name in subdirectories if name[0] != ".")
            paths = (Path(directory, name) for name in sorted(file_names) if name[0] != ".")
            sidecars += [
                Sidecar(path, path.relative_to(root).as_posix()) for path in paths if path.suffix.lower() in suffixes
            ]
        if not sidecars:
            raise UnbendError(f"no {description} in this directory")
        return sidecars


class _SampleFinder:
    def __init__(self, sources: DatasetSources, names: Iterable[str], mask_paths: Container[Path]) -> None:
        self._sources = sources
        self._samples: Mapping[Path, Sample] = {item.path: sample for item, sample in sources.samples.items()}
        self._relative_paths = {item.path: item.subdirectory / item.path.name for item in sources.samples}
        # A run on some files of a directory omits the labels of the others.
        directories = {path.parent for path in map(Path, names) if path.is_file()}
        self._siblings = {
            path: Path(path.name)
            for directory in directories
            for path in directory.iterdir()
            if path.suffix.lower() in PHOTO_SUFFIXES and path not in self._samples and path.resolve() not in mask_paths
        }

    def match_samples(
        self, source: Path, names: Sequence[str], *, has_suffix: bool = False, is_mask: bool = False
    ) -> dict[str, Sample]:
        """Return the sample for each of `names` in the file or directory `source`, unless its image is omitted."""
        with prefix_errors(source):
            matches = ImageIndex(self._relative_paths, ignores_suffix=not has_suffix).match_names(
                names, allows_tags=is_mask
            )
            unmatched = [name for name, path in matches.items() if path is None]
            siblings = ImageIndex(self._siblings, ignores_suffix=not has_suffix).match_names(
                unmatched, allows_tags=is_mask
            )
            if missing := [name for name in unmatched if siblings[name] is None]:
                others = f" (and {len(missing) - 1} more)" * (len(missing) > 1)
                raise UnbendError(f"the image of {missing[0]}{others} is missing from the inputs")
            owners: dict[Path, str] = {}
            for name, path in matches.items():
                if path and not is_mask and owners.setdefault(path, name) != name:
                    raise UnbendError(f"{owners[path]} and {name} both refer to {path}")
        self._sources.omitted_images.update(filter(None, siblings.values()))
        return {name: self._samples[path] for name, path in matches.items() if path}
