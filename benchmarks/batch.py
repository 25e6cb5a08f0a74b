"""Run a command on a batch and on one ten times as large, and print each run's CPU time and peak memory.

The images are views of the demo's town square through one fisheye. For example:

    python benchmarks/batch.py --count 20 --width 400 calibrate --shared
    python benchmarks/batch.py --count 5 --width 1200 fix -o out
    python benchmarks/batch.py --count 300 --width 96 fix -o out --camera camera.json --frame crop
"""

import argparse
import json
import runpy
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from timing.measure import run_process

from unbend.camera import Camera, KannalaBrandt, camera_to_json
from unbend.camera.gravity import up_from_angles

VIEW_COUNT = 5  # Longer batches repeat them, so that both have the same mix.
RENDERED_WIDTH_PX = 600  # Rendering is slow, so larger images are upscaled.


def make_fisheye_camera(width: int, roll_deg: float = 0, pitch_deg: float = 0) -> Camera:
    up = tuple(up_from_angles(roll_deg, pitch_deg))
    return Camera(720, 540, 360, 360, 359.5, 269.5, KannalaBrandt((0, 0, 0, 0)), up).resize(width, width * 3 // 4)


def render_jpegs(width: int) -> list[bytes]:
    render = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "square.py"))["render"]
    poses = np.random.default_rng(0).uniform(-15, 15, (VIEW_COUNT, 2))
    views = (render(make_fisheye_camera(min(width, RENDERED_WIDTH_PX), *pose)) for pose in poses)
    return [cv2.imencode(".jpg", cv2.resize(view[..., ::-1], (width, width * 3 // 4)))[1].tobytes() for view in views]


def measure_batch(command: list[str], jpegs: list[bytes], count: int, width: int) -> str:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (directory / "in").mkdir()
        for index in range(count):
            (directory / "in" / f"{index}.jpg").write_bytes(jpegs[index % VIEW_COUNT])
        (directory / "camera.json").write_text(json.dumps(camera_to_json(make_fisheye_camera(width))))
        arguments = (sys.executable, "-m", "unbend", *command, "--", "in")
        cost, _ = run_process(*arguments, directory=directory, XDG_CACHE_HOME=directory_name)
    wall_s, cpu_s, peak_mb = cost
    return f"{count:6} files {cpu_s:7.1f} s of CPU {cpu_s / wall_s:5.2f} cores {peak_mb:6.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=20, help="the number of files in the smaller batch")
    parser.add_argument("--width", type=int, default=400, help="the images' width, in pixels")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="unbend's arguments, without the inputs")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1) as executor:  # A child inherits this process's peak memory as its own.
        jpegs = executor.submit(render_jpegs, arguments.width).result()
    for count in arguments.count, 10 * arguments.count:
        print(measure_batch(arguments.command, jpegs, count, arguments.width), flush=True)


if __name__ == "__main__":
    main()
