"""Candidate straight lines of the scene, each reduced to a few knots."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from unbend.calibration.arcs import find_arcs
from unbend.calibration.edges import find_chains
from unbend.camera import ValidRegion
from unbend.camera.camera import rescale_coordinate
from unbend.errors import UnbendError
from unbend.runtime.resize import resize_image

POINTS_PER_KNOT = 14
MIN_LINE_POINTS = 14
# The longest lines carry nearly all the evidence.
MAX_LINES = 500
# Blurred, noisy or jagged edges are fragmented at full resolution and continuous at half resolution.
PYRAMID_LEVELS = (0, 1)
# No projected line has a smaller radius than the image circle. A fraction of the image's long side.
MIN_RADIUS_FRACTION = 0.17
BOUNDARY_MARGIN_PX = 4
# Lines this close to a side of the image and this parallel to it are its frame, or a caption's.
FRAME_BAND_FRACTION = 0.06
FRAME_TOLERANCE_PX = 0.4
# Arcs beyond this radius that are concentric with the image circle are the lens's barrel, reflections or housing.
MIN_RING_RADIUS_FRACTION, MAX_RING_SLOPE = 0.88, 0.15


@dataclass(frozen=True)
class Lines:
    """The concatenated knots of all lines, `knot_counts` per line, ordered along each line.

    A knot is the mean of `counts` edge points, in full-resolution pixels. Each line was detected at a pyramid level
    whose pixels are `pixel_scale` times as large: its normals are one such pixel long, and its other lengths are in
    those pixels. `sag_basis` is a parabola along the line with mean 0 and RMS 1. `rms_extent_px` is the RMS distance
    from the line's midpoint.
    """

    knots: np.ndarray
    normals: np.ndarray
    counts: np.ndarray
    sag_basis: np.ndarray
    knot_counts: np.ndarray
    point_counts: np.ndarray
    rms_extent_px: np.ndarray
    rms_residual_px: np.ndarray
    contrast: np.ndarray
    pixel_scale: np.ndarray

    def __len__(self) -> int:
        return len(self.knot_counts)

    @cached_property
    def starts(self) -> np.ndarray:
        """The index of each line's first knot."""
        return np.cumsum(self.knot_counts) - self.knot_counts

    @cached_property
    def bounds(self) -> np.ndarray:
        """The (2, 2) least and greatest x and y of the knots, or zeros if there are none."""
        return np.stack([self.knots.min(axis=0), self.knots.max(axis=0)]) if len(self.knots) else np.zeros((2, 2))

    @cached_property
    def unit_normals(self) -> np.ndarray:
        return self.normals / np.linalg.norm(self.normals, axis=1, keepdims=True)

    def split_polylines(self) -> list[np.ndarray]:
        """Return each line's (N, 2) knots, in pixels."""
        return [self.knots[start:end] for start, end in pairwise([0, *np.cumsum(self.knot_counts).tolist()])]


def concatenate_lines(parts: Sequence[Lines]) -> Lines:
    return Lines(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Lines)))


