"""The sampler for still images: each tile of a warp map is prefiltered, then interpolated."""

from dataclasses import replace

import cv2
import numpy as np

from unbend.errors import UnbendError
from unbend.remap.aberration import BLUE, RED, LateralAberration
from unbend.remap.cubic import RIPPLE_SCALE, compute_ripple
from unbend.remap.mapping import PixelMapping
from unbend.remap.tile_kernel import interpolate_cubic
from unbend.remap.warp_map import Tile, WarpMap, build_map, evaluate_polynomials, trace_tile
from unbend.runtime.threads import run_parallel

SAMPLE_TYPES = (np.uint8, np.uint16, np.float32)
MAX_CHANNEL_COUNT = 5  # CMYK and alpha.


def warp(
    pixels: np.ndarray, view: PixelMapping, *, has_alpha: bool = False, aberration: LateralAberration | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return `apply_map`'s image for the mapping `view`, and the (height, width) mask of its valid pixels."""
    _check_pixels(pixels, view)
    if view.source_wrapping:
        return _warp_sphere(pixels, view, has_alpha=has_alpha)
    warp_map = build_map(view)
    warp_map.known.flags.writeable = True  # This function holds the only reference.
    return apply_map(pixels, warp_map, has_alpha=has_alpha, aberration=aberration), warp_map.known


def apply_map(
    pixels: np.ndarray, warp_map: WarpMap, *, has_alpha: bool = False, aberration: LateralAberration | None = None
) -> np.ndarray:
    """Return the resampled image, with the type and channels of `pixels`, and 0 where the map is invalid.

    `pixels` is (height, width, 1 to 5) of uint8, uint16 or float32. With `has_alpha` its last channel is straight
    alpha, and the colours of transparent pixels do not bleed. With `aberration`, for RGB(A) pixels and cubic
    interpolation, red and blue are sampled at their own positions.
    """
    mapping = warp_map.mapping
    _check_pixels(pixels, mapping)
    if mapping.is_identity:
        return pixels.copy()
    output = np.zeros((*warp_map.known.shape, pixels.shape[2]), pixels.dtype)

    def draw_tile(tile: Tile) -> None:
        if aberration:
            samples = _sample_channels(pixels, tile, mapping, aberration, has_alpha)
        else:
            samples = _sample_patch(
                _read_patch(pixels, tile, mapping), trace_tile(mapping, tile), tile, mapping, has_alpha
            )
        if tile.is_full:
            output[tile.rows, tile.columns] = samples
        else:
            cv2.copyTo(samples, warp_map.known[tile.rows, tile.columns].view(np.uint8), output[tile.rows, tile.columns])

    run_parallel(draw_tile, warp_map.tiles)
    _clip_negative_radiance(output, pixels)
    return output


def _warp_sphere(pixels: np.ndarray, mapping: PixelMapping, *, has_alpha: bool) -> tuple[np.ndarray, np.ndarray]:
    from unbend.remap.sphere_sampler import warp_sphere

    if has_alpha and mapping.interpolation != "nearest":
        samples, known = warp_sphere(_premultiply_alpha(pixels), mapping)
        return _unpremultiply_alpha(samples, pixels), known
    output, known = warp_sphere(pixels, mapping)
    _clip_negative_radiance(output, pixels)
    return output, known


def _clip_negative_radiance(output: np.ndarray, pixels: np.ndarray) -> None:
    if pixels.dtype == np.float32 and not pixels.min() < 0:
        np.maximum(output, 0, out=output)  # Ringing next to a highlight must not give negative radiance.


def _check_pixels(pixels: np.ndarray, mapping: PixelMapping) -> None:
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= MAX_CHANNEL_COUNT or pixels.dtype not in SAMPLE_TYPES:
        raise UnbendError(
            f"an image must be (height, width, 1 to {MAX_CHANNEL_COUNT} channels) of uint8, uint16 or float32, "
            f"not {pixels.shape} of {pixels.dtype}"
        )
    width, height = mapping.source_size
    if pixels.shape[:2] != (height, width):
        raise UnbendError(f"the image is {pixels.shape[1]}x{pixels.shape[0]}, but the mapping expects {width}x{height}")


def _sample_patch(
    patch: np.ndarray, positions: np.ndarray, tile: Tile, mapping: PixelMapping, has_alpha: bool
) -> np.ndarray:
    if mapping.interpolation == "nearest":
        return _sample_nearest(patch, positions)
    if has_alpha and np.ptp(patch[..., -1]) > 0:
        return _sample_premultiplied(patch, positions, tile)
    return _sample_cubic(patch, positions, tile)


def _sample_channels(
    pixels: np.ndarray, tile: Tile, mapping: PixelMapping, aberration: LateralAberration, has_alpha: bool
) -> np.ndarray:
    """Sample each channel of the tile at its own positions. Alpha has green's."""
    margin_px = aberration.max_shift_px
    tile = _expand_patch(tile, mapping, margin_px)
    patch = _read_patch(pixels, tile, mapping, margin_px)
    positions = _trace_channels(tile, mapping, aberration)
    if patch.shape[2] == 3:
        # OpenCV splits a contiguous copy four times as fast as the view.
        pairs = zip(cv2.split(np.ascontiguousarray(patch)), positions, strict=True)
        return cv2.merge([_sample_cubic(plane, points, tile) for plane, points in pairs])
    # Premultiplication needs each colour's own alpha.
    red, samples, blue = (_sample_patch(patch, points, tile, mapping, has_alpha) for points in positions)
    samples[..., RED], samples[..., BLUE] = red[..., RED], blue[..., BLUE]
    return samples


def _expand_patch(tile: Tile, mapping: PixelMapping, margin_px: float) -> Tile:
    """Return `tile` with a patch that is larger by `margin_px` on each side, as far as the source reaches."""
    first, last = mapping.source_region.compute_pixel_bounds(mapping.source_size)
    rows, columns, block = tile.patch_rows, tile.patch_columns, np.array(tile.prefilter.block)
    # Whole blocks are added, so that the prefilter averages the same pixels as before.
    start, margins = np.array([columns.start, rows.start]), np.ceil(margin_px / block).astype(int) * block
    added = np.minimum(margins, (start - first) // block * block)
    left, top = (start - added).tolist()
    right, bottom = np.minimum(margins + np.array([columns.stop, rows.stop]), last + 1).tolist()
    nodes = None if tile.nodes is None else tile.nodes + np.array([*added, 0], np.float32)[:, None, None]
    return replace(tile, patch_rows=slice(top, bottom), patch_columns=slice(left, right), nodes=nodes)


def _trace_channels(tile: Tile, mapping: PixelMapping, aberration: LateralAberration) -> np.ndarray:
    """Return (3, 2, height, width): `trace_tile`'s positions for red, green and blue."""
    points = trace_tile(mapping, tile) if tile.nodes is None else tile.nodes[:2]
    points = points + aberration.compute_offsets(
        points[0] + tile.patch_columns.start, points[1] + tile.patch_rows.start
    )
    # Displacing the polynomial's nodes costs nothing per pixel.
    return points if tile.nodes is None else evaluate_polynomials(points, tile)


def _read_patch(pixels: np.ndarray, tile: Tile, mapping: PixelMapping, margin_px: float = 0) -> np.ndarray:
    """Return the tile's source patch, with the boundary of the valid region replicated outwards."""
    rows, columns = tile.patch_rows, tile.patch_columns
    patch, radius_px = pixels[rows, columns], float(np.hypot(*tile.prefilter.radius_px)) + 1 + margin_px
    if replicated := mapping.source_region.find_replicated_pixels(rows, columns, radius_px, mapping.source_size):
        patch = patch.copy()
        patch[replicated[0]] = pixels[replicated[1]]
    return patch


def _sample_nearest(patch: np.ndarray, positions: np.ndarray) -> np.ndarray:
    x, y = np.floor(positions + 0.5)
    rows, columns = y.clip(0, patch.shape[0] - 1).astype(np.intp), x.clip(0, patch.shape[1] - 1).astype(np.intp)
    return np.ascontiguousarray(patch[rows, columns])


def _sample_cubic(patch: np.ndarray, positions: np.ndarray, tile: Tile) -> np.ndarray:
    if tile.prefilter.block != (1, 1):
        positions = (positions + 0.5) / np.array(tile.prefilter.block, np.float32)[:, None, None] - 0.5
    if tile.min_scale < RIPPLE_SCALE:
        positions -= compute_ripple(positions - np.floor(positions))
    return interpolate_cubic(np.atleast_3d(tile.prefilter.apply(patch)), positions)


def _sample_premultiplied(patch: np.ndarray, positions: np.ndarray, tile: Tile) -> np.ndarray:
    return _unpremultiply_alpha(_sample_cubic(_premultiply_alpha(patch), positions, tile), patch)


def _premultiply_alpha(patch: np.ndarray) -> np.ndarray:
    premultiplied = patch.astype(np.float32)
    premultiplied[..., :-1] *= premultiplied[..., -1:]
    return premultiplied


def _unpremultiply_alpha(samples: np.ndarray, patch: np.ndarray) -> np.ndarray:
    """Return the float32 `samples` with straight alpha, in the type and the alpha range of their source `patch`."""
    alpha = samples[..., -1:]
    samples[..., :-1] *= np.divide(1, alpha, out=np.zeros_like(alpha), where=alpha > 1e-6)
    alpha.clip(0, patch[..., -1].max(), out=alpha)
    if patch.dtype == np.float32:
        return samples
    return np.rint(samples).clip(0, np.iinfo(patch.dtype).max).astype(patch.dtype)
