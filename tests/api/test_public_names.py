"""The names that the documentation of 0.1.0 shows, used as it shows them."""

import inspect
import pkgutil
from pathlib import Path

import numpy as np
import pytest
from photo_kit import make_texture, save_image
from video.helpers import write_clip

import unbend
from unbend import pipeline
from unbend.camera import Brown, Camera, KannalaBrandt
from unbend.camera.distortion_map import distortion_map
from unbend.camera.gravity import up_from_angles, world_axes
from unbend.filling import Filling
from unbend.media import read_photo, write_photo
from unbend.outpaint import fill_missing
from unbend.rectify import Framing, apply_map, build_map, choose_view, warp

CAMERA = Camera(96, 64, 60, 60, 47.5, 31.5, KannalaBrandt((0, 0, 0, 0)))
RENDER_KEYWORDS = "frame fill fill_method fill_weights extend projection fov_deg size level upright strength seed"
KEYWORDS = {
    "fix": f"picture {RENDER_KEYWORDS} camera weights",
    "fix_clip": f"source output {RENDER_KEYWORDS} camera weights codec quality overwrite progress",
    "Corrector": f"camera {RENDER_KEYWORDS}",
    "fill": "picture mask fill_method fill_weights extend seed",
    "calibrate": "picture weights",
    "calibrate_shared": "pictures weights",
    "read_camera": "source name size model turn_deg focal_mm crop_factor",
    "export": "camera to path name framing crop_factor overwrite",
}


@pytest.mark.parametrize("name", KEYWORDS)
def test_each_function_keeps_its_keywords(name):
    assert set(KEYWORDS[name].split()) <= inspect.signature(getattr(unbend, name)).parameters.keys()


def test_fix_returns_a_result_and_view_with_the_documented_attributes(work_directory):
    result = unbend.fix(picture=save_image("a.png"), camera=CAMERA, frame="crop", size=(48, 32))
    assert isinstance(result, unbend.Result) and result.camera == CAMERA
    assert result.picture.shape[:2] == result.mask.shape == (32, 48)
    assert result.view.projection in result.describe() and result.view.hfov_deg > 60
    assert result.view.blank_share == 0 < result.view.kept_share
    np.testing.assert_allclose(result.to_source(result.to_output([[40, 30]])), [[40, 30]], atol=1e-3)
    assert result.boxes_to_source(result.boxes_to_output([[30, 20, 60, 40]])).shape == (1, 4)
    result.save("b.png", overwrite=False)
    with pytest.raises(unbend.UnbendError, match="already exists"):
        result.save("b.png")


def test_camera_and_camera_file_functions_work_as_documented(work_directory):
    (camera,) = unbend.calibrate_shared([make_texture()])
    assert isinstance(unbend.calibrate(make_texture()), unbend.Camera) and camera.verdict and camera.uncertainty
    assert camera.up == pytest.approx(up_from_angles(camera.roll_deg, camera.pitch_deg))
    np.testing.assert_allclose(
        camera.project(camera.unproject([[camera.cx, camera.cy]])[0])[0], [[camera.cx, camera.cy]]
    )
    assert "exact" in unbend.export(CAMERA, "opencv", "lens.yaml").describe()
    assert unbend.read_camera("lens.yaml").hfov_deg == pytest.approx(CAMERA.hfov_deg)
    assert unbend.export(CAMERA, "ffmpeg", framing=unbend.rectify.Framing(frame="crop")).files
    assert len(distortion_map(CAMERA)) == 3 and callable(world_axes)
    assert Camera(96, 64, 60, 60, 47.5, 31.5, Brown()).is_straight


def test_pipeline_steps_work_as_documented(work_directory):
    source = read_photo(save_image("a.png"))
    camera, area = pipeline.find_camera(source)
    warped, border = pipeline.warp_photo(source, choose_view(camera, area, Framing(fov_deg=110)))
    write_photo(pipeline.paint(warped, border, Filling("generator", None, 0)), Path("b.png"))
    np.testing.assert_array_equal(
        read_photo(Path("b.png")).pixels, fill_missing(warped.pixels, border, method="generator", seed=0)
    )

    view = choose_view(CAMERA, framing=Framing(frame="crop"))
    warp_map = build_map(view)
    np.testing.assert_array_equal(apply_map(make_texture(), warp_map, has_alpha=False), warp(make_texture(), view)[0])
    assert warp_map.known.all() and warp_map.source_pixels().shape == (64, 96, 2)
    assert view.to_output(view.to_source([[48, 32]])[0])[1].all()


def test_fix_clip_and_corrector_work_as_documented(work_directory):
    steps = []
    write_clip("a.mp4", [make_texture()])
    result = unbend.fix_clip("a.mp4", "b.mp4", camera=CAMERA, quality=90, progress=lambda step, _: steps.append(step))
    assert (result.path, result.frame_count, steps[-1]) == (Path("b.mp4"), 1, "correcting")
    assert all(note in result.describe() for note in result.notes)
    corrector = unbend.Corrector(result.camera)
    assert corrector(make_texture()).shape == (64, 96, 3) and corrector.view.hfov_deg == result.view.hfov_deg


@pytest.mark.parametrize(
    "name",
    [
        "data.graded:graded_cases",
        "data.sources:find_sources",
        "fill_evaluation:score_fills",
        "fill_evaluation:telea",
        "inception:Inception",
    ],
)
def test_the_training_names_resolve(name):
    assert callable(pkgutil.resolve_name(f"unbend.training.{name}"))
