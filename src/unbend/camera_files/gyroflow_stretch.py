"""Convert between a stretch and a Gyroflow profile's `digital_lens`."""

from dataclasses import astuple
from typing import Any

import numpy as np

from unbend.camera import Camera, Stretch, StretchedFrame, ValidRegion
from unbend.camera.stretch import HERO6_MODE, POLYNOMIAL_MODE, TERM_COUNT
from unbend.camera_files.fields import Field, normalize_key
from unbend.errors import UnbendError

_DIGITAL_LENSES = {
    "superview": "gopro_superview",
    "hyperview": "gopro_hyperview",
    HERO6_MODE: "gopro6_superview",
    POLYNOMIAL_MODE: "gopro_warp",
}
_MODES = {digital_lens: mode for mode, digital_lens in _DIGITAL_LENSES.items()}
# By digital lens, the sensor image's aspect ratio in whole percent, and the factor that widens it to 16:9.
_SENSOR_ASPECTS = {"goprosuperview": (133, 4 / 3), "gopro6superview": (133, 4 / 3), "goprohyperview": (114, 14 / 9)}


def get_digital_lens(profile: Field, overrides: Field) -> Field:
    """Return the `digital_lens` of the setting `overrides` of `profile`. Old profiles have `is_superview` instead."""
    field = (overrides if "digital_lens" in overrides.children else profile)["digital_lens"]
    flag = overrides["is_superview"] or profile["is_superview"]
    return Field(_DIGITAL_LENSES["superview"], flag.path) if not field and flag.parse_bool() else field


def compute_stretched_width(digital_lens: Field, width: int, height: int) -> int:
    """Return the width of the recorded frame, for a calibration that may be of the narrower sensor image."""
    aspect_pct, factor = _SENSOR_ASPECTS.get(normalize_key(str(digital_lens.value)), (None, 1))
    return round(width * factor) if 100 * width // height == aspect_pct else width


def parse_stretch(digital_lens: Field, parameters: Field, size: tuple[int, int]) -> StretchedFrame | None:
    """Return the stretch of a frame of `size` (width, height) that `digital_lens` names, with its `parameters`."""
    if not digital_lens:
        return None
    if (mode := _MODES[digital_lens.parse_choice(_MODES)]) != POLYNOMIAL_MODE:
        stretch = Stretch(mode)
    else:
        *terms, aspect_factor = parameters.parse_numbers(TERM_COUNT, TERM_COUNT + 1)[:TERM_COUNT]
        try:
            stretch = Stretch.from_terms((*terms, aspect_factor or 1))
        except UnbendError as error:
            raise parameters.make_error("describes no invertible mapping of the frame") from error
    return StretchedFrame(stretch, ((size[0] - 1) / 2, (size[1] - 1) / 2), size)


def serialise_stretch(camera: Camera) -> dict[str, Any]:
    """Return the profile's keys for the stretch of `camera`, if Gyroflow can express it: a whole landscape frame's."""
    if not (frame := camera.stretched_frame) or frame.is_transposed:
        return {}
    whole = StretchedFrame.from_area(frame.stretch, ValidRegion.from_size(camera.width, camera.height))
    if not np.allclose(astuple(frame)[1:3], astuple(whole)[1:3], rtol=0, atol=1e-3):
        return {}
    parameters = {"digital_lens_params": [*frame.stretch.terms, 0.0]} if frame.stretch.terms else {}
    return {"digital_lens": _DIGITAL_LENSES[frame.stretch.mode], **parameters}
