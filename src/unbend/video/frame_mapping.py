"""The pixel mapping and the framing of a clip, in the coordinates of its stored frames."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from unbend.camera import Camera, ValidRegion
from unbend.camera.dual_fisheye import is_rig
from unbend.errors import UnbendError
from unbend.media.clips.display import Display
from unbend.rectify import Framing, View, choose_view
from unbend.rectify.windows import Window
from unbend.remap import Interpolation, PixelMapping, SourceRegion
from unbend.video.rolling_shutter import RollingShutter


@dataclass(frozen=True, eq=False)
class FrameMapping(PixelMapping):
    """Adapts `view`, which maps upright images, to stored frames. The output has the orientation of `source`.

    `shutter` is the camera's rotation during one frame's readout, which the mapping then undoes.
    """

    view: View
    source: Display
    shutter: RollingShutter | None = None

    @property
    def output(self) -> Display:
        if self.view.sphere_crop:  # Players of spherical video ignore a display matrix.
            return Display(self.view.size)
        return self.source.resize_upright((self.view.width, self.view.height))

    @property
    def size(self) -> tuple[int, int]:
        return self.output.stored_size

    @property
    def source_size(self) -> tuple[int, int]:
        return self.source.stored_size

    @property
    def interpolation(self) -> Interpolation:
        return self.view.interpolation

    @property
    def source_wrapping(self) -> tuple[bool, bool] | None:
        wrapping = self.view.source_wrapping
        return (False, False) if wrapping and self.source.orientation > 4 else wrapping  # Transposed frames.

    @cached_property
    def source_region(self) -> SourceRegion:
        return self.view.source_region.transform(self.source.to_stored)

    def map_to_source(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, reprojection = self.output.to_upright(points), self.view.reprojection
        if self.shutter:
            rays = reprojection.projection.unproject(self.view.to_plane(points)) @ reprojection.rotation
            source_points = self.shutter.project_rays(rays, reprojection.camera, self.source)
            margin_px = (rays[..., 2] - reprojection.min_forward) * reprojection.camera.fx
        else:
            source_points, margin_px = self.view.map_to_source(points)
        return self.source.to_stored(source_points), margin_px

    def replace_pose(self, rotation: np.ndarray, shutter: RollingShutter | None) -> FrameMapping:
        """Return this mapping with the (3, 3) view `rotation` and `shutter`."""
        view = replace(self.view, reprojection=replace(self.view.reprojection, rotation=rotation))
        return replace(self, view=view, shutter=shutter)

    def to_rays(self, points: np.ndarray) -> np.ndarray:
        """Return (..., 3) unit rays in output axes for (..., 2) output `points`, which may lie outside the frame."""
        return self.view.reprojection.projection.unproject(self.view.to_plane(self.output.to_upright(points)))

    def to_points(self, rays: np.ndarray) -> np.ndarray:
        """Return (..., 2) output pixels for (..., 3) `rays`, with NaN where the projection is undefined."""
        # NumPy loops slowly over a short last axis, so this works on whole components.
        x, y, z = components = np.moveaxis(rays, -1, 0)
        unit_rays = np.moveaxis(np.divide(components, np.sqrt(x * x + y * y + z * z), order="C"), 0, -1)
        plane, is_valid = self.view.reprojection.projection.project(unit_rays)
        points = cv2.transform(plane.reshape(-1, 1, 2), self._plane_to_stored).reshape(plane.shape)
        points[~is_valid] = np.nan
        return points

    @cached_property
    def _plane_to_stored(self) -> np.ndarray:
        """The (2, 3) affine transform from the projection's plane to output pixels."""
        *axes, origin = self.output.to_stored(self.view.from_plane(np.eye(3, 2)))
        return np.column_stack([*(axes - origin), origin])


def choose_video_view(camera: Camera, area: ValidRegion, framing: Framing) -> View:
    """Return the view of `area` through `camera`. `auto` crops: a generated border is more visible in video."""
    return choose_view(camera, area, _resolve_auto_frame(framing))


def is_cropped(framing: Framing) -> bool:
    """Return whether `framing` requires every frame to fill the view."""
    return not _resolve_auto_frame(framing).allows_border


def has_border(view: View, framing: Framing) -> bool:
    """Return whether `view`, chosen with `framing`, may have output pixels without a source."""
    if is_rig(view.reprojection.camera):
        return False
    if framing.is_virtual and not view.blank_share and not (framing.level or framing.upright):
        return False
    return not (view.is_identity or is_cropped(framing))


def _resolve_auto_frame(framing: Framing) -> Framing:
    is_open = framing.frame == "auto" and framing.fov_deg is None and not framing.is_virtual
    return replace(framing, frame="crop") if is_open else framing


def round_to_even_size(view: View, framing: Framing) -> View:
    """Return `view` with its width and height rounded down to even numbers, as chroma subsampling requires.

    Raises UnbendError if `framing.size` specifies the odd size, or if a dimension would be 0.
    """
    width, height = view.width // 2 * 2, view.height // 2 * 2
    if (width, height) == (view.width, view.height):
        return view
    if isinstance(framing.size, tuple) or not width * height:
        raise UnbendError(f"a video's width and height must be even, not {view.width}x{view.height}")
    window = replace(view.window, half_width=view.window.half_width * width / view.width, aspect=width / height)
    return replace(view, window=window, width=width, height=height)


def replace_window(view: View, window: Window) -> View:
    """Return `view` with `window`, and the fraction of the source that it keeps."""
    plane_points, is_valid = view.reprojection.to_plane(view.reprojection.area.sample_grid(56))
    return replace(view, window=window, kept_share=float((window.contains(plane_points) & is_valid).mean()))
