"""The window of a cropped view with a given field of view."""

from dataclasses import replace
from functools import partial

import numpy as np

from unbend.rectify.reprojection import Reprojection
from unbend.rectify.source_samples import ProjectedSamples
from unbend.rectify.windows import Window, fit_inscribed_window, is_filled, measure_hfov_deg, shrink_window_until

CENTER_COUNT = 9


def shift_window_inside(samples: ProjectedSamples, window: Window, fov_deg: float) -> Window:
    """Return a window of `fov_deg` with no border, moved as little as needed from `window` towards the largest crop.

    If there is none, return one that has a border, at the centre that allows the widest view.
    """
    reprojection = samples.reprojection
    if is_filled(reprojection, window):
        return window
    largest = fit_inscribed_window(samples, window.aspect)
    centers = np.linspace((window.x, window.y), (largest.x, largest.y), CENTER_COUNT)
    # Slightly larger than the largest crop, so that each has a border.
    bounds = [replace(largest, x=x, y=y, half_width=1.01 * largest.half_width) for x, y in centers.tolist()]
    for bound in bounds:
        candidate = shrink_window_to_fov(reprojection, bound, fov_deg)
        if candidate != bound and is_filled(reprojection, candidate):
            return candidate
    is_inside = partial(is_filled, reprojection)
    best = max(bounds, key=lambda bound: measure_hfov_deg(reprojection, shrink_window_until(bound, is_inside, 12)))
    return replace(best, half_width=max(best.half_width, window.half_width))


def shrink_window_to_fov(reprojection: Reprojection, window: Window, fov_deg: float) -> Window:
    """Return the largest concentric window, up to `window`, that spans at most `fov_deg`."""
    return shrink_window_until(
        window, lambda candidate: measure_hfov_deg(reprojection, candidate) <= fov_deg, bisection_count=22
    )
