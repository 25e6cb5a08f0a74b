import json
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

import unbend
from unbend.camera import camera_to_json
from unbend.camera.dual_fisheye import get_rig
from unbend.camera.gravity import up_from_angles
from unbend.camera.seam import Seam, compute_seam_angles, compute_seam_rays
from unbend.rectify import Framing
from unbend.stitching.seam_search import add_seam
from unbend.video.levelling import compute_rotations


def measure_difference(image, expected):
    """Return the largest mean absolute difference of a column, so that a seam is not averaged away."""
    rows = slice(len(image) // 8, -len(image) // 8)  # The panorama's poles are not single colours.
    return np.abs(image.astype(float) - expected)[rows].mean(axis=(0, *range(2, image.ndim))).max()


def test_fix_and_corrector_reproduce_the_panorama_despite_unequal_exposure(dual):
    for image in (unbend.fix(dual.frame, camera=dual.camera).picture, unbend.Corrector(dual.camera)(dual.frame)):
        assert image.shape == (384, 768, 3)
        assert measure_difference(image, dual.panorama) < 2.5


def test_fix_keeps_clipped_highlights_white(dual):
    panorama = dual.panorama.copy()
    panorama[:100] = 255
    frame = dual.render_frame(panorama, dual.rig, gains=(1, 1.25))
    assert unbend.fix(frame, camera=dual.camera).picture[:90].min() >= 250


def test_fix_stitches_16_bit_grey_with_alpha(dual):
    alpha = np.full((384, 768, 3), 255, np.uint8)
    alpha[100:200, 150:300] = 128
    layers = [dual.frame[..., 1], dual.render_frame(alpha, dual.rig)[..., 0]]
    image = unbend.fix(np.dstack(layers).astype(np.uint16) * 257, camera=dual.camera).picture
    assert (image.dtype, image.shape) == (np.uint16, (384, 768, 2))
    assert measure_difference(image[..., 0] / 257, dual.panorama[..., 1]) < 2.5
    assert np.abs(image[105:195, 155:295, 1] / 257 - 128).max() < 1
    assert image[205:, :, 1].min() == 65535


def test_nearest_interpolation_copies_labels(dual):
    labels = np.repeat(np.uint8([[10, 200]]), 384, axis=1).repeat(384, axis=0)
    options = {"interpolation": "nearest"}
    for image in (
        unbend.fix(labels, camera=dual.camera, **options).picture,
        unbend.Corrector(dual.camera, **options)(labels),
    ):
        assert np.unique(image).tolist() == [10, 200]


def test_fix_leaves_no_black_where_cropped_circles_do_not_meet(dual):
    rig = dual.build_rig(384, 384, fov_deg=190, radius_fraction=0.54)
    frame = dual.render_frame(dual.panorama, rig)
    min_level = dual.panorama.min() / 2  # The render fades to half at its image circles.
    assert unbend.fix(frame, camera=rig.to_camera()).picture.min() > min_level
    assert unbend.Corrector(rig.to_camera())(frame).min() > min_level


@pytest.mark.parametrize("options", [{"yaw_deg": 90, "pitch_deg": 20, "size": (200, 150)}, {"projection": "panorama"}])
def test_fix_aims_across_the_seam(dual, options):
    result = unbend.fix(dual.frame, camera=replace(dual.camera, up=(0.2, -1, 0.1)), **options)
    rays = dual.compute_view_rays(result.view) @ result.view.reprojection.rotation
    assert measure_difference(result.picture, dual.sample_panorama(dual.panorama, rays)) < 2.5


def test_fix_levels_by_the_up_vector(dual):
    pose = dual.make_pose(0, 12, -8)
    frame = dual.render_frame(dual.panorama, dual.rig, pose)
    image = unbend.fix(frame, camera=replace(dual.camera, up=tuple(-pose[1])), level=True).picture
    assert measure_difference(image, dual.panorama) < 2.5


def test_unproject_inverts_project_through_a_seam(dual):
    camera = replace(dual.camera, lens=replace(dual.rig, seam=Seam((0.02, -0.03, 0, 0.01), (0.08, 0, 0.02, -0.01))))
    rays = compute_seam_rays(*np.random.default_rng(0).uniform((-3, -0.4), (3, 0.4), (500, 2)).T)
    assert camera.unproject(camera.project(rays)[0])[0] == pytest.approx(rays, abs=1e-5)


@pytest.mark.parametrize("side", [1, -1])
def test_add_seam_passes_on_the_far_side_of_an_object_that_one_lens_sees(dual, side):
    frame = dual.frame.copy()
    centre = dual.rig.trace(compute_seam_rays(np.array(1.0), np.radians(4 * side)), 0)[0]
    cv2.circle(frame, centre.round().astype(int), 9, (255, 255, 255), cv2.FILLED)
    latitudes_deg = np.degrees(get_rig(add_seam(dual.camera, [frame])).seam.latitudes)
    assert side * latitudes_deg[round(len(latitudes_deg) / (2 * np.pi))] < -1.25


def test_add_seam_measures_the_parallax_of_a_near_surface(dual):
    disparities = np.radians(np.convolve(np.arange(64) // 16 == 1, np.hanning(7) / 3, "same") * 2.5)
    near_rig = replace(dual.rig, seam=Seam(disparities=tuple(disparities)))
    seam = get_rig(add_seam(dual.camera, [dual.render_frame(dual.panorama, near_rig)], cancels_parallax=True)).seam
    rays = compute_seam_rays(np.radians([135, 300]), np.zeros(2))
    assert 2 * np.degrees(compute_seam_angles(seam.warp_rays(rays, 0))[1]) == pytest.approx([2.5, 0], abs=0.2)


@pytest.mark.parametrize("is_known", [True, False])
def test_fix_stitches_a_clip_whose_exposure_changes(dual, command, work_directory, is_known):
    frames = [dual.render_frame(dual.panorama, dual.rig, gains=(gain, 1 / gain)) for gain in (0.9, 1.1)]
    dual.save_clip(work_directory / "dual.mp4", frames, (768, 384))
    (work_directory / "rig.json").write_text(json.dumps(camera_to_json(dual.camera)))
    result = command("fix", "dual.mp4", "-o", "out.mp4", *["--camera", "rig.json"] * is_known)
    assert "stitched from two fisheye images" in result.out[0]
    assert b"sv3d" in (work_directory / "out.mp4").read_bytes()
    with av.open("out.mp4") as container:
        first, second = (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))
    # A random panorama has no up, so a blind stitch may turn it.
    expected = dual.panorama if is_known else first
    for image in (first, second):  # Means of blocks of columns, which the codec's noise does not reach.
        difference = (image.astype(float) - expected).reshape(384, 24, 32, 3).mean(axis=(0, 2))
        assert np.abs(difference).max() < 4


def test_a_rig_is_levelled_only_on_request(dual):
    camera = replace(dual.camera, up=(0.2, -1, 0.1))
    assert measure_difference(unbend.fix(dual.frame, camera=camera).picture, dual.panorama) < 2.5
    assert unbend.Corrector(camera, yaw_deg=0).output_camera.rotation == pytest.approx(np.eye(3))
    with pytest.raises(unbend.UnbendError, match="level needs the up direction"):
        unbend.Corrector(replace(camera, up=None), level=True)


@pytest.mark.parametrize("median_pitch_deg", [0, 88])
def test_a_tracked_rig_is_level_and_does_not_spin_at_any_pitch(dual, median_pitch_deg):
    camera = replace(dual.camera, up=tuple(up_from_angles(5, median_pitch_deg)))
    up_vectors = np.array([up_from_angles(8, pitch_deg) for pitch_deg in range(60, 120, 5)])
    rotations = np.array(list(compute_rotations(camera, up_vectors, Framing(projection="equirectangular", level=True))))
    np.testing.assert_allclose(-rotations[:, 1], up_vectors, atol=1e-9)
    assert np.abs(np.diff(rotations, axis=0)).max() < 0.1
