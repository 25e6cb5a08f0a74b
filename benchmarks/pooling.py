"""Compare one lens fitted to ten rendered views with the same views calibrated individually.

python benchmarks/pooling.py PANORAMAS [--lenses 12]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from unbend.calibration import compute_bend_error_px, estimate_camera, fit_shared_lens
from unbend.camera.gravity import up_from_angles
from unbend.training.data.cameras import draw_random_camera
from unbend.training.data.render import render_panorama
from unbend.training.data.sources import find_sources

VIEW_COUNT = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("--lenses", type=int, default=12)
    args = parser.parse_args()
    sources, rng = find_sources(args.panoramas), np.random.default_rng(0)
    errors: dict[str, list[tuple[float, float]]] = {"single": [], "pooled": []}
    outlier_count = 0
    for _ in range(args.lenses):
        lens = draw_random_camera(rng, 640, 480, {"board": 0.3, "wide": 0.7})
        cameras = [replace(lens, up=tuple(up_from_angles(*rng.uniform(-20, 20, 2)))) for _ in range(VIEW_COUNT)]
        views = [render_panorama(sources.draw(rng).load(), camera, rng.uniform(0, 2 * np.pi)) for camera in cameras]
        estimates = [estimate_camera(view) for view in views]
        pooled = fit_shared_lens(estimates)
        outlier_count += sum(estimate is None for estimate in pooled)
        for individual, shared in zip(estimates, pooled, strict=True):
            for name, camera in (("single", individual.camera), ("pooled", (shared or individual).camera)):
                errors[name].append((compute_bend_error_px(lens, camera), 100 * abs(camera.fx / lens.fx - 1)))
    for name, rows in errors.items():
        print("{:7} median bend {:.2f} px, focal length {:.2f}%".format(name, *np.median(rows, axis=0)))
    print(f"{outlier_count} of {VIEW_COUNT * args.lenses} views were wrongly left out as another camera's")


if __name__ == "__main__":
    main()
