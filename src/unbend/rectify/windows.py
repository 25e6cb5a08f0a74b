"""Rectangles on the output plane that enclose the source or are inscribed in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unbend.rectify.reprojection import Reprojection
from unbend.rectify.source_samples import ProjectedSamples, sample_cell_centres, sample_square_outline

# No window scales the image centre below 1/5. The whole of a 160° rectilinear view still fits.
MAX_SHRINK = 5
# A window moves off centre only if its half width improves by this fraction of the offset.
CENTRE_OFFSET_PENALTY = 0.15
# A margin, as a fraction of the window, for the outline's deviation between its samples.
OUTLINE_MARGIN = 1e-4
# A Fibonacci lattice. In a square grid whole rows would fall on one side of a straight border, and miscount it.
BLANK_SAMPLES = (np.arange(4181)[:, None] * np.array([1, 2584]) % 4181 + 0.5) * 2 / 4181 - 1
EDGE_SAMPLES = sample_square_outline(129)
SEARCH_OFFSETS = sample_cell_centres(5)


@dataclass(frozen=True)
class Window:
    """A rectangle centred on (x, y). `aspect` is width / height."""

    x: float
    y: float
    half_width: float
    aspect: float

    def from_unit_square(self, square_points: np.ndarray) -> np.ndarray:
        """Return (..., 2) plane points for `square_points` in the square from -1 to 1."""
        return square_points * (self.half_width, self.half_width / self.aspect) + (self.x, self.y)

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Return an (n,) mask of the (n, 2) plane `points` that lie inside the window."""
        return _compute_half_widths(points, np.array([[self.x, self.y]]), self.aspect)[0] <= self.half_width


def measure_kept_fraction(samples: ProjectedSamples, window: Window) -> float:
    return float(window.contains(samples.points).mean())


def measure_blank_fraction(reprojection: Reprojection, window: Window) -> float:
    return float(1 - reprojection.to_source(window.from_unit_square(BLANK_SAMPLES))[1].mean())


def is_filled(reprojection: Reprojection, window: Window) -> bool:
    """Return whether every point on the edge of `window` maps into the source's valid region."""
    return bool(reprojection.to_source(window.from_unit_square(EDGE_SAMPLES))[1].all())


def measure_hfov_deg(reprojection: Reprojection, window: Window) -> float:
    """Return the difference in yaw between the window's sides, on the row of the output's forward direction."""
    if reprojection.projection.max_half_width == np.pi:  # The plane's x is the yaw, and may reach ±180°.
        return float(np.degrees(2 * window.half_width))
    rays = reprojection.projection.unproject(np.array([[window.x + side * window.half_width, 0] for side in (-1, 1)]))
    return float(np.degrees(np.diff(np.arctan2(rays[:, 0], rays[:, 2]))[0]))


def measure_peak_stretch(samples: ProjectedSamples, window: Window) -> float:
    """Return the 99th percentile of the magnification inside `window`."""
    kept = samples.stretch[window.contains(samples.points)]
    return float(np.quantile(kept, 0.99, method="lower")) if len(kept) else 0.0


def fit_enclosing_window(samples: ProjectedSamples, aspect: float) -> Window:
    """Return the smallest window that contains the whole outline, or as much of it as MAX_SHRINK allows."""
    points = _clip_to_max_extent(samples, np.concatenate([samples.outline, samples.points]))
    low, high = points.min(axis=0), points.max(axis=0)
    half_width = ((high - low) * (1, aspect)).max() / 2
    # Straight sides need no margin, which would give a resized image a blank edge.
    return _create_window(
        samples,
        (low + high) / 2,
        half_width * (1 + OUTLINE_MARGIN * (not samples.reprojection.camera.is_straight)),
        aspect,
    )


