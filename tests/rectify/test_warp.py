import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from rectify.cameras import (
    make_circular_fisheye,
    make_fisheye,
    make_pinhole,
    make_pixel_grid,
    make_random_view,
    make_view,
)

from unbend.camera import ValidRegion
from unbend.errors import UnbendError
from unbend.rectify import FRAMES, apply_map, build_map, warp
from unbend.remap.tile_kernel import interpolate_cubic


def make_noise(camera, channels=3, dtype=np.uint8):
    return np.random.default_rng(0).uniform(0, 255, (camera.height, camera.width, channels)).astype(dtype)


def make_sinusoid(points, cycles_per_px):
    return 1 + np.sin(2 * np.pi * (points * cycles_per_px).sum(axis=-1, keepdims=True))


@pytest.mark.parametrize(("seed", "scale"), [*((seed, 1) for seed in range(24)), (1, 5), (3, 5), (5, 5)])
def test_build_map_is_accurate_to_a_twentieth_of_a_pixel(seed, scale):
    view = make_random_view(seed, scale)
    actual = build_map(view).source_pixels()[::scale, ::scale]
    exact, valid = view.to_source(make_pixel_grid(view.width, view.height)[::scale, ::scale])
    known = np.isfinite(actual[..., 0])
    assert (known != valid).mean() < 2e-4
    assert np.linalg.norm(actual - exact, axis=-1)[known].max() < 0.05


@pytest.mark.parametrize("seed", range(24))
def test_warp_samples_each_pixel_at_its_source_position(seed):
    view = make_random_view(seed)
    camera = view.reprojection.camera
    output, known = warp(make_pixel_grid(camera.width, camera.height).astype(np.float32, order="C"), view)
    exact = view.to_source(make_pixel_grid(view.width, view.height))[0]
    inner = known & (view.reprojection.area.compute_signed_distance(exact) > 15)
    assert np.quantile(np.abs(output - exact)[inner], 0.99) < 0.1
    assert not output[~known].any()


def test_warp_matches_opencv_undistortion():
    camera = make_fisheye(90, dist=(0.05, -0.02, 0, 0))
    view = make_view(camera, projection="rectilinear", fov_deg=70)
    image = cv2.GaussianBlur(make_noise(camera), (0, 0), 1)
    focal = 200 / np.tan(np.radians(35))
    source, output = (np.array([[f, 0, 199.5], [0, f, 149.5], [0, 0, 1]]) for f in (camera.fx, focal))
    maps = cv2.fisheye.initUndistortRectifyMap(source, camera.lens.dist, np.eye(3), output, (400, 300), cv2.CV_32F)
    assert np.abs(warp(image, view)[0].astype(int) - cv2.remap(image, *maps, cv2.INTER_CUBIC)).max() <= 2


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_interpolate_cubic_matches_opencv_at_full_scale_and_past_the_edges(dtype):
    rng = np.random.default_rng(0)
    patch = (rng.integers(0, 2, (9, 7, 3)) * (65535 if dtype == np.uint16 else 255)).astype(dtype)
    positions = rng.uniform(-4, 13, (2, 30, 40)).astype(np.float32)
    expected = cv2.remap(patch, *positions, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    # OpenCV 4 rounds positions to a 32nd of a pixel.
    np.testing.assert_allclose(interpolate_cubic(patch, positions).astype(float), expected, atol=0.05 * patch.max())


def test_interpolate_cubic_clamps_non_finite_positions():
    patch = np.arange(12, dtype=np.uint8).reshape(3, 4, 1)
    positions = np.array([[np.nan, np.inf, -np.inf, 1e30], [np.nan, np.inf, np.inf, -1e30]], np.float32)
    assert interpolate_cubic(patch, positions).ravel().tolist() == [0, 11, 8, 3]


def test_warp_copies_pixels_for_the_identity_view():
    image = make_noise(make_pinhole())
    output, known = warp(image, make_view(make_pinhole()))
    assert np.array_equal(output, image)
    assert known.all()
    assert not np.shares_memory(output, image)


@pytest.mark.parametrize("angle_deg", [0, 45, 110])
@pytest.mark.parametrize("size", [(600, 450), (120, 90)])
def test_warp_attenuates_only_frequencies_above_nyquist(size, angle_deg):
    camera = make_fisheye(120, 1000, 750)
    view = make_view(camera, frame="whole", projection="rectilinear", size=size)
    source, valid = view.to_source(make_pixel_grid(*size))
    inner = valid & (view.reprojection.area.compute_signed_distance(source) > 60)
    frequency = 0.4 * size[0] / 600 * np.array([np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))])
    # The wave's frequency in the output varies with position and direction.
    cycles = np.hypot(*np.gradient(source @ frequency))

    def measure_response(factor):
        return (
            warp(make_sinusoid(make_pixel_grid(1000, 750), frequency * factor).astype(np.float32), view)[0][..., 0] - 1
        )

    assert np.abs(measure_response(1)[inner & (cycles > 0.9)]).max() < 0.15
    coarse = inner & (cycles * 0.2 < 0.2)
    assert np.abs(measure_response(0.2) + 1 - make_sinusoid(source, frequency * 0.2)[..., 0])[coarse].max() < 0.15


