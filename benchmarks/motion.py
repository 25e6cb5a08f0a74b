"""Print the CPU time that motion adds to the calibration of each clip: decoding and tracking, then the fit.

python benchmarks/motion.py CLIP...
"""

import argparse
from pathlib import Path
from time import process_time

import numpy as np

from unbend.calibration.lens_prior import LensPrior
from unbend.calibration.motion.fitting import fit_motion
from unbend.calibration.window import Window
from unbend.camera import ValidRegion
from unbend.media.clips.clip import read_clip
from unbend.video.sampled_tracks import sample_tracks

WIDE_LENS = np.array([0.3, 0, 0, 0, 0, 0, 0])


def measure_clip(path: Path) -> str:
    clip = read_clip(path)
    width, height = size = clip.display.upright_size
    window = Window(((width - 1) / 2, (height - 1) / 2), float(np.hypot(*size)) / 2, size)
    start_s = process_time()
    segments = sample_tracks(clip, ValidRegion.from_size(*size))
    tracked_s = process_time()
    fit = fit_motion([tracks.transform_points(window.to_units) for tracks in segments], WIDE_LENS, LensPrior(1.0))
    return (
        f"{path.name}: {width}x{height}, {len(segments)} segments, tracking {tracked_s - start_s:.2f} s, "
        f"fit {process_time() - tracked_s:.2f} s, {'used' if fit else 'not used'}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="+")
    for clip_path in parser.parse_args().clips:
        print(measure_clip(clip_path), flush=True)
