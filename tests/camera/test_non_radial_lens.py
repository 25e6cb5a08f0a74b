"""A lens needs only `project`, `unproject` and `reorient`."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from camera_kit import compute_max_error_px, sample_rays_and_pixels

import unbend
from unbend.camera import Camera, KannalaBrandt, Lens, camera_to_json
from unbend.camera.orientation import ORIENTATION_MATRICES, apply_orientation
from unbend.camera_files import TARGETS
from unbend.rectify.strength import scale_correction

EQUIDISTANT = KannalaBrandt((0, 0, 0, 0))


@dataclass(frozen=True)
class TiltedSensorLens(Lens):
    """An equidistant fisheye, followed by the homography of a tilted sensor."""

    tilt: tuple[float, float]

    def project(self, rays):
        points, valid = EQUIDISTANT.project(rays)
        return points / (1 + points @ self.tilt)[..., None], valid

    def unproject(self, points):
        return EQUIDISTANT.unproject(points / (1 - points @ self.tilt)[..., None])

    def reorient(self, matrix):
        return TiltedSensorLens(tuple(matrix @ self.tilt))


def make_camera(tilt=(0.08, -0.05)):
    return Camera(160, 120, 110, 110, 81, 58, TiltedSensorLens(tilt))


@pytest.mark.parametrize("orientation", ORIENTATION_MATRICES)
def test_apply_orientation_reorients_lens(orientation):
    camera, matrix = make_camera(), np.array(ORIENTATION_MATRICES[orientation])
    rays, pixels = sample_rays_and_pixels(camera)
    reoriented = apply_orientation(camera, orientation)
    actual = reoriented.project(np.column_stack([rays[:, :2] @ matrix.T, rays[:, 2]]))[0]
    np.testing.assert_allclose(actual - (reoriented.cx, reoriented.cy), (pixels - (81, 58)) @ matrix.T, atol=1e-4)


def test_fix_and_corrector_output_pinhole_images():
    camera = make_camera()
    rays = camera.unproject(np.mgrid[:160, :120].T)[0]
    image = np.rint(32768 + 10000 * rays[..., :2] / rays[..., 2:]).astype(np.uint16)[..., [0, 1, 1]]
    options = {"frame": "crop", "projection": "rectilinear"}
    result, corrector = unbend.fix(image, camera=camera, **options), unbend.Corrector(camera, **options)
    expected = result.view.to_plane(np.mgrid[:160, :120].T)
    assert not result.mask.any()
    for output in (result.picture, corrector(image)):
        assert np.abs((output[..., :2] - 32768.0) / 10000 - expected)[3:-3, 3:-3].max() < 0.003


@pytest.mark.parametrize("strength", [0.4, 1.3])
def test_partial_correction_is_invertible_and_matches_radial_case(strength):
    camera, symmetric = scale_correction(make_camera(), strength), make_camera((0, 0))
    assert compute_max_error_px(camera, camera) < 1e-3
    assert (
        compute_max_error_px(
            scale_correction(symmetric, strength), scale_correction(replace(symmetric, lens=EQUIDISTANT), strength)
        )
        < 0.01
    )
    assert not unbend.fix(
        np.zeros((120, 160), np.uint8), camera=make_camera(), strength=strength, frame="crop"
    ).mask.any()


@pytest.mark.filterwarnings("ignore:lensfun")
@pytest.mark.parametrize("target", [name for name, target in TARGETS.items() if not target.is_map])
def test_export_fits_lens_and_reports_error(tmp_path, target):
    camera = make_camera((0.004, -0.003))
    export = unbend.export(camera, target, tmp_path)
    imported = unbend.read_camera(Path(tmp_path, export.files[0][0]))
    import_error_px = 0.1 if target == "lensfun" else 0  # lensfun is fitted on import too.
    assert 0 < compute_max_error_px(camera, imported) <= export.error_px + import_error_px


def test_export_rejects_unfittable_lens_except_as_map():
    camera = make_camera((0.3, 0.2))
    with pytest.raises(unbend.UnbendError, match=r"opencv cannot represent this lens: .*; stmap represents it"):
        unbend.export(camera, "opencv")
    with pytest.raises(unbend.UnbendError, match="TiltedSensorLens"):
        camera_to_json(camera)
    assert unbend.export(camera, "stmap").error_px == 0
