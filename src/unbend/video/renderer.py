"""Render output planes from a frame's planes: the warp, then the optional border fill."""

from dataclasses import replace
from typing import TYPE_CHECKING

import cv2
import numpy as np

from unbend.camera.dual_fisheye import is_rig
from unbend.filling import Filling
from unbend.media.planes import Layout, Planes
from unbend.remap.mesh import Mesh
from unbend.video.frame_mapping import FrameMapping
from unbend.video.rolling_shutter import RollingShutter
from unbend.video.warp import FrameWarp, SphereFrameWarp

if TYPE_CHECKING:
    from unbend.video.stitch_renderer import StitchRenderer

OVERDRAW_PX = 48  # Exceeds a crop's error between the rotations that it was tested against.
OVERDRAW_CELLS = 2  # Of the mesh, for a fill. It exceeds the tracker's window radius.


def create_renderer(
    mapping: FrameMapping, source: Layout, output: Layout, filling: Filling | None, *, has_border: bool
) -> Renderer | StitchRenderer:
    """Return the renderer for the camera of `mapping`. The parameters are those of `Renderer`."""
    if not is_rig(mapping.view.reprojection.camera):
        return Renderer(mapping, source, output, filling, has_border=has_border)
    from unbend.video.stitch_renderer import StitchRenderer  # Lazy import: only a stitch loads its kernel.

    return StitchRenderer(mapping, source, output)


class Renderer:
    """Warps frames through `mapping` from the `source` to the `output` layout.

    With `has_border`, the border is filled by `filling`, or is black if that is None. Only the fill depends on earlier
    frames.
    """

    _warp: FrameWarp | SphereFrameWarp | None

    def __init__(
        self, mapping: FrameMapping, source: Layout, output: Layout, filling: Filling | None, *, has_border: bool
    ) -> None:
        self._source, self._output, self._has_black_border = source, output, has_border and not filling
        self._set_mapping(mapping)
        self._border = None
        if has_border and filling:
            from unbend.video.border import Border  # Lazy import: only a fill loads its kernels.

            self._border = Border(mapping, output, self._mesh.step, filling)

    def render(
        self, planes: Planes, rotation: np.ndarray | None = None, shutter: RollingShutter | None = None
    ) -> Planes:
        """Return the output planes for source `planes`. A (3, 3) `rotation` and its `shutter` apply from now on."""
        mapping = self._mapping
        if rotation is not None and (
            shutter is not mapping.shutter or not np.array_equal(rotation, mapping.view.reprojection.rotation)
        ):
            self._set_mapping(mapping.replace_pose(rotation, shutter))
        self._warp = self._warp or self._build_warp(is_fixed=rotation is None)
        output_planes = self._warp.draw(planes, self._output.create_black_planes())
        if self._border:
            self._border.fill(output_planes, self._mesh.distance_px)
        return output_planes

    def _set_mapping(self, mapping: FrameMapping) -> None:
        self._mapping, self._mesh = mapping, Mesh.from_mapping(mapping)
        self._warp = None

    def _build_warp(self, *, is_fixed: bool) -> FrameWarp | SphereFrameWarp:
        mapping = self._mapping
        if mapping.source_wrapping:
            return SphereFrameWarp(mapping, self._source, self._output)
        mesh = self._mesh
        if self._border:  # The source's edge is replicated outwards, so that no filter samples black pixels next to it.
            is_drawn = cv2.dilate((mesh.distance_px >= 0).view(np.uint8), np.ones((2 * OVERDRAW_CELLS + 1,) * 2))
            mesh = replace(mesh, distance_px=is_drawn - np.float32(0.5))
        elif not self._has_black_border:
            mesh = replace(mesh, distance_px=mesh.distance_px + OVERDRAW_PX)
        return FrameWarp(
            mesh, self._source, self._output, mapping.source_region, mapping.interpolation, is_fixed=is_fixed
        )
