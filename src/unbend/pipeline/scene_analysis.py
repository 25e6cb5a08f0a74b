"""Finding the edges, people, captions and detail that the view of a photo depends on."""

from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache, partial

import cv2
import numpy as np

from unbend.calibration.lines import find_lines
from unbend.camera import Camera
from unbend.outpaint.geometry import is_steep
from unbend.outpaint.segmentation import predict_logits, predict_rotated_people
from unbend.rectify.content import RISK_PADDING, SceneContent
from unbend.remap.mapping import rescale_points
from unbend.runtime.resize import downscale_image

ANALYSIS_SIDE_PX = 864
REDUCED_SIDE_PX, MAP_SIDE_PX, RISK_SIDE_PX = 512, 128, 256
# The network misses a head that fills its receptive field, so it also sees a much smaller copy.
NETWORK_AREAS_PX = (368**2, 160**2)
# The people map rises from 0 to 1 between these logits.
PEOPLE_LOGITS = (-1.5, 0.5)
# A caption is at least this many times wider than tall, and lies within this fraction of the top or bottom.
MIN_CAPTION_ASPECT, CAPTION_BAND_FRACTION = 2.0, 0.14
# The mean gradient, in 8-bit levels per pixel at 512 px, at which the detail map reaches 0.76.
DETAIL_GRADIENT = 7.0


def analyze_scene(rgb: np.ndarray, camera: Camera, *, with_edges: bool = True) -> SceneContent:
    """Return the content of the (height, width, 3) uint8 image `rgb`, which `camera` took."""
    with ThreadPoolExecutor(1) as executor:
        return SceneAnalysis(rgb, executor).get_content(camera, with_edges=with_edges)


class SceneAnalysis:
    """Starts the steps of `analyze_scene` that need no camera on `executor`, so that they overlap calibration."""

    def __init__(self, rgb: np.ndarray, executor: Executor) -> None:
        self._size = size = rgb.shape[1], rgb.shape[0]
        self._map_size = map_size = tuple(max(1, round(side * MAP_SIDE_PX / max(size))) for side in size)
        self._small = small = executor.submit(downscale_image, rgb, ANALYSIS_SIDE_PX)
        self._segmentation = executor.submit(lambda: _segment_image(small.result(), map_size))

    def get_content(self, camera: Camera, *, with_edges: bool = True) -> SceneContent:
        """Complete the analysis for `camera`, which took the image."""
        size, map_size, area, small = self._size, self._map_size, camera.area, self._small.result()
        gray = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32)
        with ThreadPoolExecutor(1) as executor:
            is_rotated = is_steep(camera)
            rotated = executor.submit(predict_rotated_people, _reduce_image(small), map_size) if is_rotated else None
            edges = find_lines(gray, size, area).split_polylines() if with_edges else []
        logits, captions = self._segmentation.result()
        logits = np.maximum(logits, rotated.result()) if rotated else logits
        distance_px = area.compute_signed_distance(rescale_points(np.indices(map_size).T, map_size, size))
        # The boundary of an image circle is a strong gradient, but no detail of the scene.
        detail = _measure_detail(gray, distance_px > 1.5 * max(size) / MAP_SIDE_PX)
        people = np.interp(logits, PEOPLE_LOGITS, (0, 1)).astype(np.float32) * (distance_px > 0)
        get_fill_risk = cache(partial(_predict_fill_risk, small, distance_px > 0, np.maximum(people, captions)))
        return SceneContent(size, edges, people, captions, detail, get_fill_risk)


def _predict_fill_risk(rgb: np.ndarray, is_valid: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    from unbend.outpaint.risk import predict_fill_risk

    image = downscale_image(rgb, RISK_SIDE_PX).astype(np.float32) / 255
    validity, subjects = (cv2.resize(values.astype(np.float32), image.shape[1::-1]) for values in (is_valid, subjects))
    return predict_fill_risk(image, validity == validity.max(), subjects, RISK_PADDING)


def _reduce_image(rgb: np.ndarray) -> np.ndarray:
    return downscale_image(rgb, REDUCED_SIDE_PX).astype(np.float32) / 255


def _segment_image(rgb: np.ndarray, map_size: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the logits of upright people and the map of captions, each of `map_size`."""
    image = _reduce_image(rgb)
    fine, coarse = (cv2.resize(predict_logits(image, area_px), map_size) for area_px in NETWORK_AREAS_PX)
    return np.maximum(fine[..., 0], coarse[..., 0] - 0.5), _select_captions(fine[..., 1] > 0)


def _select_captions(is_text: np.ndarray) -> np.ndarray:
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(is_text.view(np.uint8))
    _, top, width, height, _ = statistics.T
    is_in_band = np.minimum(top + height, len(is_text) - top) <= CAPTION_BAND_FRACTION * len(is_text)
    is_caption = is_in_band & (width >= MIN_CAPTION_ASPECT * height)
    return cv2.dilate((is_caption[labels] & is_text).astype(np.float32), np.ones((3, 3), np.uint8))


def _measure_detail(gray: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    gray = downscale_image(gray, REDUCED_SIDE_PX)
    gradient = cv2.magnitude(*(cv2.Sobel(gray, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) for dx in (1, 0)))
    gradient = cv2.resize(gradient, is_valid.shape[::-1], interpolation=cv2.INTER_AREA) * is_valid
    return np.tanh(cv2.GaussianBlur(gradient, (0, 0), 2) / DETAIL_GRADIENT)
