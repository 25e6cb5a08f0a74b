"""Workloads for unbend's Python API. Each function loads the same inputs as its baseline, and returns a callable."""

from collections.abc import Callable
from pathlib import Path

import unbend
from timing.baselines import read_image
from unbend import rectify


def prepare_fix(directory: Path) -> Callable:
    return lambda: unbend.fix(directory / "bent.jpg").save(directory / "out.jpg", overwrite=True)


def prepare_calibration(directory: Path) -> Callable:
    photo = read_image(directory)
    return lambda: unbend.calibrate(photo)


def prepare_warp(directory: Path) -> Callable:
    camera = unbend.read_camera(directory / "camera.json")
    photo, view = read_image(directory), rectify.choose_view(camera, framing=rectify.Framing(frame="crop"))
    return lambda: rectify.warp(photo, view)


def prepare_fill(directory: Path) -> Callable:
    photo, mask = read_image(directory), read_image(directory, "mask.png")
    return lambda: unbend.fill(photo, mask=mask)


def prepare_video(directory: Path) -> Callable:
    """Return the work of `fix_clip` without the encoding."""
    from unbend.media.clips.clip import read_clip
    from unbend.media.clips.frames import get_planes
    from unbend.media.clips.reading import read_frames
    from unbend.video.frame_mapping import FrameMapping
    from unbend.video.renderer import Renderer

    def decode_and_warp() -> None:
        clip = read_clip(directory / "bent.mp4")
        view = unbend.Corrector(unbend.read_camera(directory / "camera.json")).view
        renderer = Renderer(FrameMapping(view, clip.display), clip.layout, clip.layout, None, has_border=False)
        for frame in read_frames(clip):
            renderer.render(get_planes(frame))

    return decode_and_warp


def prepare_corrector(directory: Path) -> Callable:
    """Return a loop that corrects each frame of a clip as an RGB array, as a program with a live camera does."""
    from av.video.reformatter import VideoReformatter

    from unbend.media.clips.clip import read_clip
    from unbend.media.clips.reading import read_frames

    def decode_and_correct() -> None:
        corrector, reformatter = unbend.Corrector(unbend.read_camera(directory / "camera.json")), VideoReformatter()
        for frame in read_frames(read_clip(directory / "bent.mp4")):
            corrector(reformatter.reformat(frame, format="rgb24").to_ndarray())

    return decode_and_correct
