"""The stabiliser's solver and path smoothing, without images."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from unbend.video.stabilization import smoothing
from unbend.video.stabilization.crop import build_angle_constraints
from unbend.video.stabilization.solver import BAND_COUNT, Constraints, add_diagonal_blocks, solve_program
from unbend.video.stabilization.trajectory import Trajectory


def smooth_yaw(yaws, max_angle=1.0, frame_rate=30, time_constant_s=0.5):
    """Return the (N,) output yaws in radians for the camera's (N,) `yaws`."""
    count = len(yaws)
    zeros, rotations = np.zeros((count, 3)), np.tile(np.eye(3), (count, 1, 1))
    steps = np.outer(np.diff(yaws, prepend=yaws[0]), (0, 1, 0))
    trajectory = Trajectory(np.arange(count) / frame_rate, [slice(0, count)], steps, zeros, zeros, np.zeros(2))
    constraints = partial(build_angle_constraints, rotations, max_angle)
    problem = smoothing.PathProblem(
        trajectory, rotations, zeros, 0 * rotations, np.zeros(count, bool), constraints, time_constant_s
    )
    return yaws - Rotation.from_matrix(smoothing.smooth_path(problem, 0.0)).as_rotvec()[:, 1]


def test_solve_program_matches_a_general_solver():
    rng = np.random.default_rng(0)
    factors, gradient = rng.normal(size=(4, 3, 3)), rng.normal(size=(4, 3))
    blocks = factors @ factors.swapaxes(1, 2) + np.eye(3)
    margins, jacobians, slopes = rng.uniform(0, 0.1, (4, 6)), rng.normal(size=(4, 6, 3)), rng.uniform(0.5, 1, (4, 6))
    hessian = add_diagonal_blocks(np.zeros((BAND_COUNT, 12)), blocks)
    x, crop = solve_program(hessian, gradient, Constraints(margins, jacobians, slopes), 5.0, 0.9)

    def compute_cost(values):
        vectors = values[:-1].reshape(4, 3)
        return np.einsum("ni,nij,nj", vectors, blocks, vectors) / 2 + (gradient * vectors).sum() + 5 * values[-1]

    def compute_margins(values):
        return (margins + np.einsum("nmi,ni->nm", jacobians, values[:-1].reshape(4, 3)) + slopes * values[-1]).ravel()

    expected = minimize(compute_cost, np.zeros(13), constraints={"type": "ineq", "fun": compute_margins}, tol=1e-12).x
    assert 0 < crop < 0.9
    assert np.append(x, crop) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("frame_rate", "time_constant_s"), [(30, 0.5), (240, 2.0)])
def test_smooth_path_keeps_a_steady_pan_of_several_turns(frame_rate, time_constant_s):
    pan = np.linspace(0, 15, 600)
    yaws = smooth_yaw(pan + 0.02 * np.sin(np.arange(600)), 1.0, frame_rate, time_constant_s)
    assert yaws == pytest.approx(pan, abs=3e-3)


def test_smooth_path_follows_a_fast_turn_within_the_constraints():
    turn = np.clip(np.arange(-60, 60) / 10, -0.5, 0.5)
    yaws = smooth_yaw(turn, max_angle=0.05)
    assert np.abs(yaws - turn).max() == pytest.approx(0.05, abs=1e-4)
    assert np.abs(np.diff(yaws, 2)).max() < 0.5 * np.abs(np.diff(turn, 2)).max()


def test_smooth_path_gives_the_same_path_in_chunks(monkeypatch):
    yaws = np.cumsum(np.random.default_rng(0).normal(0, 0.01, 700))
    expected = smooth_yaw(yaws, max_angle=0.03)
    monkeypatch.setattr(smoothing, "CHUNK_FRAME_COUNT", 150)
    actual = smooth_yaw(yaws, max_angle=0.03)
    assert actual == pytest.approx(expected, abs=1e-3)
    assert np.diff(actual, 2) == pytest.approx(np.diff(expected, 2), abs=2e-5)
