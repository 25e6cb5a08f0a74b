"""The network, geometry and both, scored on the same seeded views."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from unbend.calibration import estimate_camera, predict_camera
from unbend.camera import Camera
from unbend.training.data.sources import ANY_SCENE
from unbend.training.data.views import View, ViewSampler, draw_image_size
from unbend.training.metrics import check_intervals, compute_image_scores, compute_parameter_errors, undistort

METHODS: dict[str, Callable[[np.ndarray, Path | None], Camera]] = {
    "network": predict_camera,
    "geometry": lambda rgb, weights: estimate_camera(rgb, use_network=False).camera,
    "both": lambda rgb, weights: estimate_camera(rgb, weights=weights).camera,
}
PHOTO_SCENE = "photos"
# A straight image that is given more bend than this, in pixels per 1,000, is visibly degraded.
HARMED_PX = 1.0
# Metrics of the bend. Straight lenses, mostly left unchanged, would bias their medians.
BEND_METRICS = ("bend_px", "psnr_db", "ssim", "photometric")
POSE_METRICS = ("focal_pct", "vfov_deg", "roll_deg", "pitch_deg")


@dataclass(frozen=True)
class Score:
    """One method on one view."""

    method: str
    scene: str
    is_straight: bool
    metrics: dict[str, float]
    is_inside: dict[str, bool]
    is_best: bool


def evaluate(
    sampler: ViewSampler, methods: Sequence[str], weights: Path | None, *, count: int, seed: int, side_px: int
) -> list[dict[str, Any]]:
    """Score `methods` (keys of METHODS) on `count` views from `sampler` with a long side of `side_px`.

    `weights` is an ONNX file, or None for the shipped one. Return the rows of `summarise`.
    """
    scores: list[Score] = []
    for index in tqdm(range(count), unit="view", disable=None, leave=False):
        rng = np.random.default_rng([seed, index])
        view = sampler.draw(rng, *draw_image_size(rng, side_px))
        scores += score_view(view, {method: METHODS[method](view.image, weights) for method in methods})
    return summarise(scores)


def score_view(view: View, estimates: dict[str, Camera]) -> Iterator[Score]:
    truth = undistort(view.image, view.camera)
    image_scores = {
        method: compute_image_scores(truth, undistort(view.image, camera)) for method, camera in estimates.items()
    }
    min_error = min(metrics["photometric"] for metrics in image_scores.values())
    scene = view.source.scene if view.has_true_focal or view.source.scene != ANY_SCENE else PHOTO_SCENE
    for method, camera in estimates.items():
        errors = compute_parameter_errors(view, camera)
        is_best = image_scores[method]["photometric"] == min_error
        inside = check_intervals(errors, camera)
        yield Score(method, scene, view.camera.is_straight, errors | image_scores[method], inside, is_best)


def summarise(scores: Sequence[Score]) -> list[dict[str, Any]]:
    """Return a row for each method, over all views and then for each scene class. A metric that no view has is None."""
    return [
        {"scene": scene, "method": method}
        | _aggregate_metrics(
            [score for score in scores if score.method == method and scene in (ANY_SCENE, score.scene)]
        )
        for scene in (ANY_SCENE, *sorted({score.scene for score in scores} - {ANY_SCENE}))
        for method in dict.fromkeys(score.method for score in scores)
    ]


def _aggregate_metrics(scores: list[Score]) -> dict[str, Any]:
    bent = [score for score in scores if not score.is_straight]
    return {
        "views": len(scores),
        **{name: _compute_quantile(bent, name, 0.5) for name in BEND_METRICS},
        "bend_p90_px": _compute_quantile(bent, "bend_px", 0.9),
        "best_pct": _compute_percentage([score.is_best for score in bent]),
        "harmed_pct": _compute_percentage(
            [score.metrics["bend_px"] > HARMED_PX for score in scores if score.is_straight]
        ),
        **{name: _compute_quantile(scores, name, 0.5) for name in POSE_METRICS},
        **{
            f"inside_{name.partition('_')[0]}_pct": _compute_percentage(
                [score.is_inside[name] for score in scores if name in score.is_inside]
            )
            for name in ("bend_px", *POSE_METRICS)
        },
    }


def _compute_quantile(scores: list[Score], name: str, fraction: float) -> float | None:
    values = [score.metrics[name] for score in scores if name in score.metrics]
    return float(np.quantile(values, fraction)) if values else None


def _compute_percentage(flags: list[bool]) -> float | None:
    return 100 * float(np.mean(flags)) if flags else None
