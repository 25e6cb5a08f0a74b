"""Several aimed views from one command or call."""

import json
from pathlib import Path

import av
import numpy as np
import pytest
from batch_kit import list_files
from photo_kit import load_pixels, save_image
from sphere_kit import get_centre_angles_deg, render_directions

import unbend
from unbend.batch import views
from unbend.media.clips import writing


@pytest.fixture
def photo(known_camera):
    return save_image("a.png", render_directions(known_camera))


@pytest.fixture
def clip(known_camera):
    with av.open("a.mkv", "w") as container:
        video = container.add_stream("ffv1", 25, width=96, height=64, pix_fmt="yuv444p")
        audio = container.add_stream("pcm_s16le", 8000, layout="mono")
        for index in range(12):
            container.mux(video.encode(av.VideoFrame.from_ndarray(render_directions(known_camera))))
            samples = av.AudioFrame.from_ndarray(np.full((1, 320), index, np.int16), layout="mono")
            samples.sample_rate, samples.pts = 8000, 320 * index
            container.mux(audio.encode(samples))
        container.mux(video.encode())
    return "a.mkv"


def count_calls(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(1) or function(*arguments))
    return calls


@pytest.mark.parametrize("flags", ["--yaw -20,15.5", "--yaw -20 --yaw 15.5"])
def test_photo_is_decoded_once_for_all_views(command, photo, monkeypatch, flags):
    calls = count_calls(monkeypatch, views, "read_photo")
    run = command("fix", photo, "--camera", "camera.json", *flags.split(), "--pitch", "5", "--save-mask")
    assert (run.status, len(calls)) == (0, 1)
    for line, yaw_deg in zip(run.out, (-20, 15.5), strict=True):
        name = f"a.unbent.yaw{yaw_deg}_pitch5.png"
        assert line.startswith(f"a.png -> {name}: rectilinear")
        assert Path(f"{name}.mask.png").exists()
        np.testing.assert_allclose(get_centre_angles_deg(load_pixels(name)), (yaw_deg, 5), atol=0.6)


def test_json_has_an_object_per_view_and_a_rerun_skips_them(command, photo):
    Path("in").mkdir()
    Path(photo).rename("in/a.png")
    for is_rerun in False, True:
        run = command("fix", "in", "--camera", "camera.json", "--yaw", "0,20", "--roll", "5,0", "--json")
        documents = [json.loads(line) for line in run.out]
        assert [item["output"] for item in documents] == [f"in/a.unbent.yaw{n}.png" for n in ("0_roll5", "20_roll0")]
        assert [item["description"] == "already done" for item in documents] == [is_rerun] * 2
        assert documents[1]["output_camera"]["rotation"][2][0] == pytest.approx(np.sin(np.radians(20)))


@pytest.mark.parametrize(("target", "expected"), [("out/", "out/a.yaw{}.png"), ("b.jpg", "b.yaw{}.jpg")])
def test_target_gets_each_views_angles(command, photo, target, expected):
    assert command("fix", photo, "--camera", "camera.json", "--yaw", "0,10", "-o", target).status == 0
    assert all(Path(expected.format(yaw_deg)).exists() for yaw_deg in (0, 10))


@pytest.mark.parametrize("source", ["photo", "clip"])
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--yaw 0,170", "the view at yaw 170° is outside the lens"),
        ("--yaw 0,10,20 --pitch 1,2", "yaw has 3 and pitch has 2"),
        ("--yaw 10,10.0", "the view at yaw 10° is given twice"),
    ],
)
def test_bad_view_gets_one_line_and_writes_nothing(command, request, source, flags, message):
    name = request.getfixturevalue(source)
    expected_files = list_files(Path())
    run = command("fix", name, "--camera", "camera.json", *flags.split())
    assert run.status and len(run.err) == 1 and message in run.err[0]
    assert list_files(Path()) == expected_files


def test_clip_is_decoded_once_and_each_view_keeps_its_audio(command, clip, monkeypatch):
    calls = count_calls(monkeypatch, writing, "decode_frames")
    run = command("fix", clip, "--camera", "camera.json", "--yaw", "-20,0,20", "--fov", "30")
    assert (run.status, len(run.out), len(calls)) == (0, 3, 1)
    for yaw_deg in -20, 0, 20:
        with av.open(f"a.unbent.yaw{yaw_deg}.mkv") as container:
            frames = list(container.decode(video=0, audio=0))
        images = [frame.to_ndarray(format="rgb24") for frame in frames if isinstance(frame, av.VideoFrame)]
        samples = np.hstack([frame.to_ndarray() for frame in frames if isinstance(frame, av.AudioFrame)])
        assert len(images) == 12
        np.testing.assert_allclose(get_centre_angles_deg(images[-1]), (yaw_deg, 0), atol=1.5)
        np.testing.assert_array_equal(samples[0], np.arange(12).repeat(320))


def test_python_functions_return_a_result_per_view(photo, clip, known_camera):
    results = unbend.fix_views(photo, camera=known_camera, yaw_deg=np.array([-10, 10]), pitch_deg=3)
    np.testing.assert_array_equal(
        results[1].picture, unbend.fix(photo, camera=known_camera, yaw_deg=10, pitch_deg=3).picture
    )
    clips = unbend.fix_clip_views(clip, "b.mkv", camera=known_camera, yaw_deg=range(0, 20, 10), fov_deg=30)
    assert [(str(result.path), result.frame_count) for result in clips] == [("b.yaw0.mkv", 12), ("b.yaw10.mkv", 12)]
    with pytest.raises(unbend.UnbendError, match="yaw has 2 values"):
        unbend.fix(photo, yaw_deg=[0, 10])
