import errno
import os
from pathlib import Path

import pytest
from batch_kit import list_files
from photo_kit import make_texture, save_image

from unbend import pipeline

FIX_ARGUMENTS = ("fix", "--camera", "camera.json", "--frame", "crop")
pytestmark = pytest.mark.usefixtures("known_camera")


def test_fix_preserves_the_directory_layout_and_skips_other_files(command):
    for name in "a.jpg", "trip/b.PNG", "a.unbent.jpg", "a.unbent.jpg.mask.png", "._a.jpg", ".cache/c.jpg":
        save_image(f"in/{name}")
    Path("in/notes.txt").write_text("hello")
    for _ in range(2):
        assert command(*FIX_ARGUMENTS, "in", "-o", "in/out", "--overwrite").status == 0
        assert list_files("in/out") == ["a.jpg", "trip/b.PNG"]


def test_fix_reports_each_bad_file_and_processes_the_rest(command):
    Path("empty.jpg").touch()
    Path("text.jpg").write_text("hello")
    Path("partial.jpg").write_bytes(save_image("good.jpg").read_bytes()[:900])
    Path("empty_directory").mkdir()
    os.mkfifo("pipe.jpg")
    causes = {
        "empty.jpg": "empty",
        "text.jpg": "not an image",
        "partial.jpg": "truncated",
        "absent.jpg": "no such file",
    }
    causes |= {"empty_directory": "no photos", "pipe.jpg": "not a regular file"}
    result = command(*FIX_ARGUMENTS, *causes, "good.jpg", "-o", "out")
    assert result.status == 1
    lines, heading, summary = result.err[:6], result.err[6], result.err[7:]
    assert heading == "unbend: 6 of 7 inputs failed:"
    assert summary == [line.replace("unbend: ", "  ", 1) for line in lines]
    for line, (name, cause) in zip(lines, causes.items(), strict=True):
        assert line.startswith(f"unbend: {name}: ")
        assert cause in line.removeprefix(f"unbend: {name}")
    assert list_files("out") == ["good.jpg"]


def test_an_unexpected_exception_does_not_stop_the_batch(command, monkeypatch):
    monkeypatch.setattr(pipeline.photo, "warp_photo", lambda photo, view: 1 / 0)
    result = command(*FIX_ARGUMENTS, save_image("a.jpg"), save_image("b.jpg"))
    assert result.status == 1
    assert [line.split(" (")[0] for line in result.err[:2]] == [
        f"unbend: {name}.jpg: failed unexpectedly" for name in "ab"
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--camera", "a.jpg"), "a.jpg: not a "),
        (("--camera", "absent.json"), "absent.json: no such file"),
        (("--weights", "absent.onnx"), "absent.onnx"),
        (("--weights", "camera.json"), "camera.json"),
        (("--size", "32001x10"), "too large"),
        (("--size", "20000x20000"), "too large"),
        (("--strength", "nan"), "strength"),
        (("-o", "b.xyz"), "b.xyz: the name must end in"),
        (("-o", "a.jpg/b.jpg"), "is not a directory"),
    ],
)
def test_fix_reports_a_bad_option_in_one_line_and_writes_nothing(command, options, cause):
    result = command("fix", save_image("a.jpg"), *options)
    assert (result.status, len(result.err)) == (1, 1)
    assert cause in result.err[0]
    assert list_files(".") == ["a.jpg", "camera.json"]


def test_fix_rejects_a_camera_with_another_aspect_ratio(command):
    assert "aspect" in command(*FIX_ARGUMENTS, save_image("a.jpg", make_texture(size=(64, 64)))).err[0]


def test_fix_replaces_an_output_only_with_overwrite(command):
    Path("a.unbent.jpg").write_text("existing")
    assert "--overwrite" in command(*FIX_ARGUMENTS, save_image("a.jpg")).err[0]
    assert Path("a.unbent.jpg").read_text() == "existing"
    assert command(*FIX_ARGUMENTS, "a.jpg", "--overwrite").status == 0
    assert Path("a.unbent.jpg").read_bytes() != b"existing"


@pytest.mark.parametrize("target", ["a.jpg", ".", "symlink.jpg", "hardlink.jpg", "linked/"])
def test_an_input_is_never_overwritten(command, target):
    before = save_image("a.jpg").read_bytes()
    Path("symlink.jpg").symlink_to("a.jpg")
    Path("hardlink.jpg").hardlink_to("a.jpg")
    Path("linked").symlink_to(".")
    assert "never overwritten" in command(*FIX_ARGUMENTS, "a.jpg", "-o", target, "--overwrite").err[0]
    assert Path("a.jpg").read_bytes() == before


def test_a_later_input_and_a_mask_are_never_overwritten(command):
    before = save_image("a.unbent.png").read_bytes()
    assert command(*FIX_ARGUMENTS, save_image("a.png"), "a.unbent.png", "--overwrite").status == 1
    assert command("fill", "a.png", "--mask", "a.unbent.png", "-o", "a.unbent.png", "--overwrite").status == 1
    assert Path("a.unbent.png").read_bytes() == before


@pytest.mark.parametrize(
    ("first", "second"), [("one/a.png", "two/a.png"), ("a.png", "a.bmp"), ("a.png", "a.png.mask.png")]
)
def test_two_inputs_never_share_an_output(command, first, second):
    result = command(*FIX_ARGUMENTS, save_image(first), save_image(second), "-o", "out", "--overwrite", "--save-mask")
    assert (result.status, len(result.out)) == (1, 1)
    assert f"already the output of {first}" in result.err[0]


def test_save_mask_writes_separate_masks_for_inputs_with_the_same_stem(command):
    assert command(*FIX_ARGUMENTS, save_image("a.jpg"), save_image("a.png"), "-o", "out", "--save-mask").status == 0
    assert list_files("out") == ["a.jpg", "a.jpg.mask.png", "a.png", "a.png.mask.png"]


def test_fix_processes_a_duplicate_input_once(command):
    result = command(*FIX_ARGUMENTS, save_image("a.jpg"), "./a.jpg", ".")
    assert (result.status, len(result.out)) == (0, 1)


@pytest.mark.parametrize(
    ("error", "message"),
    [(OSError(errno.ENOSPC, "No space left on device"), "b.jpg: no space left"), (KeyboardInterrupt(), "interrupted")],
)
def test_a_failed_write_keeps_the_existing_file_and_leaves_no_temporary_file(command, monkeypatch, error, message):
    def raise_error(descriptor):
        raise error

    Path("b.jpg").write_text("existing")
    monkeypatch.setattr(os, "fsync", raise_error)
    result = command(*FIX_ARGUMENTS, save_image("a.jpg"), "-o", "b.jpg", "--overwrite")
    assert result.status != 0
    assert message in result.err[0]
    assert Path("b.jpg").read_text() == "existing"
    assert list_files(".") == ["a.jpg", "b.jpg", "camera.json"]


def test_fix_reports_an_unwritable_directory(command, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Root ignores file permissions.
    assert command(*FIX_ARGUMENTS, save_image("a.jpg"), "-o", "out/").err == [
        "unbend: a.jpg: out/a.jpg: its directory is not writable"
    ]


@pytest.mark.parametrize("name", ["two\nlines.jpg", "写真 1.jpg", "-dash.jpg", "\udce9.jpg"], ids=ascii)
def test_fix_accepts_unusual_file_names_and_prints_one_line(command, name):
    result = command(*FIX_ARGUMENTS, "-o", "out/", "--", save_image(name))
    assert (result.status, len(result.out)) == (0, 1)
    assert list_files("out") == [name]
