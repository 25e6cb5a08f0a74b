"""What the fill takes from the user's options and from the view."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unbend import outpaint
from unbend.errors import UnbendError
from unbend.options import DEFAULTS, FillMethod, OptionValues, SynthesisOptions, select_values
from unbend.outpaint.geometry import FLAT, ImageGeometry, is_steep
from unbend.outpaint.methods import check_fill_options
from unbend.rectify import View
from unbend.rectify.projections import Stereographic


@dataclass(frozen=True)
class Filling:
    """How missing pixels are filled. `weights` is a generator from `unbend train` that replaces the shipped one."""

    method: FillMethod = DEFAULTS["fill_method"]
    weights: Path | None = None
    seed: int = DEFAULTS["seed"]

    def __post_init__(self) -> None:
        check_fill_options(self.method, self.seed)
        if self.weights and self.method == "patches":
            raise UnbendError(f"fill weights {self.weights} are for the generator, which method 'patches' does not use")

    @classmethod
    def from_options(cls, values: OptionValues) -> Filling:
        """Return the filling for the `SynthesisOptions` in `values`. Each sets the field without its "fill_" prefix."""
        fields = {
            keyword.removeprefix("fill_"): value for keyword, value in select_values(SynthesisOptions, values).items()
        }
        weights = fields.pop("weights")
        return cls(weights=None if weights is None else Path(weights), **fields)

    def apply(
        self, pixels: np.ndarray, missing: np.ndarray, *, is_cmyk: bool = False, geometry: ImageGeometry = FLAT
    ) -> np.ndarray:
        """Return a copy of `pixels` (H, W, C), filled where `missing` (H, W) is true. See `outpaint.fill_missing`."""
        return outpaint.fill_missing(
            pixels,
            missing,
            method=self.method,
            seed=self.seed,
            weights=self.weights,
            is_cmyk=is_cmyk,
            geometry=geometry,
        )


DEFAULT_FILLING = Filling()


def select_filling(values: OptionValues) -> Filling | None:
    """Return the filling for the `BorderOptions` in `values`, or None if `fill` is false."""
    filling = Filling.from_options(values)
    return filling if values.get("fill", DEFAULTS["fill"]) else None


def compute_geometry(view: View) -> ImageGeometry:
    """Return what the fill may assume of an image in `view`."""
    camera = view.reprojection.camera
    if view.reprojection.projection != Stereographic():
        return ImageGeometry(is_steep=is_steep(camera))
    up = None if camera.up is None else tuple(view.reprojection.rotation @ camera.up / np.linalg.norm(camera.up))
    center = (view.from_plane(np.zeros(2)) + 0.5) / view.size
    return ImageGeometry(tuple(center), 1 / view.window.half_width, up, is_steep(camera))
