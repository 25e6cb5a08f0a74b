"""Byte-for-byte copies, codec classes, elementary streams and input discovery."""

import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from video.helpers import CAMERA, STRAIGHT_CAMERA, compute_mean_error, decode_clip, render_pan, scene, write_clip

import unbend
from unbend.camera import camera_to_json
from unbend.media.clips import is_clip
from unbend.media.clips.frames import build_frame, convert_to_rgb, get_planes


def encode_jpegs(count):
    return [cv2.imencode(".jpg", image)[1].tobytes() for image in render_pan(count)]


def write_planes(path, planes, pixel_format, codec, **settings):
    height, width = planes[0].shape
    with av.open(path, "w") as container:
        video = container.add_stream(codec, 25, width=width, height=height, pix_fmt=pixel_format, **settings)
        frame = build_frame(planes, pixel_format)
        frame.colorspace = settings.get("colorspace", frame.colorspace)
        container.mux([*video.encode(frame), *video.encode()])


def decode_first_frame(path):
    with av.open(path) as container:
        return next(container.decode(video=0))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("clip.mp4", {"sample_aspect_ratio": Fraction(1), "options": {"flags": "+ildct"}}),
        ("clip.mov", {"codec": "mpeg4", "configure_streams": lambda _, video: video.set_display_rotation(180)}),
        ("clip.mkv", {}),
        ("clip.webm", {"codec": "libvpx"}),
        ("clip.avi", {"codec": "mpeg4"}),
        ("clip.ts", {}),
        ("clip.h264", {}),
    ],
)
def test_straight_clip_is_copied_under_its_own_suffix(command, name, settings):
    data = write_clip(name, render_pan(6), **settings).read_bytes()
    Path("camera.json").write_text(json.dumps(camera_to_json(STRAIGHT_CAMERA)))
    arguments = ("fix", ".", "--camera", "camera.json", "-o", "out")
    assert command(*arguments).out[0].endswith("6 frames; copied")
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == {name: data}
    assert command(*arguments).out[0].endswith("already done")
    result = unbend.fix_clip(name, camera=STRAIGHT_CAMERA)
    assert (result.path.name, result.path.read_bytes()) == (name.replace(".", ".unbent."), data)


def test_odd_dimensions_are_copied_and_a_requested_codec_is_honoured(work_directory):
    camera = replace(scene.make_fisheye_camera(161, 97), lens=STRAIGHT_CAMERA.lens)
    source = write_clip("clip.mkv", render_pan(2, scene.make_fisheye_camera(161, 97)), codec="ffv1", pix_fmt="yuv444p")
    assert unbend.fix_clip(source, camera=camera).path.read_bytes() == source.read_bytes()
    assert decode_clip(unbend.fix_clip(source, "out.mkv", camera=camera, codec="h264").path).codec == "h264"


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "options", "expected"),
    [
        ("clip.mkv", "ffv1", "yuv444p12le", {}, (".mkv", "ffv1", None, "yuv444p12le")),
        ("clip.avi", "utvideo", "gbrp", {}, (".mkv", "ffv1", None, "bgr0")),
        ("clip.mov", "v210", "yuv422p10le", {}, (".mkv", "ffv1", None, "yuv422p10le")),
        ("clip.mp4", "libx264", "yuv420p", {"qp": "0"}, (".mkv", "ffv1", None, "yuv420p")),
        ("clip.mov", "prores_ks", "yuv422p10le", {"profile": "3"}, (".mov", "prores", "HQ", "yuv422p10le")),
        ("clip.mov", "prores_ks", "yuv444p10le", {"profile": "4"}, (".mov", "prores", "4444", "yuv444p12le")),
        ("clip.mxf", "dnxhd", "yuv422p", {"profile": "dnxhr_sq"}, (".mov", "dnxhd", "DNXHR HQ", "yuv422p")),
        ("clip.mp4", "libx264", "yuv422p", {}, (".mp4", "h264", "High 4:2:2", "yuv422p")),
        ("clip.webm", "libvpx", "yuv420p", {}, (".webm", "vp9", "Profile 0", "yuv420p")),
    ],
)
def test_output_keeps_the_codec_class_chroma_and_bit_depth(
    work_directory, name, codec, pixel_format, options, expected
):
    camera = scene.make_fisheye_camera(256, 128)
    source = decode_clip(write_clip(name, render_pan(2, camera), codec=codec, pix_fmt=pixel_format, options=options))
    result = unbend.fix_clip(name, camera=camera)
    output = decode_clip(result.path)
    with av.open(result.path) as container:
        profile = container.streams.video[0].profile
    assert (result.path.suffix, output.codec, profile, output.frames[0].format.name) == expected
    assert compute_mean_error(output.images[1], unbend.fix(source.images[1], camera=camera, frame="crop").picture) < 7


