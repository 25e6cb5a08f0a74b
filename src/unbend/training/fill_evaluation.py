"""ROP's Table 1: fills scored on the same borders, by class."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from unbend.filling import Filling
from unbend.outpaint.methods import METHODS
from unbend.training.data.graded import BLANK_FRACTIONS, Case
from unbend.training.metrics import compute_frechet_distance, compute_image_scores

# Maps an image and its blank mask to the filled image.
Filler = Callable[[np.ndarray, np.ndarray], np.ndarray]
Features = Callable[[Sequence[np.ndarray]], np.ndarray]
TELEA_RADIUS_PX = 3
CASES_PER_BATCH = 3  # With their fills they make a batch for the network.


@dataclass(frozen=True)
class _Score:
    """One method on one case."""

    method: str
    grade: str
    metrics: dict[str, float]
    changed_px: int
    features: np.ndarray
    true_features: np.ndarray


def telea(pixels: np.ndarray, blank: np.ndarray) -> np.ndarray:
    """Inpaint (H, W, 3) 8-bit `pixels` where (H, W) boolean `blank` is true, with OpenCV's Telea method."""
    return cv2.inpaint(pixels, blank.view(np.uint8), TELEA_RADIUS_PX, cv2.INPAINT_TELEA)


def build_fill_methods(weights: Path | None = None) -> dict[str, Filler]:
    """Return unbend's fill methods and OpenCV's, by name. `weights` replaces the shipped generator."""
    return {"telea": telea} | {name: Filling(name, None if name == "patches" else weights).apply for name in METHODS}


def score_fills(
    cases: Iterable[Case], methods: Mapping[str, Filler], features: Features | None = None
) -> list[dict[str, Any]]:
    """Score the named `methods` on `cases`, and return a row for each method and class.

    PSNR and SSIM are means over whole images. FID needs `features`, such as an `Inception`, and two images of a class;
    otherwise it is None. Cases run in parallel, so `features` is fastest on one thread.
    """
    case_list = list(cases)
    batches = [case_list[start : start + CASES_PER_BATCH] for start in range(0, len(case_list), CASES_PER_BATCH)]
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        results = pool.map(partial(_score_batch, methods=methods, features=features), batches)
        scores = [score for batch in tqdm(results, total=len(batches), disable=None, leave=False) for score in batch]
    return [
        {"method": method, "class": grade} | _aggregate_metrics(selected)
        for method in methods
        for grade in BLANK_FRACTIONS
        if (selected := [score for score in scores if (score.method, score.grade) == (method, grade)])
    ]


def _score_batch(cases: list[Case], methods: Mapping[str, Filler], features: Features | None) -> list[_Score]:
    filled = [[fill(case.blanked, case.blank) for fill in methods.values()] for case in cases]
    images = [image for case, case_fills in zip(cases, filled, strict=True) for image in (case.truth, *case_fills)]
    rows = (features(images) if features else np.empty((len(images), 0))).reshape(len(cases), 1 + len(methods), -1)
    return [
        _Score(
            method,
            case.grade,
            compute_image_scores(case.truth, image),
            _count_changed_pixels(case, image),
            row,
            true_row,
        )
        for case, case_fills, (true_row, *fill_rows) in zip(cases, filled, rows, strict=True)
        for method, image, row in zip(methods, case_fills, fill_rows, strict=True)
    ]


def _count_changed_pixels(case: Case, filled: np.ndarray) -> int:
    return int(np.count_nonzero((filled != case.truth).any(axis=2) & ~case.blank))


def _aggregate_metrics(scores: list[_Score]) -> dict[str, Any]:
    filled, true = np.array([score.features for score in scores]), np.array([score.true_features for score in scores])
    return {
        "photos": len(scores),
        **{name: float(np.mean([score.metrics[name] for score in scores])) for name in ("psnr_db", "ssim")},
        "fid": compute_frechet_distance(filled, true) if true.size and len(scores) > 1 else None,
        "known_changed_px": sum(score.changed_px for score in scores),
    }
