"""`FrameWarp` and `Corrector`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from video.helpers import CAMERA, compute_mean_error, render_pan, scene

import unbend
from unbend.camera import ImageCircle
from unbend.media.planes import Layout, Sampling, build_yuv_layout
from unbend.remap.cubic import compute_ripple
from unbend.remap.mesh import Mesh, compute_node_points
from unbend.video.warp import FrameWarp

MAX_RIPPLE_PX = compute_ripple(np.linspace(0, 1, 101)).max()  # The kernel displaces a ramp by this much per axis.


def build_mesh(size, map_points):
    return Mesh.from_nodes(4, *map_points(compute_node_points(size, 4)))


def compute_sample_points(layout, sampling):
    return scene.make_pixel_grid(*layout.get_plane_shape(sampling)[::-1]) * sampling.step + sampling.site


@pytest.mark.parametrize("seed", range(8))
def test_frame_warp_respects_sample_positions_of_each_plane(seed):
    rng = np.random.default_rng(seed)
    step = [(1, 1), (2, 1), (2, 2)][seed % 3]
    source = replace(build_yuv_layout((400, 300), 10, step, is_full_range=True, is_centred=seed % 2 == 0), bits=16)
    target = replace(build_yuv_layout((1100, 40), 10, (2, 2), is_full_range=True), bits=16)
    matrix, gradient = np.diag([0.25, 2]) + rng.uniform(-0.05, 0.05, (2, 2)), rng.uniform(40, 90, 2)
    mesh = build_mesh(target.size, lambda points: (points @ matrix + (30, 90), np.ones(points.shape[:2])))
    planes = [
        np.rint(compute_sample_points(source, sampling) @ gradient).astype(np.uint16) for sampling in source.samplings
    ]
    warped = FrameWarp(mesh, source, target).draw(planes, target.create_black_planes())
    for plane, sampling in zip(warped, target.samplings, strict=True):
        error = plane - (compute_sample_points(target, sampling) @ matrix + (30, 90)) @ gradient
        assert np.abs(error).max() < gradient.min() / 10 + MAX_RIPPLE_PX * gradient.sum()
        assert abs(error.mean()) < gradient.min() / 20


def test_identity_frame_warp_preserves_samples():
    layout = Layout(131, 57, 8, (Sampling(),))
    noise = np.random.default_rng(0).integers(0, 256, (57, 131), np.uint8)
    mesh = build_mesh(layout.size, lambda points: (points, np.ones(points.shape[:2])))
    assert np.array_equal(FrameWarp(mesh, layout, layout).draw([noise], layout.create_black_planes())[0], noise)


@pytest.mark.parametrize("band_pixels", [100, 2000])
def test_frame_warp_output_is_independent_of_band_size(monkeypatch, band_pixels):
    layout, rng = build_yuv_layout((130, 58), 8, (2, 2), is_full_range=True), np.random.default_rng(0)
    noise = [rng.integers(0, 256, layout.get_plane_shape(sampling), np.uint8) for sampling in layout.samplings]
    warp = FrameWarp(build_mesh(layout.size, lambda points: (points * 0.9, points @ (1, -1))), layout, layout)
    expected = warp.draw(noise, layout.create_black_planes())
    monkeypatch.setattr("unbend.video.warp.BAND_PIXELS", band_pixels)
    assert all(map(np.array_equal, warp.draw(noise, layout.create_black_planes()), expected, strict=False))


@pytest.mark.parametrize("downscale_factor", [2.1, 3.3, 5.7])
def test_frame_warp_antialiases_when_downscaling(downscale_factor):
    source, target = Layout(600, 60, 8, (Sampling(),)), Layout(100, 10, 8, (Sampling(),))
    stripes = np.tile(np.uint8([0, 255]), (60, 300))
    mesh = build_mesh(target.size, lambda points: (points * downscale_factor + 4, np.ones(points.shape[:2])))
    assert FrameWarp(mesh, source, target).draw([stripes], target.create_black_planes())[0].std() < stripes.std() / 3


@pytest.mark.parametrize("options", [{}, {"projection": "stereographic"}, {"size": (81, 33)}, {"strength": 0.5}])
def test_corrector_matches_photo_fix(options):
    (image,) = render_pan(1)
    expected = unbend.fix(image, camera=CAMERA, frame="crop", **options).picture
    assert compute_mean_error(unbend.Corrector(CAMERA, **options)(image), expected) < 2.5


def test_corrector_preserves_dtype_and_channels_across_threads():
    (image,), corrector = render_pan(1), unbend.Corrector(CAMERA)
    frames = [image, image[..., ::-1], image[..., 0], image[..., :1], image.astype(np.uint16) * 257]
    with ThreadPoolExecutor(3) as pool:
        rgb, bgr, grey, single_channel, rgb16 = pool.map(corrector, frames)
    assert np.array_equal(bgr[..., ::-1], rgb)
    assert np.array_equal(grey, rgb[..., 0])
    assert np.array_equal(single_channel, rgb[..., :1])
    assert np.abs(rgb16 / 257 - rgb).max() < 0.6


@pytest.mark.parametrize("frame", ["crop", "whole"])
def test_corrector_excludes_pixels_outside_image_circle(frame):
    camera = replace(scene.make_fisheye_camera(128, 128, 200), image_circle=ImageCircle(63.5, 63.5, 60))
    disc = (np.linalg.norm(scene.make_pixel_grid(128, 128) - 63.5, axis=-1) <= 60) * np.uint8(200)
    assert unbend.Corrector(camera, frame=frame)(disc).min() > 190


@pytest.mark.parametrize(
    ("frame", "cause"),
    [(np.zeros((48, 80, 3), np.uint8), "80x48"), (np.zeros((96, 160, 3)), "uint8"), (None, "must be an array")],
)
def test_corrector_rejects_invalid_frame(frame, cause):
    with pytest.raises(unbend.UnbendError, match=cause):
        unbend.Corrector(CAMERA)(frame)
