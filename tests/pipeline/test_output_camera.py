import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from photo_kit import make_texture, save_image
from video.helpers import write_clip

import unbend
from unbend.camera import Brown, Camera, KannalaBrandt, camera_from_json
from unbend.camera.gravity import up_from_angles

FISHEYE = Camera(96, 64, 60, 61, 46, 33, KannalaBrandt((0.02, 0, 0, 0)), tuple(up_from_angles(8, 12)))
PINHOLE = replace(FISHEYE, lens=Brown())


def assert_matches_view(camera, output_camera, view):
    points = np.mgrid[2:96:5, 2:64:5].reshape(2, -1).T
    expected, is_visible = view.to_output(points)
    actual = output_camera.project(camera.unproject(points)[0] @ np.transpose(output_camera.rotation))[0]
    assert (output_camera.width, output_camera.height) == view.size and is_visible.sum() > 10
    np.testing.assert_allclose(actual[is_visible], expected[is_visible], atol=1e-3)


@pytest.mark.parametrize("camera", [FISHEYE, PINHOLE, replace(PINHOLE, fy=90)], ids=["fisheye", "pinhole", "squeezed"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"level": True},
        {"upright": True, "size": (50, 70)},
        {"extend": 10},
        {"size": "native", "frame": "whole"},
        {"yaw_deg": 20, "pitch_deg": -10, "roll_deg": 5, "fov_deg": 50},
        {"yaw_deg": -15, "level": True},
    ],
    ids=str,
)
def test_output_camera_projects_as_to_output(camera, options):
    result = unbend.fix(make_texture(), camera=camera, projection="rectilinear", fill=False, **options)
    assert_matches_view(camera, result.output_camera, result.view)


@pytest.mark.parametrize("options", [{"squeeze": 1.5}, {"region": (10, 6, 70, 50), "extend": 5}], ids=str)
def test_output_camera_of_an_estimate_with_stated_geometry_projects_as_to_output(options):
    result = unbend.fix(make_texture(), projection="rectilinear", fill=False, **options)
    assert_matches_view(result.camera, result.output_camera, result.view)


def test_output_camera_of_an_upright_view_is_level():
    output_camera = unbend.Corrector(FISHEYE, upright=True, projection="rectilinear").output_camera
    assert (output_camera.roll_deg, output_camera.pitch_deg) == pytest.approx((0, 0), abs=1e-6)


@pytest.mark.parametrize(
    "options", [{"projection": "pannini"}, {"projection": "natural"}, {"strength": 0.5}, {"strength": 0}], ids=str
)
def test_output_camera_is_none_for_an_output_with_bent_lines(options):
    assert unbend.Corrector(FISHEYE, **options).output_camera is None


def test_fix_clip_returns_the_camera_of_its_even_sized_frames(work_directory):
    result = unbend.fix_clip(write_clip("a.mp4", [make_texture()]), camera=FISHEYE, size="native")
    assert_matches_view(FISHEYE, result.output_camera, result.view)


def test_fix_json_prints_the_same_cameras_for_a_resumed_batch(command, known_camera):
    save_image("in/a.png")
    write_clip("in/b.mp4", [make_texture()])
    arguments = "fix", "in", "--camera", "camera.json", "--frame", "crop", "-o", "out", "--json"
    first, second = ([json.loads(line) for line in command(*arguments).out] for _ in range(2))
    assert [(line["file"], line["output"]) for line in first] == [("in/a.png", "out/a.png"), ("in/b.mp4", "out/b.mp4")]
    assert second == [line | {"description": "already done"} for line in first]
    expected = unbend.Corrector(known_camera).output_camera
    assert [camera_from_json(line["output_camera"]) for line in first] == [expected, expected]


def test_convert_and_read_camera_take_the_output_camera_from_a_fix_json_line(command, known_camera):
    arguments = "fix", save_image("a.png"), "--camera", "camera.json", "--frame", "crop", "--json", "--overwrite"
    Path("fix.json").write_text(command(*arguments).out[0])
    expected = unbend.Corrector(known_camera).output_camera
    assert unbend.read_camera("fix.json") == expected
    assert command("convert", "fix.json", "--to", "opencv", "-o", "out.yaml").status == 0
    assert unbend.read_camera("out.yaml").fx == pytest.approx(expected.fx)
    Path("fix.json").write_text(command(*arguments, "--projection", "pannini").out[0])
    assert "'output_camera' is null" in command("convert", "fix.json", "--to", "opencv").err[0]


def test_camera_name_selects_one_of_several_views_by_its_output(command, known_camera):
    lines = command("fix", save_image("a.png"), "--camera", "camera.json", "--yaw", "0,5", "--no-fill", "--json").out
    Path("fix.json").write_text("\n".join(lines))
    for line in map(json.loads, lines):
        assert unbend.read_camera("fix.json", name=line["output"]) == camera_from_json(line["output_camera"])
