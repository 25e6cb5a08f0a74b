"""The options that determine how an input's camera is resolved."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import get_args

from unbend.calibration import estimate_camera
from unbend.calibration.lens_hint import LensHint
from unbend.camera import Camera
from unbend.camera_files import CameraFile, open_known_camera
from unbend.errors import UnbendError
from unbend.options import CalibrationOptions, DigitalLens, Mounting, OptionValues, select_values
from unbend.video.estimate import Estimator

MIN_SQUEEZE, MAX_SQUEEZE = 0.25, 4


@dataclass(frozen=True)
class CameraRequest:
    """The arguments of `resolve_camera`. The fields other than the first two are the `CalibrationOptions`.

    Attributes:
        known: A given or shared camera, or None to estimate one.
        verifies_horizon: Check an estimated horizon in `known` against the input, even if it names no other photo.
    """

    known: Camera | CameraFile | None = None
    verifies_horizon: bool = False
    weights: Path | None = None
    force: bool = False
    squeeze: float | None = None
    region: tuple[int, int, int, int] | None = None
    digital_lens: DigitalLens = "auto"
    mounting: Mounting = "auto"

    def __post_init__(self) -> None:
        squeeze, region = self.squeeze, self.region
        is_number = isinstance(squeeze, Real) and not isinstance(squeeze, bool)
        if squeeze is not None and not (is_number and MIN_SQUEEZE <= squeeze <= MAX_SQUEEZE):
            raise UnbendError(f"squeeze must be a number from {MIN_SQUEEZE} to {MAX_SQUEEZE}, not {squeeze!r}")
        if region is not None:
            is_box = isinstance(region, tuple | list) and len(region) == 4
            if not (is_box and all(isinstance(value, Integral) for value in region)):
                raise UnbendError(f"region must be (x, y, width, height) in whole pixels, not {region!r}")
            object.__setattr__(self, "region", tuple(map(int, region)))
        for name, choices in (("digital_lens", get_args(DigitalLens)), ("mounting", get_args(Mounting))):
            if (value := getattr(self, name)) not in choices:
                raise UnbendError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        if self.weights is not None:
            object.__setattr__(self, "weights", Path(self.weights))

    @classmethod
    def from_options(cls, values: OptionValues) -> CameraRequest:
        """Return the request for the `FixOptions` in `values`. It opens the camera file that they name."""
        fields = select_values(CalibrationOptions, values)
        if values.get("camera") is not None:
            for name, alternative in (("squeeze", "--camera-size WxH"), ("region", "--camera-offset X,Y")):
                if fields[name] is not None:
                    raise UnbendError(f"--{name} is for an estimated camera; with --camera, use {alternative}")
            if fields["digital_lens"] != "auto":
                raise UnbendError("--digital-lens is for an estimated camera; with --camera, the file states it")
        return cls(open_known_camera(values), **fields)

    @property
    def has_geometry(self) -> bool:
        """Whether it states which pixels are the image, or their aspect ratio."""
        return self.region is not None or self.squeeze not in (None, 1)

    @property
    def stretch_factor(self) -> float:
        """How many times more pixels the desqueezed frame has than the source."""
        return max(self.squeeze, 1 / self.squeeze) if self.squeeze else 1

    def build_estimator(self) -> Estimator:
        """Return `estimate_camera` with this request's options bound."""
        return partial(
            estimate_camera,
            weights=self.weights,
            force=self.force,
            squeeze=self.squeeze,
            region=self.region,
            digital_lens=self.digital_lens,
        )

    def build_horizon_estimator(self, camera: Camera) -> Estimator:
        """Return the estimator of the horizon in images of `camera`, which takes its stretch as known."""
        estimator, hint = replace(self, force=True).build_estimator(), LensHint.from_camera(camera)
        if not hint.stretch:
            return partial(estimator, digital_lens="none")
        return lambda image, **keywords: estimator(image, **keywords | {"lens_hint": hint})
