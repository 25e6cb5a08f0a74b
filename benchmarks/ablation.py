"""ROP's ablation of the outpainter (sections 4.4 and 4.5), from short runs of equal steps.

Each generator alone is scored on the validation photos. Finished runs in the output directory are not repeated.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch

from unbend.filling import Filling
from unbend.training.checkpoints import EXPORTED
from unbend.training.config import Config, read_config
from unbend.training.data.graded import BLANK_FRACTIONS, graded_cases
from unbend.training.data.sources import SourceDirectories, find_sources
from unbend.training.fill_evaluation import score_fills
from unbend.training.inception import Inception
from unbend.training.loop import train
from unbend.training.tasks import build_task

SIDE_PX = 96
SMALL_MODEL = {"width": 16, "critic_width": 16, "side_px": SIDE_PX, "features": "vgg16.tv_in1k"}
NO_CA = {"curve_aware_weight": 0}
NO_DC = {"curvature_critic_weight": 0, "semantic_critic_weight": 0}
VARIANTS = {
    "Baseline": {"drc": False} | NO_DC | NO_CA,
    "+ DRC": NO_DC | NO_CA,
    "+ DRC + DC": NO_CA,
    "+ DRC + DC + CA": {},
    "The same without curvature guidance": {"curvature_guidance": False},
}
METRICS = {"psnr_db": ".2f", "ssim": ".3f", "fid": ".1f"}


def build_short_config(steps: int, seed: int, overrides: dict) -> Config:
    """Return the paper's config, reduced to minutes of one core, with a higher learning rate for so few steps."""
    config = read_config("outpainter-paper")
    model = config.model | SMALL_MODEL | overrides
    return replace(config, seed=seed, steps=steps, learning_rate=1.5e-3, validation_size=4, model=model)


def train_if_missing(config: Config, photos: Path, run_directory: Path) -> Path:
    if not (run_directory / EXPORTED).exists():
        print(f"training {run_directory}", file=sys.stderr)
        train(lambda: build_task(config, SourceDirectories(photos=[photos])), config, run_directory)
    return run_directory / EXPORTED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a directory for the runs")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(0)

    methods = {}
    for seed in range(options.seeds):
        for index, (name, overrides) in enumerate(VARIANTS.items()):
            run_directory = options.output / f"variant-{index}-steps-{options.steps}-seed-{seed}"
            weights = train_if_missing(
                build_short_config(options.steps, seed, overrides), options.photos, run_directory
            )
            methods[f"{name}, seed {seed}"] = Filling("generator", weights).apply
    cases = graded_cases(find_sources(options.photos, "validation"), side_px=SIDE_PX)
    rows = score_fills(cases, methods, Inception(bf16=True))
    print(f"| Mean of {', '.join(BLANK_FRACTIONS)} | PSNR | SSIM | FID |\n|---|---|---|---|")
    for name in methods:
        method_rows = [row for row in rows if row["method"] == name]
        cells = (
            format(np.mean([row[metric] for row in method_rows]), format_spec)
            for metric, format_spec in METRICS.items()
        )
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
