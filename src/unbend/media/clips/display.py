"""The transform from stored to displayed frames: rotation, reflection and scaling to square pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from unbend.camera.orientation import ORIENTATION_MATRICES


@dataclass(frozen=True)
class Display:
    """A frame's display geometry. `stored_size` is (width, height) in pixels.

    `orientation` is an EXIF orientation. `pixel_aspect` is a stored pixel's width divided by its height.
    """

    stored_size: tuple[int, int]
    orientation: int = 1
    pixel_aspect: float = 1.0

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.orient_size((max(1, round(self.stored_size[0] * self.pixel_aspect)), self.stored_size[1]))

    def orient_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """Convert `size` (width, height) between the stored and the upright orientation."""
        return size[::-1] if self.orientation > 4 else size

    def resize_upright(self, upright_size: tuple[int, int]) -> Display:
        """Return the geometry of a square-pixel frame of `upright_size` with the same orientation."""
        return Display(self.orient_size(upright_size), self.orientation)

    def to_upright(self, points: np.ndarray) -> np.ndarray:
        """Map (..., 2) `points` from stored to upright pixel coordinates."""
        return _transform_points(points, self.stored_size, self._rotation, self.upright_size)

    def to_stored(self, points: np.ndarray) -> np.ndarray:
        """Map (..., 2) `points` from upright to stored pixel coordinates."""
        return _transform_points(points, self.upright_size, self._rotation.T, self.stored_size)

    def orient_image(self, image: np.ndarray) -> np.ndarray:
        """Return the stored (height, width, ...) `image` in its upright orientation and size."""
        transposed = image.swapaxes(0, 1) if self.orientation > 4 else image
        x_step, y_step = self._rotation.sum(axis=0)
        return cv2.resize(transposed[::y_step, ::x_step], self.upright_size, interpolation=cv2.INTER_CUBIC)

    @property
    def _rotation(self) -> np.ndarray:
        return np.array(ORIENTATION_MATRICES[self.orientation]).T


def find_orientation(matrix: tuple[int, ...] | None) -> int:
    """Return the EXIF orientation nearest to FFmpeg's display `matrix`."""
    rotation = np.eye(2) if matrix is None else np.reshape(matrix, (3, 3))[:2, :2].T
    return max(ORIENTATION_MATRICES, key=lambda orientation: (rotation * ORIENTATION_MATRICES[orientation]).sum())


def _transform_points(
    points: np.ndarray, size: tuple[int, int], rotation: np.ndarray, new_size: tuple[int, int]
) -> np.ndarray:
    matrix = rotation / np.array(size)[:, None] * new_size
    return points @ matrix + ((np.array(new_size) - 1) / 2 - (np.array(size) - 1) / 2 @ matrix)
