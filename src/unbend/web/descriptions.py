"""Plain-English descriptions of a camera and a view, for display on the page."""

import numpy as np

from unbend.camera import Camera
from unbend.camera.camera import FULL_FRAME_DIAGONAL_MM
from unbend.camera.dual_fisheye import get_rig, is_rig
from unbend.camera.sphere import is_spherical
from unbend.camera_files.records import Export
from unbend.media.exemptions import Exemption
from unbend.rectify import Framing, View
from unbend.web.error_messages import replace_flags
from unbend.web.schemas import BorderKind, Confidence
from unbend.web.selections import CameraSelection

# Maximum residual bend, in pixels at a long side of 1,000: invisible, and visible only on long edges.
_HIGH_CONFIDENCE_BEND_PX, _MEDIUM_CONFIDENCE_BEND_PX = 2.5, 6.0
_MAX_CONFIDENT_FOCAL_PCT = 20
# By minimum diagonal field of view. A full-frame 20 mm lens covers 94°, and a 35 mm lens 63°.
_LENS_LABELS = ((140, "A fisheye lens"), (94, "An ultra-wide lens"), (63, "A wide-angle lens"), (0, "A lens"))


def format_headline(selection: CameraSelection) -> str:
    """Return a one-line description of the selected camera's lens."""
    camera = selection.camera
    if exemption := selection.resolved.exemption:
        return f"Left unbent: {exemption.reason}"
    if not selection.has_single_lens:
        return "A dual fisheye" if is_rig(camera) else "A 360° panorama"
    if selection.warning:
        return "The marks do not fit the photo"
    if camera.verdict == "unsure":
        return "No clear bend was found"
    label = next(label for min_dfov_deg, label in _LENS_LABELS if not camera.dfov_deg < min_dfov_deg)
    if camera.is_straight:
        return "The lens is already straight"
    return "A circular fisheye lens" if camera.image_circle else f"{label} that bends lines"


def assess_confidence(selection: CameraSelection) -> tuple[Confidence, str]:
    """Return the confidence level of the selected camera, and advice for the user."""
    camera = selection.camera
    if exemption := selection.resolved.exemption:
        alternative = "" if exemption.allows_reframing else " A 360° panorama can be aimed instead."
        return "low", f"“Correct anyway” overrides this.{alternative}"
    if selection.origin == "file":
        notes = ["From your camera file, in place of the estimate", *selection.resolved.notes]
        return "given", replace_flags("; ".join(notes)) + "."
    if selection.warning:
        return "low", "The result follows the marks."
    if is_rig(camera):
        return "medium", "Its two images are stitched into one sphere. Check near objects at the seams."
    if is_spherical(camera):
        return "high", "It is equirectangular, so it has no lens to estimate."
    if camera.verdict == "unsure" or camera.uncertainty is None:
        return "low", "There is too little to go by, so it is left unbent. If lines look curved, mark a few."
    bend_px = camera.uncertainty.bend_px
    source_bend_px = np.ceil(bend_px * max(camera.width, camera.height) / 1000)
    accuracy_text = f"The lens's bend is known to about {source_bend_px:.0f} px."
    if bend_px > _MEDIUM_CONFIDENCE_BEND_PX:
        quantity = "more" if selection.origin == "marks" else "a few"
        return "low", f"{accuracy_text} Mark {quantity} long lines to do better."
    if camera.uncertainty.focal_pct > _MAX_CONFIDENT_FOCAL_PCT:
        return "medium", f"{accuracy_text} Its focal length and field of view are only a guess."
    if bend_px > _HIGH_CONFIDENCE_BEND_PX:
        return "medium", f"{accuracy_text} Check the long edges."
    return "high", accuracy_text


def describe_straightness(selection: CameraSelection, view: View, framing: Framing) -> str:
    """Return whether `view`, chosen with `framing`, shows straight lines straight, or "" if it is not corrected."""
    if selection.resolved.exemption or view.is_copy:
        return ""
    if framing.strength != 1 and selection.has_single_lens and not selection.camera.is_straight:
        return f"At {framing.strength:.0%} strength, lines stay curved in this result."
    if view.projection == "rectilinear":
        return "This result keeps every line as straight as the lens is accurate."
    if view.projection == "natural":
        return "This natural view curves some long lines to keep the scene. Rectilinear straightens them all."
    return f"This {view.reprojection.projection.label} view curves lines by design. Rectilinear keeps them straight."


def describe_export(export: Export, camera: Camera) -> list[str]:
    """Return the accuracy of the conversion to `export`, that of `camera` if it is an estimate, and the notes."""
    accuracy = f"adds at most {export.error_px:.2f} px of error" if export.error_px else "is exact"
    notes = [f"{export.model}: the conversion {accuracy}"]
    if camera.verdict and camera.uncertainty:
        notes.append(f"the focal length is an estimate, {camera.fx:.0f} px ± {camera.uncertainty.focal_pct:.0f}%")
    return [*notes, *export.notes]


def format_camera_facts(selection: CameraSelection) -> dict[str, str]:
    """Return the field of view, focal length, roll and pitch of the camera as text, by row label."""
    camera = selection.camera
    if camera.reason or is_spherical(camera):  # No lens was measured.
        return {}

    def format_uncertainty(field: str, unit: str = "°", precision: int = 1) -> str:
        return f" ± {getattr(camera.uncertainty, field):.{precision}f}{unit}" if camera.uncertainty else ""

    if is_rig(camera):
        rows = {"Lenses": " and ".join(f"{max(lens.hfov_deg, lens.vfov_deg):.0f}°" for lens in get_rig(camera).cameras)}
    else:
        focal_mm = camera.fx * FULL_FRAME_DIAGONAL_MM / np.hypot(camera.width, camera.height)
        # A given lens has no verdict. Its `uncertainty` is that of the horizon, which was estimated from the image.
        vfov_margin = format_uncertainty("vfov_deg", "°", 0) if camera.verdict else ""
        focal_margin = format_uncertainty("focal_pct", "%", 0) if camera.verdict else ""
        rows = {
            "Field of view": f"{camera.hfov_deg:.0f}° × {camera.vfov_deg:.0f}°{vfov_margin}",
            "Focal length": f"{focal_mm:.0f} mm equivalent{focal_margin}",
        }
    if camera.roll_deg is not None and camera.pitch_deg is not None:
        rows["Horizon"] = f"{abs(camera.roll_deg):.1f}°{format_uncertainty('roll_deg')} off level"
        rows["Aimed"] = (
            f"{abs(camera.pitch_deg):.1f}°{format_uncertainty('pitch_deg')} {'up' if camera.pitch_deg > 0 else 'down'}"
        )
    return rows


def format_view_summary(
    view: View, border_kind: BorderKind, exemption: Exemption | None, loses_transparency: bool
) -> str:
    """Return a sentence that describes `view` and its border, preceded by the reason of `exemption`, if any."""
    text = replace_flags(view.describe(border_kind)) + "; this file type makes transparency black" * loses_transparency
    text = f"{exemption.reason}; {text}" if exemption else text
    return text[0].upper() + text[1:]