def test_warp_filters_only_the_minified_direction():
    camera = make_fisheye(120, 800, 800)
    view = make_view(camera, projection="rectilinear", fov_deg=140, size=(600, 600))
    # At 55° off axis on the diagonal, the image shrinks along circles but not along radii.
    x, y = view.to_output([camera.cx + 260, camera.cy + 260])[0].astype(int)

    def measure_response(frequency):
        output = warp(make_sinusoid(make_pixel_grid(800, 800), frequency).astype(np.float32), view)[0]
        return output[y - 8 : y + 8, x - 8 : x + 8].std() * np.sqrt(2)

    assert measure_response(np.array([0.2, 0.2])) > 0.85
    assert measure_response(np.array([0.2, -0.2])) < 0.55


def test_warp_upscales_a_ramp_without_steps():
    camera = make_pinhole(40, 30)
    ramp = make_pixel_grid(40, 30)[..., :1].astype(np.float32)
    steps = np.diff(warp(ramp, make_view(camera, size=(400, 300)))[0][150, 40:-40, 0])
    np.testing.assert_allclose(steps, 0.1, rtol=0.2)


@pytest.mark.parametrize("size", [None, (60, 45), (900, 700)])
@pytest.mark.parametrize(
    ("camera", "area"),
    [
        (make_fisheye(110), None),
        (make_circular_fisheye(190), None),
        (make_fisheye(110), ValidRegion(19.5, 39.5, 379.5, 259.5)),
    ],
)
def test_warp_leaves_no_dark_fringe_at_the_region_boundary(camera, area, size):
    view = make_view(camera, area, frame="whole", size=size)
    is_valid = view.reprojection.area.compute_signed_distance(make_pixel_grid(400, 300)) >= 0
    output, known = warp((200 * is_valid[..., None]).astype(np.uint8), view)
    assert not known.all()
    assert np.array_equal(output[..., 0], 200 * known)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("channels", range(1, 6))
@pytest.mark.parametrize("source", [(120, 90), (600, 450)])
def test_apply_map_treats_channels_equally_and_keeps_the_dtype(source, channels, dtype):
    camera = make_fisheye(120, *source)
    image, warp_map = make_noise(camera, channels, dtype), build_map(make_view(camera, size=(80, 60)))
    output = apply_map(image, warp_map)
    assert (output.shape, output.dtype) == ((60, 80, channels), dtype)
    assert output.min() >= 0
    for channel in range(channels):
        single_channel = apply_map(image[..., channel : channel + 1], warp_map)
        np.testing.assert_allclose(output[..., channel].astype(float), single_channel[..., 0], atol=2)


def test_warp_ignores_the_colour_of_transparent_pixels():
    image = np.zeros((300, 400, 4), np.uint8)
    image[100:200, 100:300] = (250, 120, 30, 255)
    output = warp(image, make_view(make_fisheye(120)), has_alpha=True)[0]
    assert ((output[..., 3] > 0) & (output[..., 3] < 255)).any()
    assert np.abs(output[output[..., 3] > 0][:, :3].astype(int) - (250, 120, 30)).max() <= 1


def test_apply_map_is_thread_safe_for_any_memory_layout():
    camera = make_circular_fisheye(190)
    image, warp_map = make_noise(camera), build_map(make_view(camera))
    read_only = np.broadcast_to(image, image.shape)
    layouts = [image, read_only, np.asfortranarray(image), image[::-1, :, ::-1].copy()[::-1, :, ::-1]]
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(lambda layout: apply_map(layout, warp_map), layouts))
    assert all(np.array_equal(output, outputs[0]) for output in outputs)
    assert np.array_equal(image, make_noise(camera))


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    ("source", "size"), [((1, 1), None), ((2, 900), None), ((3000, 1), None), ((400, 300), (1, 1)), ((9, 7), (900, 2))]
)
def test_warp_preserves_a_constant_image_of_extreme_shape(source, size, frame):
    camera = replace(make_fisheye(100, *source), fx=max(source) * 0.6, fy=max(source) * 0.6)
    view = make_view(camera, frame=frame, size=size)
    output, known = warp(np.full((source[1], source[0], 1), 77, np.uint8), view)
    assert known.any()
    assert np.array_equal(output[..., 0], 77 * known)


def test_warp_allocates_no_full_size_map():
    camera = make_fisheye(120, 3200, 2400)
    image, view = np.zeros((2400, 3200, 1), np.uint8), make_view(camera)
    tracemalloc.start()
    warp(image, view)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The output, its mask, and a little for each thread. Maps would add eight bytes a pixel.
    assert peak < 3 * image.size + 2e6 * cv2.getNumThreads()


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((300, 400), np.uint8), "channels"),
        (np.zeros((300, 400, 3), np.int32), "int32"),
        (np.zeros((400, 300, 3), np.uint8), "300x400, but the mapping expects 400x300"),
    ],
)
def test_warp_rejects_a_mismatched_image(image, cause):
    with pytest.raises(UnbendError, match=cause):
        warp(image, make_view(make_fisheye(100)))
