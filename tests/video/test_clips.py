"""Properties of the source that a corrected clip preserves."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from video.helpers import CAMERA, STRAIGHT_CAMERA, compute_mean_error, decode_clip, render_pan, scene, write_clip

import unbend
from unbend.media.clips.frames import build_frame, get_planes

LOSSLESS = {"codec": "ffv1", "pix_fmt": "yuv444p"}


def test_fix_crops_clip_by_default_with_a_note_and_matches_photo_output(fix_command):
    source = decode_clip(write_clip("clip.mp4"))
    outcome = fix_command("clip.mp4")
    assert outcome.status == 0
    assert "12 frames; video is cropped" in outcome.out[0]
    output = decode_clip("clip.unbent.mp4")
    assert (output.codec, output.frames[0].format.name) == ("h264", "yuv420p")
    for index in (0, 11):
        assert (
            compute_mean_error(
                output.images[index], unbend.fix(source.images[index], camera=CAMERA, frame="crop").picture
            )
            < 6
        )
    data = Path("clip.unbent.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mov", "clip.mkv"])
def test_fix_clip_preserves_variable_timestamps_audio_and_tags(work_directory, name):
    times_ms = [0, 40, 50, 130, 170, 400, 410, 420, 500, 540]
    tags = {"creation_time": "2021-03-04T05:06:07.000000Z", "title": "Café <1>"}
    source = decode_clip(
        write_clip(name, render_pan(10), times_ms=times_ms, audio_codec="aac", tags=tags, max_b_frames=0)
    )
    output = decode_clip(unbend.fix_clip(name, f"out-{name}", camera=CAMERA).path)
    assert output.times == source.times
    assert output.audio_packets == source.audio_packets
    assert output.duration_s == pytest.approx(source.duration_s, abs=0.025)
    assert tags.items() <= output.tags.items()


@pytest.mark.parametrize("name", ["clip.avi", "clip.ts", "clip.h264", "clip.flv"])
def test_fix_clip_converts_other_containers_to_mp4_at_the_same_frame_rate(work_directory, name):
    write_clip(name)
    result = unbend.fix_clip(name, camera=CAMERA)
    output = decode_clip(result.path)
    assert result.path.name == "clip.unbent.mp4"
    assert set(np.diff(output.times)) == {Fraction(1, 25)}
    assert len(output.times) == 12
    assert output.times[0] < 0.1


@pytest.mark.parametrize(("rotation_deg", "is_mirrored"), [(90, False), (-90, False), (180, False), (90, True)])
def test_fix_clip_preserves_display_rotation_and_corrects_upright_frame(work_directory, rotation_deg, is_mirrored):
    def apply_display_rotation(image):
        return np.rot90(image, rotation_deg // 90)[:, :: -1 if is_mirrored else 1]

    source = decode_clip(
        write_clip(
            "clip.mov",
            render_pan(2),
            configure_streams=lambda _, video: video.set_display_rotation(rotation_deg, is_mirrored),
        )
    )
    upright = apply_display_rotation(source.images[0])
    camera = scene.make_fisheye_camera(*upright.shape[1::-1], 70)
    camera = replace(camera, cx=camera.cx + 9, cy=camera.cy - 5)
    output = decode_clip(unbend.fix_clip("clip.mov", camera=camera, quality=100).path)
    assert output.frames[0].rotation == source.frames[0].rotation
    assert (
        compute_mean_error(
            apply_display_rotation(output.images[0]), unbend.fix(upright, camera=camera, frame="crop").picture
        )
        < 7
    )


def test_fix_clip_preserves_10_bit_depth_colour_tags_and_hdr_metadata(work_directory):
    colour = {"color_range": 2, "colorspace": 9, "color_primaries": 9, "color_trc": 16}
    hdr = "master-display=G(8500,39850)B(6550,2300)R(35400,14600)WP(15635,16450)L(10000000,50):max-cll=900,200"
    ramp = np.broadcast_to(np.arange(400, 560, dtype=np.uint16), (96, 160))
    with av.open("clip.mp4", "w") as container:
        options = {"x265-params": f"log-level=none:lossless=1:{hdr}"}
        video = container.add_stream("libx265", 25, options, width=160, height=96, pix_fmt="yuv420p10le", **colour)
        container.mux(video.encode(build_frame([ramp, *np.full((2, 48, 80), 512, np.uint16)], "yuv420p10le")))
        container.mux(video.encode())
    result = unbend.fix_clip("clip.mp4", camera=CAMERA, quality=100)
    output = decode_clip(result.path)
    frame = output.frames[0]
    assert (output.codec, output.codec_tag, frame.format.name) == ("hevc", "hvc1", "yuv420p10le")
    assert {tag: getattr(frame, tag) for tag in colour} == colour
    assert len(np.unique(get_planes(frame)[0])) > 100
    for data_type in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"):
        assert bytes(frame.side_data[data_type]) == bytes(decode_clip("clip.mp4").frames[0].side_data[data_type])


@pytest.mark.parametrize(
    ("codec", "pixel_format"),
    [("mjpeg", "yuvj422p"), ("ffv1", "bgr0"), ("ffv1", "gray"), ("ffv1", "yuv411p"), ("ffv1", "yuv444p12le")],
)
def test_fix_clip_preserves_colours_of_each_pixel_format(work_directory, codec, pixel_format):
    colours = np.broadcast_to(np.uint8([200, 60, 30]), (96, 160, 3))
    source = decode_clip(write_clip("clip.mkv", [colours] * 2, codec=codec, pix_fmt=pixel_format))
    output = decode_clip(unbend.fix_clip("clip.mkv", camera=CAMERA).path)
    assert np.abs(np.subtract(output.images[1], source.images[1], dtype=int)).max() <= 4


def test_unfilled_border_is_black_in_limited_and_full_range(work_directory):
    for name, settings in {"tv.mp4": {}, "pc.mp4": {"pix_fmt": "yuvj420p"}}.items():
        write_clip(name, render_pan(2), **settings)
        output = decode_clip(unbend.fix_clip(name, camera=CAMERA, frame="whole", fill=False).path)
        assert output.images[0][:6, 70:90].max() <= 3
        assert "comment" not in output.tags


def test_filled_clip_has_no_black_pixels_and_declares_generated_border(fix_command):
    write_clip("clip.mp4", tags={"comment": "original"})
    assert "generated" in fix_command("clip.mp4", "--frame", "whole").out[0]
    output = decode_clip("clip.unbent.mp4")
    assert min(image.max(axis=2).min() for image in output.images) > 15
    assert output.tags["comment"].startswith("original\nThe border of this video is generated")


def test_fix_clip_resamples_anamorphic_pixels_to_square(work_directory):
    images = render_pan(2)
    anamorphic = [cv2.resize(image, (120, 96), interpolation=cv2.INTER_AREA) for image in images]
    write_clip("clip.mp4", anamorphic, sample_aspect_ratio=Fraction(4, 3), options={"crf": "5"})
    output = decode_clip(unbend.fix_clip("clip.mp4", camera=CAMERA, quality=100).path)
    assert compute_mean_error(output.images[0], unbend.fix(images[0], camera=CAMERA, frame="crop").picture) < 9


def test_fix_excludes_letterbox_bars(fix_command):
    write_clip("clip.mp4", [np.pad(image[12:-12], ((12, 12), (0, 0), (0, 0))) for image in render_pan(2)])
    assert fix_command("clip.mp4", "--shared").status == 0
    assert decode_clip("clip.unbent.mp4").images[0].max(axis=2).min() > 15


def test_fix_clip_rounds_odd_size_down_and_rejects_requested_odd_size(work_directory):
    camera = scene.make_fisheye_camera(161, 97)
    write_clip("clip.mkv", render_pan(2, camera), **LOSSLESS)
    assert decode_clip(unbend.fix_clip("clip.mkv", camera=camera).path).images[0].shape == (96, 160, 3)
    with pytest.raises(unbend.UnbendError, match="must be even"):
        unbend.fix_clip("clip.mkv", "odd.mp4", camera=camera, size=(81, 48))


def test_fix_clip_deinterlaces_with_a_note(work_directory):
    source = decode_clip(write_clip("clip.mp4", options={"flags": "+ildct"}))
    result = unbend.fix_clip("clip.mp4", camera=CAMERA)
    assert "deinterlaced" in result.notes
    assert decode_clip(result.path).times == source.times


def test_fix_clip_remuxes_straight_video_into_another_container(work_directory):
    source = decode_clip(write_clip("clip.mp4", audio_codec="aac"))
    result = unbend.fix_clip("clip.mp4", "out.mov", camera=STRAIGHT_CAMERA)
    output = decode_clip(result.path)
    assert "left unbent" in result.describe()
    assert np.array_equal(output.images, source.images)
    assert (output.times, output.audio_packets) == (source.times, source.audio_packets)


@pytest.mark.parametrize(
    ("codec", "suffix"), [("hevc", ".mp4"), ("av1", ".mp4"), ("vp9", ".mp4"), ("prores", ".mov"), ("ffv1", ".mkv")]
)
def test_fix_selects_a_container_that_supports_the_codec(fix_command, codec, suffix):
    source = decode_clip(write_clip("clip.mp4", render_pan(3)))
    outcome = fix_command("clip.mp4", "--codec", codec)
    assert (outcome.status, outcome.err) == (0, [])
    output = decode_clip(f"clip.unbent{suffix}")
    assert (output.codec, output.times) == (codec, source.times)
    assert compute_mean_error(output.images[2], unbend.fix(source.images[2], camera=CAMERA, frame="crop").picture) < 7


def test_quality_controls_file_size_and_output_is_deterministic(work_directory):
    write_clip("clip.mp4")
    low, high, repeated = (
        unbend.fix_clip("clip.mp4", f"{index}.mkv", camera=CAMERA, frame="whole", quality=quality).path.read_bytes()
        for index, quality in enumerate((20, 90, 90))
    )
    assert len(high) > 2 * len(low)
    assert high == repeated


def test_fix_selects_mov_for_audio_unsupported_by_mp4(fix_command):
    source = decode_clip(write_clip("clip.avi", codec="mpeg4", audio_codec="pcm_mulaw"))
    assert fix_command("clip.avi").status == 0
    assert b"".join(data for _, data in decode_clip("clip.unbent.mov").audio_packets) == b"".join(
        data for _, data in source.audio_packets
    )


def measure_audio(path):
    """Return the audio's delay after the video (s), duration (s), peak frequency (Hz) and median amplitude."""
    with av.open(path) as container:
        video_start_s = next(container.decode(video=0)).time
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    resampler = av.AudioResampler("flt", "mono", 48000)
    samples = np.concatenate([part.to_ndarray()[0] for frame in frames for part in resampler.resample(frame)])
    peak_frequency_hz = np.abs(np.fft.rfft(samples, 48000)).argmax()
    return frames[0].time - video_start_s, len(samples) / 48000, peak_frequency_hz, np.median(np.abs(samples))


