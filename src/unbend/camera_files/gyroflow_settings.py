"""The recording modes in a Gyroflow profile's `compatible_settings`, and the selection of one."""

import re
from dataclasses import dataclass

from unbend.camera_files.fields import Field, format_names
from unbend.camera_files.gyroflow_stretch import compute_stretched_width, get_digital_lens
from unbend.camera_files.records import Hints, ImageRequiredError
from unbend.camera_files.selection import NAME_OPTION, match_names
from unbend.errors import UnbendError

BASE_NAME = "profile"
# The keys that a setting overrides and that change its geometry.
_GEOMETRY_KEYS = ("crop", "distortion_coeffs", "digital_lens", "is_superview")
_IDENTIFIER_SIZE = re.compile(r"-([1-9]\d{0,5})x([1-9]\d{0,5})@")
# Gyroflow treats a setting as a sensor crop if its horizontal and vertical scales differ by this much.
_SCALE_TOLERANCE = 0.001
_ASPECT_TOLERANCE = 0.005


@dataclass(frozen=True)
class Setting:
    """One recording mode. `size` is its video's (width, height), and `scale` maps the camera matrix to that size.

    `margin_px` is the width that a stretch adds on each side of the calibrated image, before `scale`.
    """

    name: str
    size: tuple[int, int]
    scale: tuple[float, float]
    profile: Field
    overrides: Field
    margin_px: float = 0.0

    def get_field(self, key: str) -> Field:
        """Return the setting's override for `key`, or else the profile's value."""
        return self.overrides[key] if key in self.overrides.children else self.profile[key]

    def get_geometry_key(self) -> str:
        """Return a key that is equal for settings that differ only in frame rate or resolution."""
        coverage = [round(side / scale) for side, scale in zip(self.size, self.scale, strict=True)]
        # Interpolations refer to other settings by identifier, so their values differ with every frame rate.
        is_zoom = bool(self.get_field("interpolations").value)
        return repr([coverage, is_zoom, *(self.get_field(key).value or None for key in _GEOMETRY_KEYS)])


def list_settings(profile: Field) -> list[Setting]:
    """Return the base calibration of `profile`, followed by each of its compatible settings."""
    entries = profile["compatible_settings"].value or []
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise profile["compatible_settings"].make_error("must be a list of objects")
    overrides = [Field(entry, f"compatible_settings[{index}]") for index, entry in enumerate(entries)]
    return [_parse_setting(profile, override) for override in (Field({}, BASE_NAME), *overrides)]


def _parse_setting(profile: Field, overrides: Field) -> Setting:
    sensor_size = profile["calib_dimension"]["w"].parse_dimension(), profile["calib_dimension"]["h"].parse_dimension()
    calibrated_size = compute_stretched_width(get_digital_lens(profile, overrides), *sensor_size), sensor_size[1]
    is_resized = bool(overrides["width"] and overrides["height"])
    if is_resized:
        width, height = overrides["width"].parse_dimension(), overrides["height"].parse_dimension()
    elif match := _IDENTIFIER_SIZE.search(str(overrides["identifier"].value)):
        width, height = int(match[1]), int(match[2])
    else:
        # The calibration is of the video after its stretch. Old profiles have 0 for none.
        keys = ("input_horizontal_stretch", "input_vertical_stretch")
        stretches = [(overrides[key] or profile[key]).parse_number(0) for key in keys]
        width, height = (
            max(1, round(side / stretch)) if stretch > 0.01 else side
            for side, stretch in zip(calibrated_size, stretches, strict=True)
        )
    scale = width / calibrated_size[0], height / calibrated_size[1]
    if is_resized and abs(scale[0] - scale[1]) >= _SCALE_TOLERANCE:
        scale = 1, 1
    identifier = (overrides if overrides.value else profile)["identifier"]
    margin_px = (calibrated_size[0] - sensor_size[0]) / 2
    return Setting(str(identifier.value or overrides.path), (width, height), scale, profile, overrides, margin_px)


def select_setting(settings: list[Setting], hints: Hints) -> Setting:
    """Return the setting for `hints.name` and the image size. Raises if settings of different geometry match."""
    candidates = _filter_by_name(settings, hints.name)
    known_size = hints.size or (hints.capture and hints.capture.stored_size)
    short_side, long_side = sorted(size := known_size or candidates[0].size)
    candidates = (
        [setting for setting in candidates if sorted(setting.size) == [short_side, long_side]]
        or [
            setting
            for setting in candidates
            if abs(min(setting.size) / max(setting.size) - short_side / long_side) < _ASPECT_TOLERANCE
        ]
        or candidates
    )
    distinct: dict[str, Setting] = {}
    for setting in candidates:
        distinct.setdefault(setting.get_geometry_key(), setting)
    if len(distinct) > 1:
        raise (UnbendError if known_size else ImageRequiredError)(
            f"has {len(distinct)} recording modes with different lenses for {size[0]}x{size[1]}: "
            f"{format_names(setting.name for setting in distinct.values())}; choose with {NAME_OPTION}"
        )
    return candidates[0]


def _filter_by_name(settings: list[Setting], query: str | None) -> list[Setting]:
    if query is None:
        return settings
    if query == BASE_NAME:
        return settings[:1]
    # An exact lens_model match takes precedence, so that "normal" does not also match "normal_ldc".
    if matches := [
        setting for setting in settings if str(setting.get_field("lens_model").value).lower() == str(query).lower()
    ]:
        return matches
    names = set(match_names([setting.name for setting in settings], str(query)))
    return [setting for setting in settings if setting.name in names]
