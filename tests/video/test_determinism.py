"""Equal input gives equal frames."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from video.helpers import write_clip


def test_fix_writes_the_same_frames_with_new_and_cached_kernels(work_directory, known_camera):
    write_clip("clip.mp4", list(np.random.default_rng(0).integers(0, 256, (2, 512, 768, 3), np.uint8)))
    command = [sys.executable, "-m", "unbend", "fix", "clip.mp4", "--camera", "camera.json", "--codec", "h264", "-o"]
    for name in ("compiled.mp4", "cached.mp4"):
        subprocess.run(
            [*command, name], check=True, env=os.environ | {"NUMBA_CACHE_DIR": str(work_directory / "cache")}
        )
    assert Path("compiled.mp4").read_bytes() == Path("cached.mp4").read_bytes()