@pytest.mark.parametrize(
    ("name", "codec", "audio_codec", "output", "expected_audio_codec"),
    [
        ("clip.wmv", "wmv2", "wmav2", None, "aac"),
        ("clip.avi", "mpeg4", "pcm_mulaw", "out.mp4", "aac"),
        ("clip.ts", "libx264", "aac", "out.webm", "opus"),
    ],
)
def test_fix_clip_reencodes_audio_unsupported_by_container(
    work_directory, name, codec, audio_codec, output, expected_audio_codec
):
    write_clip(name, codec=codec, audio_codec=audio_codec)
    result = unbend.fix_clip(name, output, camera=CAMERA)
    assert f"sound stream 1 ({audio_codec}) re-encoded as {expected_audio_codec}" in result.notes
    assert measure_audio(str(result.path)) == pytest.approx(measure_audio(name), abs=0.05)


@pytest.mark.parametrize(("extension", "name"), [("mp4", "download"), ("mov", "live.jpg"), ("mkv", "a.bin")])
def test_fix_detects_clip_by_signature(fix_command, extension, name):
    write_clip(f"clip.{extension}").rename(name)
    assert fix_command(name).status == 0
    assert len(decode_clip(f"{Path(name).stem}.unbent.{extension}").frames) == 12


def test_fix_clip_preserves_chapters_and_preserves_or_reports_attachment(work_directory):
    def add_attachment_and_chapter(container, _):
        container.add_attachment("notes.txt", "text/plain", b"hello")
        chapter = {"id": 1, "start": 0, "end": 400, "time_base": Fraction(1, 1000), "metadata": {"title": "One"}}
        container.set_chapters([chapter])

    write_clip("clip.mkv", configure_streams=add_attachment_and_chapter)
    assert decode_clip(unbend.fix_clip("clip.mkv", "out.mkv", camera=CAMERA).path).stream_types == [
        "video",
        "attachment",
    ]
    result = unbend.fix_clip("clip.mkv", "out.mp4", camera=CAMERA)
    assert any(note.startswith("attachment stream") for note in result.notes)
    second_result = unbend.fix_clip("out.mp4", camera=CAMERA)
    assert [chapter["metadata"]["title"] for chapter in decode_clip(second_result.path).chapters] == ["One"]
    assert "carried" not in second_result.describe()