@pytest.mark.parametrize(
    ("pixel_format", "values"), [("gray16le", [40001]), ("gbrp12le", [3001, 1001, 501]), ("yuv444p16le", [30001] * 3)]
)
def test_high_bit_depth_samples_are_preserved_and_border_is_filled(work_directory, pixel_format, values):
    write_planes("clip.mkv", [np.full((96, 160), value, np.uint16) for value in values], pixel_format, "ffv1")
    frame = decode_first_frame(unbend.fix_clip("clip.mkv", camera=CAMERA, frame="whole").path)
    assert frame.format.name == pixel_format
    assert [plane[48, 80] for plane in get_planes(frame)] == values
    assert [int(plane[0, 80]) for plane in get_planes(frame)] == pytest.approx(values, rel=0.1)


@pytest.mark.parametrize("pixel_format", ["bgr0", "gray", "yuv444p12le"])
def test_lossy_output_of_lossless_clip_preserves_colours_and_reports_losses(work_directory, pixel_format):
    image = np.broadcast_to(np.uint8([200, 60, 30]), (96, 160, 3))
    source = decode_clip(write_clip("clip.mkv", [image] * 2, codec="ffv1", pix_fmt=pixel_format))
    result = unbend.fix_clip("clip.mkv", "out.mp4", camera=CAMERA, codec="h264")
    assert compute_mean_error(decode_clip(result.path).images[0], source.images[0]) < 3
    expected = {
        "bgr0": ["RGB converted to 4:2:0"],
        "gray": [],
        "yuv444p12le": ["reduced from 12 to 10 bits", "4:4:4 converted to 4:2:0"],
    }[pixel_format]
    assert list(result.notes[1:]) == ["lossless ffv1 re-encoded as lossy h264", *expected]


@pytest.mark.parametrize("matrix", [8, 10])
def test_matrix_that_swscale_rejects_is_kept(work_directory, matrix):
    planes = [np.full((96, 160), value, np.uint8) for value in (126, 108, 168)]
    write_planes("clip.mp4", planes, "yuv444p", "libx264", colorspace=matrix, color_range=1)
    frame = decode_first_frame(unbend.fix_clip("clip.mp4", camera=CAMERA, codec="h264").path)
    assert frame.colorspace == matrix
    assert [plane[9, 9] for plane in get_planes(frame)] == pytest.approx([126, 108, 168], abs=1)
    if matrix == 8:  # YCgCo: R = Y - Cg + Co, G = Y + Cg, B = Y - Cg - Co.
        assert convert_to_rgb(frame)[9, 9] == pytest.approx(np.array([170, 90, 90]) * 255 / 219, abs=3)


def test_untagged_hd_is_tagged_bt709_when_resized_to_sd(work_directory):
    write_clip("clip.mp4", [np.full((720, 1280, 3), 90, np.uint8)])
    result = unbend.fix_clip("clip.mp4", camera=scene.make_fisheye_camera(1280, 720), size=(160, 90))
    assert decode_first_frame("clip.mp4").colorspace == 2
    assert decode_first_frame(result.path).colorspace == 1


