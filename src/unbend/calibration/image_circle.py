"""Detect a fisheye's image circle: round or elliptical, sharp or soft, on a dark or a uniform light surround."""

from dataclasses import replace

import cv2
import numpy as np

from unbend.camera import ImageCircle, ValidRegion
from unbend.camera.camera import rescale_coordinate
from unbend.runtime.resize import downscale_image

SEARCH_SIDE_PX = 400
RAY_COUNT = 180
# Flare and raised blacks leave a dark surround well above 0.
MAX_SURROUND_LEVEL, MAX_SURROUND_NOISE = 64, 0.7
# A light surround is synthetic, so it is uniform to within JPEG's error. Differences from it are amplified.
UNIFORM_TOLERANCE, UNIFORM_GAIN = 6, 4
# Boundary points lie within these fractions of the radius: for a sharp boundary, and for one that fades out.
SHARP_TOLERANCE, SOFT_TOLERANCE = 0.012, 0.02
MAX_ASPECT, MIN_LOG_ASPECT = 2.2, 0.11
# An ellipse has one more parameter than a circle, so it needs this multiple of the circle's inlier count,
# and more of its outline.
MIN_ELLIPSE_INLIER_RATIO = 1.3
MIN_CIRCLE_SUPPORT, MIN_ELLIPSE_SUPPORT = 0.35, 0.65