def test_fix_clip_preserves_gopro_telemetry_and_reports_second_video_stream(work_directory):
    def add_telemetry_and_second_video(container, _):
        container.add_stream("mpeg4", 25, width=32, height=32)
        telemetry = container.add_data_stream("bin_data")
        telemetry.metadata["handler_name"], telemetry.time_base = "GoPro MET", Fraction(1, 1000)
        packet = av.Packet(b"DEVC and more")
        packet.stream, packet.pts, packet.dts, packet.duration = telemetry, 0, 0, 480
        packet.time_base = Fraction(1, 1000)
        container.mux([packet, *container.streams[1].encode(av.VideoFrame.from_ndarray(render_pan(1)[0]))])

    result = unbend.fix_clip(write_clip("clip.mp4", configure_streams=add_telemetry_and_second_video), camera=CAMERA)
    assert [note for note in result.notes if "carried" in note] == ["video stream 1 (mpeg4) not carried over"]
    with av.open(result.path) as container:
        assert bytes(next(container.demux(data=0))) == b"DEVC and more"
    assert b"gpmd" in result.path.read_bytes()


def test_directory_run_includes_clips_and_excludes_outputs_and_typescript(fix_command):
    Path("in/day").mkdir(parents=True)
    write_clip("in/day/http:a.MP4", render_pan(2))
    write_clip("in/b.ts", render_pan(2))
    write_clip("in/old.unbent.mp4", render_pan(2))
    Path("in/app.ts").write_text("export const a = 1;\n" * 20)
    assert fix_command("in", "-o", "out").status == 0
    assert sorted(str(path) for path in Path("out").rglob("*.*")) == ["out/b.mp4", "out/day/http:a.MP4"]
