"""Export labelled samples as files, for other tools and for inspection."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from unbend.camera import camera_to_json
from unbend.errors import UnbendError, prefix_errors
from unbend.media.files import check_target, write_atomically
from unbend.training.data.arcs import compute_boundary_distance
from unbend.training.data.borders import draw_random_border
from unbend.training.data.paper_cameras import compute_polynomial_terms
from unbend.training.data.rop_samples import draw_rop_sample
from unbend.training.data.scenes import render_scene
from unbend.training.data.sources import Source, SourceDirectories, Split
from unbend.training.data.views import View, ViewSampler, draw_image_size

# Images by file name suffix, and the labels.
Sample = tuple[dict[str, np.ndarray], dict[str, Any]]
LABELS_SUFFIX = ".json"


def draw_view_files(sampler: ViewSampler, rng: np.random.Generator, side_px: int) -> Sample:
    view = sampler.draw(rng, *draw_image_size(rng, side_px))
    return {".png": view.image}, _build_labels(view)


def draw_rop_files(sampler: ViewSampler, rng: np.random.Generator, side_px: int) -> Sample:
    sample, view = draw_rop_sample(sampler, rng, side_px, side_px)
    images = {
        ".distorted.png": sample.distorted,
        ".rectified.png": sample.rectified,
        ".mask.png": 255 * sample.mask.astype(np.uint8),
        ".full.png": sample.full,
    }
    terms = compute_polynomial_terms(view.camera).tolist()
    return images, _build_labels(view) | {"terms": terms, "max_curvature": sample.max_curvature}


def draw_border_files(sampler: ViewSampler, rng: np.random.Generator, side_px: int) -> Sample:
    size = draw_image_size(rng, side_px)
    source, is_panorama = sampler.draw_source(rng)
    full = np.rint(255 * render_scene(source, is_panorama, rng, *size)).astype(np.uint8)
    kind, blank = draw_random_border(rng, *size)
    images = {".blank.png": full * ~blank[..., None], ".mask.png": 255 * blank.astype(np.uint8), ".full.png": full}
    labels = {
        "mask_kind": kind,
        "blank_share": float(blank.mean()),
        "max_curvature": compute_boundary_distance(blank)[1],
    }
    return images, labels | _describe_source(source)


# Each kind's sampling function, default long side, and fraction of photos when there are panoramas too.
KINDS = {
    "views": (draw_view_files, 640, ViewSampler.photo_share),
    "rop": (draw_rop_files, 256, 0.5),
    "borders": (draw_border_files, 256, 0.5),
}


def write_dataset(
    kind: str,
    directories: SourceDirectories,
    output_directory: Path,
    *,
    count: int,
    seed: int,
    side_px: int | None,
    split: Split = "all",
) -> None:
    """Write `count` samples of `kind`, from `split` of `directories`, into the empty directory `output_directory`.

    `side_px` is the long side, or None for the kind's default. Sample N depends on `seed` and N alone. Its labels are
    written last, so a sample that has them is complete.
    """
    draw, default_side_px, photo_fraction = KINDS[kind]
    sampler = ViewSampler(*directories.find_split_sources(split), photo_fraction)
    _check_output_directory(output_directory, directories)
    for index in tqdm(range(count), unit="sample", disable=None, leave=False):
        images, labels = draw(sampler, np.random.default_rng([seed, index]), side_px or default_side_px)
        for suffix, image in images.items():
            encoded = cv2.imencode(".png", image[..., ::-1] if image.ndim == 3 else image)[1]
            write_atomically(output_directory / f"{index:06}{suffix}", encoded.tobytes())
        write_atomically(output_directory / f"{index:06}{LABELS_SUFFIX}", json.dumps(labels).encode() + b"\n")


def _build_labels(view: View) -> dict[str, Any]:
    return camera_to_json(view.camera) | _describe_source(view.source) | {"has_true_focal": view.has_true_focal}


def _describe_source(source: Source) -> dict[str, str]:
    return {"source": source.path.name, "location": source.location, "scene": source.scene}


def _check_output_directory(output_directory: Path, directories: SourceDirectories) -> None:
    with prefix_errors(output_directory):
        if output_directory.is_dir() and any(not path.name.startswith(".") for path in output_directory.iterdir()):
            raise UnbendError("is not empty; choose a new directory")
        for directory in (*directories.panoramas, *directories.photos):
            if output_directory.resolve().is_relative_to(directory.resolve()):
                raise UnbendError(f"lies in {directory}, where its bent samples would later be read as sources")
    check_target(output_directory / f"{0:06}{LABELS_SUFFIX}", overwrite=False)
