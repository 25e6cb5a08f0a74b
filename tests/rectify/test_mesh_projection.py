"""A view uses only `project` and `unproject` of its projection."""

import numpy as np
from rectify.cameras import make_fisheye, make_pixel_grid

from unbend.rectify import View, warp
from unbend.rectify.projections import Projection, Stereographic
from unbend.rectify.reprojection import Reprojection
from unbend.rectify.windows import Window


class PiecewiseProjection(Projection):
    """Stereographic, followed by a piecewise linear warp of each axis."""

    name = "piecewise"
    KNOTS, WARPED_KNOTS = (-9, -0.3, 0.2, 9), (-9, -0.4, 0.3, 9)

    def project(self, rays):
        points, is_shown = Stereographic().project(rays)
        return np.interp(points, self.KNOTS, self.WARPED_KNOTS), is_shown

    def unproject(self, points):
        return Stereographic().unproject(np.interp(points, self.WARPED_KNOTS, self.KNOTS))


def test_view_warps_and_maps_points_through_a_mesh():
    camera = make_fisheye(120)
    view = View(
        Reprojection(camera, camera.area, PiecewiseProjection(), np.eye(3)), Window(0, 0, 0.8, 4 / 3), 400, 300, 1.0
    )
    output, known = warp(make_pixel_grid(400, 300).astype(np.float32, order="C"), view)
    points, is_shown = view.to_output(output)
    assert known.all()
    assert is_shown.all()
    assert np.quantile(np.abs(points - make_pixel_grid(400, 300)), 0.99) < 0.15
    assert view.describe().startswith("piecewise, ")
