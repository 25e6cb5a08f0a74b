"""Invalid clips and options, salvage, and interrupted runs."""

import os
import re
import threading
from pathlib import Path

import av
import numpy as np
import pytest
from video.helpers import CAMERA, STRAIGHT_CAMERA, decode_clip, render_pan, write_clip

import unbend


def get_error_line(outcome):
    assert (outcome.status, len(outcome.err)) == (1, 1)
    assert not [path for path in Path().iterdir() if "unben" in path.name]
    return outcome.err[0]


def parse_time_s(line):
    return float(re.search(r" 0:(\d\d\.\d\d)", line)[1])


def locate_middle_packet(path):
    """Return the byte offset and size of the packet at one second."""
    with av.open(path) as container:
        packet = list(container.demux(video=0))[25]
        return packet.pos, packet.size


@pytest.fixture(scope="module")
def images():
    return render_pan(50)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.avi", "clip.ts", "clip.flv"])
def test_fix_rejects_truncated_clip_with_its_end_time(fix_command, images, name):
    path = write_clip(
        name,
        images,
        muxer_options={"movflags": "+faststart"} if name.endswith((".mp4", ".mov")) else None,
        max_b_frames=0,
    )
    start, size = locate_middle_packet(name)
    path.write_bytes(path.read_bytes()[: start + size // 2])
    line = get_error_line(fix_command(name))
    assert line.startswith(f"unbend: {name}: is ")
    assert parse_time_s(line) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("movflags", ["+faststart", "frag_keyframe+empty_moov"])
def test_calibrate_rejects_clip_truncated_at_a_packet_boundary(command, images, movflags):
    path = write_clip("clip.mp4", images, muxer_options={"movflags": movflags})
    path.write_bytes(path.read_bytes()[: locate_middle_packet("clip.mp4")[0]])
    assert "truncated at 0:01.00" in get_error_line(command("calibrate", "clip.mp4"))


def test_fix_reports_missing_mp4_index(fix_command):
    path = write_clip("clip.mp4")
    path.write_bytes(path.read_bytes()[:2000])
    assert "index is missing" in get_error_line(fix_command("clip.mp4"))


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
@pytest.mark.parametrize("frame_count", [26, 50])
def test_fix_reports_time_of_corrupt_frame(fix_command, images, codec, frame_count):
    path = write_clip("clip.mp4", images[:frame_count], codec=codec, max_b_frames=0, gop_size=25)
    (start, size), data = locate_middle_packet("clip.mp4"), bytearray(path.read_bytes())
    data[start + size // 3 : start + size] = bytes(size - size // 3)
    path.write_bytes(data)
    line = get_error_line(fix_command("clip.mp4"))
    assert "damaged" in line
    assert parse_time_s(line) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("name", ["clip.mkv", "clip.webm", "clip.avi", "clip.ts"])
def test_fix_reports_time_of_packet_missing_from_container(fix_command, images, name):
    codec = {"clip.webm": "libvpx", "clip.avi": "mpeg4"}.get(name, "libx264")
    muxer_options = {"cluster_time_limit": "100"} if name.endswith((".mkv", ".webm")) else None
    path = write_clip(name, images, codec=codec, max_b_frames=0, muxer_options=muxer_options)
    (start, size), data = locate_middle_packet(name), bytearray(path.read_bytes())
    data[start - 8 : start + size] = bytes(size + 8)
    path.write_bytes(data)
    assert parse_time_s(get_error_line(fix_command(name))) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("b_frame_count", [0, 2])
@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts", "clip.flv"])
def test_salvage_writes_the_frames_and_audio_before_a_truncation(fix_command, images, name, b_frame_count):
    muxer_options = {"movflags": "+faststart"} if name.endswith(".mp4") else None
    path = write_clip(name, images, muxer_options=muxer_options, audio_codec="aac", max_b_frames=b_frame_count)
    source = decode_clip(path)
    start, size = locate_middle_packet(name)
    path.write_bytes(path.read_bytes()[: start + size // 2])
    assert "--salvage" in get_error_line(fix_command(name))
    result = unbend.fix_clip(name, "out.mkv", camera=STRAIGHT_CAMERA, codec="ffv1", salvage=True)
    output = decode_clip(result.path)
    assert 25 - 1 - b_frame_count <= len(output.frames) <= 25
    assert np.array_equal(output.images, source.images[: len(output.frames)])
    assert parse_time_s(result.notes[0]) == pytest.approx(len(output.frames) / 25)
    assert output.duration_s == pytest.approx(len(output.frames) / 25, abs=0.15)
    assert len(output.audio_packets) > 30


def test_salvage_stops_at_a_damaged_frame_and_copies_an_intact_clip(fix_command, images):
    path = write_clip("clip.mp4", images, max_b_frames=0, gop_size=25)
    (start, size), data = locate_middle_packet("clip.mp4"), bytearray(path.read_bytes())
    assert unbend.fix_clip(path, "intact.mp4", camera=STRAIGHT_CAMERA, salvage=True).path.read_bytes() == data
    data[start + size // 3 : start + size] = bytes(size - size // 3)
    path.write_bytes(data)
    assert "salvaged up to 0:01.00, where the source is damaged" in fix_command("clip.mp4", "--salvage").out[0]
    assert len(decode_clip("clip.unbent.mp4").frames) == 25


@pytest.mark.parametrize("name", ["list.m3u8", "list.mp4"])
@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nclip.ts\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile clip.ts\n",
    ],
)
def test_fix_rejects_playlist_with_any_suffix(fix_command, name, text):
    write_clip("clip.ts", render_pan(2))
    Path(name).write_text(text)
    assert "is a playlist" in get_error_line(fix_command(name))


def test_fix_rejects_non_clip_files_with_the_cause(fix_command):
    Path("empty.mp4").touch()
    Path("noise.mov").write_bytes(np.random.default_rng(0).bytes(5000))
    os.mkfifo("pipe.mp4")
    with av.open("audio.mp4", "w") as container:
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 4800), np.float32), "flt", "mono")
        silence.sample_rate = 48000
        container.mux(container.add_stream("aac", 48000, layout="mono").encode(silence))
    causes = {"empty.mp4": "empty", "noise.mov": "not a clip in a supported format", "pipe.mp4": "not a regular file"}
    for name, cause in (causes | {"audio.mp4": "contains no video stream", "absent.mp4": "no such file"}).items():
        assert re.match(f"unbend: {name}: .*{cause}", get_error_line(fix_command(name)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--save-mask"], "--save-mask is for photos"),
        (["-o", "out.jpg"], "requires the output suffix .mp4"),
        (["-o", "out.mp4", "--codec", "prores"], "output suffix .mov"),
        (["--frame-rate", "1/0"], "frame rate must be"),
        (["--quality", "101"], "from 0 to 100"),
        (["--codec", "ffv1", "--quality", "5"], "lossless"),
        (["-o", "clip.mp4", "--overwrite"], "never overwritten"),
    ],
)
def test_fix_rejects_invalid_clip_options(fix_command, options, cause):
    write_clip("clip.mp4", render_pan(2))
    assert cause in get_error_line(fix_command("clip.mp4", *options))


def test_photo_and_clip_entry_points_reject_the_other_media_type(fix_command, command):
    write_clip("clip.mp4", render_pan(2))
    assert "are for clips" in get_error_line(fix_command("photo.jpg", "--quality", "50"))
    assert "a clip, not an image" in get_error_line(command("fill", "clip.mp4"))
    with pytest.raises(unbend.UnbendError, match="fix_clip"):
        unbend.fix("clip.mp4")


def test_fix_clip_requires_overwrite_and_never_overwrites_source(work_directory):
    write_clip("clip.mp4", render_pan(2))
    Path("out.mp4").write_text("existing")
    with pytest.raises(unbend.UnbendError, match="already exists"):
        unbend.fix_clip("clip.mp4", "out.mp4", camera=CAMERA)
    with pytest.raises(unbend.UnbendError, match="never overwritten"):
        unbend.fix_clip("clip.mp4", "./clip.mp4", camera=CAMERA, overwrite=True)
    assert unbend.fix_clip("clip.mp4", "out.mp4", camera=CAMERA, overwrite=True).frame_count == 2


def test_fix_clip_reports_each_frame_and_cleans_up_on_interrupt(work_directory):
    write_clip("clip.mp4")
    fractions, threads = [], set(threading.enumerate())

    def record_progress(step, fraction):
        if step == "correcting":
            fractions.append(fraction)
        if len(fractions) == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        unbend.fix_clip("clip.mp4", camera=CAMERA, progress=record_progress)
    assert fractions == pytest.approx(np.arange(10) / 12)
    assert [path.name for path in work_directory.iterdir()] == ["clip.mp4"]
    assert set(threading.enumerate()) <= threads


def test_fix_clip_reports_write_error_and_removes_partial_output(work_directory, images):
    resource = pytest.importorskip("resource")
    write_clip("clip.mp4", images)
    unbend.fix_clip("clip.mp4", "warm.mp4", camera=CAMERA).path.unlink()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        with pytest.raises(unbend.UnbendError, match="output cannot be written: file too large"):
            unbend.fix_clip("clip.mp4", camera=CAMERA, codec="ffv1")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in work_directory.iterdir()] == ["clip.mp4"]
