"""Views of the demo's town square through known cameras."""

import runpy
from functools import cache

import pytest

from unbend.calibration import estimate_camera


@pytest.fixture(scope="session")
def render(repository):
    return cache(runpy.run_path(str(repository / "examples" / "square.py"))["render"])


@pytest.fixture(scope="session")
def square_estimate(bent_square):
    return estimate_camera(bent_square.pixels)
