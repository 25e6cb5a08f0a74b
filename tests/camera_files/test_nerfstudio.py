"""Where instant-ngp and nerfstudio read transforms.json differently."""

import json
import math

import pytest
from camera_kit import CAMERAS

import unbend
from unbend.camera_files import CaptureMetadata, Hints, parse_camera

TOP_LEVEL = {"fl_x": 500, "fl_y": 501, "cx": 320, "cy": 240, "w": 640, "h": 480, "k1": -0.1}
FRAMES = [{"file_path": "a.jpg"}, {"file_path": "b.jpg", "fl_x": 800, "k1": -0.2}]


def read_transforms(document, capture=None, **hints):
    return parse_camera(json.dumps(document).encode(), "transforms.json", Hints(**hints)).read(capture).camera


@pytest.mark.parametrize(
    ("marker", "name", "expected"),
    [
        ({"aabb_scale": 16}, "a.jpg", (500, 501, -0.1)),
        ({"aabb_scale": 16}, "b.jpg", (800, 800, -0.2)),
        ({"aabb_scale": 16, "camera_model": "OPENCV"}, "b.jpg", (500, 501, -0.1)),
    ],
)
def test_read_lets_frame_override_top_level_only_for_instant_ngp(marker, name, expected):
    camera = read_transforms(TOP_LEVEL | marker | {"frames": FRAMES}, name=name)
    assert (camera.fx, camera.fy, camera.lens.dist[0]) == expected


@pytest.mark.parametrize("angle", [{"camera_angle_x": math.pi / 2}, {"x_fov": 90}, {"y_fov": 2 * 36.86989765}])
@pytest.mark.parametrize("selection", [{"size": (800, 600)}, {"capture": CaptureMetadata(800, 600)}])
def test_read_derives_focal_length_from_fov(angle, selection):
    camera = read_transforms(angle | {"frames": FRAMES[:1]}, **selection)
    assert (camera.fx, camera.fy, camera.cx, camera.cy) == pytest.approx((400, 400, 399.5, 299.5))


@pytest.mark.parametrize("name", ["fisheye", "ideal fisheye"])
def test_export_marks_fisheye_for_instant_ngp(name):
    document = json.loads(unbend.export(CAMERAS[name], "nerfstudio").files[0][1])
    assert document["is_fisheye"] is True and document["k1"] != 0
