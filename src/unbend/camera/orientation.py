"""Apply EXIF orientations (quarter rotations and reflections) to cameras."""

import numpy as np

from unbend.camera.camera import Camera
from unbend.camera.valid_region import Bars, ImageCircle

# For each EXIF orientation, the matrix that maps an offset on the sensor to one in the upright image.
ORIENTATION_MATRICES = {
    1: ((1, 0), (0, 1)),
    2: ((-1, 0), (0, 1)),
    3: ((-1, 0), (0, -1)),
    4: ((1, 0), (0, -1)),
    5: ((0, 1), (1, 0)),
    6: ((0, -1), (1, 0)),
    7: ((0, -1), (-1, 0)),
    8: ((0, 1), (-1, 0)),
}


def apply_orientation(camera: Camera, orientation: int, *, inverse: bool = False) -> Camera:
    """Return `camera` after the EXIF `orientation` (1 to 8) or, with `inverse`, its inverse is applied to the image."""
    if orientation == 1:
        return camera
    matrix = np.array(ORIENTATION_MATRICES[orientation]).T if inverse else np.array(ORIENTATION_MATRICES[orientation])
    size = np.array([camera.width, camera.height])
    width, height = (abs(matrix) @ size).tolist()

    def transform_point(x: float, y: float) -> list[float]:
        return (matrix @ ((x, y) - (size - 1) / 2) + (abs(matrix) @ size - 1) / 2).tolist()

    lens = camera.lens.reorient(matrix)
    (fx, fy), (cx, cy) = (abs(matrix) @ (camera.fx, camera.fy)).tolist(), transform_point(camera.cx, camera.cy)
    if up := camera.up:
        x, y = (matrix @ up[:2]).tolist()
        up = x, y, up[2]
    if circle := camera.image_circle:
        x, y = transform_point(circle.cx, circle.cy)
        circle = ImageCircle(x, y, *_transform_radii(circle, matrix))
    if bars := camera.bars:
        # Each side of the new frame takes the width of the side that the matrix moves there.
        leading_px, trailing_px = (bars.left_px, bars.top_px), (bars.right_px, bars.bottom_px)
        same_sign, opposite_sign = matrix > 0, matrix < 0
        bars = Bars(
            *(same_sign @ leading_px + opposite_sign @ trailing_px).tolist(),
            *(same_sign @ trailing_px + opposite_sign @ leading_px).tolist(),
        )
    return Camera(width, height, fx, fy, cx, cy, lens, up, circle, camera.verdict, bars=bars)


def _transform_radii(circle: ImageCircle, matrix: np.ndarray) -> tuple[float, float]:
    radius_x, radius_y = (abs(matrix) @ circle.radii_px).tolist()
    return radius_x, radius_y / radius_x


def undo_orientation(camera: Camera) -> Camera:
    """Return the camera of the pixels as stored in the file, before `camera.exif_orientation` is applied."""
    return apply_orientation(camera, camera.exif_orientation or 1, inverse=True)
