import json
from pathlib import Path

import pytest
from batch_kit import list_files
from photo_kit import save_image

INPUT_NAMES = ["in/a.png", "in/b.png", "in/other.png"]


@pytest.fixture(autouse=True)
def photos(work_directory, bent_square):
    """Two photos from one camera, one from a square sensor, and one truncated file."""
    pixels = bent_square.pixels[::2, ::2]
    for name, image in zip(INPUT_NAMES, (pixels, pixels[:, ::-1], pixels[:, 60:300]), strict=True):
        save_image(name, image)
    Path("in/ab.png").write_bytes(Path("in/a.png").read_bytes()[:900])


def test_calibrate_shared_prints_one_lens_and_reports_the_outlier_and_the_bad_file(command):
    result = command("calibrate", "in", "--shared", "--json")
    first, second, outlier = cameras = [json.loads(line) for line in result.out]
    assert [camera["file"] for camera in cameras] == INPUT_NAMES
    assert (first["fx"], first["dist"]) == (second["fx"], second["dist"]) != (outlier["fx"], outlier["dist"])
    assert result.status == 1
    assert result.err[0].startswith("unbend: in/other.png: from another camera")
    assert result.err[1].startswith("unbend: in/ab.png: the PNG file is truncated")
    assert result.err[2] == "unbend: 1 of 4 inputs failed:"


def test_fix_shared_processes_every_readable_photo_and_skips_them_on_a_rerun(command):
    first, second = (command("fix", "in", "--shared", "--frame", "crop", "-o", "out") for _ in range(2))
    assert list_files("out") == ["a.png", "b.png", "other.png"]
    assert [line.split()[0] for line in first.out] == INPUT_NAMES
    assert [line.rpartition(": ")[2] for line in second.out] == 3 * ["already done"]


def test_calibrate_shared_reports_each_input_when_none_is_readable(command):
    result = command("calibrate", "in/ab.png", "absent.png", "--shared")
    assert (result.status, result.out, result.err[2]) == (1, [], "unbend: 2 of 2 inputs failed:")


def test_fix_suggests_shared_only_for_photos_that_appear_to_be_of_one_camera(command, bent_square):
    assert command("fix", *INPUT_NAMES, "--frame", "crop", "--projection", "rectilinear", "-o", "mixed").err == []
    save_image("in/other.png", bent_square.pixels[1::2, 1::2])
    result = command("fix", *INPUT_NAMES, "--frame", "crop", "--projection", "rectilinear", "-o", "out")
    assert len(result.err) == 1 and "3 photos appear to come from one camera; --shared" in result.err[0]
