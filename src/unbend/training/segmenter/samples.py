"""Labelled images, and the crops of them that the segmenter learns from."""

import hashlib
import io
from dataclasses import dataclass

import cv2
import numpy as np
import platformdirs

from unbend.errors import UnbendError
from unbend.media.files import write_atomically
from unbend.training.backbone import Backbone
from unbend.training.data.scenes import GREY_FRACTION, draw_scene
from unbend.training.data.sources import SourceDirectories, Sources, Split
from unbend.training.data.views import ViewSampler
from unbend.training.segmenter.teacher import label_images
from unbend.training.segmenter.text_overlay import TextRenderer

SPLITS: tuple[Split, ...] = ("train", "validation")
# About the teacher's input resolution. A higher one would resolve people that the labels miss.
SHORT_SIDE_PX = 288
# Downscaling simulates distant people, which the teacher could not have labelled.
SCALES = (0.4, 1.7)


@dataclass(frozen=True)
class LabelledImage:
    """`probabilities` is a coarse map of people."""

    image: np.ndarray
    probabilities: np.ndarray


def load_labelled_images(directories: SourceDirectories, teacher: str) -> dict[Split, list[LabelledImage]]:
    """Label every photo and one view of every panorama. Labelling takes minutes, so the result is cached."""
    rng, photos, images = np.random.default_rng(0), {}, {}
    for split in SPLITS:
        panoramas, photo_sources = directories.find_split_sources(split)
        if not photo_sources:
            raise UnbendError("the segmenter learns from photos of people; use --photos")
        photos[split] = [_downscale_photo(source.load()) for source in photo_sources.items]
        samplers = [ViewSampler(Sources((source,))) for source in (panoramas.items if panoramas else ())]
        views = [draw_scene(sampler, rng, SHORT_SIDE_PX * 4 // 3, SHORT_SIDE_PX) for sampler in samplers]
        images[split] = photos[split] + [(255 * view).astype(np.uint8) for view in views]
    all_images = images["train"] + images["validation"]
    digest = hashlib.sha256(teacher.encode())
    for image in all_images:
        digest.update(image.tobytes())
    path = platformdirs.user_cache_path("unbend", ensure_exists=True) / f"spotter-labels-{digest.hexdigest()[:16]}.npz"
    if not path.exists():
        examples = [photos["train"][index] for index in rng.permutation(len(photos["train"]))]
        np.savez(buffer := io.BytesIO(), *label_images(all_images, examples, Backbone(teacher)))
        write_atomically(path, buffer.getvalue(), overwrite=True)
    with np.load(path) as stored:
        probabilities = iter(stored.values())
        return {split: [LabelledImage(image, next(probabilities)) for image in images[split]] for split in SPLITS}


def draw_sample(
    labelled: LabelledImage, text_renderer: TextRenderer, rng: np.random.Generator, side_px: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a square of RGB in 0..1, and each pixel's probabilities of people and text."""
    image, people = _crop_randomly(labelled, rng, side_px)
    labels = np.dstack([people, np.zeros_like(people)])
    text_renderer.draw_blocks(image, labels, rng, int(rng.choice([0, 0, 1, 1, 2, 3])))
    image = _degrade_image(image, rng)
    if rng.random() < 0.1:
        # The black boundary of a fisheye, or a blank border.
        known = np.zeros((side_px, side_px, 1), np.float32)
        cv2.circle(known, rng.integers(0, side_px, 2).tolist(), int(side_px * rng.uniform(0.6, 1.1)), [1], -1)
        image, labels = image * known, labels * known
    return image, labels


def _downscale_photo(photo: np.ndarray) -> np.ndarray:
    scale = SHORT_SIDE_PX / min(photo.shape[:2])
    return cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) if scale < 1 else photo


def _crop_randomly(labelled: LabelledImage, rng: np.random.Generator, side_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a crop and its labels, scaled, rotated and sheared like the edge of a rectified image."""
    scales = np.exp(rng.uniform(*np.log(SCALES)) + rng.normal(0, 0.13, 2))
    size = np.ceil(np.array(labelled.image.shape[1::-1]) * scales).astype(int)
    image = cv2.resize(
        labelled.image, size.tolist(), interpolation=cv2.INTER_AREA if scales.max() < 1 else cv2.INTER_CUBIC
    )
    probabilities = cv2.resize(labelled.probabilities, size.tolist())
    # The probe's probabilities never saturate.
    labels = ((probabilities - 0.1) / 0.6).clip(0, 1)
    warp = cv2.getRotationMatrix2D((0, 0), rng.uniform(-90, 90) if rng.random() < 0.08 else rng.normal(0, 8), 1)
    warp[0, 1] += rng.normal(0, 0.1)
    warp[0] *= rng.choice([1, -1])
    centre = size / 2 + rng.uniform(-0.5, 0.5, 2) * np.maximum(size - 0.8 * side_px, 0)
    warp[:, 2] = side_px / 2 - warp[:, :2] @ centre
    image, labels = (
        cv2.warpAffine(layer, warp, (side_px, side_px), borderMode=cv2.BORDER_REFLECT) for layer in (image, labels)
    )
    return image.astype(np.float32), labels


def _degrade_image(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Degrade `image`, after text is drawn, so that synthetic text is no cleaner than the scene."""
    levels = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.2, 0.8)).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.4:
        encoded = cv2.imencode(".jpg", levels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))])[1]
        levels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    curves = np.linspace(0, 1, 256)[:, None, None] ** np.exp(rng.normal(0, 0.2)) * rng.uniform(0.85, 1.1, 3)
    image = cv2.LUT(levels, (curves * rng.uniform(0.7, 1.15)).clip(0, 1).astype(np.float32))
    return image.mean(axis=2, keepdims=True).repeat(3, axis=2) if rng.random() < GREY_FRACTION else image
