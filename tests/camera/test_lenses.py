import cv2
import numpy as np
import pytest

from unbend.camera import Brown, Camera, KannalaBrandt
from unbend.errors import UnbendError

SEEDS = range(12)
BROWN_TERM_STD = np.array([0.2, 0.05, 0.003, 0.003, 0.01, 0.05, 0.01, 0.005, 0.002, 0.0005, 0.002, 0.0005, 0, 0])


def make_random_camera(rng, lens):
    fx = rng.uniform(400, 1500)
    return Camera(1280, 960, fx, fx * rng.uniform(0.95, 1.05), *rng.normal((640, 480), 20), lens)


def make_random_fisheye(rng):
    return make_random_camera(rng, KannalaBrandt(rng.normal(0, [0.04, 0.01, 0.002, 0.0003])))


def make_random_brown(rng, term_count=12):
    return make_random_camera(rng, Brown(rng.normal(0, BROWN_TERM_STD[:term_count])))


def sample_rays(rng, max_angle):
    angle, azimuth = rng.uniform(0, max_angle, 300), rng.uniform(0, 2 * np.pi, 300)
    return np.stack([np.sin(angle) * np.cos(azimuth), np.sin(angle) * np.sin(azimuth), np.cos(angle)], axis=-1)


def build_opencv_arguments(camera):
    matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    return np.zeros(3), np.zeros(3), matrix, np.array(camera.lens.dist)


@pytest.mark.parametrize("seed", SEEDS)
def test_fisheye_project_matches_opencv(seed):
    rng = np.random.default_rng(seed)
    camera = make_random_fisheye(rng)
    rays = sample_rays(rng, min(camera.lens.max_angle, 1.5))
    pixels, valid = camera.project(rays * rng.uniform(0.1, 10, (300, 1)))
    assert valid.all()
    np.testing.assert_allclose(
        pixels, cv2.fisheye.projectPoints(rays[None], *build_opencv_arguments(camera))[0][0], atol=1e-6
    )


@pytest.mark.parametrize("term_count", Brown.term_counts)
@pytest.mark.parametrize("seed", range(4))
def test_brown_project_matches_opencv(seed, term_count):
    rng = np.random.default_rng(seed)
    camera = make_random_brown(rng, term_count)
    rays = sample_rays(rng, min(camera.lens.max_angle, 0.9))
    expected = cv2.projectPoints(rays, *build_opencv_arguments(camera))[0].reshape(-1, 2)
    np.testing.assert_allclose(camera.project(rays)[0], expected, atol=1e-6)


@pytest.mark.parametrize("make_camera", [make_random_fisheye, make_random_brown])
@pytest.mark.parametrize("seed", SEEDS)
def test_unproject_inverts_project(seed, make_camera):
    rng = np.random.default_rng(seed)
    camera = make_camera(rng)
    rays = sample_rays(rng, 0.9 * min(camera.lens.max_angle, 1.0 if make_camera is make_random_brown else np.pi))
    actual, valid = camera.unproject(camera.project(rays)[0])
    assert valid.all()
    np.testing.assert_allclose(actual, rays, atol=1e-5)


@pytest.mark.parametrize("make_camera", [make_random_fisheye, make_random_brown])
@pytest.mark.parametrize("seed", SEEDS)
def test_unproject_returns_unit_rays_that_reproject_where_valid(seed, make_camera):
    rng = np.random.default_rng(seed)
    camera = make_camera(rng)
    pixels = rng.uniform(-500, 1800, (500, 2))
    rays, valid = camera.unproject(pixels)
    np.testing.assert_allclose(np.linalg.norm(rays, axis=-1), 1)
    np.testing.assert_allclose(camera.project(rays[valid])[0], pixels[valid], atol=0.01)


def test_fisheye_supports_rays_beyond_90_degrees():
    camera = Camera(1000, 1000, 250, 250, 499.5, 499.5, KannalaBrandt((0, 0, 0, 0)))
    angle = np.radians(110)
    pixel, ray = [499.5 + 250 * angle, 499.5], [np.sin(angle), 0, np.cos(angle)]
    for (actual, valid), expected in ((camera.project(ray), pixel), (camera.unproject(pixel), ray)):
        assert valid
        np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("lens", "turning_angle"), [(KannalaBrandt((-1 / 3, 0, 0, 0)), 1.0), (Brown((-1 / 3, 0, 0, 0)), np.pi / 4)]
)
def test_lens_is_invalid_beyond_turning_point(lens, turning_angle):
    assert lens.max_angle == pytest.approx(turning_angle, abs=1e-3)
    angles = turning_angle + np.array([-0.01, 0.01])
    assert lens.project(np.stack([np.sin(angles), 0 * angles, np.cos(angles)], axis=-1))[1].tolist() == [True, False]
    assert lens.unproject(np.array([[0.66, 0], [0.67, 0]]))[1].tolist() == [True, False]


def test_kannala_brandt_fit_recovers_terms():
    lens, angles = KannalaBrandt((0.03, -0.01, 0.002, -0.0002)), np.linspace(0, 1.6, 50)
    np.testing.assert_allclose(KannalaBrandt.fit(angles, lens.compute_radius(angles)).dist, lens.dist, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "dist", "cause"),
    [
        (KannalaBrandt, (0, 0, 0), "3 terms"),
        (Brown, (np.nan, 0, 0, 0), "finite"),
        (Brown, (0,) * 13 + (0.1,), "tilted"),
    ],
)
def test_lens_rejects_invalid_terms(model, dist, cause):
    with pytest.raises(UnbendError, match=cause):
        model(dist)
