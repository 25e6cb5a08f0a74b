"""Measure the blind stitch of dual-fisheye frames rendered from panoramas, with lenses misaligned by 1°.

Usage: python benchmarks/dual_fisheye.py PANORAMA_DIRECTORY

The error is the angle between where a scene point appears in the output and where it should, over the whole sphere,
after the one rotation that fits best. It includes the seam's parallax shift, of which these renders need none.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from dual_renders import measure_errors_deg, render_random_case

from unbend.camera.dual_fisheye import is_rig
from unbend.media.images import to_photo
from unbend.pipeline import CameraRequest, resolve_camera


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    paths = sorted(parser.parse_args().directory.iterdir())
    errors_deg, up_errors_deg, is_equidistant, upright_count = [], [], [], 0
    for seed, path in enumerate(paths, 1000):
        frame, rig, up = render_random_case(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), seed)
        camera = resolve_camera(to_photo(frame), CameraRequest()).camera
        if not is_rig(camera):
            print(f"{path.name}: not stitched", flush=True)
            continue
        errors, rotation_deg = measure_errors_deg(camera, rig)
        errors_deg.append(errors)
        is_equidistant.append(not any(rig.cameras[0].radial_lens.dist))
        up_errors_deg.append(np.degrees(np.arccos(np.dot(up, camera.up))))
        upright_count += rotation_deg < 45
        print(f"{path.name}: {np.quantile(errors, 0.75):.2f}°, up {up_errors_deg[-1]:.1f}°", flush=True)
    errors_deg, is_equidistant = np.array(errors_deg), np.array(is_equidistant)
    print(f"stitched {len(errors_deg)} of {len(paths)}, upright {upright_count}")
    for name, selected in (("all", errors_deg), ("equidistant", errors_deg[is_equidistant])):
        by_frame = np.quantile(selected, 0.75, axis=1)
        print(
            f"{name}: 75th percentile {np.quantile(selected, 0.75):.3f}° pooled; by frame, median "
            f"{np.median(by_frame):.3f}°, worst {by_frame.max():.2f}°, "
            f"{(by_frame > 0.5).sum()} of {len(by_frame)} over 0.5°"
        )
    print(f"up: median {np.median(up_errors_deg):.2f}°, 90th percentile {np.quantile(up_errors_deg, 0.9):.2f}°")


if __name__ == "__main__":
    main()
