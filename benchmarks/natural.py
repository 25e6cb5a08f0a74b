"""The time that the natural projection adds to a 12 MP photo: the scene analysis, the mesh and its warp."""

import argparse
from pathlib import Path

import cv2
from timing.measure import measure_median_cost, time_call

import unbend
from unbend.media import read_photo, samples
from unbend.pipeline.scene_analysis import analyze_scene
from unbend.rectify import Framing, choose_view, warp

PIXEL_COUNT = 12_000_000
REPEAT_COUNT = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, help="a wide-angle photo, which is resized to 12 MP")
    rgb = samples.convert_to_rgb8(read_photo(parser.parse_args().photo))
    scale = (PIXEL_COUNT / (rgb.shape[0] * rgb.shape[1])) ** 0.5
    rgb = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    camera = unbend.calibrate(rgb)
    content, natural, rectilinear = (
        analyze_scene(rgb, camera),
        Framing(projection="natural"),
        Framing("crop", "rectilinear"),
    )
    steps = {
        "scene analysis": lambda: analyze_scene(rgb, camera),
        "mesh": lambda: choose_view(camera, framing=natural, content=content),
        "natural, with the warp": lambda: warp(rgb, choose_view(camera, None, natural, analyze_scene(rgb, camera))),
        "rectilinear, with the warp": lambda: warp(rgb, choose_view(camera, framing=rectilinear)),
    }
    times_s = [measure_median_cost(lambda step=step: time_call(step), REPEAT_COUNT).wall_s for step in steps.values()]
    for name, time_s in zip([*steps, "added"], [*times_s, times_s[-2] - times_s[-1]], strict=True):
        print(f"{name:28}{time_s:6.3f} s")


if __name__ == "__main__":
    main()