def find_image_circle(rgb: np.ndarray) -> ImageCircle | None:
    """Return the image circle of an (H, W, 3) 8-bit image in its pixels, or None if it shows none."""
    if min(rgb.shape[:2]) < max(48, max(rgb.shape[:2]) / 4):
        return None
    stride = max(1, max(rgb.shape) // (3 * SEARCH_SIDE_PX))
    corners = np.array([rgb[:: stride * row, :: stride * column][:8, :8] for row in (1, -1) for column in (1, -1)])
    is_dark = np.sort(np.median(corners, axis=(1, 2, 3)))[2] <= MAX_SURROUND_LEVEL
    color = np.median(corners, axis=(0, 1, 2))
    if not is_dark and np.sort(np.abs(corners - color).mean(axis=(1, 2, 3)))[2] > UNIFORM_TOLERANCE / 2:
        return None
    downscaled = downscale_image(rgb, SEARCH_SIDE_PX)
    if not is_dark:
        downscaled = np.minimum(UNIFORM_GAIN * np.abs(downscaled - color), 255).astype(np.uint8)
    intensity = cv2.GaussianBlur(downscaled.mean(axis=2, dtype=np.float32), (0, 0), 1.2)
    points, levels = _sample_rays(intensity)
    for find_points, tolerance, max_fade in ((_find_steps, SHARP_TOLERANCE, 0.08), (_find_fades, SOFT_TOLERANCE, 0.12)):
        circle = _fit_boundary(find_points(points, levels), intensity.shape, tolerance)
        if circle and _is_blank_outside(downscaled.max(axis=2), circle):
            scale_x, scale_y = rgb.shape[1] / intensity.shape[1], rgb.shape[0] / intensity.shape[0]
            cx, cy = rescale_coordinate(circle.cx, scale_x), rescale_coordinate(circle.cy, scale_y)
            # A light surround does not dim the scene, so only the blur of the search is inset.
            radius_px = _find_fade_start_radius(intensity, circle, max_fade) if is_dark else circle.radius_px - 4
            return ImageCircle(cx, cy, radius_px * scale_x, circle.aspect)
    return None


def _sample_polar(intensity: np.ndarray, circle: ImageCircle, radii_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (RAY_COUNT, N, 2) points on rays from the centre of `circle`, and their levels; NaN outside the image."""
    directions = replace(circle, cx=0, cy=0, radius_px=1).sample_outline(RAY_COUNT + 1)[:-1, None]
    points = (directions * radii_px[:, None] + (circle.cx, circle.cy)).astype(np.float32)
    is_inside = ValidRegion.from_size(intensity.shape[1], intensity.shape[0]).compute_signed_distance(points) > 0
    levels = cv2.remap(intensity, points[..., 0], points[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return points, np.where(is_inside, levels, np.nan)


def _sample_rays(intensity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    height, width = intensity.shape
    radii_px = np.arange(0.3 * min(height, width), np.hypot(height, width) / 2)
    return _sample_polar(intensity, ImageCircle((width - 1) / 2, (height - 1) / 2, 1), radii_px)


def _find_steps(points: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return, for each ray, the steepest drop to a dark level that persists to the frame's edge."""
    # Each sample is clamped, so that a caption on the surround does not end the dark run.
    excess = np.nan_to_num(np.clip(levels - MAX_SURROUND_LEVEL, 0, 20))
    stays_dark = np.cumsum(excess[:, ::-1], axis=1)[:, ::-1] < 160
    logs = np.log(levels + 10)
    log_drop = (
        np.nan_to_num(logs[:, :-4] - logs[:, 4:]) * stays_dark[:, 4:] * (levels[:, 4:] < 1.5 * MAX_SURROUND_LEVEL)
    )
    return points[np.arange(RAY_COUNT), log_drop.argmax(axis=1) + 2][log_drop.max(axis=1) > 0.12].astype(float)


def _find_fades(points: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return each ray's last point above the surround's level. In a dark scene the steepest drop is elsewhere."""
    end_indices = np.isfinite(levels).sum(axis=1) - 1
    corner_levels = levels[np.arange(RAY_COUNT), end_indices][end_indices >= np.quantile(end_indices, 0.8)]
    surround = np.median(corner_levels)
    noise = np.median(np.abs(corner_levels - surround))
    if not noise <= MAX_SURROUND_NOISE:  # A vignette darkens the corners, but leaves the scene in them.
        return np.zeros((0, 2))
    is_above_surround = levels > surround + 1.5 + 4 * noise
    last_indices = is_above_surround.shape[1] - 1 - is_above_surround[:, ::-1].argmax(axis=1)
    return points[np.arange(RAY_COUNT), last_indices][
        is_above_surround.any(axis=1) & (last_indices < end_indices - 2)
    ].astype(float)


def _fit_boundary(points: np.ndarray, shape: tuple[int, ...], tolerance: float) -> ImageCircle | None:
    """Return the near-central circle, or else ellipse, with the most inlier `points`, if it has enough support."""
    if len(points) < 8:
        return None
    circle, is_inlier = _run_ransac(points, shape, tolerance, is_elliptical=False)
    ellipse, is_on_ellipse = _run_ransac(points, shape, tolerance, is_elliptical=True)
    # Arcs in the corners alone do not determine an aspect.
    is_better = is_on_ellipse.sum() > max(MIN_ELLIPSE_INLIER_RATIO * is_inlier.sum(), 0.4 * RAY_COUNT)
    if circle and not _is_supported(circle, points[is_inlier], shape, MIN_CIRCLE_SUPPORT):
        circle = None
    if not (ellipse and is_better and _is_supported(ellipse, points[is_on_ellipse], shape, MIN_ELLIPSE_SUPPORT)):
        return circle
    return ellipse if circle is None or is_anamorphic(ellipse) else circle


def is_anamorphic(circle: ImageCircle) -> bool:
    """Return whether `circle` is too elliptical to be a round one that a lens hood or housing occludes."""
    return bool(abs(np.log(circle.aspect)) > MIN_LOG_ASPECT)


def _is_supported(circle: ImageCircle, inliers: np.ndarray, shape: tuple[int, ...], min_fraction: float) -> bool:
    """Return whether `inliers` cover `min_fraction` of the outline in the frame, in three quadrants or more."""
    levels = _sample_polar(np.zeros(shape, np.float32), circle, np.array([circle.radius_px + 3]))[1]
    quadrant_counts = np.bincount((inliers > (circle.cx, circle.cy)) @ [1, 2], minlength=4)
    return bool(len(inliers) >= min_fraction * np.isfinite(levels).sum() and (quadrant_counts >= 2).sum() >= 3)


def _run_ransac(
    points: np.ndarray, shape: tuple[int, ...], tolerance: float, *, is_elliptical: bool
) -> tuple[ImageCircle | None, np.ndarray]:
    """Fit x² + y² = 2ax + 2by + c + ey² about the frame's centre, with e = 0 for a circle. Also return the inliers."""
    frame_centre = (np.array(shape[::-1]) - 1) / 2
    x, y = (points - frame_centre).T
    terms, squares = np.column_stack([2 * x, 2 * y, np.ones(len(x)), y * y][: 3 + is_elliptical]), x * x + y * y
    samples = np.random.default_rng(0).integers(len(points), size=(300, terms.shape[1]))
    fits = np.linalg.solve(terms[samples] + 1e-6 * np.eye(terms.shape[1]), squares[samples][..., None])[..., 0]
    is_inlier = np.zeros(len(points), bool)
    for is_last in (False, False, False, True):
        y_weights = np.clip(1 - fits[:, 3], 0.01, 100) if is_elliptical else np.ones(len(fits))
        cx, cy, aspects = fits[:, 0], fits[:, 1] / y_weights, y_weights**-0.5
        radii = np.sqrt(np.abs(fits[:, 2] + cx**2 + y_weights * cy**2))
        if is_last:
            break
        minor_radii = radii * np.minimum(aspects, 1)
        # A complete circle may be well off centre. Corner arcs must be nearly symmetric, or any dark corners would
        # match.
        max_offsets = np.where(minor_radii < 0.55 * min(shape), 0.2, 0.1) * radii
        is_plausible = (np.hypot(cx, cy) < max_offsets) & (minor_radii > 0.36 * min(shape))
        is_plausible &= np.abs(np.log(aspects)) < np.log(MAX_ASPECT)
        is_near = (np.abs(fits @ terms.T - squares) < 2 * tolerance * radii[:, None] ** 2) & is_plausible[:, None]
        is_inlier = is_near[is_near.sum(axis=1).argmax()]
        if is_inlier.sum() < 8:
            return None, is_inlier
        fits = np.linalg.lstsq(terms[is_inlier], squares[is_inlier], rcond=None)[0][None]
    return ImageCircle(
        float(cx[0] + frame_centre[0]), float(cy[0] + frame_centre[1]), float(radii[0]), float(aspects[0])
    ), is_inlier


def _is_blank_outside(max_channel: np.ndarray, circle: ImageCircle) -> bool:
    """Return whether every channel is dark in each corner outside `circle`."""
    x, y = np.meshgrid(np.arange(max_channel.shape[1]), np.arange(max_channel.shape[0]))
    radius = np.hypot(x - circle.cx, (y - circle.cy) / circle.aspect) / circle.radius_px
    is_outside = radius > 1.035
    corner = 2 * (y[is_outside] > circle.cy).astype(int) + (x[is_outside] > circle.cx)
    outside = max_channel[is_outside]
    levels = [float(np.median(outside[corner == index])) for index in range(4) if (corner == index).sum() > 10]
    if not levels or max(levels) > 1.25 * MAX_SURROUND_LEVEL:
        return False
    return bool(
        np.quantile(outside, 0.85) < 1.25 * MAX_SURROUND_LEVEL
        and max_channel[radius < 0.95].mean() > 1.4 * np.median(levels) + 4
    )


def _find_fade_start_radius(intensity: np.ndarray, circle: ImageCircle, max_fade: float) -> float:
    """Return the radius at which the fade starts, at most `max_fade` of it inside, so that no dark fringe is kept."""
    radii_px = circle.radius_px * np.linspace(1 - max_fade, 1, 33)
    levels = _sample_polar(intensity, circle, radii_px)[1]
    levels = levels[np.isfinite(levels).all(axis=1)]
    profile = np.median((levels + 5) / (levels[:, :1] + 5), axis=0) if len(levels) else np.ones(len(radii_px))
    return float(radii_px[profile >= 0.85 * profile.max()][-1] - 1)
