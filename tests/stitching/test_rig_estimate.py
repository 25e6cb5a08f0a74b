import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

import unbend
from unbend.calibration import Estimate
from unbend.calibration.composites import TWO_FISHEYES, identify_composite
from unbend.calibration.overlay import compute_horizon_polylines
from unbend.camera import camera_from_json, camera_to_json
from unbend.camera.dual_fisheye import get_rig
from unbend.camera.orientation import apply_orientation
from unbend.camera.sphere import build_sphere_camera
from unbend.errors import UnbendError
from unbend.pipeline.camera import pool_estimates
from unbend.stitching.estimate import estimate_rig


def render_room(dual, width=1536):
    """Return the panorama of a cube with rectangles on its faces. A random panorama's edges are curved."""
    rays = build_sphere_camera(width, width // 2).unproject(dual.make_pixel_grid(width, width // 2))[0]
    axes = np.abs(rays).argmax(axis=2)[..., None]
    depths = np.take_along_axis(rays, axes, 2)
    face_points = np.take_along_axis(rays, np.array([[2, 1], [0, 2], [0, 1]])[axes[..., 0]], 2) / np.abs(depths)
    positions = np.float32((face_points + 1) * 160 + 320 * np.dstack([axes, depths > 0]))
    return cv2.remap(dual.make_random_panorama(0, 1280), positions, None, cv2.INTER_LINEAR)


@pytest.mark.parametrize(
    "layout",
    [
        {"fov_deg": 188},
        {"fov_deg": 208, "dist": (-0.03, 0, 0, 0), "turns": (1, 3)},
        {"is_stacked": True, "turns": (0, 1), "radius_fraction": 0.51},
    ],
)
def test_estimate_rig_recovers_lenses_and_misalignment(dual, layout):
    rig = dual.build_rig(512, 512, **layout)
    camera = estimate_rig([dual.render_frame(render_room(dual), rig, dual.make_pose(20), (1.1, 0.9), 0.1)])
    assert np.quantile(dual.measure_errors_deg(camera, rig)[0], 0.75) < 0.5
    assert get_rig(camera).misalignment_deg == pytest.approx(rig.misalignment_deg, abs=0.1)


def test_estimate_rig_turns_sideways_lenses_upright(dual):
    panorama = dual.panorama.copy()
    panorama[:160] = np.linspace((70, 130, 230), (190, 215, 245), 160)[:, None]
    panorama[200:] = panorama[200:].mean(axis=2, keepdims=True) * (0.5, 0.55, 0.35)
    rig = dual.build_rig(384, 384, turns=(1, 3))
    assert dual.measure_errors_deg(estimate_rig([dual.render_frame(panorama, rig)]), rig)[1] < 2


def test_calibrate_finds_a_rig_without_visible_circles(dual):
    members = [replace(member, image_circle=replace(member.image_circle, radius_px=300)) for member in dual.rig.cameras]
    camera = unbend.calibrate(dual.render_frame(dual.panorama, replace(dual.rig, cameras=tuple(members))))
    assert get_rig(camera).misalignment_deg == pytest.approx(dual.rig.misalignment_deg, abs=0.1)


def test_estimate_rig_rejects_a_panorama_and_a_mirrored_photo(dual):
    assert estimate_rig([dual.panorama]) is None
    assert estimate_rig([np.hstack([dual.frame[:, :384], dual.frame[:, 383::-1]])]) is None


def draw_plates():
    image = np.zeros((384, 768, 3), np.uint8)
    for x in (192, 576):
        cv2.circle(image, (x, 192), 180, (225, 220, 210), cv2.FILLED, cv2.LINE_AA)
        for angle in np.radians(np.arange(0, 360, 15)):
            cv2.circle(image, (round(x + 160 * np.cos(angle)), round(192 + 160 * np.sin(angle))), 8, (40, 60, 150), -1)
    return image


@pytest.mark.parametrize("kind", ["stereo", "mirror-symmetric stereo", "unrelated", "plates"])
def test_estimate_rig_rejects_other_pairs_of_circles(dual, kind):
    panorama = dual.panorama
    if kind == "mirror-symmetric stereo":
        panorama = np.hstack([panorama[:, :384], panorama[:, 383::-1]])
    other = dual.make_random_panorama(1, 768) if kind == "unrelated" else np.roll(panorama, 2, axis=1)
    image = np.hstack([dual.render_frame(scene, dual.rig)[:, :384] for scene in (panorama, other)])
    image = draw_plates() if kind == "plates" else image
    assert identify_composite(image) == TWO_FISHEYES
    assert estimate_rig([image]) is None


def test_calibrate_saves_a_rig_that_fix_reuses(dual, command, work_directory):
    cv2.imwrite("dual.png", dual.frame[..., ::-1])
    report = command("calibrate", "dual.png", "--export", "unbend", "-o", "rig.json")
    assert report.out[0] == "dual.png: a dual fisheye"
    assert json.loads((work_directory / "rig.json").read_text())["model"] == "dual_fisheye"
    assert command("fix", "dual.png", "-o", "blind.png").status == 0
    assert command("fix", "dual.png", "--camera", "rig.json", "-o", "known.png").status == 0
    assert cv2.absdiff(cv2.imread("blind.png"), cv2.imread("known.png")).mean() < 0.5
    assert b"equirectangular" in (work_directory / "blind.png").read_bytes()


def test_pool_rig_estimates_shares_one_rig_and_leaves_out_another(dual):
    rigs = [dual.build_rig(384, 384, fov_deg=fov_deg) for fov_deg in (194, 195, 196)]
    rigs.append(dual.build_rig(384, 384, turns=(1, 3)))
    estimates = [Estimate(rig.to_camera(), rig.to_camera().area, [], None, None) for rig in rigs]
    *members, outlier = pool_estimates(estimates)
    assert len({member.camera for member in members}) == 1
    assert outlier is None


def test_rig_json_round_trips_after_resizing_and_rotation(dual):
    camera = apply_orientation(replace(dual.camera, up=(0, -1, 0)).resize(1536, 768), 6)
    restored = camera_from_json(json.loads(json.dumps(camera_to_json(camera))))
    rays = np.random.default_rng(0).normal(size=(200, 3))
    x, y = ((dual.camera.project(rays)[0] + 0.5) * 2 - 0.5).T
    rotated_rays = rays[:, [1, 0, 2]] * (-1, 1, 1)
    assert restored.project(rotated_rays)[0] == pytest.approx(np.column_stack([767 - y, x]), abs=1e-6)
    assert restored.up == camera.up


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda document: document["lenses"].pop(), "'lenses' must be a list of two cameras"),
        (lambda document: document["lenses"][1].pop("rotation"), r"lenses\[1\].*'rotation' must be a 3x3 rotation"),
        (lambda document: document["lenses"][0].update(width=500), "for the 768x384 frame"),
        (lambda document: document.update(vignetting=3), "'vignetting' must be from 0"),
    ],
)
def test_camera_from_json_names_the_invalid_key_of_a_rig(dual, edit, message):
    edit(document := camera_to_json(dual.camera))
    with pytest.raises(UnbendError, match=message):
        camera_from_json(document)


def test_compute_horizon_polylines_draws_each_lens_separately(dual):
    polylines = compute_horizon_polylines(replace(dual.camera, up=(-1, 0, 0)), dual.camera.area)
    assert len(polylines) == 3  # The back lens's is split where the headings wrap around.
    assert max(np.ptp(polyline[:, 0]) for polyline in polylines) < 10


def test_export_refuses_a_format_with_one_lens(dual, tmp_path):
    with pytest.raises(UnbendError, match="opencv cannot represent the two lenses"):
        unbend.export(dual.camera, "opencv", tmp_path / "camera.yaml")
