"""Labelled views: a source seen through a random camera."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from unbend.camera import Camera
from unbend.training.data.cameras import ASPECTS, PANORAMA_LENSES, draw_random_camera
from unbend.training.data.degrade import degrade
from unbend.training.data.render import render_panorama, render_photo
from unbend.training.data.sources import Source, Sources

# A flat photo cannot fill a fisheye's frame, and most photos that users have are straight.
PHOTO_LENSES = {"straight": 0.45, "mild": 0.15, "board": 0.4}
CameraDrawer = Callable[[np.random.Generator, int, int], Camera]


@dataclass(frozen=True)
class View:
    """`camera.up` is None if the source may be tilted. A photo has an unknown focal length, but a true bend."""

    image: np.ndarray
    camera: Camera
    source: Source
    has_true_focal: bool

    @classmethod
    def from_render(cls, image: np.ndarray, camera: Camera, source: Source, is_panorama: bool) -> View:
        return cls(image, camera if is_panorama and source.is_level else replace(camera, up=None), source, is_panorama)


@dataclass(frozen=True)
class ViewSampler:
    """`draw_camera`, if given, replaces both sets of lenses."""

    panoramas: Sources | None
    photos: Sources | None = None
    photo_share: float = 0.15
    panorama_lenses: dict[str, float] = field(default_factory=PANORAMA_LENSES.copy)
    photo_lenses: dict[str, float] = field(default_factory=PHOTO_LENSES.copy)
    draw_camera: CameraDrawer | None = None

    def draw(self, rng: np.random.Generator, width: int, height: int) -> View:
        """Return a random, degraded view of `width` x `height` pixels with its true camera."""
        source, camera, is_panorama = self.draw_source_and_camera(rng, width, height)
        scene = flip_randomly(source.load(), rng)
        if is_panorama:
            image = render_panorama(scene, camera, rng.uniform(0, 2 * np.pi))
        else:
            image = render_photo(scene, camera, rng.uniform(1, 1.15))
        return View.from_render(degrade(image, camera, rng), camera, source, is_panorama)

    def draw_source_and_camera(self, rng: np.random.Generator, width: int, height: int) -> tuple[Source, Camera, bool]:
        """Return a random source, a random camera, and whether the source is a panorama."""
        source, is_panorama = self.draw_source(rng)
        lenses = self.panorama_lenses if is_panorama else self.photo_lenses
        return source, self._draw_view_camera(rng, width, height, lenses), is_panorama

    def draw_source(self, rng: np.random.Generator) -> tuple[Source, bool]:
        """Return a source, and whether it is a panorama."""
        if self.photos and (self.panoramas is None or rng.random() < self.photo_share):
            return self.photos.draw(rng), False
        assert self.panoramas is not None
        return self.panoramas.draw(rng), True

    def _draw_view_camera(self, rng: np.random.Generator, width: int, height: int, lenses: dict[str, float]) -> Camera:
        return (
            self.draw_camera(rng, width, height) if self.draw_camera else draw_random_camera(rng, width, height, lenses)
        )


def draw_image_size(rng: np.random.Generator, long_side_px: int) -> tuple[int, int]:
    """Return (width, height) in pixels with a random aspect and a long side of `long_side_px`."""
    aspect = rng.choice(ASPECTS)
    return round(long_side_px * min(aspect, 1)), round(long_side_px / max(aspect, 1))


def flip_randomly(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.flip(image, 1) if rng.random() < 0.5 else image
