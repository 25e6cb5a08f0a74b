"""The pinhole camera of a rectilinear output."""

import numpy as np

from unbend.camera import Brown, Camera
from unbend.rectify.projections import Rectilinear
from unbend.rectify.view import View


def compute_output_camera(camera: Camera, view: View) -> Camera | None:
    """Return the camera of the output of `view`, or None if no pinhole describes it.

    Args:
        camera: The source's camera. That of `view` differs from it for a partial correction and for a copy.
        view: The output's view.

    Returns:
        A camera whose `rotation` maps rays from the axes of `camera` to its own.
    """
    reprojection, rendered = view.reprojection, view.reprojection.camera
    is_fully_corrected = camera.is_straight or rendered.lens == camera.lens
    if camera.reason or not (is_fully_corrected and isinstance(reprojection.projection, Rectilinear)):
        return None
    if view.is_identity:
        centre, focal = np.array([camera.cx, camera.cy]), np.array([rendered.fx, rendered.fy])
    else:
        centre = view.from_plane(np.zeros(2))
        focal = view.from_plane(np.ones(2)) - centre
    # An unrotated view of a straight lens takes nearly square pixels as square, so the output keeps their shape.
    scale = np.array([camera.fx / rendered.fx, camera.fy / rendered.fy])
    rotation = reprojection.rotation
    (fx, fy), (cx, cy) = (focal * scale).tolist(), centre.tolist()
    return Camera(
        *view.size,
        fx,
        fy,
        cx,
        cy,
        Brown(),
        up=camera.up and tuple((rotation @ camera.up).tolist()),
        exif_orientation=camera.exif_orientation if view.is_identity else None,
        rotation=tuple(map(tuple, rotation.tolist())),
    )
