"""The rows' inputs and workloads: a ceiling camera's strip and aimed view, a 360° clip's view and a stitch."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from dual_renders import build_rig, render_frame
from video_scene import make_fisheye_camera, make_pose, make_random_panorama, render_frames, save_clip

import unbend
from timing.measure import run_process
from unbend.camera import ImageCircle, camera_to_json
from unbend.camera.sphere import build_sphere_camera
from unbend.media.clips.clip import read_clip
from unbend.media.clips.frames import get_planes
from unbend.media.clips.reading import read_frames
from unbend.video.frame_mapping import FrameMapping
from unbend.video.renderer import create_renderer

WIDTH_PX, HEIGHT_PX, PERIOD_FRAMES = 1920, 1080, 10
_AIM = {"yaw_deg": 30, "pitch_deg": -20, "fov_deg": 90, "size": (1280, 720)}
_FLAT = "flat:cubic:yaw=30:pitch=-20:h_fov=90:v_fov=58.7"
_FISHEYE_FOV = f"ih_fov={180 * WIDTH_PX / HEIGHT_PX}:iv_fov=180"
# By name: the source, unbend's options and v360's. v360 cannot crop its Mercator output, so it draws the whole sphere
# at the strip's size, which is the same number of interpolations.
CASES = {
    "strip": ("ceiling", {"projection": "panorama"}, f"fisheye:mercator:cubic:pitch=90:{_FISHEYE_FOV}"),
    "aimed": ("ceiling", _AIM, f"fisheye:{_FLAT}:{_FISHEYE_FOV}"),
    "sphere": ("sphere", _AIM, f"equirect:{_FLAT}"),
    "stitch": ("dual", {}, "dfisheye:equirect:cubic:ih_fov=195:iv_fov=219"),
}


def write_inputs(directory: Path, frame_count: str) -> None:
    """Write each source's NAME.mp4 and NAME.json, and each case's ffmpeg arguments as NAME.txt."""
    ceiling = make_fisheye_camera(WIDTH_PX, HEIGHT_PX, 180 * WIDTH_PX / HEIGHT_PX)
    ceiling = replace(ceiling, up=(0, 0, -1), image_circle=ImageCircle(ceiling.cx, ceiling.cy, HEIGHT_PX / 2))
    rig = replace(build_rig(HEIGHT_PX, WIDTH_PX // 2), vignetting=0.05)
    cameras, panorama = (
        {"ceiling": ceiling, "sphere": build_sphere_camera(WIDTH_PX, HEIGHT_PX), "dual": rig.to_camera()},
        make_random_panorama(0, 2048),
    )
    for name, camera in cameras.items():
        is_lit = camera.area.compute_signed_distance(np.mgrid[:WIDTH_PX, :HEIGHT_PX].T)[..., None] >= 0
        poses = [make_pose(0.2 * index, 0, camera.pitch_deg or 0) for index in range(PERIOD_FRAMES)]
        frames = (frame * is_lit for frame in render_frames(panorama, camera, poses))
        if name == "dual":
            frames = (render_frame(panorama, rig, pose) for pose in poses)
        save_clip(period_path := directory / "period.mp4", frames, (WIDTH_PX, HEIGHT_PX))
        loop_options = ("-stream_loop", -1, "-i", period_path, "-c", "copy", "-frames:v", frame_count)
        run_process("ffmpeg", "-v", "error", *loop_options, directory / f"{name}.mp4")
        (directory / f"{name}.json").write_text(json.dumps(camera_to_json(camera)))
    for name, (source, options, v360) in CASES.items():
        view = unbend.Corrector(cameras[source], **options).view
        arguments = ["-i", directory / f"{source}.mp4", "-vf", f"v360={v360}:w={view.width}:h={view.height}"]
        (directory / f"{name}.txt").write_text("\n".join(map(str, arguments)))


def prepare_case(directory: Path, name: str) -> Callable:
    """Return the work of `fix_clip` for the case `name`, without the encoding."""
    source, options, _ = CASES[name]

    def decode_and_warp() -> None:
        clip = read_clip(directory / f"{source}.mp4")
        view = unbend.Corrector(unbend.read_camera(directory / f"{source}.json"), **options).view
        layout = replace(clip.layout, width=view.width, height=view.height)
        renderer = create_renderer(FrameMapping(view, clip.display), clip.layout, layout, None, has_border=False)
        for frame in read_frames(clip):
            renderer.render(get_planes(frame))

    return decode_and_warp
