"""The constraints that keep a rotated view inside the source. A crop is the fraction of the window's height removed."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from unbend.rectify import View
from unbend.rectify.source_samples import sample_square_outline
from unbend.rectify.windows import Window
from unbend.video.frame_mapping import FrameMapping, replace_window
from unbend.video.rolling_shutter import RollingShutter
from unbend.video.stabilization.solver import Constraints
from unbend.video.stabilization.trajectory import Trajectory

COARSE_OUTLINE, FINE_OUTLINE = (np.unique(sample_square_outline(count), axis=0) for count in (9, 33))
DIFFERENCE_STEP = 1e-4
CHUNK_FRAME_COUNT = 200  # Bounds the size of temporary arrays.
MAX_CROP = 0.75
BORDER_GRID = np.mgrid[-39:40:2, -39:40:2].reshape(2, -1).T / 40  # The centres of cells of the unit square.
BORDER_FRAME_COUNT = 100  # The border is measured in at most this many frames.


@dataclass(frozen=True, eq=False)
class CropModel:
    """The outline of the view of `mapping` in each source frame of `trajectory`.

    With `keeps_width`, a crop reduces the output's height in pixels. Otherwise it zooms in.
    """

    mapping: FrameMapping
    trajectory: Trajectory
    keeps_width: bool = False

    def crop_view(self, crop: float) -> View:
        """Return the view with at least `crop` applied. Its height stays even."""
        view = self.mapping.view
        if self.keeps_width:
            height = max(2, int(view.height * (1 - crop)) // 2 * 2)
            view, crop = replace(view, height=height), 1 - height / view.height
        return replace_window(view, self._crop_window(crop))

    def measure_border(self, rotations: np.ndarray) -> float:
        """Return the mean fraction of the uncropped view that has no source under the (N, 3, 3) view `rotations`."""
        frames = slice(0, None, -(-len(rotations) // BORDER_FRAME_COUNT))
        margins = self._compute_margins(frames, rotations[frames], 0.0, BORDER_GRID)
        return float((margins.reshape(-1, 2).min(axis=1) < 0).mean())

    def linearize_constraints(self, frames: slice, rotations: np.ndarray, crop: float) -> Constraints:
        """Return the constraints on rotation vectors, in output axes, that are applied after (N, 3, 3) `rotations`.

        They are exact for zero vectors and `crop`.
        """
        margins = self._compute_margins(frames, rotations, crop, COARSE_OUTLINE)
        rotated_margins = [
            self._compute_margins(frames, step @ rotations, crop, COARSE_OUTLINE)
            for step in Rotation.from_rotvec(DIFFERENCE_STEP * np.eye(3)).as_matrix()
        ]
        jacobians = (np.stack(rotated_margins, axis=-1) - margins[..., None]) / DIFFERENCE_STEP
        cropped_margins = self._compute_margins(frames, rotations, crop + DIFFERENCE_STEP, COARSE_OUTLINE)
        slopes = (cropped_margins - margins) / DIFFERENCE_STEP
        return Constraints(margins - slopes * crop, jacobians, slopes)

    def find_min_crop(self, rotations: np.ndarray) -> float:
        """Return the smallest crop, up to MAX_CROP, that every frame fills under its (N, 3, 3) view `rotations`."""
        crop = 0.0
        for start in range(0, len(rotations), CHUNK_FRAME_COUNT):
            frames = slice(start, start + CHUNK_FRAME_COUNT)
            # A margin grows by less than 1 per unit of crop, so these steps approach the solution from below.
            while crop < MAX_CROP:
                margin = self._compute_margins(frames, rotations[frames], crop, FINE_OUTLINE).min()
                if margin > -DIFFERENCE_STEP:
                    break
                crop -= 1.5 * margin
        return min(float(crop), MAX_CROP)

    def _crop_window(self, crop: float) -> Window:
        window = self.mapping.view.window
        if self.keeps_width:
            return replace(window, aspect=window.aspect / (1 - crop))
        return replace(window, half_width=window.half_width * (1 - crop))

    def _compute_margins(self, frames: slice, rotations: np.ndarray, crop: float, outline: np.ndarray) -> np.ndarray:
        """Return the (N, 2 P) horizontal and vertical margins of (P, 2) `outline`, over the source's long side."""
        view, trajectory = self.mapping.view, self.trajectory
        reprojection, window = view.reprojection, self._crop_window(crop)
        camera, area = reprojection.camera, reprojection.area
        rays = reprojection.projection.unproject(window.from_unit_square(outline)) @ rotations
        shutter = RollingShutter(
            trajectory.readout_s, trajectory.velocities[frames, None], trajectory.accelerations[frames, None]
        )
        pixels = shutter.project_rays(rays, camera, self.mapping.source)
        # One margin per axis, because their minimum is not differentiable at a corner.
        margins_px = np.minimum(pixels - (area.left, area.top), (area.right, area.bottom) - pixels)
        radial_margin_px = (rays[..., 2] - reprojection.min_forward) * camera.fx
        if area.circle:
            radial_margin_px = np.minimum(radial_margin_px, area.circle.compute_signed_distance(pixels))
        return np.minimum(margins_px, radial_margin_px[..., None]).reshape(len(rays), -1) / max(view.source_size)


def build_angle_constraints(
    base_rotations: np.ndarray, max_angle: float, frames: slice, rotations: np.ndarray, _crop: float
) -> Constraints:
    """Return constraints that keep `rotations` within `max_angle` radians of `base_rotations[frames]` on each axis."""
    corrections = Rotation.from_matrix(rotations @ base_rotations[frames].swapaxes(1, 2)).as_rotvec()
    normals = np.concatenate([np.eye(3), -np.eye(3)])
    margins = max_angle + corrections @ normals.T
    return Constraints(margins, np.broadcast_to(normals, (*margins.shape, 3)), np.zeros_like(margins))
