"""The intrinsics that most formats have in common: image size, camera matrix and distortion terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unbend.camera import Camera, KannalaBrandt, RadialLens
from unbend.camera_files.fields import Field
from unbend.camera_files.fitting import approximate_model
from unbend.camera_files.records import Hints, ImageRequiredError, ImportedCamera
from unbend.errors import UnbendError

# The maximum offset of a typical principal point from the image centre, as a fraction of the width or height.
MAX_CENTRE_OFFSET_FRACTION = 0.05
# A skew that moves no pixel further than this is dropped.
SKEW_TOLERANCE_PX = 0.02


@dataclass(frozen=True)
class Pinhole:
    """A camera matrix in unbend's pixel convention, and its source field for error messages."""

    fx: float
    fy: float
    cx: float
    cy: float
    field: Field
    skew: float = 0.0

    @classmethod
    def from_fields(cls, fx: Field, fy: Field, cx: Field, cy: Field, *, first_centre: float = 0.0) -> Pinhole:
        """Parse the four intrinsics. `first_centre` is the format's coordinate for the centre of the first pixel."""
        return cls(
            fx.parse_positive(),
            fy.parse_positive(),
            cx.parse_number() - first_centre,
            cy.parse_number() - first_centre,
            cx,
        )

    @classmethod
    def from_matrix(cls, field: Field) -> Pinhole:
        fx, skew, cx, lower_skew, fy, cy, *last_row = field.parse_numbers(9)
        if not np.allclose([lower_skew, *last_row], [0, 0, 0, 1]):
            raise field.make_error("must be [fx, skew, cx, 0, fy, cy, 0, 0, 1], row by row; is it transposed?")
        if min(fx, fy) <= 0:
            raise field.make_error("must have focal lengths above 0; was the camera calibrated?")
        return cls(fx, fy, cx, cy, field, skew)

    def is_central_in(self, size: Sequence[int]) -> bool:
        return bool((np.abs(np.divide([self.cx, self.cy], size) - 0.5) <= MAX_CENTRE_OFFSET_FRACTION).all())

    def build_camera(
        self, size: tuple[int, int], model: type[RadialLens], terms: Sequence[float], field: Field
    ) -> ImportedCamera:
        """Return the camera of `size` (width, height) with the lens `model(terms)`. Errors name `field`."""
        self._validate_for_size(size)
        try:
            lens = model(tuple(terms))
            _ = lens.max_angle  # Reject a non-invertible lens now, while the error can name the field.
        except UnbendError as error:
            raise UnbendError(str(error).replace("'dist'", repr(field.path))) from error
        if abs(self.skew) / self.fy * size[1] > SKEW_TOLERANCE_PX:
            return self.fit_camera(size, lambda rays: lens.project(rays)[0], f"the skew in {self.field.path!r}")
        return ImportedCamera(Camera(*size, self.fx, self.fy, self.cx, self.cy, lens, exif_orientation=1))

    def fit_camera(
        self, size: tuple[int, int], to_plane: Callable[[np.ndarray], np.ndarray], description: str
    ) -> ImportedCamera:
        """Return a camera of `size` fitted to `to_plane`, which maps unit rays to the plane at unit focal length."""
        self._validate_for_size(size)
        matrix = np.array([[self.fx, 0], [self.skew, self.fy]])
        return approximate_model(lambda rays: to_plane(rays) @ matrix + (self.cx, self.cy), size, description)

    def _validate_for_size(self, size: tuple[int, int]) -> None:
        if not (0 < self.cx < size[0] and 0 < self.cy < size[1]) or min(self.fx, self.fy) < max(size) / 100:
            raise self.field.make_error(
                f"is invalid for a {size[0]}x{size[1]} image: the principal point is ({self.cx:g}, {self.cy:g}) and "
                f"the focal lengths are {self.fx:g} and {self.fy:g}; all must be in that image's pixels"
            )


def parse_size_pair(field: Field, pinhole: Pinhole) -> tuple[int, int]:
    """Return `field` as (width, height) in px. Raises if the principal point shows that the two are swapped."""
    width, height = (side.parse_dimension() for side in field.list_items(2))
    if pinhole.is_central_in((height, width)) and not pinhole.is_central_in((width, height)):
        raise field.make_error(
            f"must be [width, height], but the principal point suggests that {width} and {height} are swapped"
        )
    return width, height


def build_with_inferred_size(
    pinhole: Pinhole, hints: Hints, build: Callable[[tuple[int, int]], ImportedCamera]
) -> ImportedCamera:
    """Call `build` for a file without a size: with `hints.size`, or the photo's if the principal point matches it."""
    if hints.size:
        return build(hints.size)
    problem = "'image_width' and 'image_height' are missing"
    remedy = "give the calibration's size with --camera-size WxH (in Python, size=)"
    if hints.capture is None:
        raise ImageRequiredError(f"{problem}; {remedy}")
    for size in (hints.capture.stored_size, (hints.capture.width, hints.capture.height)):
        if pinhole.is_central_in(size):
            imported = build(size)
            note = f"the camera file gives no size, so it is taken to be for {size[0]}x{size[1]}"
            return replace(imported, notes=(*imported.notes, note))
    raise UnbendError(f"{problem}, and ({pinhole.cx:.0f}, {pinhole.cy:.0f}) is not this photo's centre; {remedy}")


def build_camera_matrix(camera: Camera) -> np.ndarray:
    return np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]], float)


def get_nonzero_terms(lens: KannalaBrandt) -> list[float]:
    """Return k1..k4, with a negligible k1 if all are 0, which Gyroflow and instant-ngp would treat as a pinhole."""
    return list(lens.dist) if any(lens.dist) else [1e-9, 0.0, 0.0, 0.0]
