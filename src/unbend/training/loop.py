"""The one training loop: seeded, resumable and bounded by minutes, on whatever devices Accelerate was given."""

import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather, send_to_device, set_seed
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from unbend.errors import UnbendError
from unbend.training.checkpoints import BEST_CHECKPOINT_NAME, EXPORTED, Progress, load_checkpoint, load_resumable_state
from unbend.training.config import Config
from unbend.training.optimiser import build_optimiser
from unbend.training.recorder import Recorder
from unbend.training.task import Batch, Task

WARM_UP_FRACTION = 0.03
MAX_GRADIENT_NORM = 1.0


class Batches(IterableDataset[Batch | UnbendError]):
    """Each batch depends only on the seed, the process and the step, so a resumed run gets the same batches."""

    def __init__(self, task: Task, config: Config, process: int, first_step: int) -> None:
        self.make_batch, self.config, self.process, self.first_step = task.make_batch, config, process, first_step

    def __iter__(self) -> Iterator[Batch | UnbendError]:
        worker = get_worker_info()
        offset, stride = (worker.id, worker.num_workers) if worker else (0, 1)
        for step in itertools.count(self.first_step + offset, stride):
            rng = np.random.default_rng([self.config.seed, self.process, step])
            try:
                yield self.make_batch(rng, self.config.batch_size)
            except UnbendError as error:
                yield error  # raised in a worker, it would arrive with a traceback in its message


def compute_learning_rate_factor(fraction: float) -> float:
    """Return the rate's multiplier at `fraction` of the run: a short warm-up, then linear decay to 0."""
    return max(0.0, min((fraction + 0.001) / WARM_UP_FRACTION, (1 - fraction) / (1 - WARM_UP_FRACTION)))


def is_main_process() -> bool:
    """Return whether this is rank 0, also after `train` has destroyed the process group."""
    return os.environ.get("RANK", "0") == "0"


def train(
    build_task: Callable[[], Task],
    config: Config,
    run_directory: Path,
    *,
    stop_after_minutes: float = math.inf,
    workers: int = 0,
    export: bool = True,
    interrupt: threading.Event | None = None,
) -> Progress:
    """Train or resume the task from `build_task` in `run_directory`, and return its progress.

    The directory gets last.pt, best.pt, TensorBoard logs and, with `export`, model.onnx. `workers` counts loader
    processes. Once `interrupt` is set in any process, all finish their step, save it and raise KeyboardInterrupt.
    """
    accelerator = Accelerator(mixed_precision=config.precision, cpu=not torch.cuda.is_available())
    state = load_resumable_state(run_directory, config)
    set_seed(config.seed)
    torch.backends.cudnn.benchmark = True  # A run has few input shapes.
    task = build_task().to(accelerator.device)
    optimiser = build_optimiser(task.build_parameter_groups(config.learning_rate), config)
    peak_rates = [group["lr"] for group in optimiser.param_groups]
    progress = Progress(**state["progress"]) if state else Progress()
    if state:
        task.load_state_dict(state.pop("task"))
        optimiser.load_state_dict(state.pop("optimiser"))
    model, optimiser = accelerator.prepare(task, optimiser)
    recorder = (
        Recorder(run_directory, config, task, optimiser, accelerator, progress) if accelerator.is_main_process else None
    )
    batches = DataLoader(
        Batches(task, config, accelerator.process_index, progress.step),
        None,
        num_workers=workers,
        pin_memory=accelerator.device.type == "cuda",
    )

    minutes_before, start_time, is_interrupted = progress.minutes, time.monotonic(), False
    for batch in batches if progress.compute_completed_fraction(config) < 1 else ():
        if isinstance(batch, UnbendError):
            raise batch
        for group, peak in zip(optimiser.param_groups, peak_rates, strict=True):
            group["lr"] = peak * compute_learning_rate_factor(progress.compute_completed_fraction(config))
        # Dropout too must depend on the step alone.
        torch.manual_seed(hash((config.seed, accelerator.process_index, progress.step)))
        losses = model(task.prepare_batch(send_to_device(batch, accelerator.device)))
        accelerator.backward(sum(losses.values()))
        # fp16 has a scaler, which skips overflows itself and must see them to adapt.
        if accelerator.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM).isfinite() or accelerator.scaler:
            optimiser.step()
        optimiser.zero_grad()
        # One clock and one signal for all processes, or they would disagree on when to stop.
        local_status = [(time.monotonic() - start_time) / 60, float(interrupt is not None and interrupt.is_set())]
        elapsed, is_interrupted = gather(torch.tensor([local_status], device=accelerator.device)).amax(dim=0).tolist()
        progress.step, progress.minutes = progress.step + 1, minutes_before + elapsed
        is_finished = progress.compute_completed_fraction(config) >= 1
        is_interrupted = bool(is_interrupted) and not is_finished
        is_last = is_finished or is_interrupted or elapsed >= stop_after_minutes
        if recorder:
            recorder.record(losses, is_last=is_last, is_interrupted=is_interrupted)
        if is_last:
            break
    accelerator.wait_for_everyone()
    accelerator.end_training()
    if recorder:
        recorder.close()
    if is_interrupted:
        raise KeyboardInterrupt
    if recorder and export:
        if not (run_directory / BEST_CHECKPOINT_NAME).exists():
            raise UnbendError(f"{run_directory}: the network's predictions are not finite; try a lower 'learning_rate'")
        task.load_state_dict(load_checkpoint(run_directory / BEST_CHECKPOINT_NAME, config)["task"])
        task.cpu().eval().export(run_directory / EXPORTED)
    return progress
