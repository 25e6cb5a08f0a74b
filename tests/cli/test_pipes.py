import io
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from batch_kit import TIMEOUT_S, filter_stderr_lines, list_files
from photo_kit import make_texture, save_image
from PIL import Image
from video.helpers import decode_clip, write_clip

import unbend
from unbend.cli import main

pytestmark = pytest.mark.usefixtures("known_camera")
FIX = "fix", "--camera", "camera.json", "--frame", "crop"
FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}
CLIP_SETTINGS = {
    "a.ts": {"audio_codec": "aac", "options": {"g": "10"}},
    "a.mkv": {"audio_codec": "aac", "options": {"g": "10"}},
    "a.y4m": {"codec": "rawvideo"},
    "a.nut": {"codec": "rawvideo", "audio_codec": "pcm_s16le"},
    "a.mp4": {"audio_codec": "aac", "muxer_options": FRAGMENTED, "options": {"g": "10"}},
}


class Pipe(io.RawIOBase):
    """Returns `data` in short reads, and cannot seek. `on_read` receives the number of bytes returned so far."""

    def __init__(self, data, on_read=lambda position: None):
        self.data, self.on_read = io.BytesIO(data), on_read

    def readable(self):
        return True

    def readinto(self, buffer):
        self.on_read(self.data.tell())
        return self.data.readinto(memoryview(buffer)[:1000])


@pytest.fixture
def pipe(capsysbinary, monkeypatch):
    """A function that runs `unbend` on the standard input `data`, and returns `status`, `out` bytes and `err` lines."""

    def run_command(data, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Pipe(data))))
        status, captured = main(list(arguments)), capsysbinary.readouterr()
        return SimpleNamespace(status=status, out=captured.out, err=filter_stderr_lines(captured.err.decode()))

    return run_command


def make_clip(name, frame_count=12, **settings):
    images = [np.roll(make_texture(), index, axis=1) for index in range(frame_count)]
    return write_clip(name, images, **(settings or CLIP_SETTINGS[name])).read_bytes()


def test_a_piped_photo_gives_the_bytes_of_a_file(pipe):
    data = Path(save_image("a.jpg")).read_bytes()
    assert pipe(b"", *FIX, "a.jpg", "-o", "b.jpg").status == 0
    for arguments in ["-"], ["-", "-o", "-"], ["a.jpg", "-o", "-"]:
        result = pipe(data, *FIX, *arguments)
        assert (result.status, result.out) == (0, Path("b.jpg").read_bytes())
        assert len(result.err) == 1 and result.err[0].startswith(f"{arguments[0]} -> -: rectilinear")
    result = pipe(data, *FIX, "-", "--output-format", "png", "--json")
    assert Image.open(io.BytesIO(result.out)).format == "PNG"
    assert json.loads(result.err[0]).items() >= {"file": "-", "output": "-"}.items()
    assert list_files(".") == ["a.jpg", "b.jpg", "camera.json"]


def test_convert_reads_the_output_camera_from_standard_input(pipe):
    line = pipe(b"", *FIX, str(save_image("a.png")), "--json").out
    converted = json.loads(pipe(line, "convert", "-", "--to", "unbend", "-o", "-").out)
    assert converted == json.loads(line)["output_camera"]


def test_fill_and_calibrate_read_standard_input(pipe):
    cutout = np.dstack([make_texture(), np.pad(np.full((60, 92), 255, np.uint8), 2)])
    result = pipe(Path(save_image("a.png", cutout)).read_bytes(), "fill", "-", "--fill-method", "generator")
    assert np.asarray(Image.open(io.BytesIO(result.out)).convert("RGBA"))[..., 3].min() == 255
    camera = json.loads(pipe(make_clip("a.ts", 2), "calibrate", "-", "--json").out)
    assert (camera["file"], camera["width"]) == ("-", 96)
    assert b"camera_matrix" in pipe(Path("a.png").read_bytes(), "calibrate", "-", "--export", "opencv").out


@pytest.mark.parametrize("name", CLIP_SETTINGS)
def test_a_piped_clip_keeps_its_container_frames_and_audio(pipe, name):
    result, output = pipe(make_clip(name), *FIX, "-"), Path(f"piped-{name}")
    assert result.status == 0 and len(result.err) == 1 and "12 frames" in result.err[0]
    output.write_bytes(result.out)
    with av.open(name) as source, av.open(output) as target:
        assert target.format.name == source.format.name
    actual, expected = decode_clip(output), decode_clip(unbend.fix_clip(name, "b.mkv", camera="camera.json").path)
    np.testing.assert_array_equal(actual.images, expected.images)
    np.testing.assert_allclose(np.diff(np.float64(actual.times)), 0.04, atol=1e-3)
    assert actual.stream_types == expected.stream_types


