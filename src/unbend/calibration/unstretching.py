"""Undo a SuperView or HyperView stretch of an image, so that the network and the solver see a radial lens.

The unstretched image is centred in the recorded frame, and shares its pixel coordinates.
"""

import cv2
import numpy as np

from unbend.camera import Stretch, StretchedFrame, ValidRegion
from unbend.camera.camera import rescale_coordinate

# Every stretched mode records 16:9. Encoders round the sides, as in 848x480 and 1920x1088.
FRAME_ASPECT, ASPECT_TOLERANCE = 16 / 9, 0.012


def locate_stretched_frame(
    stretch: Stretch, bounds: ValidRegion, area: ValidRegion, pixel_aspect: float
) -> StretchedFrame | None:
    """Return `stretch` of the first of `bounds` and the `area` inside its bars that is 16:9, or None if neither is.

    `pixel_aspect` is fy / fx.
    """
    for candidate in (bounds, area):
        aspect = (candidate.right - candidate.left) / (candidate.bottom - candidate.top) * pixel_aspect
        if abs(max(aspect, 1 / aspect) / FRAME_ASPECT - 1) < ASPECT_TOLERANCE:
            return StretchedFrame.from_area(stretch, candidate)
    return None


def unstretch_area(area: ValidRegion, frame: StretchedFrame) -> ValidRegion:
    """Return the largest box of the unstretched image whose pixels all come from `area`."""
    points = frame.to_sensor(np.mgrid[area.left : area.right : 9j, area.top : area.bottom : 9j].T)
    x, y = points[..., 0], points[..., 1]
    return ValidRegion(float(x[:, 0].max()), float(y[0].max()), float(x[:, -1].min()), float(y[-1].min()))


def unstretch_image(image: np.ndarray, size: tuple[int, int], frame: StretchedFrame) -> np.ndarray:
    """Return the unstretched form of the (H, W, 3) `image`, a downscaled copy of a frame of `size` (width, height)."""
    height, width = image.shape[:2]
    scale = np.divide((width, height), size)
    scaled_frame = frame.transform(tuple(scale), tuple(rescale_coordinate(0, scale)))
    # The mapping is smooth, so it is solved on a coarse grid. The grid's extra nodes avoid clamping at the border.
    step = 8
    nodes = np.mgrid[-1 : width // step + 2, -1 : height // step + 2].T
    coarse = scaled_frame.from_sensor(rescale_coordinate(nodes, step)).astype(np.float32)
    sources = cv2.resize(coarse, None, fx=step, fy=step)[step : step + height, step : step + width]
    return cv2.remap(image, sources[..., 0], sources[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
