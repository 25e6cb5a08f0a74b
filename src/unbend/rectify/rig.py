"""Framing for a dual fisheye, which sees the whole sphere."""

from dataclasses import replace

from unbend.camera import Camera
from unbend.camera.sphere import build_sphere_camera
from unbend.errors import UnbendError
from unbend.rectify.options import Framing
from unbend.rectify.orientation import require_up


def resolve_rig_framing(framing: Framing) -> Framing:
    """Return the equirectangular view unless `framing` asks for part of the sphere; that is then aimed forward."""
    if framing.is_natural:
        raise UnbendError("a dual fisheye has no natural view; choose another projection")
    if framing.is_virtual:
        return framing
    is_full_size = not isinstance(framing.size, tuple) or framing.size[0] == 2 * framing.size[1]
    if framing.projection == "auto" and framing.fov_deg in (None, 360) and is_full_size:
        return replace(framing, projection="equirectangular", frame="auto")
    return replace(framing, yaw_deg=0.0)


def build_stitched_camera(camera: Camera, framing: Framing) -> Camera:
    """Return the equirectangular camera that has the dual fisheye's axes, and is as wide as its frame is long.

    A view of a sphere is always levelled by its `up`, so it has the rig's only if `framing` asks for that.
    """
    height = 2 * max(1, round(max(camera.width, camera.height) / 4))
    sphere = build_sphere_camera(2 * height, height)
    return replace(sphere, up=require_up(camera, framing)) if framing.needs_up else sphere
