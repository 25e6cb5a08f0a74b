"""Measure the border's flicker on rendered pans, compared with filling each frame independently."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from video_scene import (
    compute_view_rays,
    make_fisheye_camera,
    make_pixel_grid,
    make_pose,
    make_random_panorama,
    measure_border_flicker,
    render_frames,
    sample_panorama,
)

from unbend import Corrector
from unbend.outpaint import fill_missing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panoramas", type=Path, nargs="?", help="a directory of WebP panoramas (default: synthetic)")
    parser.add_argument("--count", type=int, default=4)
    parser.add_argument("--frames", type=int, default=24)
    parser.add_argument("--width", type=int, default=480)
    parser.add_argument("--step", type=float, default=0.7, help="pan per frame in degrees")
    parser.add_argument("--strips", type=Path, help="output directory for strips of consecutive frames")
    options = parser.parse_args()

    camera = make_fisheye_camera(options.width, options.width * 9 // 16)
    poses = [
        make_pose(options.step * index, np.sin(index / 5), 3 * np.sin(index / 9)) for index in range(options.frames)
    ]
    paths = sorted(options.panoramas.glob("*.webp")) if options.panoramas else []
    print(f"{'mean levels of 255':28}{'flicker':>9}{'baseline':>9}{'ratio':>9}{'error':>9}{'baseline':>9}")
    for index in range(options.count):
        path = paths and paths[index * len(paths) // options.count]
        panorama = cv2.imread(str(path)) if path else make_random_panorama(index)
        corrector = Corrector(camera, frame="whole")
        view = corrector.view
        border = ~view.to_source(make_pixel_grid(view.width, view.height))[1]
        temporal = [corrector(frame) for frame in render_frames(panorama, camera, poses)]
        independent = [fill_missing(frame, border) for frame in temporal]
        ground_truth = [sample_panorama(panorama, compute_view_rays(view) @ rotation.T) for rotation in poses]
        flicker, independent_flicker = (
            measure_border_flicker(frames, poses, view, border) for frames in (temporal, independent)
        )
        errors = (
            np.abs(np.subtract(frames, ground_truth, dtype=np.int16))[:, border].mean()
            for frames in (temporal, independent)
        )
        metrics = flicker, independent_flicker, flicker / independent_flicker, *errors
        print(f"{path.stem if path else 'synthetic':28.27}" + "".join(f"{metric:9.2f}" for metric in metrics))
        if options.strips:
            options.strips.mkdir(parents=True, exist_ok=True)
            rows = [np.hstack(frames[-4:]) for frames in (temporal, independent, ground_truth)]
            cv2.imwrite(str(options.strips / f"{index}.png"), np.vstack(rows))


if __name__ == "__main__":
    main()
