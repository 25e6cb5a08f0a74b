"""A run's state on disk."""

import math
import os
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from unbend.errors import UnbendError
from unbend.media.files import check_target
from unbend.training.config import Config

LAST_CHECKPOINT_NAME, BEST_CHECKPOINT_NAME, EXPORTED = "last.pt", "best.pt", "model.onnx"


@dataclass
class Progress:
    step: int = 0
    minutes: float = 0.0
    best_score: float = math.inf

    def compute_completed_fraction(self, config: Config) -> float:
        """Return the completed fraction of the run's `steps` or, without those, its `minutes`."""
        return self.step / config.steps if config.steps else self.minutes / config.minutes


def save_checkpoint(state: dict[str, Any], path: Path) -> None:
    """Write `state` to `path` atomically, so that a kill or a full disk preserves the previous checkpoint."""
    partial_path = path.with_suffix(".partial")
    try:
        with partial_path.open("wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    except (OSError, RuntimeError) as error:  # torch reports a failed write as the latter
        partial_path.unlink(missing_ok=True)
        raise UnbendError(f"{path}: cannot be written ({error.__context__ or error})") from error


def load_resumable_state(run_directory: Path, config: Config) -> dict[str, Any] | None:
    """Return the last checkpoint, or None for a new run. A new run never replaces the results of an older one."""
    check_target(run_directory / LAST_CHECKPOINT_NAME, overwrite=True)
    if (run_directory / LAST_CHECKPOINT_NAME).exists():
        return load_checkpoint(run_directory / LAST_CHECKPOINT_NAME, config)
    for name in (BEST_CHECKPOINT_NAME, EXPORTED):
        if (run_directory / name).exists():
            raise UnbendError(
                f"{run_directory} holds {name} but no {LAST_CHECKPOINT_NAME} to resume from; choose a new directory"
            )
    return None


def load_checkpoint(path: Path, config: Config) -> dict[str, Any]:
    """Return the checkpoint at `path`. Raise UnbendError if its task or model differs from `config`'s."""
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        task, model = state["config"]["task"], state["config"]["model"]
    except (OSError, RuntimeError, EOFError, LookupError, TypeError, pickle.UnpicklingError) as error:
        raise UnbendError(f"{path}: not a readable checkpoint") from error
    if (task, model) != (config.task, config.model):
        raise UnbendError(f"{path.parent} holds a run of another model; choose a new directory")
    return state
