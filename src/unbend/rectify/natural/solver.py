"""Fitting the mesh to an image by Gauss-Newton steps, none of which folds it."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from unbend.errors import UnbendError
from unbend.rectify.content import SceneContent
from unbend.rectify.natural.energy import Energy
from unbend.rectify.natural.layout import create_layout
from unbend.rectify.natural.least_squares import solve_step
from unbend.rectify.natural.lines import normalize_vectors
from unbend.rectify.natural.projection import Grid, NaturalProjection
from unbend.rectify.natural.protection import protect_circles
from unbend.rectify.natural.sampling import ContentSamples
from unbend.rectify.natural.spline import compute_derivatives, create_identity_controls
from unbend.rectify.natural.terms import SHEAR, SIMILARITY, apply_functional
from unbend.rectify.options import Framing
from unbend.rectify.reprojection import Reprojection
from unbend.rectify.source_samples import SourceSamples
from unbend.rectify.windows import Window

# An upright view lies further from the initial mesh.
STAGE_COUNT, UPRIGHT_STAGE_COUNT, SPARE_ITERATION_COUNT = 6, 10, 8
# The linearisation holds while a step changes no side of a cell by more than this many cells.
MAX_CELL_CHANGE = 0.8
HALVING_RADIUS_CELLS = 4.0
# A step is halved locally until the mesh stretches by less than 19 to 1 and keeps a twentieth of its scale, everywhere.
MAX_SHEAR_RATIO, MIN_SCALE, MAX_HALVINGS = 0.9, 0.05, 12
# With a wider 90% interval of pitch, the estimated vertical is not used.
MAX_PITCH_MARGIN_DEG = 8

# The last fit for each content, with its arguments. Views that differ only in their window share a mesh.
_last_fits: WeakKeyDictionary[SceneContent, tuple[tuple, tuple[NaturalProjection, Window]]] = WeakKeyDictionary()


def fit_projection(
    samples: SourceSamples,
    reprojection: Reprojection,
    content: SceneContent | None,
    framing: Framing,
    aspect: float,
    *,
    is_upright: bool,
) -> tuple[NaturalProjection, Window]:
    """Return the projection that suits `content`, and the window of `aspect` that it was fitted to fill.

    `reprojection` gives the camera, its valid area and the output's rotation. Without `content` the mesh suits any
    scene. With `is_upright`, verticals are parallel.
    """
    mesh_framing = replace(framing, fov_deg=None, extend_pct=0, size=None)
    key = reprojection.camera, reprojection.area, reprojection.rotation.tobytes(), mesh_framing, aspect, is_upright
    if content and (cached := _last_fits.get(content)) and cached[0] == key:
        return cached[1]
    fit = _solve_projection(samples, reprojection, content, mesh_framing, aspect, is_upright)
    if content:
        _last_fits[content] = key, fit
    return fit


def _solve_projection(
    samples: SourceSamples,
    reprojection: Reprojection,
    content: SceneContent | None,
    framing: Framing,
    aspect: float,
    is_upright: bool,
) -> tuple[NaturalProjection, Window]:
    camera = reprojection.camera
    margin_deg = camera.uncertainty.pitch_deg if camera.uncertainty else 0
    up = None
    if camera.up and (is_upright or (content and margin_deg <= MAX_PITCH_MARGIN_DEG)):
        up = normalize_vectors(reprojection.rotation @ camera.up)
    layout = create_layout(samples, reprojection, aspect)
    content = protect_circles(content or SceneContent.create_uniform((camera.width, camera.height)), framing.protect)
    energy = Energy(
        ContentSamples(layout, content, framing.strength),
        _unproject_lines(reprojection, framing),
        up,
        is_upright=is_upright,
        keeps_whole=framing.frame == "whole",
    )
    grid = layout.grid
    controls = _minimize_energy(energy, grid, UPRIGHT_STAGE_COUNT if is_upright else STAGE_COUNT)
    origin = compute_derivatives(controls, grid.project(np.array([[0.0, 0, 1]])), 3)[0, 0]
    scale = grid.cell_size / layout.center_scale
    center, half_width = (layout.center - origin) * scale, layout.half_size.real * scale
    return NaturalProjection(grid, controls, origin, scale), Window(center.real, center.imag, half_width, aspect)


def _minimize_energy(energy: Energy, grid: Grid, stage_count: int) -> np.ndarray:
    controls, checks = create_identity_controls(grid.row_count, grid.column_count), grid.sample_cells(3)
    stage, spare_count = 0, SPARE_ITERATION_COUNT
    while stage < stage_count:
        step = solve_step(controls, energy.linearize(controls, stage / (stage_count - 1)), energy.ripple_weight)
        largest_change = max(np.abs(np.diff(step[1:-1, 1:-1], axis=axis)).max(initial=0) for axis in (0, 1))
        is_limited = largest_change > MAX_CELL_CHANGE
        controls = _take_regular_step(controls, step * MAX_CELL_CHANGE / largest_change if is_limited else step, checks)
        if is_limited and spare_count:  # A shortened step repeats its stage.
            spare_count -= 1
        else:
            stage += 1
    return controls


def _take_regular_step(controls: np.ndarray, step: np.ndarray, checks: np.ndarray) -> np.ndarray:
    """Return `controls` plus `step`, which is shortened around those of the grid points `checks` that would fold."""
    for _ in range(MAX_HALVINGS):
        irregular = checks[~_is_regular(controls + step, checks)]
        if not len(irregular):
            return controls + step
        is_clear = np.ones(controls.shape, np.uint8)
        is_clear[irregular.imag.round().astype(int) + 1, irregular.real.round().astype(int) + 1] = 0
        distances = cv2.distanceTransform(is_clear, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        # The step is drawn towards its value there, which moves that part without deforming it.
        proximity = np.exp(-((distances / HALVING_RADIUS_CELLS) ** 4))
        step = step - (step - np.average(step, weights=proximity)) * proximity / 2
    return controls


def _unproject_lines(reprojection: Reprojection, framing: Framing) -> np.ndarray:
    pixels = np.reshape(framing.straight_lines or (), (-1, 2, 2))
    camera = reprojection.camera
    if ((pixels < -1) | (pixels > (camera.width, camera.height))).any():
        raise UnbendError(f"straight_lines has a point outside the {camera.width}x{camera.height} image")
    rays, is_valid = camera.unproject(pixels)
    return rays[is_valid.all(axis=1)] @ reprojection.rotation.T


def _is_regular(controls: np.ndarray, points: np.ndarray) -> np.ndarray:
    derivatives = compute_derivatives(controls, points, 3)
    similarity, shear = (np.abs(apply_functional(functional[:3], derivatives)) for functional in (SIMILARITY, SHEAR))
    return (shear < MAX_SHEAR_RATIO * similarity) & (similarity > MIN_SCALE)
