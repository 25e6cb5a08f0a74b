"""Fit a lens to feature tracks: adjust the bundle, reject degenerate segments, and derive the solver's term."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unbend.calibration.lens_prior import LensPrior
from unbend.calibration.motion.bundle import WEAK_PRECISION, WEAK_PRIOR_WEIGHT, Bundle, adjust_bundle
from unbend.calibration.motion.initialisation import initialise_rotation, initialise_translation
from unbend.calibration.motion.reprojection import READOUT, Structure
from unbend.calibration.motion.rigidity import is_rigid
from unbend.calibration.motion.term import MotionTerm
from unbend.calibration.motion.tracks import Tracks
from unbend.calibration.optics import BARREL
from unbend.calibration.scene import Quadratic, linearise_student_cost, perturb_parameters

# The uncertainty of a rough initial lens. The pixel aspect is fixed.
INITIAL_STDS = (0.06, 0.012, 0.012, 0.15, 0.05, 0.05, 1e-5)
INITIAL_DOF = 3
READOUT_STD = 0.5  # In frame intervals.
# The errors of neighbouring tracks are correlated, so the likelihood is divided by at least this.
MIN_TEMPERATURE = 3.0
CLUSTER_SIDE = 0.35  # In half diagonals. Tracks within such a square count as one in the sandwich estimator.
SEARCH_TRACK_COUNT = 80
SEARCH_STEPS, TEST_STEPS, FINAL_STEPS = 10, 6, 8


@dataclass(frozen=True)
class MotionFit:
    """The result of `fit_motion`.

    Attributes:
        term: The tracks' evidence without the priors. Its `lens` is the fitted one.
        readout: The rolling shutter's readout time, in intervals between tracked frames.
        cost: The tracks' negative log likelihood in nats, divided by MIN_TEMPERATURE. It is comparable between fits of
            the same tracks, also after `Tracks.transform_points`.
    """

    term: MotionTerm
    readout: float
    cost: float


def fit_motion(segments: Sequence[Tracks], lens: np.ndarray, lens_prior: LensPrior) -> MotionFit | None:
    """Fit a lens to the tracks of `segments`, or return None if most are not of a rigid scene and one lens.

    Args:
        segments: Tracks in the units of `lens`, which are half diagonals from about the image's centre.
        lens: A rough (7,) lens of `optics.py`. It is the start, and the centre of a heavy-tailed prior.
        lens_prior: The prior on any lens, in the same units.
    """
    if not segments:
        return None
    start, radius = np.append(lens, 0.0), lens_prior.boundary_radius

    def linearise_prior(intrinsics: np.ndarray) -> Quadratic:
        current = intrinsics[:READOUT]
        total = replace(lens_prior, barrel=current[BARREL]).linearise_cost(current)
        total += linearise_student_cost((perturb_parameters(current) - lens) / INITIAL_STDS, INITIAL_DOF)
        hessian = np.pad(total.hessian, (0, 1))
        hessian[READOUT, READOUT] = READOUT_STD**-2
        gradient = np.append(total.gradient, intrinsics[READOUT] / READOUT_STD**2)
        return Quadratic(0.0, MIN_TEMPERATURE * gradient, MIN_TEMPERATURE * hessian)

    try:
        with np.errstate(all="ignore"):  # A divergent fit has a NaN cost and is rejected.
            structures, intrinsics = _search_starts(segments, start, linearise_prior, radius)
            bundle = adjust_bundle(structures, intrinsics, linearise_prior, radius, TEST_STEPS)
            cost = sum(term.cost for term in bundle.terms) / MIN_TEMPERATURE
            rigid = [structure for structure in bundle.structures if is_rigid(structure, bundle.intrinsics, radius)]
            if 2 * _count_observations(rigid) <= _count_observations(structures):
                return None
            bundle = adjust_bundle(rigid, bundle.intrinsics, linearise_prior, radius, FINAL_STEPS, WEAK_PRIOR_WEIGHT)
            term = _build_term(bundle)
    except np.linalg.LinAlgError:
        return None
    return MotionFit(term, float(bundle.intrinsics[READOUT]), cost) if np.isfinite(term.hessian).all() else None


def _count_observations(structures: Sequence[Structure]) -> int:
    return sum(int(structure.tracks.is_visible.sum()) for structure in structures)


def _search_starts(
    segments: Sequence[Tracks],
    start: np.ndarray,
    linearise_prior: Callable[[np.ndarray], Quadratic],
    boundary_radius: float,
) -> tuple[list[Structure], np.ndarray]:
    """Fit a subset of the tracks from several starts. Return each segment's best structure, and the best intrinsics."""
    counts = [tracks.points.shape[1] for tracks in segments]
    selections = [np.linspace(0, count - 1, min(count, SEARCH_TRACK_COUNT)).astype(int) for count in counts]
    subsets = [tracks.select_features(selection) for tracks, selection in zip(segments, selections, strict=True)]
    bundles: list[Bundle] = []
    best_intrinsics = start
    # The search for a translation needs a fair lens, so it is repeated with the best one.
    for initialise in (initialise_translation, initialise_rotation, initialise_translation):
        intrinsics = best_intrinsics if len(bundles) == 2 else start
        structures = [initialise(tracks, intrinsics, boundary_radius) for tracks in subsets]
        bundles.append(adjust_bundle(structures, intrinsics, linearise_prior, boundary_radius, SEARCH_STEPS))
        costs = np.nan_to_num([[term.cost for term in bundle.terms] for bundle in bundles], nan=np.inf)
        best_intrinsics = bundles[costs.sum(axis=1).argmin()].intrinsics
    structures = [bundles[start_index].structures[index] for index, start_index in enumerate(costs.argmin(axis=0))]
    return list(map(_extend_structure, structures, segments, selections, strict=True)), best_intrinsics


