"""Round-trip every camera in a directory through each format, and print the reprojection error.

Usage: python benchmarks/formats.py DIRECTORY, where DIRECTORY/*/camera.json are cameras in unbend's JSON.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

import unbend
from unbend.camera import ValidRegion
from unbend.camera_files import open_camera
from unbend.rectify.usable_angle import compute_usable_angle

FORMATS = ("opencv", "colmap", "ros", "kalibr", "nerfstudio", "gyroflow", "lensfun")
EXACT_TOLERANCE_PX = 0.05


def measure_reprojection_error_px(camera, other):
    pixels = ValidRegion.from_size(camera.width, camera.height, camera.image_circle).sample_grid(151)
    rays, valid = camera.unproject(pixels)
    valid &= rays[:, 2] > np.cos(compute_usable_angle(camera.lens))
    return np.linalg.norm(other.project(rays[valid])[0] - pixels[valid], axis=-1).max()


def measure_round_trip(camera, format_name):
    """Return the measured and the reported error in pixels, or None if the format does not support the lens."""
    with tempfile.TemporaryDirectory() as directory:
        try:
            export = unbend.export(camera, format_name, directory)
        except unbend.UnbendError:
            return None
        imported = open_camera(Path(directory, export.files[0][0])).read()
    return measure_reprojection_error_px(camera, imported.camera), export.error_px + imported.error_px


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    paths = sorted(parser.parse_args().directory.glob("*/camera.json"))
    if not paths:
        parser.error("the directory has no */camera.json")
    print(f"{'error, px (reported bound)':<26}" + "".join(f"{format_name:>14}" for format_name in FORMATS))
    failure_count = 0
    for path in paths:
        camera, cells = unbend.read_camera(path), []
        for format_name in FORMATS:
            if (errors := measure_round_trip(camera, format_name)) is None:
                cells.append("unsupported")
                continue
            measured_px, reported_px = errors
            exceeds_bound = measured_px > (reported_px or EXACT_TOLERANCE_PX)
            failure_count += exceeds_bound
            cells.append(
                "!" * int(exceeds_bound) + f"{measured_px:.2f}" + (f" ({reported_px:.2f})" if reported_px else "")
            )
        print(f"{path.parent.name:<26}" + "".join(f"{cell:>14}" for cell in cells), flush=True)
    print(f"{failure_count} round trips exceeded the reported error bound")
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
