"""A mosaic larger than the output frame, which accumulates observed pixels and is outpainted elsewhere."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from unbend.media.planes import Layout, Planes
from unbend.remap.mesh import compute_node_points
from unbend.runtime.resize import resize_image
from unbend.video.warp import FrameWarp

# As a fraction of the output's long side: how far the view may drift before the canvas is outpainted again.
MARGIN_FRACTION = 0.1

# Returns (H, W, C) pixels, filled where the (H, W) mask is true.
type Fill = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Canvas:
    """Planes divided into cells of `step` x `step` pixels. `is_real` marks the cells that a frame has observed."""

    def __init__(self, output: Layout, step: int) -> None:
        self.step, self.margin_px = step, step * max(1, round(MARGIN_FRACTION * max(output.size) / step))
        width, height = (-(-side // step) * step + 2 * self.margin_px for side in output.size)
        self.layout = replace(output, width=width, height=height)
        self.nodes = compute_node_points(self.layout.size, step)
        self.planes = self.layout.create_black_planes()
        self.is_real = np.zeros((height // step, width // step), bool)
        self._target_planes, self._fade_frame_count = self.planes, 0

    def regenerate(self, planes: Planes, max_pixels: int, fill: Fill) -> None:
        """Replace the canvas by the real cells of `planes` and a fill of the rest, computed at up to `max_pixels`."""
        self.planes, self._fade_frame_count = self._fill_planes(planes, max_pixels, fill), 0

    def move(self, warp: FrameWarp, weights: np.ndarray, max_pixels: int, fill: Fill) -> None:
        """Resample the canvas by `warp`, and blend in a new fill where (rows, columns) `weights` are below 1."""
        layers = [self.planes, self._target_planes][: 1 + bool(self._fade_frame_count)]
        layers = [warp.draw(planes, self.layout.create_black_planes()) for planes in layers]
        for index, filled in enumerate(self._fill_planes(layers[0], max_pixels, fill)):
            pixel_weights = cv2.resize(weights, filled.shape[::-1])
            for planes in layers:
                planes[index][:] = filled + pixel_weights * np.subtract(planes[index], filled, dtype=np.float32) + 0.5
        self.planes, self._target_planes = layers[0], layers[-1]

    def start_fade(self, planes: Planes, max_pixels: int, fill: Fill, frame_count: int) -> None:
        """Like `regenerate`, but the canvas changes over the next `frame_count` calls of `advance_fade`."""
        self._target_planes, self._fade_frame_count = self._fill_planes(planes, max_pixels, fill), frame_count

    def advance_fade(self) -> None:
        if self._fade_frame_count:
            weight = 1 / self._fade_frame_count
            for plane, target in zip(self.planes, self._target_planes, strict=True):
                cv2.addWeighted(plane, 1 - weight, target, weight, 0, plane)
            self._fade_frame_count -= 1

    def _fill_planes(self, planes: Planes, max_pixels: int, fill: Fill) -> Planes:
        scale = min(1, np.sqrt(max_pixels / (self.layout.width * self.layout.height)))
        size = round(self.layout.width * scale), round(self.layout.height * scale)
        # Only pixels between the centres of real cells are certain to be real.
        missing = cv2.resize(self.is_real.astype(np.float32), size) < 0.99
        downscaled = np.dstack([resize_image(plane, *size) for plane in planes])
        filled_planes = cv2.split(downscaled if missing.all() else self._fill_samples(downscaled, missing, fill))
        return [
            cv2.resize(samples, plane.shape[::-1], interpolation=cv2.INTER_CUBIC).clip(0, (1 << self.layout.bits) - 1)
            for samples, plane in zip(filled_planes, planes, strict=True)
        ]

    def _fill_samples(self, samples: np.ndarray, missing: np.ndarray, fill: Fill) -> np.ndarray:
        """Fill in RGB, as the generator was trained. JPEG's matrix approximates any clip's, and is inverted after."""
        is_yuv = self.layout.samplings[-1].black > 0  # Chroma is neutral at half scale.
        padding_bits, ycrcb_order = 8 * samples.itemsize - self.layout.bits, [0, 2, 1]  # OpenCV has Cr before Cb.
        if not is_yuv:
            return np.right_shift(fill(samples << padding_bits, missing), padding_bits)
        rgb = fill(cv2.cvtColor(samples[..., ycrcb_order] << padding_bits, cv2.COLOR_YCrCb2RGB), missing)
        return np.right_shift(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[..., ycrcb_order], padding_bits)

    def compute_cell_means(self) -> np.ndarray:
        return compute_cell_means(self.planes, self.is_real.shape)


def compute_cell_means(planes: Planes, shape: tuple[int, ...]) -> np.ndarray:
    """Return the (rows, columns, planes) float32 means of `planes` on a grid of `shape` (rows, columns)."""
    return np.dstack([resize_image(plane, shape[1], shape[0]) for plane in planes]).astype(np.float32)