def _extend_structure(structure: Structure, tracks: Tracks, selection: np.ndarray) -> Structure:
    """Extend `structure` from the features `selection` to all of `tracks`, each at its nearest neighbour's depth."""
    distances = np.linalg.norm(tracks.points[0, :, None] - tracks.points[0, selection], axis=2)
    return replace(structure, tracks=tracks, inverse_depths=structure.inverse_depths[distances.argmin(axis=1)])


def _build_term(bundle: Bundle) -> MotionTerm:
    """Return the segments' cost of the lens, tempered by the scatter between clusters of their tracks."""
    clusters = []
    for structure, term in zip(bundle.structures, bundle.terms, strict=True):
        cells = np.floor(structure.tracks.points[0] / CLUSTER_SIDE) @ (1, 100)
        clusters.append((np.unique(cells)[:, None] == cells) @ term.gradients)
    gradients = np.vstack(clusters)
    hessian, gradient = np.sum([term.hessian for term in bundle.terms], axis=0), gradients.sum(axis=0)
    hessian[READOUT, READOUT] += MIN_TEMPERATURE / READOUT_STD**2
    gradient[READOUT] += MIN_TEMPERATURE * bundle.intrinsics[READOUT] / READOUT_STD**2
    covariance = np.linalg.inv(hessian + WEAK_PRECISION)
    dispersion = np.vdot(gradients, gradients @ covariance) / np.vdot(hessian, covariance)
    temperature = MIN_TEMPERATURE * max(1.0, dispersion)
    by_lens = hessian[:READOUT, READOUT] / hessian[READOUT, READOUT]  # The Schur complement of the readout time.
    return MotionTerm(
        bundle.intrinsics[:READOUT],
        (gradient[:READOUT] - by_lens * gradient[READOUT]) / temperature,
        (hessian[:READOUT, :READOUT] - np.outer(by_lens, hessian[READOUT, :READOUT])) / temperature,
    )
