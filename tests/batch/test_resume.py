import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import batch_kit
import pytest
from batch_kit import TIMEOUT_S, filter_stderr_lines, list_files, read_tree, start_process, wait_until
from photo_kit import make_texture, save_image

FIX_ARGUMENTS = ("fix", "--camera", "camera.json", "--frame", "crop")
BATCH_ARGUMENTS = (*FIX_ARGUMENTS, "in", "-o", "out")


@pytest.fixture(autouse=True)
def photos(known_camera):
    for seed, name in enumerate(["a.png", "blocked.png", "trip/z.png"]):
        save_image(f"in/{name}", make_texture(seed=seed), compress_level=0)


def list_skipped_stems(result):
    return [Path(line.split()[0]).stem for line in result.out if line.endswith(": already done")]


@contextmanager
def start_blocked_batch(*arguments):
    """Start a batch, and yield its process once it has written a.png and is blocked in writing blocked.png."""
    with start_process(batch_kit.__file__, *arguments, "--jobs", 1, pid_file="blocked_pid") as process:
        wait_until(lambda: Path("blocked_pid").exists() or process.poll() is not None)
        yield process


@pytest.mark.parametrize("options", [(), ("--overwrite",)])
def test_a_killed_batch_resumes_and_leaves_no_staged_files(command, options):
    with start_blocked_batch(*BATCH_ARGUMENTS, *options) as process:
        process.kill()
    assert [name for name in list_files("out") if not name.startswith(".")] == ["a.png"]
    first = Path("out/a.png").stat()
    result = command(*BATCH_ARGUMENTS, *options)
    assert (result.status, result.err, list_skipped_stems(result)) == (0, [], ["a"])
    assert Path("out/a.png").stat().st_ino == first.st_ino
    command(*FIX_ARGUMENTS, "in", "-o", "uninterrupted")
    assert read_tree("out") == read_tree("uninterrupted")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_interrupts_a_blocked_job_and_removes_partial_outputs(signal_number):
    with start_blocked_batch(*BATCH_ARGUMENTS) as process:
        process.send_signal(signal_number)
        assert filter_stderr_lines(process.communicate(timeout=TIMEOUT_S)[1]) == ["unbend: interrupted"]
    assert process.returncode == 130
    assert list(read_tree("out")) == [Path("a.png")]


def test_a_rerun_processes_only_failed_new_and_deleted_outputs(command):
    Path("in/b.png").write_text("not yet copied")
    assert command(*BATCH_ARGUMENTS, "--save-mask").status == 1
    save_image("in/b.png"), save_image("in/c.png"), Path("out/blocked.png.mask.png").unlink()
    result = command(*BATCH_ARGUMENTS, "--save-mask")
    assert (result.status, list_skipped_stems(result), len(list_files("out"))) == (0, ["a", "z"], 10)


def edit_preserving_size_and_mtime():
    before = Path("in/a.png").stat()
    save_image("in/a.png", make_texture(seed=9), compress_level=0)
    os.utime("in/a.png", ns=(before.st_atime_ns, before.st_mtime_ns))


def edit_camera():
    Path("camera.json").write_text(json.dumps({**json.loads(Path("camera.json").read_text()), "fx": 61}))


@pytest.mark.parametrize(
    ("change", "arguments"),
    [
        (lambda: None, (*BATCH_ARGUMENTS, "--strength", "0.5")),
        (lambda: None, ("fill", "in", "-o", "out")),
        (lambda: save_image("other/a.png"), (*FIX_ARGUMENTS, "other", "-o", "out")),
        (lambda: save_image("out/a.png"), BATCH_ARGUMENTS),
        (edit_preserving_size_and_mtime, BATCH_ARGUMENTS),
        (edit_camera, BATCH_ARGUMENTS),
    ],
    ids=["options", "command", "another photo", "edited output", "edited input", "edited camera"],
)
def test_a_rerun_neither_skips_nor_replaces_the_output_of_a_different_job(command, change, arguments):
    command(*BATCH_ARGUMENTS)
    change()
    before = read_tree("out")
    result = command(*arguments)
    assert result.status == 1
    assert "out/a.png: already exists" in result.err[0]
    assert read_tree("out") == before


def test_overwrite_reruns_a_completed_batch(command):
    command(*BATCH_ARGUMENTS)
    result = command(*BATCH_ARGUMENTS, "--overwrite")
    assert (result.status, len(result.out), list_skipped_stems(result)) == (0, 3, [])


@pytest.mark.parametrize("options", [(), ("-o", "in/out")])
def test_a_rerun_ignores_previous_outputs_that_the_glob_matches(command, options):
    for _ in range(2):
        result = command(*FIX_ARGUMENTS, *sorted(Path("in").iterdir()), "--save-mask", *options)
    assert (result.status, len(result.out), list_skipped_stems(result)) == (0, 3, ["a", "blocked", "z"])


def test_inputs_in_the_output_directory_are_not_overwritten(command):
    before = save_image("out/a.png").read_bytes()
    assert command(*FIX_ARGUMENTS, "in", "out", "-o", "out", "--overwrite").status == 1
    assert Path("out/a.png").read_bytes() == before


def test_calibrate_prints_the_cameras_again_when_the_overlays_are_complete(command):
    first, second = (command("calibrate", "in", "--json", "--overlay", "out") for _ in range(2))
    assert (second.status, len(second.out), second.out) == (0, 3, first.out)


def test_a_batch_succeeds_without_a_writable_cache(command, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("camera.json").absolute()))
    assert command(*BATCH_ARGUMENTS).status == 0
    assert len(list_files("out")) == 3
