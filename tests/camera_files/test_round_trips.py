import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from camera_kit import CAMERAS, compute_max_error_px, sum_error_bounds_px

import unbend
from unbend import Camera, UnbendError
from unbend.camera import Brown, KannalaBrandt
from unbend.camera_files import TARGETS, open_camera
from unbend.cli.options import EXPORT_FORMATS

READABLE_FORMATS = [name for name, target in TARGETS.items() if not target.is_map]


def make_random_camera(seed):
    rng = np.random.default_rng(seed)
    width, height = rng.integers(300, 4000, 2).tolist()
    focal = np.hypot(width, height) * rng.uniform(0.6, 1.2)
    terms = rng.normal(size=5) * (0.03, 0.005, 1e-4, 1e-4, 1e-3)
    lens = Brown(terms) if seed % 2 else KannalaBrandt(terms[:4])
    cx, cy = np.array([width, height]) * rng.uniform(0.47, 0.53, 2)
    return Camera(width, height, focal, focal * rng.uniform(0.999, 1.001), cx, cy, lens)


@pytest.mark.parametrize("to", READABLE_FORMATS)
@pytest.mark.parametrize("camera", [*CAMERAS.values(), *map(make_random_camera, range(4))], ids=[*CAMERAS, *"0123"])
def test_export_round_trips_within_reported_error(work_directory, camera, to):
    export = unbend.export(camera, to, work_directory)
    imported = open_camera(export.files[0][0]).read()
    assert (imported.camera.width, imported.camera.height) == (camera.width, camera.height)
    assert compute_max_error_px(camera, imported.camera) <= sum_error_bounds_px(export, imported)


def test_lensfun_round_trip_covers_corners_beyond_220_degrees(work_directory):
    camera = Camera(800, 800, 230, 230, 398, 402, KannalaBrandt((0.03, -0.01, 0.004, -0.0005)))
    export = unbend.export(camera, "lensfun", "lens.xml")
    imported = open_camera("lens.xml").read()
    assert compute_max_error_px(camera, imported.camera) <= sum_error_bounds_px(export, imported)


def test_export_describes_fit_error():
    export = unbend.export(CAMERAS["five terms"], "kalibr")
    assert 0 < export.error_px < 1
    assert f"fit error at most {export.error_px:.2f} px" in export.describe()


@pytest.mark.parametrize(
    ("to", "camera"),
    [
        ("lensfun", replace(CAMERAS["fisheye"], fy=330)),
        ("kalibr", replace(CAMERAS["pinhole"], lens=Brown((-0.5, 1.2, 0.02, 0.02, -0.7)))),
    ],
)
def test_export_rejects_poor_fit_and_suggests_exact_format(work_directory, to, camera):
    with pytest.raises(UnbendError, match=f"{to} cannot represent this lens: .* px.*opencv"):
        unbend.export(camera, to, "lens")
    assert not list(work_directory.iterdir())
    assert unbend.export(camera, "opencv").error_px == 0


def test_kalibr_export_has_float_terms_and_integer_resolution():
    camera = Camera(640, 480, 400, 400, 320, 240, Brown((0, 0, 1e-5, 0)))
    written = yaml.safe_load(unbend.export(camera, "kalibr").files[0][1])["cam0"]
    assert {type(value) for value in written["intrinsics"] + written["distortion_coeffs"]} == {float}
    assert written["resolution"] == [640, 480]


def test_nerfstudio_export_uses_half_pixel_centres():
    written = json.loads(unbend.export(CAMERAS["ideal fisheye"], "nerfstudio").files[0][1])
    assert (written["camera_model"], written["cx"], written["cy"]) == ("OPENCV_FISHEYE", 320, 240)


def test_gyroflow_export_enables_centre_and_fisheye_model():
    written = json.loads(unbend.export(CAMERAS["ideal fisheye"], "gyroflow", name='a "b"').files[0][1])
    assert written["asymmetrical"] and written["calibrator_version"] and written["name"] == 'a "b"'
    assert np.float32(written["fisheye_params"]["distortion_coeffs"]).any()


def test_export_adds_note_for_fov_beyond_180_degrees():
    assert "past 90°" in unbend.export(replace(CAMERAS["ideal fisheye"], fx=200, fy=200), "opencv").describe()
    assert not unbend.export(CAMERAS["ideal fisheye"], "opencv").notes


def test_cli_offers_every_export_format():
    assert list(EXPORT_FORMATS) == list(TARGETS)
