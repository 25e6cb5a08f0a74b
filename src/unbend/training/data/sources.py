"""Directories of panoramas or photos, split by location into training and validation."""

import csv
import io
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from unbend.errors import UnbendError, prefix_errors
from unbend.training.data.image_cache import load_rgb, read_size

Split = Literal["train", "validation", "all"]
SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff"}
VALIDATION_FRACTION = 0.12
ANY_SCENE = "all"
# Stitchers round a panorama's sides, or trim a few rows.
PANORAMA_ASPECT_TOLERANCE = 0.02


@dataclass(frozen=True)
class Source:
    path: Path
    location: str
    scene: str
    is_level: bool

    def load(self) -> np.ndarray:
        return load_rgb(self.path)

    @cached_property
    def width_px(self) -> int:
        return read_size(self.path)[0]


@dataclass(frozen=True)
class Sources:
    """Images to sample. A location's weight is the square root of its image count, since its images are correlated."""

    items: tuple[Source, ...]

    def draw(self, rng: np.random.Generator) -> Source:
        return self.items[rng.choice(len(self.items), p=self._probabilities)]

    @cached_property
    def _probabilities(self) -> np.ndarray:
        counts = Counter(source.location for source in self.items)
        weights = np.array([counts[source.location] for source in self.items]) ** -0.5
        return weights / weights.sum()


@dataclass(frozen=True)
class SourceDirectories:
    """Each directory is split on its own, so that adding one leaves the others' validation locations unchanged."""

    panoramas: Sequence[Path] = ()
    photos: Sequence[Path] = ()

    def find_split_sources(self, split: Split = "all") -> tuple[Sources | None, Sources | None]:
        """Return the panoramas and the photos of `split`, each None if it has no directory.

        Headers are checked now, so that a bad file does not abort a run hours later.
        """
        if not (self.panoramas or self.photos):
            raise UnbendError("no images were given; use --panoramas, --photos or both")
        panoramas, photos = (
            Sources(tuple(source for path in paths for source in find_sources(path, split).items)) if paths else None
            for paths in (self.panoramas, self.photos)
        )
        for source in photos.items if photos else ():
            read_size(source.path)
        for source in panoramas.items if panoramas else ():
            width, height = read_size(source.path)
            if abs(width / height / 2 - 1) > PANORAMA_ASPECT_TOLERANCE:
                raise UnbendError(
                    f"{source.path}: {width}x{height} is no 360° panorama, which is twice as wide as high"
                )
        return panoramas, photos


def find_sources(directory: Path, split: Split = "all") -> Sources:
    """Return the images of `split` ("train", "validation" or "all") under `directory`.

    A manifest.csv in or beside the directory may give `location`, `scene` and `level`.
    """
    if not directory.is_dir():
        raise UnbendError(f"{directory}: not a directory")
    rows = _read_manifest_rows(directory)
    sources = []
    for path in sorted(
        path for path in directory.rglob("*") if _is_image(path.relative_to(directory)) and path.is_file()
    ):
        row = rows.get(path.resolve(), {})
        location = row.get("location") or path.relative_to(directory).as_posix()
        is_level = row.get("level", "").lower() != "unverified"
        sources.append(Source(path, location, row.get("scene") or ANY_SCENE, is_level))
    if not sources:
        raise UnbendError(f"{directory}: no JPEG, PNG, WebP or TIFF images found")
    if split == "all":
        return Sources(tuple(sources))
    locations = sorted(
        {source.location for source in sources}, key=lambda name: zlib.crc32(name.encode(errors="surrogateescape"))
    )
    if len(locations) < 2:
        raise UnbendError(f"{directory}: training needs images of at least 2 locations, one for validation; found 1")
    held_out = set(locations[: max(1, round(VALIDATION_FRACTION * len(locations)))])
    return Sources(tuple(source for source in sources if (source.location in held_out) == (split == "validation")))


def _is_image(relative_path: Path) -> bool:
    """Reject hidden paths: thumbnails, trash, and the ._ files that macOS writes beside images."""
    return relative_path.suffix.lower() in SUFFIXES and not any(part.startswith(".") for part in relative_path.parts)


def _read_manifest_rows(directory: Path) -> dict[Path, dict[str, str]]:
    rows: dict[Path, dict[str, str]] = {}
    for manifest in (directory.resolve().parent / "manifest.csv", directory / "manifest.csv"):
        if manifest.is_file():
            with prefix_errors(manifest):
                try:
                    text = manifest.read_text(encoding="utf-8-sig")
                except UnicodeDecodeError as error:
                    raise UnbendError(
                        f"not UTF-8 text (invalid byte at offset {error.start}); save it as UTF-8"
                    ) from error
            # Spreadsheets save with semicolons wherever the comma is the decimal mark.
            delimiter = max(",;\t", key=text.partition("\n")[0].count)
            manifest_rows = {}
            for raw_row in csv.DictReader(io.StringIO(text), delimiter=delimiter, restval=""):
                row = {name.strip().lower(): value.strip() for name, value in raw_row.items() if name}
                if "file" not in row:
                    raise UnbendError(f"{manifest}: its first line must name the columns, with 'file' among them")
                manifest_rows[(manifest.parent / row["file"].replace("\\", "/")).resolve()] = row
            if manifest_rows and not any(path.is_file() for path in manifest_rows):
                raise UnbendError(
                    f"{manifest}: none of its files exists; 'file' is a path from the manifest's directory"
                )
            rows |= manifest_rows
    return rows
