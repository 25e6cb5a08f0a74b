import json
import sys

import numpy as np
import pytest
import timm
from scipy.linalg import sqrtm

from unbend.training.data.graded import BLANK_FRACTIONS, graded_cases
from unbend.training.fill_evaluation import score_fills, telea
from unbend.training.inception import Inception
from unbend.training.metrics import compute_frechet_distance


@pytest.fixture
def cases(sources):
    return list(graded_cases(sources.find_split_sources()[1], side_px=64))


@pytest.fixture
def small_network(monkeypatch):
    network = timm.create_model("test_resnet", num_classes=0)
    monkeypatch.setattr("unbend.training.inception.create_network", lambda *_, **__: network)


@pytest.mark.parametrize(("rows", "columns"), [(60, 5), (6, 12)])
def test_compute_frechet_distance_matches_matrix_square_root_formula(rows, columns):
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(rows, columns)), rng.normal(1, 2, (rows + 3, columns))
    first_item, second_item = (np.cov(values.T) + 1e-10 * np.eye(columns) for values in (first, second))
    expected = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(
        first_item + second_item - 2 * sqrtm(first_item @ second_item).real
    )
    assert compute_frechet_distance(first, second) == pytest.approx(expected, rel=1e-4)
    assert compute_frechet_distance(first, first) == pytest.approx(0, abs=1e-9)


def test_graded_cases_cycle_classes_within_blank_fractions(cases, sources):
    assert [case.grade for case in cases] == ["easy", "moderate", "hard", "easy"]
    for case in cases:
        assert BLANK_FRACTIONS[case.grade][0] <= case.blank.mean() < BLANK_FRACTIONS[case.grade][1]
        assert case.truth.shape == (64, 64, 3) and not case.blanked[case.blank].any()
    (second_item,) = graded_cases(sources.find_split_sources()[1], count=1, seed=1, side_px=64)
    assert not np.array_equal(second_item.blank, cases[0].blank)


def test_score_fills_ranks_truth_best_and_counts_changed_known_pixels(cases):
    truths = {case.blanked.tobytes(): case.truth for case in cases}
    methods = {
        "truth": lambda pixels, blank: truths[pixels.tobytes()],
        "telea": telea,
        "negative": lambda pixels, blank: ~pixels,
    }
    rows = score_fills(cases, methods, lambda images: np.mean(images, axis=(1, 3)))
    truth, inpainted, negative = (row for row in rows if row["class"] == "easy")
    assert (truth["photos"], truth["ssim"], truth["fid"]) == pytest.approx((2, 1, 0), abs=1e-6)
    assert truth["psnr_db"] > inpainted["psnr_db"] > negative["psnr_db"] and 0.01 < inpainted["fid"] < negative["fid"]
    assert inpainted["known_changed_px"] == 0
    assert negative["known_changed_px"] == sum((~case.blank).sum() for case in cases[::3])
    assert [row["fid"] for row in rows if row["photos"] == 1] == [None] * 6


def test_inception_features_are_stable_across_batch_and_precision(cases, small_network):
    images = [case.truth for case in cases]
    exact = Inception()(images)
    assert len(exact) == 4 and exact.std(axis=0).max() > 0
    np.testing.assert_allclose(Inception()(images[2:3]), exact[2:3], atol=1e-4)
    np.testing.assert_allclose(Inception(bf16=True)(images), exact, atol=0.05 * np.abs(exact).max())


def test_evaluate_fill_prints_rop_table(command, sources, small_network):
    arguments = ("evaluate", "fill", "--photos", sources.photos[0], "--side", 64)
    rows = [json.loads(line) for line in command(*arguments, "--json").out]
    methods = ("telea", "patches", "generator", "both")
    assert [(row["method"], row["class"]) for row in rows] == [
        (first_item, grade) for first_item in methods for grade in BLANK_FRACTIONS
    ]
    assert len({row["psnr_db"] for row in rows}) == 12 and rows[0]["fid"] > 0
    title, _, heading, _, line, _, changed = command(*arguments, "--method", "both", "--no-fid").out
    assert (title, changed) == ("PSNR dB / SSIM", "Known pixels changed: 0")
    assert "Easy (2)" in heading and f"| {rows[-1]['psnr_db']:.2f} / {rows[-1]['ssim']:.3f} |" in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fill", "--weights", "a.onnx"], "--weights goes with `unbend evaluate calibration`"),
        (["--fill-weights", "a.onnx"], "--fill-weights goes with `unbend evaluate fill`"),
        (["fill", "--method", "network"], "are telea, patches, generator, both"),
        (["fill", "--no-fid", "--fill-weights", "missing.onnx", "--side", 64], "missing.onnx: no such file"),
    ],
)
def test_evaluate_names_inapplicable_option(command, sources, arguments, cause):
    result = command("evaluate", *arguments, "--photos", sources.photos[0])
    assert result.status == 1 and len(result.err) == 1 and cause in result.err[0]


def test_evaluate_fill_without_timm_names_install_command(command, sources, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    assert "pip install '.[train]'" in command("evaluate", "fill", "--photos", sources.photos[0]).err[0]
