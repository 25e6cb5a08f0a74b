"""With a known camera, the view depends on the camera and the options, and not on pixel values."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from photo_kit import save_image
from video.helpers import write_clip

import unbend
from unbend.camera import Bars, camera_from_json, camera_to_json
from unbend.camera.orientation import apply_orientation
from unbend.camera.surround import pool_bars
from unbend.camera_files.adaptation import crop_camera
from unbend.media import read_photo

pytestmark = pytest.mark.usefixtures("work_directory")
WIDTH, HEIGHT, BAR_PX, RADIUS_PX = 360, 240, 30, 110


@pytest.fixture
def camera(work_directory, bent_square):
    camera = bent_square.camera.resize(WIDTH, HEIGHT)
    Path("camera.json").write_text(json.dumps(camera_to_json(camera)))
    return camera


@pytest.fixture
def images(bent_square):
    plain = np.maximum(bent_square.pixels[::2, ::2], 90)
    y, x = np.indices((HEIGHT, WIDTH))
    inside_bars = (y >= BAR_PX) & (y < HEIGHT - BAR_PX)
    inside_circle = np.hypot(x - 179.5, y - 119.5) <= RADIUS_PX
    return {"plain": plain, "bars": plain * inside_bars[..., None], "image_circle": plain * inside_circle[..., None]}


def get_geometry(view):
    return view.width, view.height, view.window


@pytest.mark.parametrize("key", ["bars", "image_circle"])
def test_blank_surround_is_reported_and_changes_no_view(camera, images, key):
    expected = get_geometry(unbend.fix(images["plain"], camera=camera, frame="crop").view)
    with pytest.warns(UserWarning, match=f'treated as scene: "{key}"'):
        photo = unbend.fix(images[key], camera=camera, frame="crop")
    with pytest.warns(UserWarning, match=f'treated as scene: "{key}"'):
        clip = unbend.fix_clip(write_clip("clip.mp4", [images[key]]), camera=camera)
    assert [get_geometry(one.view) for one in (photo, clip, unbend.Corrector(camera))] == 3 * [expected]


@pytest.mark.filterwarnings("error")
def test_uniform_regions_of_a_mask_get_no_notice(camera, images):
    view = unbend.fix(images["bars"], camera=camera, interpolation="nearest", frame="crop").view
    assert get_geometry(view) == get_geometry(unbend.Corrector(camera).view)


@pytest.mark.filterwarnings("error")
def test_json_of_calibrate_carries_bars_to_other_images(command, images):
    save_image("bars.png", images["bars"])
    Path("camera.json").write_text(command("calibrate", "bars.png", "--json").out[0])
    assert unbend.read_camera("camera.json").bars == Bars(0, BAR_PX + 1, 0, BAR_PX + 1)
    expected = unbend.fix("bars.png", camera=unbend.calibrate("bars.png"), frame="crop")
    assert np.array_equal(unbend.fix("bars.png", camera="camera.json", frame="crop").picture, expected.picture)
    other = unbend.fix(images["plain"], camera="camera.json", frame="crop")
    assert get_geometry(other.view) == get_geometry(expected.view)


@pytest.mark.usefixtures("camera")
def test_shared_with_a_camera_detects_the_circle_once_and_reports_it(command, images):
    for name, key in (("a", "image_circle"), ("b", "image_circle"), ("c", "plain")):
        save_image(f"in/{name}.png", images[key])
    run = command("fix", "in", "--camera", "camera.json", "--shared", "--frame", "crop", "-o", "out")
    (notice,) = run.err
    reported = json.loads("{" + notice.partition("all inputs: ")[2] + "}")
    assert reported["image_circle"]["radius_px"] == pytest.approx(RADIUS_PX, abs=4)
    assert len({line.partition(": ")[2] for line in run.out}) == 1
    circular, plain = (read_photo(Path(f"out/{name}.png")).pixels for name in "ac")
    assert np.array_equal(circular, plain)


def test_calibrate_shared_keeps_a_given_lens_and_adds_the_median_bars(camera, images):
    cameras = unbend.calibrate_shared([images["bars"], images["plain"], images["bars"]], camera=camera)
    assert cameras == 3 * [replace(camera, bars=Bars(0, BAR_PX + 1, 0, BAR_PX + 1))]


def test_shared_bars_follow_each_images_size_and_orientation(camera):
    barred = replace(camera, bars=Bars(2, 10, 4, 20))
    portrait = replace(apply_orientation(camera, 6).resize(120, 180), exif_orientation=6)
    assert [one.bars for one in pool_bars([barred, portrait, barred])] == [barred.bars, Bars(10, 1, 5, 2), barred.bars]


def test_bars_survive_json_resizing_and_cropping(camera):
    barred = camera_from_json(camera_to_json(replace(camera, bars=Bars(2, 10, 4, 20))))
    assert barred.resize(2 * WIDTH, 2 * HEIGHT).bars == Bars(4, 20, 8, 40)
    assert crop_camera(barred, (5, 4, 355, 230), None).bars == Bars(0, 6, 4, 14)


@pytest.mark.parametrize("top_px", [-1, HEIGHT])
def test_bars_outside_the_frame_are_rejected(camera, top_px):
    bars = {"left_px": 0, "top_px": top_px, "right_px": 0, "bottom_px": 0}
    with pytest.raises(unbend.UnbendError, match="'bars'"):
        camera_from_json(camera_to_json(camera) | {"bars": bars})
