"""The result of `fix` and `fill`."""

import os
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from unbend.camera import Camera
from unbend.camera.dual_fisheye import is_rig
from unbend.media import Photo, write_photo
from unbend.rectify import View
from unbend.rectify.output_camera import compute_output_camera
from unbend.rectify.points import map_boxes, map_points
from unbend.remap.aberration import LateralAberration

if TYPE_CHECKING:
    from PIL import Image

_REASON_BY_VERDICT = {
    "straight": "the lens is straight",
    "unsure": "too little evidence of a bend",
}


@dataclass(frozen=True, eq=False)
class Result:
    """`mask` is true where a pixel is not from the source: generated if `is_filled`, else transparent or 0.

    The result of `fill` has no camera and no view. If it is extended, `extension_view` locates the source in it.
    """

    photo: Photo = field(repr=False)
    mask: np.ndarray = field(repr=False)
    camera: Camera | None = None
    view: View | None = field(default=None, repr=False)
    is_filled: bool = True
    camera_notes: tuple[str, ...] = ()  # What was fitted or assumed to read a camera file.
    extension_view: View | None = field(default=None, repr=False)
    converted: Image.Image | np.ndarray | None = field(default=None, repr=False)
    aberration: LateralAberration | None = field(default=None, repr=False)  # The colour fringes that were removed.

    @property
    def picture(self) -> Image.Image | np.ndarray:
        """The output: a Pillow image if the input was one, else an array."""
        return self.photo.pixels if self.converted is None else self.converted

    @cached_property
    def output_camera(self) -> Camera | None:
        """The output's pinhole camera, with its `rotation` from the source. None unless the output is rectilinear."""
        return compute_output_camera(self.camera, self.view) if self.camera and self.view else None

    @cached_property
    def mask_fraction(self) -> float:
        return np.count_nonzero(self.mask) / self.mask.size

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the image and its metadata to `path`, in the format of its suffix. Warn of what the format loses."""
        for loss in write_photo(self.photo, Path(path), overwrite=overwrite):
            if loss not in self.photo.omissions:  # `fix` and `fill` have warned of those.
                warnings.warn(f"{path}: {loss}", stacklevel=2)

    def to_output(self, points: ArrayLike) -> np.ndarray:
        """Map (..., 2) `points` of the upright source to output pixels. Those outside the output become NaN."""
        return map_points(self.view or self.extension_view, points, to_output=True)

    def to_source(self, points: ArrayLike) -> np.ndarray:
        """Map (..., 2) `points` of the output to pixels of the upright source. Those in the border become NaN."""
        return map_points(self.view or self.extension_view, points, to_output=False)

    def boxes_to_output(self, boxes: ArrayLike) -> np.ndarray:
        """Return the output bounding boxes of (..., 4) source `boxes`, all as left, top, right, bottom in pixels."""
        return map_boxes(self.view or self.extension_view, boxes, to_output=True)

    def boxes_to_source(self, boxes: ArrayLike) -> np.ndarray:
        """Return the source bounding boxes of (..., 4) output `boxes`, all as left, top, right, bottom in pixels."""
        return map_boxes(self.view or self.extension_view, boxes, to_output=False)

    def describe(self) -> str:
        """Return a one-line summary of the correction."""
        phrases = ["developed from raw" * self.photo.is_developed, self._describe_geometry()]
        phrases.append(self.aberration.describe() if self.aberration else "")
        return "; ".join(filter(None, phrases))

    def _describe_geometry(self) -> str:
        blank = "generated" if self.is_filled else "transparent"
        if not (self.is_filled or self.photo.has_alpha) and self.mask_fraction:
            blank = "black"
        if self.view and self.view.interpolation == "nearest" and not self.photo.has_alpha:
            blank = "set to 0"
        elif self.view and self.view.sphere_crop and not self.photo.has_alpha:
            blank = "black"
        if self.view and self.photo.exemption:
            reframing = self.view.note if self.view.is_identity else self.view.describe(blank)
            return "; ".join(filter(None, [self.photo.exemption.describe(), reframing]))
        if self.view:
            return "; ".join(describe_view(self.camera, self.view, blank))
        summary = f"generated {self.mask_fraction:.1%}" if self.mask_fraction else "nothing to fill"
        return f"{self.extension_view.describe_size()}; {summary}" if self.extension_view else summary


def describe_view(camera: Camera | None, view: View, blank: str) -> list[str]:
    """Return phrases that describe the lens and the framing. `blank` is the word for the border."""
    reason = _REASON_BY_VERDICT.get(camera.verdict or "") if camera else None
    if camera and is_rig(camera):
        reason = "stitched from two fisheye images"
    if view.is_identity:
        return list(filter(None, [f"{reason or 'nothing to correct'}; left unbent", view.note]))
    if view.is_copy:
        return [f"{reason or 'nothing to correct'}; left unbent", view.describe(blank)]
    return list(filter(None, [reason, view.describe(blank)]))
