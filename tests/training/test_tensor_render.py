"""The torch renderer and its labels agree with the NumPy camera model."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from unbend.calibration.attitude import DEFAULT_ATTITUDE, LOOKING_UP, ROLLED_LEFT, ROLLED_RIGHT
from unbend.camera.gravity import up_from_angles, world_axes
from unbend.training.data import tensor_render, view_specs
from unbend.training.data.cameras import PANORAMA_LENSES, draw_random_camera
from unbend.training.data.render import render_panorama
from unbend.training.data.tensor_random import BatchRandom
from unbend.training.estimators.attitude import compute_attitude_labels
from unbend.training.estimators.base import stack_rows
from unbend.training.estimators.field_labels import compute_field_labels

WIDTH, HEIGHT, STRIDE_PX = 96, 72, 8
CPU = torch.device("cpu")


def make_direction_panorama():
    """Return a smooth panorama whose colour is each pixel's world direction, scaled to 0..255."""
    longitude, latitude = np.meshgrid(*((np.arange(side) + 0.5 - side / 2) * np.pi / 256 for side in (512, 256)))
    directions = np.dstack(
        [np.cos(latitude) * np.sin(longitude), np.sin(latitude), np.cos(latitude) * np.cos(longitude)]
    )
    return (127.5 * (1 + directions)).astype(np.float32)


def make_pixel_grid(step_px):
    axes = (np.arange(step_px / 2, side, step_px) - 0.5 for side in (WIDTH, HEIGHT))
    return np.stack(np.meshgrid(*axes), axis=-1)


@pytest.fixture(params=range(12))
def camera_and_specs(request, monkeypatch):
    """Return a seeded camera of the view's size, and the batch of one that `draw_view_spec` makes for it."""
    rng = np.random.default_rng(request.param)
    square = view_specs.vary_lens(draw_random_camera(rng, 1000, 1000, PANORAMA_LENSES), rng)
    square = view_specs.vary_attitude(square, rng)
    monkeypatch.setattr(view_specs, "vary_lens", lambda camera, _: camera)
    monkeypatch.setattr(view_specs, "vary_attitude", lambda camera, _: camera)
    monkeypatch.setattr(view_specs, "_draw_scale", lambda *_: np.ones(2))
    source = SimpleNamespace(is_level=True)
    sampler = SimpleNamespace(panoramas=None, draw_source_and_camera=lambda *_: (source, square, True))
    _, spec = view_specs.draw_view_spec(sampler, rng, WIDTH, HEIGHT)
    scale = np.hypot(WIDTH, HEIGHT) / np.hypot(1000, 1000)
    cx, cy = (np.array([square.cx, square.cy]) - 499.5) * scale + (np.array([WIDTH, HEIGHT]) - 1) / 2
    focal_px = square.fx * scale
    camera = replace(square, width=WIDTH, height=HEIGHT, fx=focal_px, fy=focal_px, cx=cx, cy=cy, image_circle=None)
    return camera, stack_rows([spec | {"source_index": np.array(0)}])


def find_scene_pixels(camera, specs, pixels):
    """Return a mask of the `pixels` that lie at least 3 px inside the lens's valid radius and image circle."""
    max_radius_px = min(specs["max_radius"].item(), specs["circle_radius"].item()) * np.hypot(WIDTH, HEIGHT) / 2
    is_inside = np.linalg.norm(pixels - (camera.cx, camera.cy), axis=-1) < max_radius_px - 3
    assert is_inside.mean() > 0.5
    return is_inside


def test_unproject_points_matches_camera_unproject(camera_and_specs):
    camera, specs = camera_and_specs
    pixels = make_pixel_grid(1)
    rays = tensor_render.unproject_points(specs, tensor_render.make_view_grid(WIDTH, HEIGHT, 1, CPU))
    is_inside = find_scene_pixels(camera, specs, pixels)
    np.testing.assert_allclose(rays[0].permute(1, 2, 0)[is_inside], camera.unproject(pixels)[0][is_inside], atol=1e-3)


def test_render_views_matches_render_panorama(camera_and_specs, monkeypatch):
    camera, specs = camera_and_specs
    monkeypatch.setattr(tensor_render, "_add_planar_objects", lambda images, *_: images)
    monkeypatch.setattr(BatchRandom, "draw_flag", lambda *_: torch.zeros(1, 1, 1, 1, dtype=torch.bool))  # no flip
    panorama = make_direction_panorama()
    renderer = tensor_render.ViewRenderer([SimpleNamespace(load=lambda: panorama)])
    image = renderer.render_views(specs, WIDTH, HEIGHT, BatchRandom(0, 1, CPU))[0].permute(1, 2, 0).numpy()
    yaw_rotation = specs["to_world"][0].numpy() @ world_axes(camera.up).T
    expected = render_panorama(panorama, camera, np.arctan2(yaw_rotation[0, 2], yaw_rotation[0, 0]))
    is_inside = find_scene_pixels(camera, specs, make_pixel_grid(1))
    np.testing.assert_allclose(image[is_inside], expected[is_inside], atol=1)


def test_compute_field_labels_matches_camera_rays_and_up_vector(camera_and_specs):
    camera, specs = camera_and_specs
    pixels = make_pixel_grid(STRIDE_PX).reshape(-1, 2)
    labels = compute_field_labels(specs, torch.zeros(1, 1, HEIGHT, WIDTH), STRIDE_PX)
    is_inside = find_scene_pixels(camera, specs, pixels)
    assert labels["fields_known"][0, is_inside].all()
    fields, rays = labels["fields"][0, is_inside].numpy(), camera.unproject(pixels[is_inside])[0]
    np.testing.assert_allclose(fields[:, 2], np.arccos(rays[:, 2]), atol=2e-3)
    np.testing.assert_allclose(fields[:, 3], np.arcsin(rays @ camera.up), atol=2e-3)
    steps = camera.project(rays + 1e-4 * np.array(camera.up))[0] - camera.project(rays)[0]
    np.testing.assert_allclose(fields[:, 4:], steps / np.linalg.norm(steps, axis=1, keepdims=True), atol=0.03)


def test_compute_field_labels_marks_surround_as_unknown(camera_and_specs):
    _, specs = camera_and_specs
    is_surround = torch.zeros(1, 1, HEIGHT, WIDTH)
    is_surround[..., : WIDTH // 2] = 1
    known = compute_field_labels(specs, is_surround, STRIDE_PX)["fields_known"].view(HEIGHT // STRIDE_PX, 2, -1)
    assert not known[:, 0].any() and known[:, 1].any()


@pytest.mark.parametrize(
    ("roll_deg", "pitch_deg", "is_panorama", "expected"),
    [
        (0, 0, True, DEFAULT_ATTITUDE),
        (45, 0, True, DEFAULT_ATTITUDE),
        (0, 50, True, DEFAULT_ATTITUDE),
        (90, -85, True, DEFAULT_ATTITUDE),
        (0, 60, True, LOOKING_UP),
        (90, 85, True, LOOKING_UP),
        (90, 10, True, ROLLED_RIGHT),
        (-90, 10, True, ROLLED_LEFT),
        (90, 0, False, DEFAULT_ATTITUDE),
        (0, 85, False, DEFAULT_ATTITUDE),
    ],
)
def test_compute_attitude_labels_classifies_roll_and_pitch(roll_deg, pitch_deg, is_panorama, expected):
    spec = {"to_world": world_axes(up_from_angles(roll_deg, pitch_deg), 1.0), "is_panorama": np.array(is_panorama)}
    assert compute_attitude_labels(stack_rows([spec])).tolist() == [expected]
