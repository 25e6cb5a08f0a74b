"""Temporally stable border fill, sampled from a canvas that is registered to the scene.

The canvas is resampled only when the view approaches its edge, so that accumulated pixels do not blur over time.
A frame's pixels are copied to it only when they leave the view.
"""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from unbend.camera import ValidRegion
from unbend.camera.camera import rescale_coordinate
from unbend.filling import Filling
from unbend.media.planes import Layout, Planes
from unbend.remap.mesh import Mesh, compute_node_points
from unbend.video.canvas import Canvas, compute_cell_means
from unbend.video.canvas_fill import fill_canvas
from unbend.video.frame_mapping import FrameMapping
from unbend.video.seam import update_seam_offsets
from unbend.video.tracking import Tracker
from unbend.video.warp import FrameWarp

# Fill resolutions. A shot's first border may be visible for minutes; later fills are in motion and must be fast.
INITIAL_FILL_PIXELS, INCREMENTAL_FILL_PIXELS, REFRESH_FILL_PIXELS = 1_000_000, 160_000, 400_000
EDGE_MARGIN_PX = 1.5  # The source's outermost pixels are often dark, so they are not copied to the canvas.
# Exposure is compared in the middle half of a band inside the source's boundary. This is a fraction of its long side.
BAND_WIDTH_FRACTION = 0.06
# In 8-bit levels: the smallest exposure change that is compensated, and the total at which the canvas is reset.
MIN_EXPOSURE_SHIFT, MAX_TOTAL_EXPOSURE_SHIFT = 1.5, 40
# The accumulated parallax, as a fraction of the long side, at which the border is filled anew.
MAX_PARALLAX, FADE_FRAME_COUNT = 0.015, 12


