"""The view of a photo: chosen from its content for display, and from the camera alone for measurement."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace

from unbend.media import Photo, samples
from unbend.pipeline.camera import ResolvedCamera
from unbend.pipeline.request import CameraRequest
from unbend.pipeline.scene_analysis import SceneAnalysis, analyze_scene
from unbend.rectify import Framing, SceneContent, View, choose_view
from unbend.rectify.subject import measure_people_stretch

# A straight lens stretches people by this factor at this diagonal field of view, in the very corners.
NOTICEABLE_STRETCH, MIN_STRETCHING_DFOV_DEG = 1.2, 68
STRETCH_NOTE = "people near the edges are stretched, which --projection natural corrects"


def start_scene_analysis(
    photo: Photo, request: CameraRequest, framing: Framing, executor: Executor
) -> SceneAnalysis | None:
    """Start the analysis for `choose_photo_view` if `photo` is to be calibrated and its view will probably need one."""
    is_needed = framing.strength and not framing.is_virtual and framing.interpolation != "nearest"
    if request.known or photo.exemption or not is_needed:
        return None
    return SceneAnalysis(samples.convert_to_rgb8(photo), executor)


def choose_photo_view(
    photo: Photo,
    resolved: ResolvedCamera,
    framing: Framing,
    get_content: Callable[[], SceneContent] | None = None,
    analysis: SceneAnalysis | None = None,
) -> View:
    """Return the view that `framing` requests, as far as the exemption allows.

    `get_content` replaces the analysis of `photo`, for a caller that caches it. `analysis` is one already started.
    """
    camera, framing = resolved.camera, resolved.adjust_framing(framing)
    is_for_display = resolved.estimate is not None and framing.interpolation != "nearest"
    if framing.is_virtual or not framing.strength or not (is_for_display or framing.is_natural):
        return choose_view(camera, framing=framing)

    def analyze_photo() -> SceneContent:
        with_edges = framing.is_natural or (framing.projection == "auto" and not camera.is_straight)
        if get_content:
            return get_content()
        if analysis:
            return analysis.get_content(camera, with_edges=with_edges)
        return analyze_scene(samples.convert_to_rgb8(photo), camera, with_edges=with_edges)

    if camera.is_straight and not framing.is_natural and (view := choose_view(camera, framing=framing)).is_copy:
        may_stretch = framing.projection == "auto" and camera.dfov_deg > MIN_STRETCHING_DFOV_DEG
        if may_stretch and measure_people_stretch(view.reprojection, view.window, analyze_photo()) > NOTICEABLE_STRETCH:
            return replace(view, note="; ".join(filter(None, [view.note, STRETCH_NOTE])))
        return view
    return choose_view(camera, framing=framing, content=analyze_photo())
