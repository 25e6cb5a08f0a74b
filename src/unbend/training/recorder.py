"""Logging, validation and checkpoints, in the main process."""

import math
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch.utils.tensorboard import SummaryWriter

from unbend.training.checkpoints import BEST_CHECKPOINT_NAME, LAST_CHECKPOINT_NAME, Progress, save_checkpoint
from unbend.training.config import Config
from unbend.training.task import Batch, Task

LOG_EVERY_STEPS = 20
# Distinct from every run's own seed, so that runs with different seeds are compared on the same images.
VALIDATION_SEED = 2**31


def make_validation_batches(task: Task, config: Config, device: torch.device | str = "cpu") -> list[Batch]:
    rng = np.random.default_rng(VALIDATION_SEED)
    count = math.ceil(config.validation_size / config.batch_size)
    batches = (task.make_batch(rng, config.batch_size, validation=True) for _ in range(count))
    return [task.prepare_batch(send_to_device(batch, device)) for batch in batches]


class Recorder:
    def __init__(
        self,
        run_directory: Path,
        config: Config,
        task: Task,
        optimiser: torch.optim.Optimizer,
        accelerator: Accelerator,
        progress: Progress,
    ) -> None:
        self.run_directory, self.config, self.task, self.optimiser = run_directory, config, task, optimiser
        self.accelerator, self.progress = accelerator, progress
        self.validation = make_validation_batches(task, config, accelerator.device)
        # A killed run logged steps past its checkpoint; they are about to be repeated.
        self.writer = SummaryWriter(run_directory, purge_step=progress.step + 1)
        self.recent_losses: list[dict[str, float]] = []
        self.validated_at = self.saved_at = progress.minutes

    def record(self, losses: dict[str, torch.Tensor], *, is_last: bool, is_interrupted: bool) -> None:
        """Log one step's `losses`, and validate and save when due.

        An interrupted run has little time, so it only saves.
        """
        self._log_losses(losses)
        minutes = self.progress.minutes
        is_due = is_last or minutes - self.validated_at >= self.config.validate_every_minutes
        if is_due and not is_interrupted:
            self._run_validation()
        if is_due or is_interrupted or minutes - self.saved_at >= self.config.save_every_minutes:
            self._save_state(
                LAST_CHECKPOINT_NAME, optimiser=self.optimiser.state_dict(), progress=asdict(self.progress)
            )
            self.saved_at = minutes

    def close(self) -> None:
        self.writer.close()

    def _log_losses(self, losses: dict[str, torch.Tensor]) -> None:
        self.recent_losses.append({name: loss.item() for name, loss in losses.items()})
        if self.progress.step % LOG_EVERY_STEPS == 0:
            for name in losses:
                self.writer.add_scalar(
                    f"loss/{name}", np.mean([row[name] for row in self.recent_losses]), self.progress.step
                )
            self.recent_losses.clear()

    def _run_validation(self) -> None:
        progress = self.progress
        with torch.no_grad(), self.accelerator.autocast():
            metrics = self.task.eval().validate(self.validation)
        self.task.train()
        self.validated_at = progress.minutes
        for name, value in metrics.items():
            self.writer.add_scalar(f"validation/{name}", value, progress.step)
        self.writer.flush()
        summary = "  ".join(f"{name} {value:.4g}" for name, value in metrics.items())
        print(f"step {progress.step}, {progress.minutes:.1f} min: {summary}", file=sys.stderr)
        if metrics["score"] < progress.best_score:
            progress.best_score = metrics["score"]
            self._save_state(BEST_CHECKPOINT_NAME, figures=metrics)

    def _save_state(self, name: str, **extra_state: object) -> None:
        save_checkpoint(
            {"config": asdict(self.config), "task": self.task.state_dict(), **extra_state}, self.run_directory / name
        )
