"""A known camera on a resized, cropped or rotated image."""

from dataclasses import replace

import numpy as np
import pytest
from camera_kit import CAMERAS, compute_max_error_px, sample_rays_and_pixels
from PIL import Image, ImageOps

import unbend
from unbend import UnbendError
from unbend.camera import ImageCircle
from unbend.camera.orientation import ORIENTATION_MATRICES, apply_orientation
from unbend.camera_files import CaptureMetadata, Hints, adapt_camera, open_camera
from unbend.camera_files.reading import wrap_camera

SENSOR = replace(CAMERAS["prism"], exif_orientation=1, up=(0.0, -1.0, 0.0), image_circle=ImageCircle(322, 238, 390))


def find_upright_position(pixel, orientation):
    """Return the position of the stored `pixel` after Pillow applies `orientation`."""
    image = Image.new("L", (640, 480))
    image.putpixel(pixel, 255)
    image.getexif()[0x0112] = orientation
    return np.argwhere(np.asarray(ImageOps.exif_transpose(image)))[0, ::-1]


def get_upright_size(orientation):
    return (480, 640) if orientation > 4 else (640, 480)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_adapt_camera_applies_exif_orientation(orientation):
    camera = adapt_camera(SENSOR, CaptureMetadata(*get_upright_size(orientation), orientation))
    for pixel in [(30, 70), (600, 410), (500, 12)]:
        x, y, z = SENSOR.unproject(pixel)[0]
        ray = camera.unproject(find_upright_position(pixel, orientation))[0]
        np.testing.assert_allclose(ray, [*np.array(ORIENTATION_MATRICES[orientation]) @ (x, y), z], atol=1e-5)
    assert (camera.up is None) == (orientation != 1)


@pytest.mark.parametrize("to", ["unbend", "opencv", "colmap", "ros", "kalibr", "nerfstudio", "gyroflow"])
@pytest.mark.parametrize(("calibrated", "used"), [(6, 1), (6, 8), (6, 6), (3, 3), (3, 6)])
def test_exported_camera_adapts_to_other_orientations(work_directory, to, calibrated, used):
    sensor = CAMERAS["four terms"]
    export = unbend.export(
        replace(apply_orientation(sensor, calibrated), exif_orientation=calibrated), to, work_directory
    )
    camera = open_camera(export.files[0][0]).read(CaptureMetadata(*get_upright_size(used), used)).camera
    assert compute_max_error_px(apply_orientation(sensor, used), camera) < 1e-3


def test_colmap_export_uses_stored_orientation():
    export = unbend.export(replace(apply_orientation(CAMERAS["pinhole"], 6), exif_orientation=6), "colmap")
    assert b"PINHOLE 640 480 420.0 420.6" in export.files[0][1]
    assert "as stored" in export.describe()


@pytest.mark.parametrize("orientation", [None, 1, 6])
def test_adapt_camera_keeps_camera_of_upright_image(orientation):
    upright = apply_orientation(SENSOR, 6)
    assert adapt_camera(upright, CaptureMetadata(480, 640, orientation)) == upright


def test_adapt_camera_scales_rotated_image():
    rays, pixels = sample_rays_and_pixels(apply_orientation(SENSOR, 8))
    np.testing.assert_allclose(
        adapt_camera(SENSOR, CaptureMetadata(240, 320, 8)).project(rays)[0], pixels / 2 - 0.25, atol=1e-3
    )


@pytest.mark.parametrize("orientation", [None, 1])
def test_adapt_camera_rejects_ambiguous_rotation_unless_symmetric(orientation):
    with pytest.raises(UnbendError, match=r"640x480.*480x640.*direction.*--camera-turn"):
        adapt_camera(SENSOR, CaptureMetadata(480, 640, orientation))
    assert adapt_camera(CAMERAS["ideal fisheye"], CaptureMetadata(480, 640, orientation)).cx == 239.5


def test_read_camera_rotates_clockwise(work_directory):
    unbend.export(SENSOR, "opencv", "lens.yaml")
    camera = unbend.read_camera("lens.yaml", turn_deg=90)
    assert (camera.width, camera.cx, camera.cy) == pytest.approx((480, 479 - SENSOR.cy, SENSOR.cx))


def test_adapt_camera_rejects_another_aspect_ratio():
    with pytest.raises(UnbendError, match=r"640x480.*aspect.*360x640"):
        adapt_camera(SENSOR, CaptureMetadata(360, 640, 6))


def test_size_hint_accepts_squeezed_stream(work_directory):
    unbend.export(SENSOR, "opencv", "lens.yaml")
    camera = open_camera("lens.yaml", Hints(size=(320, 480))).read(CaptureMetadata(160, 240)).camera
    rays, pixels = sample_rays_and_pixels(SENSOR)
    np.testing.assert_allclose(camera.project(rays)[0], (pixels + 0.5) * (0.25, 0.5) - 0.5, atol=1e-3)
    with pytest.raises(UnbendError, match="give the size as 640x480"):
        unbend.read_camera("lens.yaml", size=(480, 640))


@pytest.mark.parametrize("orientation", [1, 6])
def test_offset_applies_in_upright_frame(orientation):
    expected = apply_orientation(SENSOR, orientation)
    camera = wrap_camera(SENSOR, Hints(offset=(100, 40))).read(CaptureMetadata(300, 200, orientation)).camera
    assert (camera.width, camera.height, camera.fx) == (300, 200, expected.fx)
    assert (camera.cx, camera.cy) == pytest.approx((expected.cx - 100, expected.cy - 40))
    assert camera.image_circle.cx == pytest.approx(expected.image_circle.cx - 100)


def test_offset_with_size_needs_no_image_and_allows_resizing(work_directory):
    unbend.export(SENSOR, "opencv", "lens.yaml")
    camera = unbend.read_camera("lens.yaml", offset=(100, 40, 300, 200))
    assert (camera.width, camera.cx) == pytest.approx((300, SENSOR.cx - 100))
    assert (
        open_camera("lens.yaml", Hints(offset=(100, 40, 300, 200))).read(CaptureMetadata(150, 100)).camera.fx
        == camera.fx / 2
    )


@pytest.mark.parametrize(
    ("offset", "capture", "message"),
    [
        ((400, 0), CaptureMetadata(300, 200), "300x200 crop at offset 400,0 exceeds the camera's 640x480"),
        ((1, 2), None, "X,Y,W,H"),
        ((-1, 2), None, "integer pixels"),
        ((1, 2, 0, 5), None, "integer pixels"),
    ],
)
def test_read_rejects_invalid_offset(offset, capture, message):
    with pytest.raises(UnbendError, match=message):
        wrap_camera(SENSOR, Hints(offset=offset)).read(capture)