def fit_trimmed_window(samples: ProjectedSamples, aspect: float, fraction: float) -> Window:
    """Return a small window that keeps `fraction` of the source, and so excludes the most stretched part."""
    points = _clip_to_max_extent(samples, samples.points)
    rank = min(int(np.ceil(fraction * len(points))), len(points) - 1)

    def compute_costs(centres: np.ndarray) -> np.ndarray:
        return np.partition(_compute_half_widths(points, centres, aspect), rank, axis=1)[:, rank]

    start = np.quantile(points, [1 - fraction, fraction], axis=0).mean(axis=0)
    centre = _search_centre(compute_costs, start, iteration_count=2)
    return _create_window(samples, centre, compute_costs(centre[None])[0], aspect)


def fit_inscribed_window(samples: ProjectedSamples, aspect: float) -> Window:
    """Return the largest window without a blank pixel."""
    outline = _clip_to_max_extent(samples, samples.outline)
    low, high = outline.min(axis=0), outline.max(axis=0)

    def compute_costs(centres: np.ndarray) -> np.ndarray:
        is_inside = ((low < centres) & (centres < high)).all(axis=1) & samples.reprojection.to_source(centres)[1]
        return -_compute_half_widths(outline, centres, aspect).min(axis=1) * is_inside

    centre = _search_centre(compute_costs, np.median(samples.points, axis=0), iteration_count=6)
    window = _create_window(samples, centre, -compute_costs(centre[None])[0], aspect)
    window = shrink_window_until(window, lambda smaller: is_filled(samples.reprojection, smaller), bisection_count=14)
    return replace(window, half_width=window.half_width * (1 - OUTLINE_MARGIN))


def shrink_window_until(window: Window, is_acceptable: Callable[[Window], bool], bisection_count: int = 7) -> Window:
    """Return the largest concentric window, up to `window`, that satisfies `is_acceptable`.

    It bisects `bisection_count` times, assuming that small windows are acceptable.
    """
    if is_acceptable(window):
        return window
    accepted_half_width = 0.0
    for step in window.half_width * 0.5 ** np.arange(1, bisection_count + 1):
        accepted_half_width += step * is_acceptable(replace(window, half_width=accepted_half_width + step))
    return replace(window, half_width=float(max(accepted_half_width, step)))


def _compute_half_widths(points: np.ndarray, centres: np.ndarray, aspect: float) -> np.ndarray:
    """Return, for each centre and point, the half width of the window whose edge passes through the point."""
    return np.maximum(np.abs(points[:, 0] - centres[:, :1]), aspect * np.abs(points[:, 1] - centres[:, 1:]))


def _search_centre(
    compute_costs: Callable[[np.ndarray], np.ndarray], start: np.ndarray, iteration_count: int
) -> np.ndarray:
    """Minimise `compute_costs` by pattern search from `start`. Costs are ± half widths and set the first step."""
    centre, step = start, abs(compute_costs(start[None])[0]) / 2
    for _ in range(iteration_count):
        centres = centre + step * SEARCH_OFFSETS
        centre = centres[np.argmin(compute_costs(centres) + CENTRE_OFFSET_PENALTY * np.hypot(*(centres - start).T))]
        step *= 0.4
    return centre


def _clip_to_max_extent(samples: ProjectedSamples, points: np.ndarray) -> np.ndarray:
    """Clip `points`, which may be almost infinite, to the largest window that MAX_SHRINK allows."""
    median = np.median(samples.points, axis=0)
    rotation = np.abs(samples.reprojection.rotation[:2, :2])
    extent = MAX_SHRINK * (rotation / np.linalg.norm(rotation, axis=1, keepdims=True)) @ samples.source_half_sides
    return np.clip(points, median - extent, median + extent)


def _create_window(samples: ProjectedSamples, centre: np.ndarray, half_width: float, aspect: float) -> Window:
    limit = samples.reprojection.projection.max_half_width
    if half_width > limit:
        centre, half_width = np.median(samples.points, axis=0), limit
    x = np.clip(centre[0], half_width - limit, limit - half_width)
    return Window(float(x), float(centre[1]), float(half_width), aspect)
