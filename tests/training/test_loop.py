import os
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from unbend.errors import UnbendError
from unbend.training.checkpoints import save_checkpoint
from unbend.training.estimators.fields import FieldEstimator
from unbend.training.loop import train
from unbend.training.tasks import build_task

# Trains, then saves this process's own weights and first batch.
WORKER_SCRIPT = """
import os, sys, torch
from pathlib import Path
from unbend.training.config import read_config
from unbend.training.loop import train
from unbend.training.data.sources import SourceDirectories
from unbend.training.tasks import build_task

config, seen = read_config("tiny.toml"), []
torch.manual_seed(config.seed)
task = build_task(config, SourceDirectories([Path(sys.argv[1])]))
task.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]["traits"]))
before = task.embed.weight.detach().clone()
train(lambda: task, config, Path("run"), export=False)
torch.save([dict(task.named_parameters()), before, seen[0]], f"process{os.environ['RANK']}.pt")
"""


def run_training(config, sources, directory, **options):
    return train(lambda: build_task(config, sources), config, directory, export=False, **options)


def load_last_checkpoint(directory):
    return torch.load(directory / "last.pt")


def has_same_weights(first, second):
    return all(torch.equal(first[name], second[name]) for name in first if name != "error_scales")


def patch_step(monkeypatch, number, action):
    forward, steps = FieldEstimator.forward, iter(range(1, 1000))
    monkeypatch.setattr(
        FieldEstimator, "forward", lambda *arguments: (next(steps) == number and action()) or forward(*arguments)
    )


def test_train_resumed_run_equals_uninterrupted_run(make_config, sources, tmp_path):
    config = make_config()
    run_training(config, sources, tmp_path / "unbroken")
    assert run_training(config, sources, tmp_path / "paused", stop_after_minutes=0).step == 1
    assert run_training(config, sources, tmp_path / "paused").step == 4
    run_training(replace(config, seed=1), sources, tmp_path / "other")
    uninterrupted, paused, other = (
        load_last_checkpoint(tmp_path / name)["task"] for name in ("unbroken", "paused", "other")
    )
    assert has_same_weights(uninterrupted, paused)
    assert not has_same_weights(uninterrupted, other)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_train_result_is_independent_of_worker_count(make_config, sources, tmp_path):
    for workers in (0, 2):
        run_training(make_config(), sources, tmp_path / str(workers), workers=workers)
    assert has_same_weights(load_last_checkpoint(tmp_path / "0")["task"], load_last_checkpoint(tmp_path / "2")["task"])


def test_train_crash_keeps_last_saved_step(make_config, sources, tmp_path, monkeypatch):
    patch_step(monkeypatch, 3, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_training(replace(make_config(), save_every_minutes=0), sources, tmp_path)
    assert load_last_checkpoint(tmp_path)["progress"]["step"] == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_train_saves_current_step_on_signal(command, work_directory, tiny_config, sources, monkeypatch, number):
    (work_directory / "tiny.toml").write_text(tiny_config())
    handler = signal.getsignal(number)
    patch_step(monkeypatch, 2, lambda: signal.raise_signal(number))
    assert command("train", "tiny.toml", "--panoramas", sources.panoramas[0], "-o", "run").status == 130
    assert load_last_checkpoint(work_directory / "run")["progress"]["step"] == 2
    assert signal.getsignal(number) == handler


def test_train_without_steps_stops_after_minutes(make_config, sources, tmp_path):
    assert run_training(replace(make_config(), steps=0, minutes=1e-9), sources, tmp_path).step == 1


def test_train_reduces_pitch_error_and_logs_it(make_config, sources, tmp_path):
    config = replace(make_config("lopez"), steps=60, batch_size=8, learning_rate=3e-3, validation_size=48)
    run_training(config, sources, tmp_path, stop_after_minutes=0)
    run_training(config, sources, tmp_path)
    logs = EventAccumulator(str(tmp_path)).Reload()
    before, after = (event.value for event in logs.Scalars("validation/pitch_deg"))
    assert after < 0.6 * before
    assert [event.step for event in logs.Scalars("loss/disentangled")] == [20, 40, 60]


def test_train_rejects_directory_of_another_run(make_config, sources, tmp_path):
    run_training(make_config(), sources, tmp_path, stop_after_minutes=0)
    with pytest.raises(UnbendError, match="another model"):
        run_training(make_config("rop"), sources, tmp_path)
    (tmp_path / "last.pt").write_bytes((tmp_path / "last.pt").read_bytes()[:1000])
    with pytest.raises(UnbendError, match="not a readable checkpoint"):
        run_training(make_config(), sources, tmp_path)
    (tmp_path / "last.pt").unlink()
    with pytest.raises(UnbendError, match=r"holds best\.pt but no last\.pt"):
        run_training(make_config(), sources, tmp_path)


def test_save_checkpoint_keeps_previous_file_on_full_disk(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    save_checkpoint({"step": 1}, tmp_path / "last.pt")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(UnbendError, match="No space left"):
        save_checkpoint({"step": 2}, tmp_path / "last.pt")
    assert load_last_checkpoint(tmp_path) == {"step": 1}
    assert len(list(tmp_path.iterdir())) == 1


def test_train_in_two_processes_uses_different_views_and_equal_weights(work_directory, tiny_config, sources):
    (work_directory / "tiny.toml").write_text(tiny_config())
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    group |= {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER_SCRIPT, sources.panoramas[0]],
            env=os.environ | group | {"RANK": rank, "LOCAL_RANK": rank},
        )
        for rank in "01"
    ]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    (weights, before, views), (other_weights, _, other_views) = (torch.load(f"process{rank}.pt") for rank in "01")
    assert has_same_weights(weights, other_weights)
    assert not torch.equal(weights["embed.weight"], before)
    assert not torch.equal(views, other_views)
    assert load_last_checkpoint(work_directory / "run")["progress"]["step"] == 4
