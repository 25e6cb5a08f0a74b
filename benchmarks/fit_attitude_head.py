"""Fit the attitude head of an exported calibration network, and leave its other weights as they are.

    python benchmarks/fit_attitude_head.py --panoramas PANORAMAS --photos PHOTOS -o calibration.onnx

The backbone's features are computed once, so this takes minutes on a CPU. It prints the held-out confusion matrix.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from unbend.calibration.attitude import ATTITUDES, DEFAULT_ATTITUDE, MIN_PROBABILITY, ROLLED_LEFT, ROLLED_RIGHT
from unbend.training.config import read_config
from unbend.training.data.sources import SourceDirectories
from unbend.training.estimators.attitude import compute_attitude_labels
from unbend.training.tasks import build_task, get_shipped_weights

BATCH_SIZE, CANDIDATE_COUNT, EPOCH_COUNT = 16, 128, 8
# Views that look up or down are drawn this many times more often than in training, and the logits corrected for it.
STEEP_WEIGHT, RARE_LOGIT_OFFSET = 9.0, -1.5


@torch.no_grad()
def extract_batch(task, rng, *, validation):
    """Return the features and labels of views with many steep ones, some level ones rotated by 90°."""
    specs = task.make_batch(rng, CANDIDATE_COUNT, validation=validation)
    is_steep = (specs["to_world"][:, 1, 2].abs() * specs["is_panorama"] > 0.8).numpy()
    weights = np.where(is_steep, STEEP_WEIGHT, 1)
    indices = rng.choice(CANDIDATE_COUNT, BATCH_SIZE, replace=False, p=weights / weights.sum())
    batch = task.prepare_batch(
        {name: part if name == "size_and_seed" else part[indices] for name, part in specs.items()}
    )
    images, labels = batch["images"], compute_attitude_labels(batch)
    if rng.random() < 0.5:  # The others keep their shape, as their label does not depend on a 90° rotation.
        is_level = (labels == DEFAULT_ATTITUDE) & ~torch.from_numpy(is_steep[indices])
        is_kept = is_level | torch.from_numpy(is_steep[indices])
        sign = int(rng.choice([1, -1]))
        labels[is_level] = ROLLED_LEFT if sign == 1 else ROLLED_RIGHT
        images, labels = images[is_kept].rot90(sign, (1, 2)), labels[is_kept]
    return task.extract_features(images).half(), labels


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--panoramas", type=Path, action="append", required=True)
    parser.add_argument("--photos", type=Path, action="append", default=[])
    parser.add_argument("--config", default="fine-tune", help="the config that describes the network")
    parser.add_argument("--start", type=Path, help="the exported network (default: the shipped one)")
    parser.add_argument("--count", type=int, default=4800, help="training views")
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()
    config, rng = read_config(arguments.config), np.random.default_rng(0)
    torch.manual_seed(0)
    directories = SourceDirectories(arguments.panoramas, arguments.photos)
    task = build_task(config, directories, start=arguments.start or get_shipped_weights(config)).eval()
    training, validation = (
        [extract_batch(task, rng, validation=is_validation) for _ in range(count // BATCH_SIZE)]
        for count, is_validation in ((arguments.count, False), (arguments.count // 6, True))
    )

    head = task.attitude  # In eval mode: dropout would take most of the time on a CPU.
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.2)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, EPOCH_COUNT * len(training))
    for index in np.concatenate([rng.permutation(len(training)) for _ in range(EPOCH_COUNT)]):
        features, labels = training[index]
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(head(features.float()), labels).backward()
        optimizer.step()
        schedule.step()

    confusion = np.zeros((len(ATTITUDES), len(ATTITUDES)), int)
    with torch.no_grad():
        head.classify.bias[DEFAULT_ATTITUDE + 1 :] += RARE_LOGIT_OFFSET
        for features, labels in validation:
            probabilities, predictions = head(features.float()).softmax(dim=1).max(dim=1)
            np.add.at(confusion, (labels.numpy(), (predictions * (probabilities > MIN_PROBABILITY)).numpy()), 1)
    for name, row in zip(ATTITUDES, confusion, strict=True):
        print(f"{name:14}", *(f"{count:5}" for count in row))
    task.export(arguments.output)


if __name__ == "__main__":
    main()
