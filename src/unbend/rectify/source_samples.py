"""Samples of the source, on which candidate windows are evaluated."""

from dataclasses import dataclass

import numpy as np

from unbend.camera import Camera, RadialLens, ValidRegion
from unbend.errors import UnbendError
from unbend.rectify.reprojection import Reprojection
from unbend.rectify.usable_angle import compute_usable_angle

# Samples per side: area fractions are then accurate to about 0.01.
SAMPLES_PER_SIDE = 56
# Outline points per side: the error between them is below 1e-4 of the image size.
OUTLINE_POINTS_PER_SIDE = 129
# Bisection steps that locate an outline point to 1e-6 of the image size.
BISECTION_COUNT = 20
# The step of finite differences, at unit focal length.
DIFFERENCE_STEP = 1e-4


def sample_cell_centres(count: int) -> np.ndarray:
    """Return (count², 2) uniform grid points in the square from -1 to 1."""
    steps = (np.arange(count) + 0.5) * 2 / count - 1
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)


def sample_square_outline(count: int) -> np.ndarray:
    """Return (4 * count, 2) points on the sides of the square from -1 to 1, corners included."""
    steps, ones = np.linspace(-1, 1, count), np.ones(count)
    return np.concatenate(
        [np.stack(side, axis=-1) for offset in (-ones, ones) for side in ((steps, offset), (offset, steps))]
    )


def compute_bounding_box(area: ValidRegion) -> tuple[np.ndarray, np.ndarray]:
    """Return the top-left and bottom-right corners, in pixels, of the bounding box of `area`."""
    low, high = np.array([area.left, area.top]), np.array([area.right, area.bottom])
    if (circle := area.circle) is None:
        return low, high
    centre = np.array([circle.cx, circle.cy])
    return np.maximum(low, centre - circle.radii_px), np.minimum(high, centre + circle.radii_px)


@dataclass(frozen=True, eq=False)
class SourceSamples:
    """Rays of the usable part of the source, which is `usable_fraction` of its valid region.

    `rays` is (3, n, 3): those of the uniformly spaced `pixels`, then offset by DIFFERENCE_STEP in x, and in y.
    `half_sides` are those of the valid region, at unit focal length.
    """

    rays: np.ndarray
    outline_rays: np.ndarray
    usable_fraction: float
    half_sides: np.ndarray
    pixels: np.ndarray


@dataclass(frozen=True, eq=False)
class ProjectedSamples:
    """Source samples on a plane. `stretch` is each point's maximum magnification, 1 on an unrotated view's axis."""

    reprojection: Reprojection
    points: np.ndarray
    stretch: np.ndarray
    outline: np.ndarray
    source_half_sides: np.ndarray
    pixels: np.ndarray


def sample_source(camera: Camera, area: ValidRegion) -> SourceSamples:
    centre, focal = np.array([camera.cx, camera.cy]), np.array([camera.fx, camera.fy])
    lens, max_angle = camera.lens, compute_usable_angle(camera.lens)
    max_radius = lens.compute_radius(np.array(max_angle)) if isinstance(lens, RadialLens) else None

    def is_usable(pixels: np.ndarray) -> np.ndarray:
        if max_radius is not None:  # Much faster than unprojecting.
            return (area.compute_signed_distance(pixels) >= 0) & (
                np.hypot(*((pixels - centre) / focal).T) <= max_radius
            )
        rays, valid = camera.unproject(pixels)
        return (area.compute_signed_distance(pixels) >= 0) & valid & (rays[..., 2] >= np.cos(max_angle))

    low, high = compute_bounding_box(area)
    box_centre, half_size = (low + high) / 2, (high - low) / 2
    grid = box_centre + half_size * sample_cell_centres(SAMPLES_PER_SIDE)
    pixels = grid[is_usable(grid)]
    if len(pixels) < SAMPLES_PER_SIDE:
        raise UnbendError(
            f"the camera's lens model is valid on {len(pixels) / len(grid):.1%} of the image; "
            f"expected at least {1 / SAMPLES_PER_SIDE:.1%}"
        )

    # The usable part is convex, so each segment from its centroid to the box crosses its outline once.
    centroid = pixels.mean(axis=0)
    directions = box_centre + half_size * sample_square_outline(OUTLINE_POINTS_PER_SIDE) - centroid
    inside_fraction = np.zeros((len(directions), 1))
    for step in 0.5 ** np.arange(1, BISECTION_COUNT + 1):
        inside_fraction += step * is_usable(centroid + (inside_fraction + step) * directions)[:, None]
    outline = centroid + (inside_fraction + 0.5**BISECTION_COUNT) * directions

    steps = DIFFERENCE_STEP * focal * np.array([[[0, 0]], [[1, 0]], [[0, 1]]])
    return SourceSamples(
        rays=camera.unproject(pixels + steps)[0],
        outline_rays=camera.unproject(outline)[0],
        usable_fraction=len(pixels) / int((area.compute_signed_distance(grid) >= 0).sum()),
        half_sides=half_size / focal,
        pixels=pixels,
    )


def project_samples(source_samples: SourceSamples, reprojection: Reprojection) -> ProjectedSamples:
    (points, right, below), is_projected = reprojection.project_rays(source_samples.rays)
    (a, c), (b, d) = ((right - points) / DIFFERENCE_STEP).T, ((below - points) / DIFFERENCE_STEP).T
    largest_singular_value = (np.hypot(a + d, b - c) + np.hypot(a - d, b + c)) / 2
    stretch = np.where(is_projected.all(axis=0), largest_singular_value, np.inf)
    return ProjectedSamples(
        reprojection,
        points,
        stretch,
        reprojection.project_rays(source_samples.outline_rays)[0],
        source_samples.half_sides,
        source_samples.pixels,
    )
