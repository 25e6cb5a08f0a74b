"""Source images, decoded once."""

import threading
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from unbend.errors import UnbendError, prefix_errors

# Views are small, so larger sources only cost memory.
MAX_SOURCE_PX = 2048
# Decoding costs more than a training step. Sampling is random, so the cache needs no eviction.
CACHE_BYTES = 4 * 2**30


class _Cache:
    def __init__(self) -> None:
        self.images: dict[Path, np.ndarray] = {}
        self.free_bytes = CACHE_BYTES
        self.lock = threading.Lock()

    def add_if_space(self, path: Path, image: np.ndarray) -> None:
        with self.lock:
            if image.nbytes <= self.free_bytes and path not in self.images:
                self.images[path] = image
                self.free_bytes -= image.nbytes


_CACHE = _Cache()


def read_size(path: Path) -> tuple[int, int]:
    """Read width and height, from the header alone."""
    with prefix_errors(path), warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        try:
            with Image.open(path) as image:
                return image.size
        except UnidentifiedImageError as error:
            raise UnbendError("not a readable image") from error
        except Image.DecompressionBombError as error:
            raise UnbendError(f"too large; training uses {MAX_SOURCE_PX} px of it, so scale it down") from error


def load_rgb(path: Path) -> np.ndarray:
    """Return the file at `path` as upright (H, W, 3) 8-bit RGB, at most MAX_SOURCE_PX a side.

    The array is shared: do not modify it.
    """
    path = path.absolute()
    if (image := _CACHE.images.get(path)) is None:
        image = _decode_image(path)
        _CACHE.add_if_space(path, image)
    return image


def _decode_image(path: Path) -> np.ndarray:
    # OpenCV, because the threads of libvips do not survive the fork that starts a loader's workers.
    with prefix_errors(path):
        encoded = np.fromfile(path, np.uint8)
        image = cv2.imdecode(encoded, cv2.IMREAD_COLOR) if len(encoded) else None
        if image is None:
            raise UnbendError("not a readable image")
    if (scale := MAX_SOURCE_PX / max(image.shape)) < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
