"""The weights of the mesh's energy. Lengths are in half diagonals of the output, so they hold for any grid."""

from typing import NamedTuple


class AreaWeights(NamedTuple):
    """A weight per unit area: `base` everywhere, plus each of the others times that map of the `SceneContent`."""

    base: float
    detail: float = 0.0
    people: float = 0.0
    captions: float = 0.0


SHAPE = AreaWeights(0.3, 1.0, 6500.0, 30.0)  # Shear and unequal stretch.
SMOOTHNESS = AreaWeights(0.02, 0.04, 0.3, 0.3)  # Second derivatives.
SCALE = AreaWeights(0.03, 0.1, 3.0)  # Size and rotation.
VERTICALS = AreaWeights(0.02, 0.3, 8.0)  # The curvature of plumb lines.
UPRIGHT = AreaWeights(6.0, 180.0, 180.0)  # Their tilt, in an upright view.
BASELINE = AreaWeights(0.0, captions=150.0)  # The direction of a caption's rows.
RETENTION = AreaWeights(0.0, 40.0, 100_000.0, 300.0)  # The distance outside the output.
LOSS = AreaWeights(0.55, 0.7, 25.0, 4.0)  # Linear in the area that is lost along the source's outline.
# An upright view must lose much of the source, and should lose what is featureless.
UPRIGHT_RETENTION = RETENTION._replace(detail=600.0)
UPRIGHT_LOSS = LOSS._replace(base=0.05, detail=2.0)
# Without content: the curvature of all lines along the camera's x, y and z.
ASSUMED_LINES = (AreaWeights(1.5), AreaWeights(25.0), AreaWeights(10.0))

# Per unit length.
LINE, HORIZON = 16.0, 450.0
MARKED_LINE_FACTOR = 30.0
# Third derivatives, which make parallel edges wave.
RIPPLE = 0.00015
# The shape of the centre, its size and rotation, and its position.
CENTER_SHAPE, CENTER_SCALE, CENTER_POSITION = 5.0, 2.0, 20.0
