"""Score blind calibration of rendered SuperView, HyperView and ordinary 16:9 clips, which have no metadata.

    python benchmarks/stretched.py PANORAMAS [--count 12] [--modes superview hyperview none] [--fixed]

Each clip is a hand-held pan of 45 frames at 768x432, with noise and H.264 compression. A clip's error is the 80th
percentile, over its pixels, of the distance to the true position. `bend` first removes the best homography, and
`rigid` only the best rotation, so that it includes the focal length's error.
"""

import argparse
import json
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

import unbend
from unbend.camera import Camera, KannalaBrandt, Stretch, StretchedFrame

WIDTH, HEIGHT, FRAME_COUNT = 768, 432, 45
# The HERO11's lens in Gyroflow's database: its terms, and its focal length over the width of the uncropped sensor.
GOPRO_DIST, GOPRO_FOCAL = (0.03286, 0.05574, -0.0384, 0.00686), 0.4468
SENSOR_WIDTHS_PX = {"superview": HEIGHT * 4 / 3, "hyperview": HEIGHT * 8 / 7, "none": WIDTH}


def sample_camera(mode: str, rng: np.random.Generator) -> Camera:
    """Return a GoPro with a random stabilisation crop, or a random lens from equisolid to nearly stereographic."""
    focal_px = GOPRO_FOCAL * SENSOR_WIDTHS_PX[mode] / rng.uniform(0.75, 1)
    dist = GOPRO_DIST if rng.random() < 0.5 else (rng.uniform(-0.04, 0.2 if mode == "none" else 0.08), 0, 0, 0)
    cx, cy = (np.array([WIDTH, HEIGHT]) - 1) / 2 + rng.normal(0, 3, 2)
    camera = Camera(WIDTH, HEIGHT, focal_px, focal_px, cx, cy, KannalaBrandt(dist))
    return camera if mode == "none" else camera.add_stretch(StretchedFrame.from_area(Stretch(mode), camera.area))


def write_clip(panorama: Path, path: Path, camera: Camera, rng: np.random.Generator, *, is_fixed: bool) -> None:
    sweep = np.linspace(0, 1, FRAME_COUNT)[:, None] * rng.uniform([15, -8, -3], [35, 8, 3])
    motion = (sweep + gaussian_filter1d(rng.normal(0, 1, sweep.shape), 1.5, 0)) * (not is_fixed)
    rotations = Rotation.from_euler("YXZ", rng.uniform([-180, -12, -5], [180, 12, 5]) + motion, degrees=True)
    scene, rays = cv2.imread(str(panorama)), camera.unproject(np.mgrid[:WIDTH, :HEIGHT].T)[0].astype(np.float32)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "libx264", 30, {"crf": "23", "threads": "1", "preset": "veryfast"}, width=WIDTH, height=HEIGHT
        )

        for to_world in rotations.as_matrix().astype(np.float32):
            x, y, z = cv2.split(cv2.transform(rays, to_world))
            u = (np.arctan2(x, z) / (2 * np.pi) + 0.5) * scene.shape[1] - 0.5
            v = ((np.arcsin(y.clip(-1, 1)) / np.pi + 0.5) * scene.shape[0] - 0.5).clip(0, scene.shape[0] - 1)
            frame = cv2.remap(scene, u, v, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)
            frame = frame + 2 * rng.standard_normal(frame.shape, np.float32)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.clip(0, 255).astype(np.uint8), "bgr24")))
        container.mux(stream.encode())


def compute_errors_px(truth: Camera, estimate: Camera) -> tuple[float, float]:
    """Return the 80th percentile of the reprojection error after the best homography, and after the best rotation."""
    pixels = truth.area.sample_grid(25)
    rays = estimate.unproject(pixels)[0]

    def minimise_error(build_matrix, parameter_count: int) -> float:
        fit = least_squares(
            lambda parameters: (truth.project(rays @ build_matrix(parameters).T)[0] - pixels).ravel(),
            np.zeros(parameter_count),
        )
        return float(np.quantile(np.linalg.norm(fit.fun.reshape(-1, 2), axis=1), 0.8))

    return (
        minimise_error(lambda entries: np.eye(3) + np.append(entries, 0).reshape(3, 3), 8),
        minimise_error(lambda vector: Rotation.from_rotvec(vector).as_matrix(), 3),
    )


def prepare_clips(
    panoramas: Path, directory: Path, mode: str, count: int, *, is_fixed: bool = False
) -> dict[Path, Camera]:
    """Return the true camera of each of `count` clips in `directory`, and render those that are missing."""
    paths, truths = sorted(panoramas.glob("*.webp")), {}
    mode_index = list(SENSOR_WIDTHS_PX).index(mode)
    for index in np.random.default_rng(mode_index).permutation(len(paths))[:count]:
        rng = np.random.default_rng([mode_index, index])
        path = directory / f"{mode}-{'fixed' if is_fixed else 'pan'}-{paths[index].stem}.mp4"
        truths[path] = sample_camera(mode, rng)
        if not path.exists():
            write_clip(paths[index], path, truths[path], rng, is_fixed=is_fixed)
    return truths


def score_clips(truths: dict[Path, Camera], mode: str) -> dict[str, float]:
    errors_px, correct_count = [], 0
    for path, truth in truths.items():
        camera = unbend.calibrate(path)
        selected = camera.stretched_frame.stretch.mode if camera.stretched_frame else "none"
        correct_count += selected == mode
        errors_px.append(compute_errors_px(truth, camera))
        print(f"{path.stem}: {selected}, bend {errors_px[-1][0]:.2f} px, rigid {errors_px[-1][1]:.2f} px", flush=True)
    figures = {"count": len(truths), "correct_mode_count": correct_count}
    for name, errors in zip(("bend", "rigid"), np.transpose(errors_px), strict=True):
        for label, fraction in (("median", 0.5), ("p80", 0.8), ("max", 1)):
            figures[f"{name}_{label}_px"] = round(float(np.quantile(errors, fraction)), 2)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("--count", type=int, default=12, help="clips per mode")
    parser.add_argument("--modes", nargs="+", choices=SENSOR_WIDTHS_PX, default=list(SENSOR_WIDTHS_PX))
    parser.add_argument("--fixed", action="store_true", help="a camera that does not move, so that only lines count")
    parser.add_argument("--cache", type=Path, help="a directory that keeps the rendered clips")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory, figures = args.cache or Path(temporary_directory), {}
        for mode in args.modes:
            truths = prepare_clips(args.panoramas, directory, mode, args.count, is_fixed=args.fixed)
            figures[mode] = score_clips(truths, mode)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
