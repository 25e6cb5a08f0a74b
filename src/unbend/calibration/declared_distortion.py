"""Combine the network's prediction with the distortion that a file's metadata declares."""

import numpy as np

from unbend.calibration.optics import compute_angles, lens_from_targets
from unbend.calibration.prior import NetworkPrediction
from unbend.calibration.regression_targets import BEND, BEND_RADIUS, CX, CY
from unbend.calibration.window import Window
from unbend.camera.distortion_hint import DistortionHint

# Of the bend and the centre. Makers declare one profile per lens design, and may leave part of the bend uncorrected.
_HINT_STDS = np.array([0.05, 0.005, 0.005])
_STRAIGHT_ODDS = -8.0
_BEND_GRID = np.linspace(-0.6, 4.2, 241)
_MAX_STRETCH = 2  # Of the radius. Beyond it the fit would depend mostly on the unknown focal length.


def condition_on_distortion(prior: NetworkPrediction, hint: DistortionHint, window: Window) -> NetworkPrediction:
    """Return `prior` updated by `hint` as by a Gaussian measurement. Its tails stay heavy, so lines can override it."""
    if window.aspect != 1 or hint.radii_px[-1] < BEND_RADIUS * window.unit_px:
        return prior
    measured = np.array([_fit_bend(prior, hint, window.unit_px), *window.to_units(np.array(hint.centre))])
    design = np.eye(len(prior.targets))[[BEND, CX, CY]] / _HINT_STDS[:, None]
    information = prior.whitening.T @ prior.whitening + design.T @ design
    step = np.linalg.solve(information, design.T @ (measured / _HINT_STDS - design @ prior.targets))
    return NetworkPrediction(
        prior.targets + step, np.linalg.cholesky(information).T, _STRAIGHT_ODDS, prior.attitude_probabilities
    )


def _fit_bend(prior: NetworkPrediction, hint: DistortionHint, unit_px: float) -> float:
    """Return the bend whose lens, at the predicted focal length, best matches the curve of `hint` up to a scale."""
    is_used = (hint.radii_px > 0) & (hint.radii_px <= unit_px)
    is_used &= hint.rectilinear_radii_px < _MAX_STRETCH * hint.radii_px
    radii, targets = hint.radii_px[is_used] / unit_px, np.tile(prior.targets, (len(_BEND_GRID), 1))
    targets[:, BEND] = _BEND_GRID
    with np.errstate(all="ignore"):  # The extreme bends may be invalid at this focal length.
        angles = compute_angles(lens_from_targets(targets), radii, 1.0)
        errors = np.log(np.tan(angles) / hint.rectilinear_radii_px[is_used])
        weights = radii**3 / (radii**3).sum()  # A radius's error in pixels, squared, times its share of the area.
        costs = (errors - (errors @ weights)[:, None]) ** 2 @ weights
    return float(_BEND_GRID[np.nan_to_num(costs, nan=np.inf).argmin()])