class Border:
    """Fills the border of one stream's frames, which must be passed in order."""

    def __init__(self, mapping: FrameMapping, layout: Layout, step: int, filling: Filling) -> None:
        self._mapping, self._layout = mapping, layout
        self._tracker = Tracker(mapping.to_rays, layout.bits)
        self._canvas = Canvas(layout, step)
        self._fill_canvas = partial(
            fill_canvas,
            filling=filling,
            mapping=mapping,
            canvas_size=self._canvas.layout.size,
            margin_px=self._canvas.margin_px,
        )
        self._nodes = compute_node_points(layout.size, step)
        self._rays = mapping.to_rays(self._nodes)
        self._canvas_rays = mapping.to_rays(self._canvas.nodes - self._canvas.margin_px)
        self._band_px = BAND_WIDTH_FRACTION * max(mapping.source.upright_size)
        self._distance_px = np.empty(0)
        self._previous_planes: Planes = []

    def fill(self, planes: Planes, distance_px: np.ndarray) -> None:
        """Fill `planes` in place where the (rows, columns) signed `distance_px` of the mesh nodes is negative.

        `planes` must already replicate the source's edge there, and must not change until the next call returns.
        """
        motion = self._tracker.track_frame(planes[0], distance_px[1:-1, 1:-1] >= 0)
        has_moved, self._distance_px = motion.kind == "moved" or distance_px is not self._distance_px, distance_px
        if motion.kind == "cut":
            self._reset_canvas(planes)
        elif has_moved:
            self._apply_motion(planes, motion.homography)
            self._follow_parallax(planes, motion.parallax)
        else:
            self._update_exposure(planes)
        self._canvas.advance_fade()
        self._canvas_to_frame_warp.draw(self._canvas.planes, planes, self._seam_offsets)
        self._previous_planes = planes

    def _reset_canvas(self, planes: Planes) -> None:
        self._set_homography(np.eye(3))
        canvas, frame_mesh = self._canvas, self._frame_to_canvas_mesh
        warp = FrameWarp(frame_mesh, self._layout, canvas.layout)
        canvas.is_real = frame_mesh.distance_px[1:-1, 1:-1] >= 0
        canvas.regenerate(
            warp.draw(planes, canvas.layout.create_black_planes()), INITIAL_FILL_PIXELS, self._fill_canvas
        )
        warp.draw(planes, canvas.planes)
        self._seam_offsets = np.zeros((*self._distance_px.shape, len(planes)), np.float32)
        self._parallax, self._frames_since_refresh = 0.0, 0
        self._reference_cells, self._total_shift = self._compute_frame_cells(planes), 0.0

    def _apply_motion(self, planes: Planes, homography: np.ndarray) -> None:
        canvas, previous_mesh = self._canvas, self._frame_to_canvas_mesh
        previous_points = self._mapping.to_points(self._rays @ homography.T)
        previous_positions = Mesh.from_nodes(canvas.step, previous_points, self._distance_px).positions[1:-1, 1:-1]
        self._set_homography(self._to_canvas @ homography)
        if self._needs_recentring():
            self._copy_to_canvas(self._previous_planes, previous_mesh, canvas.planes)
            self._recentre_canvas()
        else:
            self._copy_to_canvas(self._previous_planes, self._select_leaving_cells(previous_mesh), canvas.planes)
        frame_cells = self._compute_frame_cells(planes)
        previous_cells = rescale_coordinate(previous_positions, 1 / canvas.step)
        self._match_exposure(frame_cells, np.atleast_3d(_sample_bilinear(self._reference_cells, previous_cells)))
        canvas_cells = self._sample_at_frame_cells(canvas.compute_cell_means())
        is_generated = self._sample_at_frame_cells(canvas.is_real.astype(np.float32))[..., 0] < 0.5
        offsets = np.atleast_3d(_sample_bilinear(self._seam_offsets, previous_cells + 1))
        speed = np.hypot(*(previous_positions - self._nodes[1:-1, 1:-1]).T).T / canvas.step
        is_scene = self._distance_px[1:-1, 1:-1] >= 0
        offsets = update_seam_offsets(offsets, frame_cells, canvas_cells, is_scene, is_generated, speed)
        self._seam_offsets = np.pad(offsets, ((1, 1), (1, 1), (0, 0)), "edge")
        canvas.is_real |= self._frame_to_canvas_mesh.distance_px[1:-1, 1:-1] >= 0
        self._reference_cells, self._total_shift = frame_cells, 0.0

    def _select_leaving_cells(self, previous_mesh: Mesh) -> Mesh:
        """Return the frame-to-canvas `previous_mesh`, invalid in the cells that the current frame shows whole."""
        is_outside = self._frame_to_canvas_mesh.distance_px < 0
        is_leaving = cv2.dilate(is_outside.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        return replace(previous_mesh, distance_px=np.where(is_leaving, previous_mesh.distance_px, -self._canvas.step))

    def _copy_to_canvas(self, planes: Planes, mesh: Mesh, canvas_planes: Planes) -> Planes:
        return FrameWarp(mesh, self._layout, self._canvas.layout).draw(planes, canvas_planes)

    def _follow_parallax(self, planes: Planes, parallax: float) -> None:
        """Fade to a new fill once near objects have moved away from their continuation in the border."""
        self._parallax, self._frames_since_refresh = self._parallax + parallax, self._frames_since_refresh + 1
        if self._parallax > MAX_PARALLAX and self._frames_since_refresh >= FADE_FRAME_COUNT:
            canvas, frame_mesh = self._canvas, self._frame_to_canvas_mesh
            canvas.is_real = frame_mesh.distance_px[1:-1, 1:-1] >= 0
            frame = self._copy_to_canvas(planes, frame_mesh, canvas.layout.create_black_planes())
            canvas.start_fade(frame, REFRESH_FILL_PIXELS, self._fill_canvas, FADE_FRAME_COUNT)
            self._parallax, self._frames_since_refresh = 0.0, 0

    def _update_exposure(self, planes: Planes) -> None:
        """Update the border of a static camera, which changes only with exposure."""
        shifts = self._match_exposure(self._compute_frame_cells(planes), self._reference_cells)
        self._reference_cells += shifts
        self._total_shift += shifts[0]
        if abs(self._total_shift) > MAX_TOTAL_EXPOSURE_SHIFT * 2 ** (self._layout.bits - 8):
            self._reset_canvas(planes)

    def _compute_frame_cells(self, planes: Planes) -> np.ndarray:
        return compute_cell_means(planes, self._distance_px[1:-1, 1:-1].shape)

    def _sample_at_frame_cells(self, canvas_cells: np.ndarray) -> np.ndarray:
        positions = rescale_coordinate(self._canvas_positions[1:-1, 1:-1], 1 / self._canvas.step)
        return np.atleast_3d(_sample_bilinear(canvas_cells, positions))

    def _match_exposure(self, frame_cells: np.ndarray, reference_cells: np.ndarray) -> np.ndarray:
        """Offset each canvas plane from the level of `reference_cells` to the frame's, and return the offsets."""
        is_compared = np.abs(self._distance_px[1:-1, 1:-1] - self._band_px / 2) < self._band_px / 4
        differences = (frame_cells - reference_cells)[is_compared]
        shifts = np.median(differences, axis=0) if is_compared.any() else np.zeros(frame_cells.shape[2])
        shifts = np.rint(shifts) * (np.abs(shifts) >= MIN_EXPOSURE_SHIFT * 2 ** (self._layout.bits - 8))
        for plane, shift in zip(self._canvas.planes, shifts, strict=True):
            if shift:
                cv2.add(plane, float(shift), plane)
        return shifts

    def _set_homography(self, to_canvas: np.ndarray) -> None:
        """Set the homography from frame rays to canvas rays, and rebuild the meshes in both directions."""
        canvas, step = self._canvas, self._canvas.step
        self._to_canvas = to_canvas
        self._canvas_positions = self._mapping.to_points(self._rays @ to_canvas.T) + canvas.margin_px
        # The epsilon overlaps the frame and its border, so that no pixel is left unwritten.
        self._canvas_to_frame_warp = FrameWarp(
            Mesh.from_nodes(step, self._canvas_positions, -self._distance_px - 1e-3), canvas.layout, self._layout
        )
        source_points = self._mapping.to_points(self._canvas_rays @ np.linalg.inv(to_canvas).T)
        frame_mesh = Mesh.from_nodes(step, source_points, _compute_edge_distance_px(source_points, self._layout))
        node_positions = rescale_coordinate(frame_mesh.positions, 1 / step) + 1
        distance_px = _sample_bilinear(self._distance_px, node_positions) - EDGE_MARGIN_PX
        distance_px = np.where(frame_mesh.distance_px < 0, np.minimum(frame_mesh.distance_px, distance_px), distance_px)
        self._frame_to_canvas_mesh = Mesh(step, frame_mesh.positions, distance_px)

    def _needs_recentring(self) -> bool:
        """Return whether the border extends beyond the canvas, or the view has zoomed in enough to blur it."""
        canvas, positions = self._canvas, self._canvas_positions[self._distance_px < 0]
        drift_px = np.abs(positions - canvas.margin_px - self._nodes[self._distance_px < 0])
        return not (
            (_compute_edge_distance_px(positions, canvas.layout) > -canvas.step).all()
            and (drift_px < 3 * canvas.margin_px).all()
        )

    def _recentre_canvas(self) -> None:
        """Recentre, and regenerate off-screen cells from real pixels only: repeated outpainting loses detail."""
        canvas, step = self._canvas, self._canvas.step
        source_points = self._mapping.to_points(self._canvas_rays @ self._to_canvas.T) + canvas.margin_px
        mesh = Mesh.from_nodes(step, source_points, np.ones(source_points.shape[:2]))
        positions = mesh.positions[1:-1, 1:-1]
        was_real = _sample_bilinear(canvas.is_real.astype(np.float32), rescale_coordinate(positions, 1 / step))
        canvas.is_real = (was_real > 0.5) & (_compute_edge_distance_px(positions, canvas.layout) >= 0)
        frame_distance_px = _compute_edge_distance_px(canvas.nodes[1:-1, 1:-1] - canvas.margin_px, self._layout)
        visibility = 1 + frame_distance_px / (canvas.margin_px / 2)
        weights = np.maximum(visibility, canvas.is_real).clip(0, 1).astype(np.float32)
        canvas.move(FrameWarp(mesh, canvas.layout, canvas.layout), weights, INCREMENTAL_FILL_PIXELS, self._fill_canvas)
        self._set_homography(np.eye(3))


def _compute_edge_distance_px(points: np.ndarray, layout: Layout) -> np.ndarray:
    return ValidRegion.from_size(*layout.size).compute_signed_distance(points)


def _sample_bilinear(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return cv2.remap(values, positions.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
