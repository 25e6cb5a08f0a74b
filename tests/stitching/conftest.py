"""A small dual fisheye, and its frame of a random panorama."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest

from unbend.stitching.overlap import blur_strip


@pytest.fixture(scope="session")
def dual(repository):
    """The rendering functions, with a `panorama`, a `rig`, its `camera` and its `frame`, whose exposures differ."""
    kit = SimpleNamespace(
        **runpy.run_path(str(repository / "benchmarks" / "video_scene.py"))
        | runpy.run_path(str(repository / "benchmarks" / "dual_renders.py"))
    )
    # Smooth, also across its sides, so that resampling it twice changes it little. Dark enough not to clip.
    kit.panorama = (blur_strip(kit.make_random_panorama(0, 768), 1.5) * 0.75).round().astype(np.uint8)
    kit.rig = kit.build_rig(384, 384, fov_deg=200)
    kit.camera, kit.frame = kit.rig.to_camera(), kit.render_frame(kit.panorama, kit.rig, gains=(0.87, 1 / 0.87))
    return kit