def join_line_pairs(lines: Lines, pairs: np.ndarray) -> Lines:
    """Return one line through the knots of each of (N, 2) `pairs` of line indices. A pair has one `pixel_scale`."""
    members = pairs.ravel()
    knot_indices = np.concatenate([lines.starts[index] + np.arange(lines.knot_counts[index]) for index in members])
    pair_indices = np.repeat(np.arange(len(members)) // 2, lines.knot_counts[members])
    scales = lines.pixel_scale[pairs[:, 0]]
    knots = np.column_stack(
        [lines.knots[knot_indices] / scales[pair_indices, None], lines.contrast[pairs].mean(axis=1)[pair_indices]]
    )
    tangents = lines.normals[knot_indices, ::-1] * (1, -1)
    rms_residuals = lines.rms_residual_px[pairs].mean(axis=1)
    joined = _build_lines(knots, tangents, lines.counts[knot_indices], pair_indices, rms_residuals)
    knot_scales = np.repeat(scales, joined.knot_counts)[:, None]
    return replace(joined, knots=joined.knots * knot_scales, normals=joined.normals * knot_scales, pixel_scale=scales)


def find_lines(grey: np.ndarray, size: tuple[int, int], area: ValidRegion) -> Lines:
    """Detect the lines inside `area` of an image of `size` (width, height), in that image's pixels.

    `grey` is an (H, W) float copy of the image, which may be downscaled.
    """
    height, width = grey.shape
    pyramid = [resize_image(grey, max(1, width >> level), max(1, height >> level)) for level in PYRAMID_LEVELS]
    return concatenate_lines(
        [_find_lines_at_scale(image, np.array(size) / image.shape[::-1], area) for image in pyramid]
    )


def lines_from_marks(marks: Sequence[np.ndarray], pixel_scale: float) -> Lines:
    """Return lines through `marks`, each (N, 2) pixels that are accurate to about `pixel_scale` pixels."""
    marks = [np.unique(np.asarray(mark, float).reshape(-1, 2), axis=0) for mark in marks]
    if any(len(mark) < 3 or not np.isfinite(mark).all() for mark in marks):
        raise UnbendError("a marked line needs at least three different points with finite coordinates")
    tangents = []
    for index, mark in enumerate(marks):
        heading = np.linalg.svd(mark - mark.mean(axis=0), full_matrices=False)[2][0]
        marks[index] = mark[np.argsort(mark @ heading)]
        tangents.append(np.gradient(marks[index], axis=0))
    line_indices = np.repeat(np.arange(len(marks)), [len(mark) for mark in marks])
    knots = np.column_stack([rescale_coordinate(np.concatenate(marks), 1 / pixel_scale), np.ones(len(line_indices))])
    lines = _build_lines(knots, np.concatenate(tangents), np.ones(len(line_indices)), line_indices, np.ones(len(marks)))
    return _upscale_lines(lines, np.array([pixel_scale, pixel_scale]))


def _find_lines_at_scale(grey: np.ndarray, pixel_scale: np.ndarray, area: ValidRegion) -> Lines:
    chains = find_chains(
        grey,
        lambda points: (
            area.compute_signed_distance(rescale_coordinate(points, pixel_scale)) > BOUNDARY_MARGIN_PX * pixel_scale[0]
        ),
    )
    spans, line_indices, rms_residuals = find_arcs(chains, MIN_RADIUS_FRACTION * max(grey.shape))
    samples = chains.points[np.linspace(spans[:, 0] + 1, spans[:, 1] - 2, 3).round().astype(int), :2]
    is_frame = _is_frame(rescale_coordinate(samples, pixel_scale), area, FRAME_TOLERANCE_PX * pixel_scale[0])
    totals = np.bincount(line_indices, (spans[:, 1] - spans[:, 0]) * ~is_frame, len(line_indices))
    selected_indices = np.argsort(-totals, kind="stable")[: min(MAX_LINES, (totals >= MIN_LINE_POINTS).sum())]
    rank = np.full(len(line_indices), -1)
    rank[selected_indices] = np.arange(len(selected_indices))
    is_kept = rank[line_indices] >= 0
    knots, tangents, counts, arc_indices = _compute_knots(chains.points, spans[is_kept])
    return _upscale_lines(
        _build_lines(
            knots, tangents, counts, rank[line_indices][is_kept][arc_indices], rms_residuals[selected_indices]
        ),
        pixel_scale,
    )


def _is_frame(samples: np.ndarray, area: ValidRegion, tolerance_px: float) -> np.ndarray:
    low, high = np.array([area.left, area.top]), np.array([area.right, area.bottom])
    is_near = np.minimum(samples[1] - low, high - samples[1]) < FRAME_BAND_FRACTION * (high - low)
    is_frame = (is_near & (np.ptp(samples, axis=0) < tolerance_px)).any(axis=1)
    if circle := area.circle:
        radii = np.linalg.norm((samples - (circle.cx, circle.cy)) / (1, circle.aspect), axis=-1)
        is_round = np.ptp(radii, axis=0) < MAX_RING_SLOPE * np.linalg.norm(samples[2] - samples[0], axis=1)
        is_frame |= is_round & (radii[1] > MIN_RING_RADIUS_FRACTION * circle.radius_px)
    return np.asarray(is_frame)


def _compute_knots(points: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Split each arc into three or more segments. Return their means, tangents, point counts and arc indices."""
    arc_lengths = spans[:, 1] - spans[:, 0]
    segment_counts = np.maximum(3, arc_lengths // POINTS_PER_KNOT)
    arc_indices = np.repeat(np.arange(len(spans)), segment_counts)
    segment_indices = np.arange(len(arc_indices)) - (np.cumsum(segment_counts) - segment_counts)[arc_indices]
    first, stop = (
        spans[arc_indices, 0] + (segment_indices + step) * arc_lengths[arc_indices] // segment_counts[arc_indices]
        for step in (0, 1)
    )
    cumulative_sums = np.concatenate([np.zeros((1, 3)), np.cumsum(points, axis=0)])
    counts = (stop - first).astype(float)
    return (
        (cumulative_sums[stop] - cumulative_sums[first]) / counts[:, None],
        points[stop - 1, :2] - points[first, :2],
        counts,
        arc_indices,
    )


def _build_lines(
    knots: np.ndarray, tangents: np.ndarray, counts: np.ndarray, line_indices: np.ndarray, rms_residuals: np.ndarray
) -> Lines:
    """Build lines from (N, 3) `knots` of x, y and contrast."""
    totals = np.bincount(line_indices, counts, len(rms_residuals))

    def compute_line_means(values: np.ndarray) -> np.ndarray:
        return np.bincount(line_indices, counts * values, len(rms_residuals)) / totals

    x, y = (part - compute_line_means(part)[line_indices] for part in knots.T[:2])
    heading = np.arctan2(2 * compute_line_means(x * y), compute_line_means(x * x - y * y))[line_indices] / 2
    along = x * np.cos(heading) + y * np.sin(heading)
    sign = np.where(tangents[:, 0] * np.cos(heading) + tangents[:, 1] * np.sin(heading) < 0, -1, 1)
    normals = tangents[:, ::-1] * (-1, 1) * (sign / np.linalg.norm(tangents, axis=1))[:, None]
    variance = compute_line_means(along**2)
    sag_basis = along**2 - variance[line_indices] - along * (compute_line_means(along**3) / variance)[line_indices]
    sag_basis /= np.sqrt(compute_line_means(sag_basis**2))[line_indices] + 1e-12
    order = np.lexsort((along, line_indices))
    knot_counts = np.bincount(line_indices, minlength=len(rms_residuals))
    per_knot = knots[order, :2], normals[order], counts[order], sag_basis[order]
    return Lines(
        *per_knot,
        knot_counts,
        totals,
        np.sqrt(variance),
        rms_residuals,
        compute_line_means(knots[:, 2]),
        np.ones(len(knot_counts)),
    )


def _upscale_lines(lines: Lines, pixel_scale: np.ndarray) -> Lines:
    knots = rescale_coordinate(lines.knots, pixel_scale)
    return replace(
        lines, knots=knots, normals=lines.normals * pixel_scale, pixel_scale=lines.pixel_scale * pixel_scale[0]
    )
