"""Fit the lines' sag and angle errors under the true camera, and write the table for `calibration.line_likelihood`.

python benchmarks/fit_line_model.py PANORAMAS [--count 400]
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import least_squares, minimize

from unbend.calibration.line_likelihood import (
    LINE_MODEL_PATH,
    LineModel,
    compute_line_features,
    compute_student_density,
    evaluate_likelihood,
)
from unbend.calibration.lines import find_lines
from unbend.calibration.optics import compute_angles, lens_from_targets
from unbend.calibration.planes import fit_planes
from unbend.calibration.regression_targets import compute_regression_targets
from unbend.calibration.window import Window
from unbend.camera import Camera, ValidRegion
from unbend.camera.gravity import world_axes
from unbend.training.data.sources import Sources, find_sources
from unbend.training.data.views import View, ViewSampler

SIZES = [(640, 480), (640, 360), (480, 640), (960, 640)]
INITIAL_INTERCEPTS = [0, -3, -1.5, -4.5, -3, -0.5, -1, -0.5, -1.5]


def measure_lines(view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return the features, sags and angle errors of a view's lines, at the heading with the most support."""
    camera = view.camera
    grey = cv2.cvtColor(view.image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    lines = find_lines(
        grey, (camera.width, camera.height), ValidRegion.from_size(camera.width, camera.height, camera.image_circle)
    )
    if len(lines) < 5:
        return None
    window = Window(
        ((camera.width - 1) / 2, (camera.height - 1) / 2), np.hypot(camera.width, camera.height) / 2, (0, 0)
    )
    planes = fit_planes(lines, window, fit_solver_lens(camera, window)[None], 1.0)[0]
    right, down, forward = world_axes(camera.up)
    yaws = np.radians(np.arange(0, 180, 0.25))[:, None]
    horizontal_errors = planes.compute_angle_errors(np.cos(yaws) * right + np.sin(yaws) * forward).reshape(
        2, -1, len(lines)
    )
    support = compute_student_density(horizontal_errors, 0.008**2 + (0.2 / lines.rms_extent_px) ** 2)[0].sum(axis=0)
    best = np.log1p(support).sum(axis=1).argmax()
    return (
        compute_line_features(lines),
        planes.sag_px,
        np.vstack([planes.compute_angle_errors(down[None]), horizontal_errors[:, best]]),
    )


def fit_solver_lens(camera: Camera, window: Window) -> np.ndarray:
    """Return the solver's (7,) lens parameters for `camera`."""
    max_radius = min(1.0, camera.image_circle.radius_px / window.unit_px) if camera.image_circle else 1.0
    radii = np.linspace(0.02, max_radius, 40)
    angles = np.arccos(
        camera.unproject(np.outer(radii, (window.unit_px, 0)) + np.array([camera.cx, camera.cy]))[0][:, 2]
    )
    start = lens_from_targets(compute_regression_targets(camera))
    return least_squares(lambda lens: [*(compute_angles(lens, radii, 1.0) - angles), *1e-5 * (lens - start)], start).x


def fit_coefficients(features: np.ndarray, sag: np.ndarray, angle_errors: np.ndarray) -> np.ndarray:
    def compute_cost_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        scores = flat.reshape(len(INITIAL_INTERCEPTS), -1) @ features
        perturbations = 1e-5 * np.eye(len(INITIAL_INTERCEPTS) + 1, len(INITIAL_INTERCEPTS), -1)[..., None]
        costs = np.array(
            [
                evaluate_likelihood(LineModel.from_scores(scores + perturbation), sag, angle_errors).cost
                for perturbation in perturbations
            ]
        )
        return costs[0].mean(), ((costs[1:] - costs[0]) / 1e-5 @ features.T).ravel() / len(sag)

    start = np.zeros((len(INITIAL_INTERCEPTS), len(features)))
    start[:, 0] = INITIAL_INTERCEPTS
    result = minimize(compute_cost_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 90})
    print(f"{len(sag)} lines, {result.fun:.4f} nats each")
    return result.x.reshape(start.shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("--count", type=int, default=400)
    args = parser.parse_args()
    sampler = ViewSampler(Sources(tuple(item for item in find_sources(args.panoramas, "train").items if item.is_level)))
    rng = np.random.default_rng(0)
    rows = [row for index in range(args.count) if (row := measure_lines(sampler.draw(rng, *SIZES[index % len(SIZES)])))]
    features, sag, angle_errors = (np.concatenate(part, axis=-1) for part in zip(*rows, strict=True))
    # Long lines are rare, but dominate the solver's cost.
    is_sampled = rng.random(len(sag)) < np.exp(features[1]) / 2
    table = fit_coefficients(features[:, is_sampled], sag[is_sampled], angle_errors[:, is_sampled]).round(3)
    LINE_MODEL_PATH.write_text("[\n" + ",\n".join(f" {json.dumps(row)}" for row in table.tolist()) + "\n]\n")


if __name__ == "__main__":
    main()
