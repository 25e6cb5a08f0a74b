"""The heuristics of `auto`: which projection, and what fraction of the source to keep."""

from dataclasses import replace

import numpy as np

from unbend.rectify.projections import Pannini, Projection, Rectilinear, Stereographic
from unbend.rectify.reprojection import Reprojection
from unbend.rectify.source_samples import DIFFERENCE_STEP, ProjectedSamples, SourceSamples, project_samples
from unbend.rectify.windows import (
    Window,
    fit_enclosing_window,
    fit_inscribed_window,
    fit_trimmed_window,
    measure_blank_fraction,
    measure_kept_fraction,
    measure_peak_stretch,
    shrink_window_until,
)

# From straightest to widest. A cylinder bends more than a Pannini and covers no more height, so it is never chosen.
# At one distance, Pannini and stereographic bend horizontals alike, and only stereographic bends verticals.
CANDIDATE_PROJECTIONS: tuple[Projection, ...] = (
    Rectilinear(),
    *(family(distance) for distance in (0.15, 0.3, 0.45, 0.6, 0.8, 1.0) for family in (Pannini, Stereographic)),
)

# Fractions of the source to keep, in the order tried. The last is the fallback.
KEPT_FRACTIONS = (0.97, 0.94, 0.91)
# A generated border of about a fifth goes unnoticed; above a third it dominates the image.
PREFERRED_MAX_BLANK, MAX_BLANK = 0.22, 0.35
# Magnifications relative to the centre. A rectified equidistant fisheye has them 60°, 68° and 75° off axis.
PREFERRED_MAX_STRETCH, MAX_STRETCH, EXTREME_STRETCH = 4.0, 7.0, 15.0
# In focal lengths: the half diagonal of a 160° fisheye.
WIDE_HALF_DIAGONAL = 1.4


def choose_projection(
    source_samples: SourceSamples,
    reprojection: Reprojection,
    aspect: float,
    *,
    keeps_whole: bool,
    keeps_verticals: bool,
) -> Projection:
    """Return the straightest projection that shows nearly all of the source within the stretch limits.

    With `keeps_whole` it must show all of it, and with `keeps_verticals` it must keep verticals straight.
    """
    if reprojection.camera.is_straight:
        return Rectilinear()
    candidates = _list_candidates(keeps_verticals)
    for projection in candidates[:-1]:
        samples = project_samples(source_samples, replace(reprojection, projection=projection))
        if (_is_suitable_whole if keeps_whole else _is_suitable_trimmed)(samples, aspect):
            return projection
    return candidates[-1]


def choose_projection_for_fov(fov_deg: float, *, keeps_verticals: bool) -> Projection:
    """Return the straightest projection that magnifies the sides of a `fov_deg` view by at most MAX_STRETCH."""
    angles = np.radians(fov_deg) / 2 - np.array([DIFFERENCE_STEP, 0])
    rays = np.stack([np.sin(angles), 0 * angles, np.cos(angles)], axis=-1)
    candidates = _list_candidates(keeps_verticals)
    for projection in candidates[:-1]:
        points, is_projected = projection.project(rays)
        if is_projected.all() and points[1, 0] - points[0, 0] <= MAX_STRETCH * DIFFERENCE_STEP:
            return projection
    return candidates[-1]


def choose_auto_window(samples: ProjectedSamples, aspect: float) -> Window:
    """Return the window that keeps the most of the source within the limits on stretch and blank fraction."""

    def is_within(window: Window, stretch: float, blank: float) -> bool:
        return (
            measure_peak_stretch(samples, window) <= stretch
            and measure_blank_fraction(samples.reprojection, window) <= blank
        )

    # The periphery of a lens too wide for a rectilinear view is its softest and darkest part, and not worth a border.
    is_too_wide = (
        samples.reprojection.projection != Rectilinear() and np.hypot(*samples.source_half_sides) > WIDE_HALF_DIAGONAL
    )
    for fraction in KEPT_FRACTIONS[-1:] if is_too_wide else (1, *KEPT_FRACTIONS):
        window = (
            fit_enclosing_window(samples, aspect) if fraction == 1 else fit_trimmed_window(samples, aspect, fraction)
        )
        if is_within(window, PREFERRED_MAX_STRETCH, PREFERRED_MAX_BLANK):
            return window
    if is_within(window, MAX_STRETCH, MAX_BLANK):
        return window
    # The projection, the tilt or the aspect does not suit this source: crop more of it.
    low_stretch = samples.stretch <= _compute_stretch_limit(samples, MAX_STRETCH)
    window = fit_trimmed_window(replace(samples, points=samples.points[low_stretch]), aspect, KEPT_FRACTIONS[-1])
    return shrink_window_until(
        window, lambda smaller: measure_blank_fraction(samples.reprojection, smaller) <= MAX_BLANK
    )


def choose_crop_window(samples: ProjectedSamples, aspect: float) -> Window:
    """Return the largest filled window, excluding the unbounded stretch of a lens near 180°."""
    limit = _compute_stretch_limit(samples, EXTREME_STRETCH)
    window = fit_inscribed_window(samples, aspect)
    if measure_peak_stretch(samples, window) <= limit:
        return window
    low_stretch = samples.points[samples.stretch <= limit]
    bounded = replace(
        samples, points=low_stretch, outline=samples.outline.clip(low_stretch.min(axis=0), low_stretch.max(axis=0))
    )
    return shrink_window_until(
        fit_inscribed_window(bounded, aspect), lambda smaller: measure_peak_stretch(samples, smaller) <= limit
    )


def _is_suitable_trimmed(samples: ProjectedSamples, aspect: float) -> bool:
    window = fit_trimmed_window(samples, aspect, KEPT_FRACTIONS[-1])
    return (
        measure_kept_fraction(samples, window) >= KEPT_FRACTIONS[-1]
        and measure_peak_stretch(samples, window) <= MAX_STRETCH
    )


def _is_suitable_whole(samples: ProjectedSamples, aspect: float) -> bool:
    """Return whether the whole source fits. Only a rectilinear view justifies a border above MAX_BLANK."""
    window = fit_enclosing_window(samples, aspect)
    return (
        measure_kept_fraction(samples, window) == 1
        and measure_peak_stretch(samples, window) <= EXTREME_STRETCH
        and (
            samples.reprojection.projection == Rectilinear()
            or measure_blank_fraction(samples.reprojection, window) <= MAX_BLANK
        )
    )


def _compute_stretch_limit(samples: ProjectedSamples, default_limit: float) -> float:
    """Return `default_limit`, raised where a steep tilt magnifies all of a narrow image, so that samples remain."""
    return max(default_limit, 2 * samples.stretch.min())


def _list_candidates(keeps_verticals: bool) -> tuple[Projection, ...]:
    return tuple(
        candidate
        for candidate in CANDIDATE_PROJECTIONS
        if not (keeps_verticals and isinstance(candidate, Stereographic))
    )
