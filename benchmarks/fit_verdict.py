"""Fit BENEFIT_WEIGHTS in calibration/verdict.py, on locations and photos that the network's training held out.

    python benchmarks/fit_verdict.py --panoramas PANORAMAS --photos PHOTOS

A logistic regression predicts whether correcting by the best lens lowers the bend, weighted by the change in pixels.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from tqdm import tqdm

from unbend.calibration import compute_bend_error_px, estimate_camera
from unbend.calibration.estimate import collect_evidence
from unbend.calibration.verdict import MAX_BEND_STD_PX, VISIBLE_BEND_PX, compute_benefit_features
from unbend.camera import Brown
from unbend.training.data.sources import SourceDirectories
from unbend.training.data.views import ViewSampler, draw_image_size

# Warping an ordinary photo costs this many times what leaving the same bend in a wide-angle one does.
HARM_WEIGHT = 5.0
MAX_BENEFIT_PX, REGULARIZATION = 12, 3


def measure_sample(image, truth):
    """Return the features, and the weighted pixels that a correction gains. `truth` is None for an ordinary photo."""
    estimate = estimate_camera(image, force=True)
    observation, unconstrained = estimate.observation, estimate.unconstrained
    evidence = collect_evidence(observation.geometry, [observation.scene], observation.lens_prior, unconstrained)
    if truth is None:
        # Ordinary lenses do have a few pixels of barrel, so a small correction is not surely wrong.
        benefit = -HARM_WEIGHT * min(evidence.bend_px, MAX_BENEFIT_PX) * (0.3 if evidence.bend_px < 4 else 1)
    else:
        camera = observation.geometry.build_camera(
            unconstrained.lens, unconstrained.poses[0, :2], observation.scene.boundary_radius
        )
        benefit = compute_bend_error_px(truth, replace(truth, lens=Brown())) - compute_bend_error_px(truth, camera)
        benefit = np.clip(benefit, -MAX_BENEFIT_PX, MAX_BENEFIT_PX)
    is_candidate = evidence.bend_px > VISIBLE_BEND_PX and evidence.std_px < MAX_BEND_STD_PX
    return compute_benefit_features(evidence), benefit * is_candidate


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--panoramas", type=Path, action="append", required=True)
    parser.add_argument("--photos", type=Path, action="append", required=True)
    parser.add_argument("--count", type=int, default=300, help="rendered views")
    arguments = parser.parse_args()
    panoramas, photos = SourceDirectories(arguments.panoramas, arguments.photos).find_split_sources("validation")
    sampler, rng = ViewSampler(panoramas, photos, 0.2, photo_lenses={"board": 1}), np.random.default_rng(0)
    views = (sampler.draw(rng, *draw_image_size(rng, 640)) for _ in tqdm(range(arguments.count), disable=None))
    samples = [measure_sample(view.image, view.camera) for view in views]
    samples += [measure_sample(source.load(), None) for source in tqdm(photos.items, disable=None)]
    features, benefits = (np.nan_to_num(column) for column in zip(*samples, strict=True))

    def compute_loss(weights):
        losses = np.logaddexp(0, -np.sign(benefits) * (features @ weights))
        return np.abs(benefits) @ losses + REGULARIZATION * weights[:-1] @ weights[:-1]

    print(tuple(minimize(compute_loss, np.zeros(features.shape[1])).x.round(2).tolist()))


if __name__ == "__main__":
    main()
