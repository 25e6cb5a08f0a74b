"""A cropped view with a given field of view."""

import re
from dataclasses import replace

import numpy as np
import pytest

from unbend.camera import Camera, KannalaBrandt
from unbend.errors import UnbendError
from unbend.rectify import Framing, SceneContent, choose_view

OFF_CENTER_CAMERA = Camera(400, 300, 170, 170, 215, 175, KannalaBrandt((0, 0, 0, 0)))
CONTENT = SceneContent((400, 300), [], *np.zeros((3, 30, 40), np.float32))


@pytest.mark.parametrize("projection", ["auto", "natural", "rectilinear", "pannini"])
def test_crop_accepts_every_narrower_fov_and_reports_a_constant_limit(projection):
    framing = Framing(frame="crop", projection=projection)

    def choose_cropped_view(fov_deg):
        return choose_view(OFF_CENTER_CAMERA, framing=replace(framing, fov_deg=fov_deg), content=CONTENT)

    widest_deg = int(choose_cropped_view(None).hfov_deg)
    for fov_deg in widest_deg - np.array([0, 1, 5, 20, 40]):
        view = choose_cropped_view(float(fov_deg))
        assert (view.hfov_deg, view.blank_share) == (pytest.approx(fov_deg, abs=0.01), 0)
    limits_deg = set()
    for fov_deg in (widest_deg + 8, widest_deg + 15):
        with pytest.raises(UnbendError, match="allows a fov of at most") as error_info:
            choose_cropped_view(fov_deg)
        limits_deg.add(int(re.search(r"(\d+)°", str(error_info.value))[1]))
    (limit_deg,) = limits_deg
    assert limit_deg >= widest_deg and choose_cropped_view(limit_deg).blank_share == 0
