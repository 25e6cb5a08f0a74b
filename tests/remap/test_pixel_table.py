"""The tabulated warp of a fixed mapping draws what the mesh sampler draws."""

import numpy as np
import pytest
from photo_kit import make_texture
from rectify.cameras import make_circular_fisheye, make_view, tilt_camera

from unbend.media.planes import build_yuv_layout
from unbend.remap.mesh import Mesh
from unbend.video import warp
from unbend.video.warp import FrameWarp

CAMERA = tilt_camera(make_circular_fisheye(190, 160, 120), 0, -90)


def draw_planes(view, planes, *, is_fixed):
    source, target = (build_yuv_layout(size, 8, (2, 2), is_full_range=False) for size in (view.source_size, view.size))
    frame_warp = FrameWarp(Mesh.from_mapping(view), source, target, view.source_region, is_fixed=is_fixed)
    return frame_warp.draw(planes, target.create_black_planes())


@pytest.mark.parametrize(
    "options",
    [
        {"projection": "panorama"},
        {"yaw_deg": 80, "size": (262, 102)},  # Magnified, with a border and a partial last group.
        {"frame": "whole", "size": (42, 30)},  # Minified.
        {"yaw_deg": 0, "size": (10, 10)},  # Its chroma is narrower than a group.
    ],
)
def test_table_matches_the_mesh_sampler(options, monkeypatch):
    monkeypatch.setattr(warp, "BAND_PIXELS", 3000)
    view = make_view(CAMERA, **options)
    sizes = (160, 120), (80, 60), (80, 60)
    planes = [make_texture(size=size, seed=seed)[..., 0].copy() for seed, size in enumerate(sizes)]
    expected_planes = draw_planes(view, planes, is_fixed=False)
    for plane, expected in zip(draw_planes(view, planes, is_fixed=True), expected_planes, strict=True):
        np.testing.assert_allclose(plane, expected, atol=1)


@pytest.mark.parametrize("value", [0, 77, 255])
def test_flat_plane_stays_flat(value):
    planes = [np.full(shape, value, np.uint8) for shape in ((120, 160), (60, 80), (60, 80))]
    assert all(
        (plane == value).all() for plane in draw_planes(make_view(CAMERA, projection="panorama"), planes, is_fixed=True)
    )


def test_overshoot_is_clamped():
    step = np.repeat(np.array([0, 255], np.uint8), 80)
    planes = [np.tile(step, (120, 1)), *[np.zeros((60, 80), np.uint8)] * 2]
    row = draw_planes(make_view(CAMERA, yaw_deg=0, fov_deg=20), planes, is_fixed=True)[0][10].astype(int)
    assert (row[0], row[-1]) == (0, 255)
    assert (np.diff(row) >= 0).all()
