"""Measure the shake that `--stabilize` leaves, beside vidstab at its defaults. Needs ffmpeg with libvidstab.

Rendered hand-held fisheye clips go through `v360` and then vidstab. Real clips go through vidstab as they are.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np
from stabilization_scene import compute_frame_rays, make_handheld_path, measure_local_shake_px, measure_shift_shake_px
from video_scene import build_v360_filter, make_fisheye_camera, sample_panorama, save_clip

import unbend
from unbend.camera import Camera

REAL_CLIPS = ("boreal-meadow", "euroc-flight")
READOUTS_MS = (0, 10, 20, 30)
FOV_DEG, NOISE_LEVELS = 120, 2
HEADER = """| Clip | Readout, true and found | Source | vidstab | Its crop | unbend | Its crop |
|---|---|---|---|---|---|---|"""


def run_vidstab(source: Path, output: Path, prefilter: str) -> float:
    """Write `source` to `output` through the filter `prefilter` and both passes, and return the crop in percent."""
    command = ["ffmpeg", "-y", "-v", "verbose", "-i", source.absolute(), "-vf"]
    for arguments in (
        [f"{prefilter},vidstabdetect", "-f", "null", "-"],
        [f"{prefilter},vidstabtransform", "-crf", "18", "-preset", "veryfast", output],
    ):
        process = subprocess.run([*command, *arguments], cwd=output.parent, capture_output=True, text=True, check=True)
    return float(re.search(r"Final zoom: (\S+)", process.stderr)[1])  # vidstab scales its window by 1 - zoom / 100.


def format_shake(path: Path) -> str:
    """Return the global shake and, in parentheses, the local shake, both in pixels."""
    with av.open(str(path)) as container:
        frames = [frame.to_ndarray(format="gray") for frame in container.decode(video=0)]
    return f"{measure_shift_shake_px(frames):.2f} ({measure_local_shake_px(frames):.2f})"


def compare_clip(name: str, source: Path, camera: Camera | Path | None, prefilter: str, directory: Path) -> list[str]:
    """Return the cells of one row, whose readout time is the one found."""
    baseline_crop_pct = run_vidstab(source, baseline := directory / f"{name}.vidstab.mp4", prefilter)
    result = unbend.fix_clip(source, directory / f"{name}.unbend.mp4", camera=camera, stabilize=True, overwrite=True)
    return [
        name,
        f"{result.stabilization.readout_ms:.1f} ms",
        format_shake(source),
        format_shake(baseline),
        f"{baseline_crop_pct:.1f}%",
        format_shake(result.path),
        f"{result.stabilization.crop_pct:.1f}%",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds motion/ and the panoramas")
    parser.add_argument("--panoramas", default="panoramas/test", help="relative to the data directory")
    parser.add_argument("--count", type=int, default=4, help="of rendered clips")
    parser.add_argument("--frames", type=int, default=60)
    parser.add_argument("--width", type=int, default=960)
    parser.add_argument("--blind", action="store_true", help="unbend estimates the lens; v360 is always given it")
    parser.add_argument("--keep", type=Path, help="an existing directory in which to keep the clips")
    options = parser.parse_args()

    paths = sorted((options.data / options.panoramas).glob("*.webp"))
    camera = make_fisheye_camera(options.width, options.width * 9 // 16, FOV_DEG)
    v360_filter = build_v360_filter(camera, unbend.Corrector(camera).view)
    print(HEADER)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (options.keep or Path(temporary_directory)).absolute()
        for index in range(options.count):
            path, readout_ms = paths[index * len(paths) // options.count], READOUTS_MS[index % len(READOUTS_MS)]
            panorama, rng = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), np.random.default_rng(index)
            times_s = np.arange(options.frames) / 30
            frame_rays = compute_frame_rays(camera, make_handheld_path(index, len(times_s)), times_s, readout_ms / 1000)
            frames = (sample_panorama(panorama, rays) for rays in frame_rays)
            noisy_frames = (
                np.uint8((frame + rng.normal(0, NOISE_LEVELS, (*frame.shape[:2], 1))).clip(0, 255)) for frame in frames
            )
            save_clip(source := directory / f"{path.stem}.mp4", noisy_frames, (camera.width, camera.height))
            cells = compare_clip(path.stem, source, None if options.blind else camera, v360_filter, directory)
            cells[1] = f"{readout_ms}, {cells[1]}"
            print(f"| {' | '.join(cells)} |", flush=True)
        for name in REAL_CLIPS:
            source = options.data / "motion" / name / "clip.mp4"
            known_camera = None if options.blind else source.with_name("camera.json")
            print(f"| {' | '.join(compare_clip(name, source, known_camera, 'null', directory))} |", flush=True)


if __name__ == "__main__":
    main()
