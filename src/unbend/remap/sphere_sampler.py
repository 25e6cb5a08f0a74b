"""The sampler for an equirectangular source, whose mapping jumps at ±180° and at the poles.

The other samplers interpolate source positions between nodes, which a jump would break. This one traces every pixel.
"""

from functools import cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from unbend.remap.cubic import CUBIC_RADIUS_PX
from unbend.remap.mapping import PixelMapping, rescale_points
from unbend.remap.prefilter import compute_footprints
from unbend.runtime.resize import resize_image
from unbend.runtime.threads import run_parallel

if TYPE_CHECKING:
    from unbend.remap.pixel_table import PixelTable

BAND_PIXELS = 65_536
PADDING_PX = CUBIC_RADIUS_PX + 1  # As in the mesh sampler, whose tables it shares.
# The source is reduced first if the output minifies it by more than this factor.
MAX_MINIFICATION = 1.15


class SphereSampler:
    """Resamples images that span the source of `mapping` to a grid of (columns, rows) `target_size`.

    Target samples are `target_step` output pixels apart and start at `target_origin`. Source samples are `source_step`
    source pixels apart and start at `source_origin`. With `is_reused` the traced positions are kept between images.
    """

    def __init__(
        self,
        mapping: PixelMapping,
        target_size: tuple[int, int],
        target_step: tuple[int, int] = (1, 1),
        target_origin: tuple[float, float] = (0, 0),
        source_step: tuple[int, int] = (1, 1),
        source_origin: tuple[float, float] = (0, 0),
        *,
        is_reused: bool = False,
    ) -> None:
        self._mapping, self._source_step, self._source_origin = mapping, source_step, source_origin
        self._columns, self._rows = (
            np.arange(count) * step + origin
            for count, step, origin in zip(target_size, target_step, target_origin, strict=True)
        )
        self._band_rows = max(1, BAND_PIXELS // target_size[0])
        self._source_size = -(-np.array(mapping.source_size) // source_step)
        minification = 1.0 if mapping.interpolation == "nearest" else self._measure_minification(target_step)
        reduction = minification if minification > MAX_MINIFICATION else 1
        self._reduced_size = np.maximum(np.round(self._source_size / reduction), 1).astype(int)
        self._is_reused, self._get_table = is_reused, cache(self._build_table)
        self._get_band = cache(self._trace_band) if is_reused else self._trace_band

    def draw(self, source: np.ndarray, target: np.ndarray, known: np.ndarray | None = None) -> None:
        """Resample `source` into `target`, both (rows, columns, channels). Invalid pixels keep their values.

        `known`, a (rows, columns) boolean array, receives the mask of the valid pixels.
        """
        if (self._reduced_size != self._source_size).any():
            source = np.atleast_3d(resize_image(source, *self._reduced_size.tolist()))
        padded = self._pad_source(source)
        interpolation = cv2.INTER_NEAREST if self._mapping.interpolation == "nearest" else cv2.INTER_CUBIC

        has_tables = self._is_reused and interpolation == cv2.INTER_CUBIC and source.dtype == np.uint8

        def draw_band(start: int) -> None:
            if has_tables and source.shape[2] == 1 and (table := self._get_table(start)):
                table.draw_band(padded[..., 0], target[start : start + self._band_rows, :, 0], 0, 1)
                return
            (positions, is_valid), rows = self._get_band(start), slice(start, start + self._band_rows)
            samples = cv2.remap(padded, positions, None, interpolation, borderMode=cv2.BORDER_REPLICATE)
            cv2.copyTo(samples, is_valid.view(np.uint8), target[rows])
            if known is not None:
                known[rows] = is_valid

        run_parallel(draw_band, range(0, len(self._rows), self._band_rows))

    def _trace_band(self, start: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions in the padded source, and the valid mask, of the band that begins at row `start`."""
        points = np.stack(np.meshgrid(self._columns, self._rows[start : start + self._band_rows]), axis=-1)
        positions, distance_px = self._mapping.trace(points)
        positions = rescale_points(self._to_source_samples(positions), self._source_size, self._reduced_size)
        return (positions + PADDING_PX).astype(np.float32), distance_px >= -1e-6

    def _build_table(self, start: int) -> PixelTable | None:
        """Return the band's table, from a mesh that has a node at each pixel."""
        from unbend.remap.mesh_kernel import DISTANCE, FIELD_COUNT, X, Y
        from unbend.remap.pixel_table import build_pixel_table

        positions, is_valid = self._trace_band(start)
        nodes = np.zeros((len(positions) + 1, len(self._columns) + 1, FIELD_COUNT), np.float32)
        nodes[:-1, :-1, [X, Y]], nodes[:-1, :-1, DISTANCE] = positions, is_valid - 1.0
        rows, columns = (np.arange(count, dtype=np.float32) for count in is_valid.shape)
        width, height = (self._reduced_size + 2 * PADDING_PX).tolist()
        return build_pixel_table(nodes, columns, rows, (height, width), cancels_ripple=False)

    def _to_source_samples(self, positions: np.ndarray) -> np.ndarray:
        return (positions - self._source_origin) / self._source_step

    def _measure_minification(self, target_step: tuple[int, int]) -> float:
        """Return source samples per target sample along the less reduced direction, where the view reduces most.

        The other direction is the longitude near a pole, where the source is oversampled and cannot alias.
        """
        x, y = (np.linspace(values[0], values[-1], 16) for values in (self._columns, self._rows))
        offsets = 1e-3 * np.array([[0, 0], [1, 0], [0, 1]]) * target_step
        points = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2) + offsets[:, None]
        centre, right, below = self._to_source_samples(self._mapping.map_to_source(points)[0]) / 1e-3
        return float(np.quantile(compute_footprints((right - centre).T, (below - centre).T)[1], 0.9))

    def _pad_source(self, source: np.ndarray) -> np.ndarray:
        """Continue `source` across ±180° and across the poles, where it reaches them."""
        wraps_sides, wraps_poles = self._mapping.source_wrapping or (False, False)
        padded = cv2.copyMakeBorder(source, *(PADDING_PX,) * 4, cv2.BORDER_REPLICATE).reshape(
            len(source) + 2 * PADDING_PX, -1, source.shape[2]
        )
        if wraps_poles and len(source) >= PADDING_PX:
            for rows, edge in ((np.s_[:PADDING_PX], source[:PADDING_PX]), (np.s_[-PADDING_PX:], source[-PADDING_PX:])):
                padded[rows, PADDING_PX:-PADDING_PX] = np.roll(edge[::-1], source.shape[1] // 2, axis=1)
        if wraps_sides:
            padded[:, :PADDING_PX] = padded[:, -2 * PADDING_PX : -PADDING_PX]
            padded[:, -PADDING_PX:] = padded[:, PADDING_PX : 2 * PADDING_PX]
        return padded


def warp_sphere(pixels: np.ndarray, mapping: PixelMapping) -> tuple[np.ndarray, np.ndarray]:
    """Return (height, width, channels) `pixels` resampled through `mapping`, and the mask of the valid pixels."""
    width, height = mapping.size
    sampler, known = SphereSampler(mapping, mapping.size), np.zeros((height, width), bool)
    parts = [pixels[..., first : first + 4] for first in range(0, pixels.shape[2], 4)]  # OpenCV's channel limit.
    outputs = [np.zeros((height, width, part.shape[2]), pixels.dtype) for part in parts]
    for part, output in zip(parts, outputs, strict=True):
        sampler.draw(part, output, known)
    return outputs[0] if len(outputs) == 1 else np.dstack(outputs), known
