"""The camera of an upload, for given settings, marks or a camera file."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from unbend import pipeline
from unbend.calibration import estimate_with_marks
from unbend.calibration.estimate import InlierLine
from unbend.camera import Camera, ValidRegion
from unbend.camera.dual_fisheye import is_rig
from unbend.camera.sphere import is_spherical
from unbend.camera_files import CameraFile
from unbend.errors import UnbendError
from unbend.media import Photo
from unbend.pipeline import CameraRequest, ResolvedCamera
from unbend.pipeline.adapters import to_adapter
from unbend.pipeline.camera import check_surround, complete_camera, resolve_horizon
from unbend.rectify import Framing
from unbend.web.marks import find_mark_conflict

if TYPE_CHECKING:
    from unbend.media.clips.clip import Clip

_CACHED_CAMERA_COUNT = 4  # Per upload.
_SURROUND_NOTE = "the blank surround, which the file does not describe, was measured in the image"

Origin = Literal["estimate", "marks", "file"]


@dataclass(frozen=True, eq=False)
class CameraOverride:
    """User input that replaces the estimate: marked lines, each (N, 2) source pixels, or a camera file."""

    marks: list[np.ndarray] = field(default_factory=list)
    camera_file: CameraFile | None = None


@dataclass(frozen=True, eq=False)
class CameraSelection:
    """The camera that `unbend fix` would use. `warning` describes a conflict between `marks` and the image."""

    origin: Origin
    resolved: ResolvedCamera
    marks: list[np.ndarray] = field(default_factory=list)
    warning: str | None = None

    @property
    def camera(self) -> Camera:
        return self.resolved.camera

    @property
    def has_single_lens(self) -> bool:
        return not (is_rig(self.camera) or is_spherical(self.camera))

    @property
    def lines(self) -> list[InlierLine]:
        return self.resolved.estimate.lines if self.resolved.estimate and self.has_single_lens else []

    @property
    def command_camera(self) -> ResolvedCamera:
        """The camera as the copied command resolves it: a camera solved from marks is read from a file."""
        return replace(self.resolved, estimate=None) if self.marks else self.resolved


class CameraCache:
    """An LRU cache of one upload's cameras. It is in no reference cycle, so a closed upload is freed immediately."""

    def __init__(self, media: Photo | Clip) -> None:
        self._media = media
        self._selections: dict[tuple[CameraOverride | None, CameraRequest, Framing | None], CameraSelection] = {}

    def get_selection(
        self, override: CameraOverride | None, request: CameraRequest, framing: Framing | None = None
    ) -> CameraSelection:
        """Return the camera. `framing` is passed to `resolve_camera`, and each distinct one calibrates again."""
        key = override, request, framing
        selection = self._selections.get(key) or self._compute_selection(*key)
        # Several worker threads share this, so the dictionary is replaced and never mutated.
        other_items = [item for item in self._selections.items() if item[0] != key]
        self._selections = dict([*other_items, (key, selection)][-_CACHED_CAMERA_COUNT:])
        return selection

    def _compute_selection(
        self, override: CameraOverride | None, request: CameraRequest, framing: Framing | None
    ) -> CameraSelection:
        if override is None:
            return CameraSelection("estimate", pipeline.resolve_camera(self._media, request, framing))
        if override.camera_file and (request.force or not to_adapter(self._media).find_exemption()):
            # Camera JSON that the API reports has no `file` key, so any estimated horizon may be another photo's.
            request = replace(request, known=override.camera_file, verifies_horizon=True)
            return CameraSelection("file", self._resolve_camera_file(request, framing))
        estimated = self.get_selection(None, request, framing)
        if estimated.resolved.exemption or not estimated.resolved.estimate:
            return estimated
        if not estimated.has_single_lens:
            raise UnbendError("marked lines are for one lens, and this is a dual fisheye")
        width, height = estimated.camera.width, estimated.camera.height
        if (ValidRegion.from_size(width, height).compute_signed_distance(np.concatenate(override.marks)) < 0).any():
            raise UnbendError(f"a marked point lies outside the photo of {width}x{height} pixels")
        estimate = estimate_with_marks(estimated.resolved.estimate, override.marks)
        camera = estimate.camera.replace_area(estimate.area)
        warning = find_mark_conflict(override.marks, camera, estimated.camera)
        return CameraSelection("marks", ResolvedCamera(camera, estimate), override.marks, warning)

    def _resolve_camera_file(self, request: CameraRequest, framing: Framing | None) -> ResolvedCamera:
        media = self._media
        resolved = resolve_horizon(media, pipeline.resolve_camera(media, request, framing), request)
        if not check_surround(media, resolved):
            return resolved
        # Other tools' formats store no image circle or bars. The command's camera file includes these.
        camera = complete_camera(media, resolved.camera).camera
        return replace(resolved, camera=camera, notes=(*resolved.notes, _SURROUND_NOTE))
