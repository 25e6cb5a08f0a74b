import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from unbend import read_camera
from unbend.camera import (
    Brown,
    Camera,
    ImageCircle,
    KannalaBrandt,
    Uncertainty,
    ValidRegion,
    camera_from_json,
    camera_to_json,
)
from unbend.camera.gravity import angles_from_up, tilt_from_up, up_from_angles, up_from_tilt, world_axes
from unbend.errors import UnbendError

CAMERA = Camera(640, 480, 300.0, 301.0, 321.5, 241.5, KannalaBrandt((0.02, -0.01, 0, 0)))


def test_resize_matches_opencv_resize():
    image = np.zeros((480, 640), np.float32)
    image[240:244, 320:324] = 1  # centred on the principal point
    downscaled = CAMERA.resize(160, 120)
    assert np.argwhere(cv2.resize(image, (160, 120), interpolation=cv2.INTER_AREA)).tolist() == [
        [downscaled.cy, downscaled.cx]
    ]
    np.testing.assert_allclose(downscaled.unproject([-0.5, -0.5])[0], CAMERA.unproject([-0.5, -0.5])[0])


def test_resize_rejects_another_aspect_ratio():
    with pytest.raises(UnbendError, match=r"640x480.*aspect.*640x360"):
        CAMERA.resize(640, 360)


def test_pinhole_fov_matches_opencv():
    camera = Camera(640, 480, 500, 500, 319.5, 239.5, Brown())
    matrix = np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]])
    assert (camera.hfov_deg, camera.vfov_deg) == pytest.approx(
        cv2.calibrationMatrixValues(matrix, (640, 480), 0, 0)[:2]
    )


def test_image_circle_limits_fov():
    circle = ImageCircle(319.5, 239.5, 100 * np.pi / 2)
    camera = Camera(640, 480, 100, 100, 319.5, 239.5, KannalaBrandt((0, 0, 0, 0)), image_circle=circle)
    assert (camera.hfov_deg, camera.dfov_deg) == pytest.approx((180, 180))


def test_signed_distance_measures_to_nearest_edge_or_circle():
    area = ValidRegion.from_size(100, 60, ImageCircle(49.5, 29.5, 40))
    np.testing.assert_allclose(
        area.compute_signed_distance(np.array([[49.5, 0], [19.5, 29.5], [4.5, 29.5]])), [0.5, 10, -5]
    )


@pytest.mark.parametrize("seed", range(10))
def test_up_conversions_round_trip(seed):
    roll, pitch = np.random.default_rng(seed).uniform((-179, -89), (179, 89))
    up = up_from_angles(roll, pitch)
    assert angles_from_up(3 * up) == pytest.approx((roll, pitch))
    np.testing.assert_allclose(up_from_tilt(tilt_from_up(up)), up, atol=1e-9)


@pytest.mark.parametrize("up", [(0, 0, 1), (0, 0, -1), (0, 1, 0), *np.random.default_rng(0).normal(size=(5, 3))])
def test_world_axes_returns_rotation_that_maps_up_to_negative_y(up):
    axes = world_axes(up, yaw=0.3)
    np.testing.assert_allclose(axes @ axes.T, np.eye(3), atol=1e-12)
    assert np.linalg.det(axes) == pytest.approx(1)
    np.testing.assert_allclose(axes @ up / np.linalg.norm(up), (0, -1, 0), atol=1e-12)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_camera_round_trips_json(tmp_path, encoding):
    extras = {"up": (0.0, -0.8, 0.6), "image_circle": ImageCircle(320, 240, 300), "verdict": "bent"}
    camera = replace(CAMERA, uncertainty=Uncertainty(1, 2, 3, 4, 5), **extras)
    (tmp_path / "camera.json").write_text(json.dumps(camera_to_json(camera)), encoding)
    assert read_camera(tmp_path / "camera.json") == camera


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("fx", None),
        ("fx", -1),
        ("fy", "300"),
        ("cx", float("nan")),
        ("width", 640.5),
        ("model", "division"),
        ("dist", [0, 0]),
        ("dist", [-1e30, 0, 0, 0]),
        ("up", [0, 0, 0]),
        ("verdict", "fine"),
        ("format_version", 3),
        ("image_circle", {"cx": 1, "cy": 1, "radius_px": 0}),
    ],
)
def test_camera_from_json_names_invalid_field(field, value):
    with pytest.raises(UnbendError, match=f"'{field}"):
        camera_from_json(camera_to_json(CAMERA) | {field: value})


@pytest.mark.parametrize("content", [None, b"", b"[]", b"\xff\xd8\xff", b"[" * 100_000], ids=range(5))
def test_read_camera_names_invalid_file(tmp_path, content):
    if content is not None:
        (tmp_path / "lens.json").write_bytes(content)
    with pytest.raises(UnbendError, match=r"lens\.json: "):
        read_camera(tmp_path / "lens.json")
