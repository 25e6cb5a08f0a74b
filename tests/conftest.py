"""Fixtures for the tests that use files, the command line or the Python API."""

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from batch_kit import filter_stderr_lines


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parent.parent


@pytest.fixture
def work_directory(tmp_path, tmp_path_factory, monkeypatch):
    """An empty working directory, and an empty cache for the receipts of batches."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def bent_square(repository):
    """The demo's town square rendered with a fisheye lens: its `pixels` and the ground-truth `camera`."""
    from unbend.camera import Camera, KannalaBrandt
    from unbend.camera.gravity import up_from_angles

    camera = Camera(720, 480, 360, 360, 359.5, 239.5, KannalaBrandt((0, 0, 0, 0)), tuple(up_from_angles(0, 7)))
    render_scene = runpy.run_path(str(repository / "examples" / "square.py"))["render"]
    return SimpleNamespace(pixels=render_scene(camera), camera=camera)


@pytest.fixture
def known_camera(work_directory):
    """A fisheye for 96x64 images, also saved as camera.json."""
    from unbend.camera import Camera, KannalaBrandt, camera_to_json

    camera = Camera(96, 64, 60, 60, 47.5, 31.5, KannalaBrandt((0, 0, 0, 0)))
    (work_directory / "camera.json").write_text(json.dumps(camera_to_json(camera)))
    return camera


@pytest.fixture
def command(work_directory, capsys):
    """A function that runs `unbend` in the working directory and returns its `status` and `out` and `err` lines."""
    from unbend.cli import main

    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return SimpleNamespace(status=status, out=captured.out.splitlines(), err=filter_stderr_lines(captured.err))

    return run_command
