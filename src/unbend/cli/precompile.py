"""Compile the kernels of the later steps of `fix`, in a child process, while the parent compiles those of calibration.

Each step runs on a tiny image, in the order in which the parent will need it. `startup.py` runs this module.
"""

import sys
from dataclasses import replace

import numpy as np

from unbend.calibration.lines import lines_from_marks
from unbend.calibration.optics import LENS_PARAMETERS
from unbend.calibration.planes import fit_planes
from unbend.calibration.window import Window
from unbend.camera import Camera, KannalaBrandt
from unbend.outpaint.fill import fill_missing
from unbend.rectify import Framing, SceneContent, choose_view, warp

SIDE_PX = 96


def compile_later_kernels(*, with_fill: bool) -> None:
    centre = (SIDE_PX - 1) / 2
    camera = Camera(SIDE_PX, SIDE_PX, 0.6 * SIDE_PX, 0.6 * SIDE_PX, centre, centre, KannalaBrandt((0.0, 0.0, 0.0, 0.0)))
    edge = np.linspace((5.0, centre), (SIDE_PX - 5.0, centre), 8)
    window = Window.from_area(camera.area, SIDE_PX, 1, 1.0)
    fit_planes(lines_from_marks([edge], 1.0), window, np.zeros((2, len(LENS_PARAMETERS))), 1.0)
    content = replace(SceneContent.create_uniform((SIDE_PX, SIDE_PX)), edges=[edge, edge[:, ::-1]])
    view = choose_view(camera, framing=Framing(projection="natural"), content=content)
    pixels, _ = warp(np.random.default_rng(0).integers(256, size=(SIDE_PX, SIDE_PX, 3), dtype=np.uint8), view)
    if with_fill:
        fill_missing(pixels, np.indices(pixels.shape[:2])[0] < SIDE_PX // 8)


if __name__ == "__main__":
    compile_later_kernels(with_fill="--fill" in sys.argv)