def test_interlacing_that_starts_after_the_first_frame_is_removed(work_directory):
    combed = np.full((96, 160, 3), 60, np.uint8)
    combed[::2] = 200
    parts = [
        write_clip("a.h264", [np.full_like(combed, 128)] * 3),
        write_clip("b.h264", [combed, combed[::-1]] * 3, options={"flags": "+ildct"}),
    ]
    Path("clip.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    result = unbend.fix_clip("clip.h264", camera=STRAIGHT_CAMERA, codec="ffv1")
    images = np.array(decode_clip(result.path).images, float)
    assert "deinterlaced" in result.notes
    assert len(images) == 9
    assert np.abs(np.diff(images[5, 8:-8], axis=0)).mean() < 30  # 140 in the source.


@pytest.mark.parametrize("name", ["clip.mjpeg", "clip.jpg", "capture"])
def test_jpeg_stream_is_a_clip_with_a_reported_frame_rate(fix_command, name):
    Path(name).write_bytes(b"\0\0".join(encode_jpegs(4)))
    assert "25 frames/s is assumed" in fix_command(name, "-o", "assumed.mp4").out[0]
    assert "assumed" not in fix_command(name, "-o", "set.mp4", "--frame-rate", "30000/1001").out[0]
    assert decode_clip("set.mp4").times == [Fraction(1001 * index, 30000) for index in range(4)]


def test_multipart_jpeg_stream_is_a_clip(work_directory):
    parts = [b"--frame\r\nContent-Type: image/jpeg\r\n\r\n" + data + b"\r\n" for data in encode_jpegs(3)]
    Path("clip.mjpg").write_bytes(b"".join(parts) + b"--frame\r\n")
    assert len(decode_clip(unbend.fix_clip("clip.mjpg", camera=CAMERA).path).frames) == 3


def test_frame_rate_applies_only_to_a_stream_without_timestamps(work_directory):
    result = unbend.fix_clip(write_clip("clip.h264"), camera=STRAIGHT_CAMERA, frame_rate=10)
    assert np.diff(decode_clip(result.path).times).tolist() == [Fraction(1, 10)] * 11
    result = unbend.fix_clip(write_clip("timed.mp4"), camera=CAMERA, frame_rate=10)
    assert "--frame-rate ignored: the source has timestamps" in result.notes
    assert np.diff(decode_clip(result.path).times).tolist() == [Fraction(1, 25)] * 11


@pytest.mark.parametrize(
    ("segment", "frame_count"),
    [(b"\xff\xe2\0\x06MPF\0", 3), (b"\xff\xe1\0\x17ns.google.com/photos/", 3), (b"", 2), (b"", 1)],
)
def test_jpeg_with_auxiliary_images_is_a_photo(work_directory, segment, frame_count):
    data = b"".join(encode_jpegs(frame_count))
    Path("photo.jpg").write_bytes(data[:2] + segment + data[2:])
    assert not is_clip(Path("photo.jpg"))


def test_directory_run_includes_every_file_accepted_as_an_argument(fix_command):
    Path("in").mkdir()
    write_clip("in/a.mxf", render_pan(2), codec="mpeg2video")
    write_clip("in/b.h264", render_pan(2))
    Path("in/c.mjpeg").write_bytes(b"".join(encode_jpegs(2)))
    Path("in/d.LRF").write_bytes(write_clip("in/d.MP4", render_pan(2)).read_bytes())
    write_clip("e.mkv", render_pan(2)).rename("in/e")
    Path("in/f.thm").write_bytes(encode_jpegs(1)[0])
    Path("in/list.m3u8").write_text("#EXTM3U\n")
    Path("in/notes.txt").write_text("P1 is the first camera\n")
    assert fix_command("in", "-o", "out").status == 0
    expected = ["a.mp4", "b.mp4", "c.mp4", "d.LRF.mp4", "d.MP4", "e.mkv", "f.jpg"]
    assert sorted(path.name for path in Path("out").iterdir()) == expected
