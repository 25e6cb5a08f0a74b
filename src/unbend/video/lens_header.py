"""Turn the lens data in a GoPro clip's header into a hint for the calibration."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from unbend.calibration.lens_hint import LensHint
from unbend.calibration.unstretching import ASPECT_TOLERANCE, FRAME_ASPECT
from unbend.camera import Stretch
from unbend.camera.lenses import compute_kannala_brandt_radius
from unbend.camera.stretch import HERO6_MODE, X_MONOMIALS, Y_MONOMIALS
from unbend.errors import UnbendError
from unbend.media.clips.boxes import read_boxes
from unbend.media.clips.clip import Clip
from unbend.media.clips.gpmf import read_header

type Numbers = Mapping[str, Sequence[float]]
type Strings = Mapping[str, Sequence[str]]

_MODES = {"S": "superview", "H": "hyperview"}  # By VFOV.
_WIDE_MODES = ("W", "S", "H")
# Kannala-Brandt's k1 for the wide modes, and the spread of their log angles about that curve.
TYPICAL_CUBIC_TERM, TYPICAL_SHAPE_STD = 0.045, 0.01
_SAMPLED_RADII = np.array([0.3, 0.6, 0.85, 1])  # As fractions of the corner's.
MIN_DFOV_DEG, MAX_DFOV_DEG = 20, 220
# The polynomial is used only if its angle at the corner is within this fraction of the stated field of view's.
DFOV_TOLERANCE = 0.05


def read_lens_hint(clip: Clip) -> LensHint:
    """Return what the header of `clip` states about its lens. Without a usable header the hint is empty."""
    if clip.container not in ("mp4", "mov"):
        return LensHint()
    return parse_lens_hint(*read_header(read_boxes(clip.path)), clip.display.upright_size)


def parse_lens_hint(numbers: Numbers, strings: Strings, size: tuple[int, int]) -> LensHint:
    """Return the hint for a header's `numbers` and `strings`, by key, and frames of `size` (width, height).

    It is empty if the header is for 360° video or another aspect ratio, or if its stretch is invalid.
    """
    sides = np.array([max(size), min(size)]) / np.hypot(*size) * 2  # In half diagonals.
    with np.errstate(all="ignore"):
        aspect_factor = np.divide(numbers.get("ARWA", (1,))[0], numbers.get("ARUW", (1,))[0])
        try:
            stretch = _parse_stretch(numbers, strings, float(aspect_factor))
        except UnbendError:
            return LensHint()
        aspects = [*numbers.get("ARWA", ())[:1], *([FRAME_ASPECT] if stretch else [])]
        if len(resolution := numbers.get("VRES", ())) == 2:
            aspects.append(np.divide(resolution[0], resolution[1]))
        aspect_errors = np.abs(np.log(aspects)) - np.log(sides[0] / sides[1])
        if strings.get("PRJT", ("GPRO",)) != ("GPRO",) or not (np.abs(aspect_errors) < ASPECT_TOLERANCE).all():
            return LensHint()
        corner = np.full(2, 0.5)
        radii = _SAMPLED_RADII * np.linalg.norm(sides * (stretch.to_sensor(corner) if stretch else corner))
        zoom = numbers.get("ZMPL", (np.nan,))[0] * aspect_factor
        angles = np.polyval(numbers.get("POLY", (np.nan,))[::-1], radii * zoom)
        is_valid = (np.diff(angles, prepend=0) > 0).all() and _is_plausible(angles[-1])
        if _is_plausible(corner_angle := np.radians(numbers.get("ZFOV", (0,))[0]) / 2) and not (
            is_valid and abs(angles[-1] / corner_angle - 1) < DFOV_TOLERANCE
        ):
            return _build_dfov_hint(stretch, radii, float(corner_angle), strings.get("VFOV", ("",))[0] in _WIDE_MODES)
    return LensHint(stretch, tuple(radii.tolist()), tuple(angles.tolist())) if is_valid else LensHint(stretch)


def _build_dfov_hint(stretch: Stretch | None, radii: np.ndarray, corner_angle: float, is_wide: bool) -> LensHint:
    """Return the hint for the `corner_angle` at the last of `radii`. A wide mode also has a typical GoPro's curve."""
    if not is_wide:
        return LensHint(stretch, (float(radii[-1]),), (corner_angle,))
    angles = _SAMPLED_RADII * corner_angle
    curve = compute_kannala_brandt_radius(angles, (TYPICAL_CUBIC_TERM,))
    return LensHint(stretch, tuple((curve / curve[-1] * radii[-1]).tolist()), tuple(angles.tolist()), TYPICAL_SHAPE_STD)


def _is_plausible(corner_angle: float) -> bool:
    return bool(MIN_DFOV_DEG < 2 * np.degrees(corner_angle) < MAX_DFOV_DEG)


def _parse_stretch(numbers: Numbers, strings: Strings, aspect_factor: float) -> Stretch | None:
    """Return the stretch that the header's polynomials give, or else its lens mode. Raises if they are malformed."""
    if len(numbers.get("MAPX", ())) > 1 and "MXCF" in strings:
        x_terms = _order_terms(numbers["MAPX"], strings["MXCF"], X_MONOMIALS)
        y_terms = _order_terms(numbers.get("MAPY", (1,)), strings.get("MYCF", ("y1",)), Y_MONOMIALS)
        return Stretch.from_terms((*x_terms, *y_terms, aspect_factor))
    mode = _MODES.get(strings.get("VFOV", ("",))[0])
    if mode == "superview" and "HERO6" in "".join(strings.get("MINF", ())):
        mode = HERO6_MODE
    return Stretch(mode) if mode else None


def _order_terms(values: Sequence[float], names: Sequence[str], monomials: Sequence[str]) -> list[float]:
    """Return `values`, which `names` label, in the order of `monomials`."""
    names = [re.sub(r"^yx", "y1x", name) for name in names]  # GoPro writes both y1x4 and yx4.
    if len(names) != len(values) or not set(names) <= set(monomials):
        raise UnbendError("the header's stretch has unknown terms")
    terms = dict(zip(names, values, strict=True))
    return [terms.get(monomial, 0.0) for monomial in monomials]
