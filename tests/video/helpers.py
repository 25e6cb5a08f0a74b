"""Write small clips with known content, and decode clips for assertions."""

import runpy
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np

from unbend.camera import Brown

scene = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "video_scene.py")))
PANORAMA = scene.make_random_panorama(0)
CAMERA = scene.make_fisheye_camera(160, 96)
STRAIGHT_CAMERA = replace(CAMERA, lens=Brown())


def render_pan(frame_count, camera=CAMERA, step_deg=1.0):
    return list(
        scene.render_frames(PANORAMA, camera, [scene.make_pose(step_deg * index) for index in range(frame_count)])
    )


def write_clip(
    path,
    images=None,
    *,
    codec="libx264",
    times_ms=None,
    audio_codec=None,
    tags=None,
    configure_streams=None,
    muxer_options=None,
    **settings,
):
    """Encode `images` with the stream `settings`. `configure_streams(container, video)` is called before the header."""
    images = render_pan(12) if images is None else images
    height, width = images[0].shape[:2]
    time_base = Fraction(1, 1000 if times_ms else 25)
    with av.open(f"file:{path}", "w", container_options=muxer_options) as container:
        container.metadata.update(tags or {})
        video = container.add_stream(codec, 25, width=width, height=height, time_base=time_base, **settings)
        audio = audio_codec and container.add_stream(audio_codec, 48000, layout="mono", bit_rate=96_000)
        if configure_streams:
            configure_streams(container, video)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image))
            frame.pts, frame.time_base = times_ms[index] if times_ms else index, time_base
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if audio:
            audio_frame = av.AudioFrame.from_ndarray(
                np.float32([np.sin(np.arange(1920 * len(images)) / 9) / 2]), "flt", "mono"
            )
            audio_frame.sample_rate, audio_frame.pts = 48000, 0
            container.mux([*audio.encode(audio_frame), *audio.encode()])
    return Path(path)


def decode_clip(path):
    with av.open(f"file:{path}") as container:
        video = container.streams.video[0]
        frames, audio_packets = [], []
        for packet in container.demux():
            if packet.stream is video:
                frames += packet.decode()
            elif packet.stream.type == "audio" and packet.size:
                audio_packets.append((packet.pts * packet.time_base, bytes(packet)))
        return SimpleNamespace(
            frames=frames,
            images=[frame.to_ndarray(format="rgb24") for frame in frames],
            times=[frame.pts * frame.time_base for frame in frames],
            audio_packets=audio_packets,
            duration_s=(container.duration or 0) / 1e6,
            tags=dict(container.metadata),
            codec=video.codec_context.codec.canonical_name,
            codec_tag=video.codec_context.codec_tag,
            stream_types=[stream.type for stream in container.streams],
            chapters=container.chapters(),
        )


def compute_mean_error(actual, expected):
    return np.abs(np.subtract(actual, expected, dtype=float)).mean()
