"""The SuperView and HyperView lenses."""

import json
from dataclasses import replace

import numpy as np
import pytest
from camera_kit import compute_max_error_px, sample_rays_and_pixels

import unbend
from unbend.camera import Camera, KannalaBrandt, Stretch, StretchedFrame, camera_from_json, camera_to_json
from unbend.camera.orientation import ORIENTATION_MATRICES, apply_orientation
from unbend.camera.stretch import MODE_TERMS
from unbend.camera_files.adaptation import crop_camera

RADIAL = Camera(320, 180, 110, 111, 161, 88, KannalaBrandt((0.03, 0.05, -0.04, 0.007)))
CUSTOM = Stretch("polynomial", (1.15, -0.6, 0, 0, 0, 0, 0, -0.05, 1, 0, 0, -0.1, 0, 0, 1.2))
STRETCHES = [Stretch("superview"), Stretch("hyperview"), Stretch("superview-hero6"), CUSTOM]


def make_camera(stretch=STRETCHES[0]):
    return RADIAL.add_stretch(StretchedFrame.from_area(stretch, RADIAL.area))


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("superview", (0.315405, -0.281684)),
        ("hyperview", (0.278866, -0.293994)),
        ("superview-hero6", (0.320465, -0.293207)),
    ],
)
def test_to_sensor_matches_published_formulas(mode, expected):
    np.testing.assert_allclose(Stretch(mode).to_sensor(np.array([0.4, -0.3])), expected, atol=1e-6)


@pytest.mark.parametrize("stretch", STRETCHES)
def test_from_sensor_inverts_to_sensor_inside_and_outside_frame(stretch):
    points = np.concatenate([np.mgrid[-0.7:0.7:141j, -0.7:0.7:57j].T.reshape(-1, 2), [[40, -0.2], [-90, 70]]])
    np.testing.assert_allclose(stretch.from_sensor(stretch.to_sensor(points)), points, atol=1e-9)


@pytest.mark.parametrize("orientation", ORIENTATION_MATRICES)
def test_orientation_and_json_round_trip_keep_rays(orientation):
    camera, matrix = make_camera(), np.array(ORIENTATION_MATRICES[orientation])
    rays, pixels = sample_rays_and_pixels(camera)
    reoriented = camera_from_json(camera_to_json(apply_orientation(camera, orientation)))
    actual = reoriented.project(np.column_stack([rays[:, :2] @ matrix.T, rays[:, 2]]))[0]
    np.testing.assert_allclose(actual - (reoriented.cx, reoriented.cy), (pixels - (161, 88)) @ matrix.T, atol=1e-3)


def test_crop_and_resize_keep_rays():
    camera = make_camera()
    derived = camera_from_json(camera_to_json(crop_camera(camera, (100, 20, 200, 100), None).resize(400, 200)))
    rays, pixels = sample_rays_and_pixels(derived)
    np.testing.assert_allclose(camera.project(rays)[0], (pixels + 0.5) / 2 - 0.5 + (100, 20), atol=1e-3)


@pytest.mark.parametrize("stretch", STRETCHES)
def test_json_round_trip_is_exact_and_marks_stretch(stretch):
    document = json.loads(json.dumps(camera_to_json(make_camera(stretch))))
    assert (document["format_version"], document["model"]) == (2, "stretched_opencv_fisheye")
    assert camera_from_json(document) == make_camera(stretch)
    assert camera_to_json(RADIAL)["format_version"] == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mode": "ultraview"}, "mode must be one of"),
        ({"width": 0}, "'stretch.width'"),
        ({"cx": None}, "'stretch.cx' is missing"),
        ({"transposed": "no"}, "'stretch.transposed'"),
        ({"mode": "polynomial"}, "takes 15 terms"),
        ({"mode": "polynomial", "terms": [1, -9, *CUSTOM.terms[2:]]}, "no invertible"),
        ({"mode": "polynomial", "terms": [0] * 15}, "no invertible"),
    ],
)
def test_json_rejects_invalid_stretch(changes, message):
    document = camera_to_json(make_camera())
    with pytest.raises(unbend.UnbendError, match=message):
        camera_from_json(document | {"stretch": document["stretch"] | changes})


def test_from_terms_names_single_precision_terms():
    for mode, terms in MODE_TERMS.items():
        assert Stretch.from_terms(tuple(np.float32(terms).tolist())) == Stretch(mode)
        assert Stretch("polynomial", terms).terms == terms


@pytest.mark.parametrize("stretch", STRETCHES[:2])
def test_fix_outputs_pinhole_image(stretch):
    camera = make_camera(stretch)
    rays = camera.unproject(np.mgrid[:320, :180].T)[0]
    image = np.rint(32768 + 5000 * (rays[..., :2] / rays[..., 2:]).clip(-6, 6)).astype(np.uint16)[..., [0, 1, 1]]
    result = unbend.fix(image, camera=camera, frame="crop", projection="rectilinear")
    expected = result.view.to_plane(np.mgrid[:320, :180].T)
    assert np.abs((result.picture[..., :2] - 32768.0) / 5000 - expected)[3:-3, 3:-3].max() < 0.003


@pytest.mark.parametrize("stretch", STRETCHES)
@pytest.mark.parametrize("target", ["gyroflow", "unbend"])
def test_export_round_trip_is_exact(tmp_path, stretch, target):
    export = unbend.export(make_camera(stretch), target, tmp_path)
    assert export.error_px == 0
    assert compute_max_error_px(make_camera(stretch), unbend.read_camera(tmp_path / export.files[0][0])) < 1e-3


def test_export_refuses_formats_without_stretch():
    with pytest.raises(unbend.UnbendError, match=r"opencv cannot represent .*; gyroflow, unbend and stmap represent"):
        unbend.export(make_camera(), "opencv")
    with pytest.raises(unbend.UnbendError, match=r"gyroflow cannot represent .*; unbend and stmap represent"):
        unbend.export(replace(make_camera(), width=300), "gyroflow")
    assert unbend.export(make_camera(), "stmap").error_px == 0
