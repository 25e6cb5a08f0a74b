"""The two papers' own comparisons, from short runs of equal steps, on the validation locations of your directories.

Finished runs in the output directory are not repeated.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import torch

from unbend.training.checkpoints import BEST_CHECKPOINT_NAME, load_checkpoint
from unbend.training.config import Config, read_config
from unbend.training.data.sources import SourceDirectories
from unbend.training.loop import train
from unbend.training.recorder import make_validation_batches
from unbend.training.tasks import build_task

SIDE_PX = 96
COLUMNS = ("score", "distortion_pct", "focal_pct", "roll_deg", "pitch_deg")
NEVER_MINUTES = 1e6


def build_short_config(name: str, steps: int, seed: int, learning_rate: float, **model: object) -> Config:
    """Return a built-in config reduced to minutes of one core, and validated at its end only."""
    config = read_config(name)
    return replace(
        config,
        seed=seed,
        steps=steps,
        batch_size=16,
        learning_rate=learning_rate,
        validation_size=384,
        validate_every_minutes=NEVER_MINUTES,
        save_every_minutes=NEVER_MINUTES,
        model=config.model | {"sides_px": [SIDE_PX]} | model,
    )


def generate_configs(steps: int, seed: int) -> Iterator[tuple[str, Config]]:
    for loss in ("bearing", "disentangled", "reprojection"):
        model = {"backbone": "resnet18.a1_in1k", "loss": loss, "aspects": [4 / 3]}
        yield f"Lopez resnet18 {loss}", build_short_config("lopez", steps, seed, 5e-4, **model)
    # VGG has no normalisation layers and takes a lower rate. At 64 px a step costs what ResNet-50's does at 96.
    for backbone, rate, side_px in (("vgg16", 1e-4, 64), ("resnet50", 5e-4, SIDE_PX)):
        for curvature in (True, False):
            model = {"curvature": curvature, "aspects": [1.0], "sides_px": [side_px]}
            name = f"ROP {backbone} {'with' if curvature else 'without'} curvature"
            yield name, build_short_config(f"rop-{backbone}", steps, seed, rate, **model)


def train_and_validate(config: Config, directories: SourceDirectories) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as run_directory:
        train(lambda: build_task(config, directories), config, Path(run_directory), export=False)
        return load_checkpoint(Path(run_directory) / BEST_CHECKPOINT_NAME, config)["figures"]


def validate_untrained(config: Config, directories: SourceDirectories) -> dict[str, float]:
    """Validate an untrained network, which predicts the midpoint of every range for any image."""
    config = replace(config, model=config.model | {"backbone": "test_resnet", "pretrained": False})
    task = build_task(config, directories).eval()
    with torch.no_grad():
        return task.validate(make_validation_batches(task, config))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--panoramas", type=Path, required=True)
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a directory for each run's metrics")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    directories = {
        "rop": SourceDirectories(photos=[options.photos]),
        "lopez": SourceDirectories(panoramas=[options.panoramas]),
    }
    options.output.mkdir(parents=True, exist_ok=True)

    results: dict[str, list[dict[str, float]]] = {}
    for seed in range(options.seeds):
        for name, config in generate_configs(options.steps, seed):
            if (baseline := f"{' '.join(name.split()[:2])} blind guess") not in results:
                results[baseline] = [validate_untrained(config, directories[config.task])]
            path = options.output / f"{name} {options.steps} steps seed {seed}.json".replace(" ", "-")
            if not path.exists():
                start_time = time.process_time()
                path.write_text(json.dumps(train_and_validate(config, directories[config.task])))
                print(f"{name}, seed {seed}: {time.process_time() - start_time:.0f} s of CPU", file=sys.stderr)
            results.setdefault(name, []).append(json.loads(path.read_text()))
    print(f"| Run | {' | '.join(COLUMNS)} |\n|---{'|---' * len(COLUMNS)}|")
    for name, seeds in results.items():
        cells = [", ".join(f"{metrics[column]:.2f}" for metrics in seeds if column in metrics) for column in COLUMNS]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