@pytest.mark.parametrize("name", CLIP_SETTINGS)
def test_fix_clip_writes_before_half_of_a_stream_is_read(name):
    data, output, output_sizes = make_clip(name, 500, **CLIP_SETTINGS[name] | {"audio_codec": None}), io.BytesIO(), {}
    source = Pipe(data, lambda position: output_sizes.setdefault(2 * position // len(data), output.tell()))
    assert unbend.fix_clip(source, output, camera="camera.json").frame_count == 500
    assert output_sizes[1] > output.tell() / 4


@pytest.mark.parametrize("muxer_options", [{}, {"movflags": "faststart"}], ids=str)
def test_an_ordinary_mp4_is_read_from_a_pipe(pipe, muxer_options):
    assert pipe(make_clip("a.mp4", muxer_options=muxer_options), *FIX, "-", "-o", "out/").status == 0
    assert len(decode_clip("out/stdin.mp4").frames) == 12


def test_a_piped_motion_jpeg_stream_is_a_clip(pipe):
    result = pipe(5 * Path(save_image("a.jpg")).read_bytes(), *FIX, "-", "--output-format", "y4m", "--frame-rate", "30")
    assert result.out.startswith(b"YUV4MPEG2 W96 H64 F30:1") and result.out.count(b"FRAME\n") == 5


def test_a_corrected_stream_passes_through_unchanged(pipe):
    corrected = pipe(make_clip("a.mp4"), *FIX, "-").out
    assert pipe(corrected, "fix", "-", "--camera", "camera.json").out == corrected


@pytest.mark.parametrize(
    ("data", "arguments", "expected"),
    [
        (b"", ["-"], "-: the input is empty"),
        (b"plain text\n" * 50, ["-"], "-: is not an image or a clip in a supported format"),
        (b"\x89PNG\r\n\x1a\n", ["-"], "-: the PNG file is truncated"),
        (b"", ["-", "camera.json"], "exactly one input"),
        (b"", [".", "-o", "-"], "exactly one input"),
        (b"", ["-", "--save-mask"], "--save-mask needs files"),
        (b"", ["a.jpg", "--output-format", "png"], "--output-format is for `-o -`"),
    ],
)
def test_bad_input_gives_one_line_and_no_output(pipe, data, arguments, expected):
    result = pipe(data, *FIX, *arguments)
    assert (result.status, result.out, len(result.err)) == (1, b"", 1) and expected in result.err[0]


@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.mp4"])
def test_a_truncated_stream_writes_no_file(pipe, name):
    data = make_clip(name, 200)
    result = pipe(data[: len(data) * 9 // 10], *FIX, "-", "-o", "out.mkv")
    assert (
        result.status == 1
        and len(result.err) == 1
        and result.err[0].startswith(("unbend: -: is tr", "unbend: -: is da"))
    )
    assert list_files(".") == [name, "camera.json"]


def test_an_interrupt_during_a_read_writes_no_file():
    data = make_clip("a.mkv", 200)

    def interrupt_read(position):
        if position > len(data) / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        unbend.fix_clip(Pipe(data, interrupt_read), "out.mkv", camera="camera.json")
    assert list_files(".") == ["a.mkv", "camera.json"]


def test_a_terminal_is_refused_as_standard_output(pipe, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert pipe(b"", *FIX, "-").err == ["unbend: standard output is a terminal or closed; redirect it, or give -o FILE"]


@pytest.mark.parametrize("name", ["a.png", "a.y4m"])
def test_a_closed_pipe_ends_the_command_with_status_141_and_no_error(name):
    make_clip("a.y4m"), save_image("a.png")
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    arguments = [sys.executable, "-m", "unbend", *FIX, name, "-o", "-"]
    result = subprocess.run(arguments, stdout=write_descriptor, stderr=subprocess.PIPE, text=True, timeout=TIMEOUT_S)
    os.close(write_descriptor)
    assert result.returncode == 141
    assert [line for line in filter_stderr_lines(result.stderr) if not line.startswith(f"{name} -> -")] == []
