"""The window of a natural view."""

from dataclasses import replace

from unbend.errors import UnbendError
from unbend.rectify.content import SceneContent
from unbend.rectify.cropped_fov import shift_window_inside, shrink_window_to_fov
from unbend.rectify.natural.protection import protect_circles
from unbend.rectify.options import Framing
from unbend.rectify.reprojection import Reprojection
from unbend.rectify.source_samples import ProjectedSamples
from unbend.rectify.subject import frame_subject, is_crop_preferable
from unbend.rectify.windows import (
    MAX_SHRINK,
    Window,
    fit_enclosing_window,
    fit_inscribed_window,
    is_filled,
    measure_hfov_deg,
)

ASPECT_TOLERANCE = 0.01


def choose_natural_window(
    samples: ProjectedSamples, fitted: Window, aspect: float, framing: Framing, content: SceneContent | None
) -> Window:
    """Return the window of `aspect` that `framing` asks for. `fitted` is the one that the mesh was solved to fill."""
    window = replace(fitted, half_width=fitted.half_width * min(1, aspect / fitted.aspect), aspect=aspect)
    if framing.fov_deg is not None:
        window = _search_fov_window(samples.reprojection, window, framing.fov_deg)
        return shift_window_inside(samples, window, framing.fov_deg) if framing.frame == "crop" else window
    if framing.frame == "whole":
        return fit_enclosing_window(samples, aspect)
    content = content and protect_circles(content, framing.protect)
    is_cropped_to_aspect = abs(aspect / fitted.aspect - 1) > ASPECT_TOLERANCE
    if not is_filled(samples.reprojection, window):
        filled = fit_inscribed_window(samples, aspect)
        must_crop = framing.frame == "crop" or is_cropped_to_aspect
        if must_crop or content is None or is_crop_preferable(samples, window, filled, content):
            window = filled
    return frame_subject(samples, window, content, max_blank=0) if content and is_cropped_to_aspect else window


def _search_fov_window(reprojection: Reprojection, window: Window, fov_deg: float) -> Window:
    """Return `window`, scaled about its centre to span `fov_deg`."""
    widest = replace(window, half_width=MAX_SHRINK * window.half_width)
    if fov_deg > (max_fov_deg := measure_hfov_deg(reprojection, widest)):
        raise UnbendError(f"the fov of a natural view can be at most {int(max_fov_deg)}° here")
    return shrink_window_to_fov(reprojection, widest, fov_deg)
