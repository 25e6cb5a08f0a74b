"""Fit a lens model to samples of another, and measure the fit error."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from unbend.camera import Brown, Camera, KannalaBrandt, RadialLens, ValidRegion
from unbend.camera_files.records import ImportedCamera, NoFitError
from unbend.camera_files.sampling import (
    AZIMUTH_COUNT,
    Projector,
    Samples,
    compute_off_axis_angle,
    sample_camera,
    sample_projection,
    scale_to_radius,
)
from unbend.errors import UnbendError

# The largest acceptable fit error, as a fraction of the long side. At 3 px in 1,000 a bend becomes visible.
MAX_ERROR_FRACTION = 0.003
# Few lenses image rays beyond this off-axis angle, although their models extend into the image's corners.
MAX_IMAGED_ANGLE = np.radians(110)
# A fit uses about this many of the samples; its error is measured on all of them.
FIT_SAMPLE_COUNT = 1200
# Iterations of Lawson's reweighting, which brings a least-squares fit close to the minimax fit.
REWEIGHTING_ITERATIONS = 5
# A candidate replaces an earlier, more common model only if the ratio of their errors is below this.
SWITCH_ERROR_RATIO = 0.7


def fit_minimax(
    samples: Samples, model: Callable[[np.ndarray, np.ndarray], np.ndarray], initial_parameters: Sequence[float]
) -> np.ndarray:
    """Return the parameters that approximately minimise the maximum pixel error of `model(parameters, rays)`."""
    from scipy.optimize import least_squares

    indices = np.random.default_rng(0).choice(len(samples.rays), FIT_SAMPLE_COUNT, replace=False)
    indices = np.concatenate([indices, np.arange(len(samples.rays))[-AZIMUTH_COUNT:]])  # The boundary.
    rays, pixels = samples.rays[indices], samples.pixels[indices]
    parameters, weights = np.array(initial_parameters, float), np.ones((len(indices), 1))

    def compute_residuals(parameters: np.ndarray) -> np.ndarray:
        return np.nan_to_num(model(parameters, rays) - pixels, nan=1e9).clip(-1e9, 1e9)

    with np.errstate(all="ignore"):
        for _ in range(1 + REWEIGHTING_ITERATIONS):
            parameters = least_squares(
                lambda trial, scale: (compute_residuals(trial) * scale).ravel(),
                parameters,
                args=(np.sqrt(weights),),
                method="lm",
                x_scale="jac",
                ftol=1e-4,
                max_nfev=150,
            ).x
            weights *= np.linalg.norm(compute_residuals(parameters), axis=-1, keepdims=True) + 1e-9
            weights /= weights.mean()
    return parameters


def estimate_intrinsics(samples: Samples) -> list[float]:
    """Return initial [fx, fy, cx, cy] in px, from a linear fit to the rays nearest the axis."""
    paraxial_indices = np.argsort(-samples.rays[:, 2])[:AZIMUTH_COUNT]
    lines = [
        np.polyfit(samples.rays[paraxial_indices, axis], samples.pixels[paraxial_indices, axis], 1) for axis in (0, 1)
    ]
    return [lines[0][0], lines[1][0], lines[0][1], lines[1][1]]


def select_best_fit[Candidate](samples: Samples, fits: Iterable[tuple[Candidate, float]]) -> tuple[Candidate, float]:
    """Return the best (candidate, error in px) pair of `fits`. Raises `NoFitError` if its error is too large."""
    best: tuple[Candidate, float] | None = None
    for fit in fits:
        if best is None or fit[1] < SWITCH_ERROR_RATIO * best[1]:
            best = fit
        if best[1] <= 0.02:
            break
    limit_px = MAX_ERROR_FRACTION * max(samples.width, samples.height)
    if best is None or not best[1] <= limit_px:
        problem = f"has an error of {best[1]:.1f} px" if best and np.isfinite(best[1]) else "does not cover the image"
        raise NoFitError(f"the best-fitting model {problem}; the maximum error is {limit_px:.1f} px")
    return best


def fit_camera(samples: Samples, templates: Sequence[RadialLens]) -> tuple[Camera, float]:
    """Return the best-fitting camera with the model and term count of one of `templates`, and its error in px."""
    eligible = (template for template in templates if samples.max_angle < template.angle_limit)
    return select_best_fit(samples, (fit for template in eligible if (fit := _fit_model(samples, template))))


def _fit_model(samples: Samples, template: RadialLens) -> tuple[Camera, float] | None:
    def project(parameters: np.ndarray, rays: np.ndarray) -> np.ndarray:
        lens = replace(template, dist=tuple(parameters[4:]))
        return project_unclamped(lens, rays) * parameters[:2] + parameters[2:4]

    try:
        fx, fy, cx, cy, *dist = fit_minimax(samples, project, [*estimate_intrinsics(samples), *template.dist]).tolist()
        camera = Camera(samples.width, samples.height, fx, fy, cx, cy, replace(template, dist=tuple(dist)))
        return camera, samples.compute_error_px(lambda rays: camera.project(rays)[0])
    except UnbendError:  # The solver diverged to invalid camera parameters.
        return None


def project_unclamped(lens: RadialLens, rays: np.ndarray) -> np.ndarray:
    """Return (..., 2) plane points for (..., 3) `rays` without clamping, so they are smooth past the turning point."""
    return lens.project_polar(scale_to_radius(rays, np.ones(rays.shape[:-1])), compute_off_axis_angle(rays))


def fit_within_terms(camera: Camera, count: int) -> tuple[Camera, float]:
    """Return a camera in OpenCV's fisheye model or the first `count` terms of its standard one, and its error in px.

    Any other lens is fitted.
    """
    if type(camera.lens) is KannalaBrandt or (type(camera.lens) is Brown and not any(camera.lens.dist[count:])):
        return camera, 0.0
    fitted, error_px = fit_camera(sample_camera(camera), [Brown((0,) * count), KannalaBrandt((0,) * 4)])
    return replace(camera, fx=fitted.fx, fy=fitted.fy, cx=fitted.cx, cy=fitted.cy, lens=fitted.lens), error_px


def pad_terms(lens: RadialLens, counts: Sequence[int]) -> list[float]:
    """Return `lens.dist`, zero-padded or truncated to the first of `counts` that keeps every nonzero term."""
    count = next(count for count in counts if not any(lens.dist[count:]))
    return [*lens.dist, *[0.0] * count][:count]


def approximate_model(
    project: Projector, size: tuple[int, int], description: str, *, is_fully_valid: bool = False
) -> ImportedCamera:
    """Return a camera fitted to a model that unbend lacks.

    Args:
        project: The model, from unit rays to pixels.
        size: The image's (width, height) in px.
        description: The field or model, for notes and errors.
        is_fully_valid: Whether the image is known to be valid out to its corners.
    """
    templates = [Brown((0,) * 5), KannalaBrandt((0,) * 4), Brown((0,) * 8)]
    try:
        samples = sample_projection(project, ValidRegion.from_size(*size), *size, MAX_IMAGED_ANGLE)
        camera, error_px = fit_camera(samples, templates)
    except UnbendError as error:
        raise UnbendError(f"unbend cannot fit a model to {description}: {error}") from error
    is_truncated = samples.max_angle > 0.999 * MAX_IMAGED_ANGLE
    if is_truncated:  # The corners are probably dark, so fit them only if that adds little error elsewhere.
        with suppress(UnbendError):
            full_fit = fit_camera(
                sample_projection(project, ValidRegion.from_size(*size), *size, 0.99 * np.pi), templates
            )
            if is_fully_valid or full_fit[1] <= max(2 * error_px, MAX_ERROR_FRACTION / 5 * max(size)):
                (camera, error_px), is_truncated = full_fit, False
    note = f"{description} is read as {camera.radial_lens.model}, fit error at most {error_px:.2f} px"
    note += f" within {np.degrees(MAX_IMAGED_ANGLE):.0f}° of the axis" if is_truncated else ""
    return ImportedCamera(replace(camera, exif_orientation=1), (note,), error_px)
