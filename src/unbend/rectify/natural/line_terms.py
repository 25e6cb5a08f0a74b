"""The part of the mesh's energy that keeps the scene's lines, its verticals and its horizon straight."""

import numpy as np

from unbend.rectify.natural import weights
from unbend.rectify.natural.lines import normalize_vectors, sample_lines
from unbend.rectify.natural.projection import to_complex
from unbend.rectify.natural.protection import find_scene_lines
from unbend.rectify.natural.sampling import CAPTIONS, PEOPLE, SAMPLES_PER_CELL, ContentSamples
from unbend.rectify.natural.terms import Logarithm, Ratio, build_curve_functionals

STEP_RAD = 1e-3  # Of finite differences.
# A line's weight per length grows as the square of its length plus the first of these, up to the second.
LENGTH_OFFSET, MAX_LENGTH = 0.2, 1.3
# No plane shows half of a great circle straight, so the weight of the longest lines falls to a tenth over this range.
LONG_LINE_RANGE_RAD = np.radians([110, 160])
# The weight per unit area beyond which neighbouring lines share theirs.
SATURATION = 40.0
PEOPLE_OCCLUSION = 0.5  # How much of its weight a line loses on a person.
# Beyond this pitch the horizon circles the image, and cannot be straight.
MAX_HORIZON_PITCH_RAD, MAX_HORIZON_YAW_RAD = np.radians([50, 100])


def build_edge_term(samples: ContentSamples, marked_lines: np.ndarray) -> Ratio:
    """Return the term for the content's straight edges and for the (m, 2, 3) end rays `marked_lines`."""
    reprojection, grid = samples.layout.reprojection, samples.layout.grid
    lines, support = find_scene_lines(samples.content, reprojection.camera)
    lines = np.concatenate([lines @ reprojection.rotation.T, marked_lines])
    rays, tangents, owners, lengths_rad = sample_lines(lines, grid.cell_size / SAMPLES_PER_CELL)
    confidence = np.full(len(lines), weights.MARKED_LINE_FACTOR)
    confidence[: len(support)] = support / np.maximum(lengths_rad[: len(support)], support)
    confidence *= np.interp(lengths_rad, LONG_LINE_RANGE_RAD, (1, 0.1))
    lengths = lengths_rad / (samples.unit * grid.cell_size)
    line_weights = weights.LINE * confidence * lengths * np.minimum(lengths + LENGTH_OFFSET, MAX_LENGTH) ** 2
    points = grid.clip_points(grid.project(rays))
    point_weights = line_weights[owners] / np.bincount(owners)[owners] * _measure_visibility(samples, points)
    # One line across a bare floor shows a bend as clearly as fifty on a facade.
    cells = points.real.astype(int) * (grid.row_count + 1) + points.imag.astype(int)
    densities = (np.bincount(cells, point_weights)[cells] - point_weights) * samples.unit**2
    point_weights /= np.where(owners < len(support), np.sqrt(1 + densities / SATURATION), 1)
    return _build_geodesic_term(samples, rays, tangents, point_weights)


def build_pencil_term(samples: ContentSamples, direction: np.ndarray, area_weights: weights.AreaWeights) -> Ratio:
    """Return the term for all scene lines along the unit vector `direction`, whether or not an edge shows them."""
    rays = samples.layout.grid.unproject(samples.points)
    cosines = rays @ direction
    falloff = (1 - cosines**2) ** 2  # The lines meet at their vanishing points.
    is_used = samples.is_valid & (falloff > 0.01)
    tangents = normalize_vectors(direction - rays * cosines[:, None])
    point_weights = samples.compute_weights(area_weights) * falloff
    return _build_geodesic_term(samples, rays[is_used], tangents[is_used], point_weights[is_used])


def build_gravity_terms(samples: ContentSamples, up: np.ndarray, *, is_upright: bool) -> list[Ratio | Logarithm]:
    """Return the terms for verticals along the unit vector `up`, and for the horizon, which keeps its angle."""
    grid = samples.layout.grid
    verticals = build_pencil_term(samples, up, weights.UPRIGHT if is_upright else weights.VERTICALS)
    terms: list[Ratio | Logarithm] = [
        Logarithm(verticals.points, verticals.denominator, verticals.weights, -1j) if is_upright else verticals
    ]
    optical_axis = grid.rotation[2]
    if abs(up @ optical_axis) > np.sin(MAX_HORIZON_PITCH_RAD):
        return terms
    right = normalize_vectors(np.cross(optical_axis, up))
    spacing_rad = max(grid.cell_size / SAMPLES_PER_CELL, STEP_RAD)
    yaws = np.arange(-MAX_HORIZON_YAW_RAD, MAX_HORIZON_YAW_RAD, spacing_rad)[:, None]
    rays = np.cross(up, right) * np.cos(yaws) + right * np.sin(yaws)
    point_weights = (
        weights.HORIZON / (SAMPLES_PER_CELL * samples.unit) * _measure_visibility(samples, grid.project(rays))
    )
    horizon = _build_geodesic_term(samples, rays, np.cross(rays, up), point_weights)
    # A partly corrected horizon is a curve, which only its mean direction constrains.
    direction_weights = point_weights * min(samples.strength, 1) ** 8
    return [
        *terms,
        Logarithm(horizon.points, horizon.denominator, direction_weights, to_complex(grid.rotation @ right)),
    ]


def build_caption_term(samples: ContentSamples) -> Logarithm:
    """Return the term that keeps the source's rows parallel where they hold a caption."""
    layout, is_caption = samples.layout, samples.features[:, CAPTIONS] > 0
    points, rotation = samples.points[is_caption], layout.reprojection.rotation
    rays = layout.reprojection.camera.unproject(layout.to_pixels(points)[0] + (0.1, 0))[0]
    velocity = build_curve_functionals(layout.grid.project(rays @ rotation.T) - points, 0 * points)[1]
    direction = to_complex(layout.grid.rotation @ rotation[:, 0])
    return Logarithm(points, velocity, samples.compute_weights(weights.BASELINE)[is_caption], direction)


def _measure_visibility(samples: ContentSamples, points: np.ndarray) -> np.ndarray:
    features, is_valid = samples.sample_features(points)
    return is_valid * (1 - PEOPLE_OCCLUSION * features[:, PEOPLE])


def _build_geodesic_term(
    samples: ContentSamples, rays: np.ndarray, tangents: np.ndarray, point_weights: np.ndarray
) -> Ratio:
    """Return the term whose imaginary part is the curvature of great circles through (n, 3) `rays` along `tangents`."""
    grid = samples.layout.grid
    before, points, after = (
        grid.project(rays * np.cos(angle) + tangents * np.sin(angle)) for angle in (-STEP_RAD, 0, STEP_RAD)
    )
    step = np.abs(after - before) / (2 * samples.unit)
    functionals = build_curve_functionals((after - before) / (2 * step), (after - 2 * points + before) / step**2)
    return samples.blend_targets(Ratio(grid.clip_points(points), *functionals, point_weights))[0]
