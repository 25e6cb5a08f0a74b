"""The models that a config's `task` can name."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from unbend.errors import UnbendError
from unbend.outpaint import generator, segmentation
from unbend.runtime.networks import SHIPPED_CALIBRATOR
from unbend.training.config import Config, from_table
from unbend.training.data.sources import SourceDirectories
from unbend.training.estimators.fields import FieldEstimator, FieldSettings
from unbend.training.estimators.lopez import LopezEstimator, LopezSettings
from unbend.training.estimators.rop import RopEstimator, RopSettings
from unbend.training.outpainter.task import Outpainter, OutpainterSettings
from unbend.training.segmenter.task import SegmenterSettings, SegmenterTask
from unbend.training.task import Task

TASKS: dict[str, tuple[type[Any], type[Any]]] = {
    "fields": (FieldEstimator, FieldSettings),
    "rop": (RopEstimator, RopSettings),
    "lopez": (LopezEstimator, LopezSettings),
    "outpainter": (Outpainter, OutpainterSettings),
    "spotter": (SegmenterTask, SegmenterSettings),
}


def read_settings(config: Config) -> Any:
    """Return the config's [model] table, checked against what its task takes."""
    if config.task not in TASKS:
        raise UnbendError(f"'task' must be one of {', '.join(map(repr, TASKS))}, not {config.task!r}")
    return from_table(TASKS[config.task][1], config.model)


def get_shipped_weights(config: Config) -> Path:
    """Return the file in the package that a run of this config would start from."""
    task_weights = {"outpainter": generator.SHIPPED_WEIGHTS, "spotter": segmentation.SHIPPED_WEIGHTS}
    return task_weights.get(config.task, SHIPPED_CALIBRATOR)


def build_task(
    config: Config, directories: SourceDirectories, *, start: Path | None = None, is_resumed: bool = False
) -> Task:
    """Return `config`'s task on the images in `directories`, with the weights of the ONNX file `start` if given.

    Pretrained weights are not downloaded if `start` or, with `is_resumed`, a checkpoint will replace them.
    """
    settings = read_settings(config)
    task_type = TASKS[config.task][0]
    if is_resumed or (start and task_type.exports_pretrained):
        settings = replace(settings, pretrained=False)
    task = task_type(settings, directories)
    if start and not is_resumed:
        task.load_exported(start)
    return task
