import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from unbend.camera import Brown, Camera, KannalaBrandt, Uncertainty
from unbend.camera.gravity import up_from_angles
from unbend.training.data.sources import Source
from unbend.training.data.views import View
from unbend.training.evaluation import score_view, summarise
from unbend.training.metrics import compute_parameter_errors, compute_photometric_error
from unbend.training.report import format_calibration_report

FISHEYE = Camera(96, 64, 60, 60, 47.5, 31.5, KannalaBrandt((0, 0, 0, 0)), tuple(up_from_angles(179, 10)))


def make_view(camera=FISHEYE, scene="indoor", is_panorama=True):
    image = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8).repeat(8, axis=0).repeat(8, axis=1)
    return View.from_render(image, camera, Source(Path("a.png"), "a", scene, True), is_panorama)


def test_compute_parameter_errors_uses_units_and_wraps_roll():
    errors = compute_parameter_errors(make_view(), replace(FISHEYE, fx=66, fy=66, up=tuple(up_from_angles(-179, 7))))
    assert [errors[name] for name in ("focal_pct", "roll_deg", "pitch_deg")] == pytest.approx([10, 2, 3])
    assert errors["vfov_deg"] == pytest.approx(np.degrees(64 / 60 - 64 / 66))


def test_compute_parameter_errors_of_photo_has_only_bend():
    assert list(compute_parameter_errors(make_view(is_panorama=False), FISHEYE)) == ["bend_px"]


def test_photometric_error_is_mean_squared_difference():
    black = np.zeros((4, 4, 3), np.uint8)
    assert compute_photometric_error(black, black + 51) == pytest.approx(0.04)


def test_summarise_ranks_true_camera_best_and_wrong_one_outside_interval():
    confident = replace(FISHEYE, uncertainty=Uncertainty(1, 1, 1, 1, 1))
    estimates = {"right": confident, "wrong": replace(confident, lens=Brown())}
    straight = make_view(replace(FISHEYE, lens=Brown()), "urban")
    rows = summarise([*score_view(make_view(), estimates), *score_view(straight, estimates)])
    rows = {(row["scene"], row["method"]): row for row in rows}
    right, wrong = rows["indoor", "right"], rows["indoor", "wrong"]
    assert (right["bend_px"], right["ssim"], right["photometric"]) == pytest.approx((0, 1, 0), abs=1e-3)
    assert wrong["bend_px"] > 5 and wrong["psnr_db"] < 20 < right["psnr_db"]
    assert (right["best_pct"], wrong["best_pct"]) == (right["inside_bend_pct"], wrong["inside_bend_pct"]) == (100, 0)
    assert (rows["urban", "right"]["harmed_pct"], rows["urban", "wrong"]["harmed_pct"]) == (100, 0)
    assert rows["all", "right"]["views"] == 2 and rows["all", "right"]["inside_bend_pct"] == 50


def test_report_escapes_scene_names():
    lines = format_calibration_report(summarise(list(score_view(make_view(scene="in|out"), {"both": FISHEYE}))))
    assert any(line.startswith(r"| in\|out | both") for line in lines)


def test_evaluate_reports_three_methods_by_scene_deterministically(command, sources):
    arguments = ("evaluate", "--panoramas", sources.panoramas[0], "--count", 4, "--side", 160, "--json")
    rows = [json.loads(line) for line in command(*arguments).out]
    scenes, methods = ("all", "indoor", "urban"), ("network", "geometry", "both")
    assert [(row["scene"], row["method"]) for row in rows] == [(scene, name) for scene in scenes for name in methods]
    assert rows[2]["inside_roll_pct"] is not None
    assert json.loads(command(*arguments, "--method", "network").out[0])["roll_deg"] == rows[0]["roll_deg"]


def test_evaluate_rejects_missing_weights(command, sources):
    result = command("evaluate", "--panoramas", sources.panoramas[0], "--weights", "missing.onnx")
    assert result.status == 1 and len(result.err) == 1 and "missing.onnx: no such file" in result.err[0]
