"""The horizon of a camera that the user gives."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from video.helpers import write_clip

import unbend
from unbend.camera import Uncertainty, camera_to_json
from unbend.camera.gravity import up_from_angles

pytestmark = pytest.mark.usefixtures("work_directory")


def write_camera_file(camera, roll_deg, **extra_fields):
    """Write a file like that of `calibrate --json` and return its name."""
    estimated = replace(camera, up=tuple(up_from_angles(roll_deg, 7)), uncertainty=Uncertainty(1.5, 3, 3, 3, 1))
    Path("camera.json").write_text(json.dumps(camera_to_json(estimated) | extra_fields))
    return "camera.json"


@pytest.fixture(params=["photo", "clip"])
def roll_deg(request, bent_square):
    """A function that returns the roll that levelling removes from the scene, whose true roll is 0."""

    def measure_roll(camera):
        options = {"camera": camera, "level": True, "frame": "crop"}
        if request.param == "photo":
            return unbend.fix(bent_square.pixels, **options).camera.roll_deg
        return unbend.fix_clip(write_clip("clip.mp4", [bent_square.pixels]), **options).camera.roll_deg

    return measure_roll


def test_level_estimates_the_horizon_if_the_camera_has_none(bent_square, roll_deg):
    assert roll_deg(replace(bent_square.camera, up=None)) == pytest.approx(0, abs=0.7)


def test_level_replaces_a_contradicted_horizon_from_another_photo(bent_square, roll_deg):
    assert roll_deg(write_camera_file(bent_square.camera, 9, file="other.jpg")) == pytest.approx(0, abs=0.7)


def test_level_keeps_a_consistent_horizon_from_another_photo(bent_square, roll_deg):
    assert roll_deg(write_camera_file(bent_square.camera, 0.8, file="other.jpg")) == pytest.approx(0.8, abs=1e-3)


def test_level_keeps_a_horizon_that_names_no_photo(bent_square, roll_deg):
    assert roll_deg(write_camera_file(bent_square.camera, 9)) == pytest.approx(9, abs=1e-3)
