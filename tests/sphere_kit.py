"""Images whose colours encode the direction of each pixel's ray."""

import numpy as np

from unbend.camera.sphere import build_sphere_camera


def render_directions(camera, to_world=None):
    """Return an 8-bit RGB image of each ray's world x, y and z. `to_world` maps camera axes to world axes."""
    rays = camera.unproject(np.mgrid[: camera.width, : camera.height].T)[0]
    return np.rint(127.5 + 127 * (rays if to_world is None else rays @ to_world.T)).astype(np.uint8)


def render_sphere(width=256):
    return render_directions(build_sphere_camera(width, width // 2))


def decode_angles_deg(pixels):
    """Return the (..., 2) yaw (right) and pitch (up) of the colours of `render_directions`."""
    x, y, z = np.moveaxis(pixels[..., :3] - 127.5, -1, 0)
    return np.degrees(np.stack([np.arctan2(x, z), np.arctan2(-y, np.hypot(x, z))], axis=-1))


def get_centre_angles_deg(pixels):
    height, width = pixels.shape[:2]
    return decode_angles_deg(pixels[height // 2 - 1 : height // 2 + 1, width // 2 - 1 : width // 2 + 1].mean((0, 1)))
