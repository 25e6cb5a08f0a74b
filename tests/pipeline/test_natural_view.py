"""Which photos get a content-dependent view, and how the summary describes it."""

from dataclasses import replace

import numpy as np
import pytest

import unbend
from unbend.camera import Brown, Camera
from unbend.camera.gravity import up_from_angles
from unbend.media.images import to_photo
from unbend.pipeline import ResolvedCamera, render_photo, scene_analysis
from unbend.pipeline.view import STRETCH_NOTE, choose_photo_view
from unbend.rectify import Framing, SceneContent, choose_view

STRAIGHT = Camera(240, 160, 110, 110, 119.5, 79.5, Brown(), tuple(up_from_angles(5, 0)), verdict="straight")
BLANK = np.zeros((160, 240, 3), np.uint8)


def test_estimated_lens_gets_a_natural_view_without_a_border(bent_square):
    result = unbend.fix(bent_square.pixels)
    assert result.describe().startswith("natural, ")
    assert result.describe().endswith(" 0% of the frame generated")
    assert not result.mask.any()
    points = np.array([[200.0, 100], [600, 400]])
    np.testing.assert_allclose(result.to_source(result.to_output(points)), points, atol=1e-3)


def test_known_camera_ignores_content_unless_natural_is_named(bent_square):
    camera, pixels = bent_square.camera, bent_square.pixels
    assert unbend.fix(pixels, camera=camera, fill=False).view.window == choose_view(camera).window
    first, second = (unbend.fix(image, camera=camera, projection="natural") for image in (pixels, 0 * pixels))
    assert np.abs(first.to_output([100, 100]) - second.to_output([100, 100])).max() > 1


def test_corrector_uses_one_mesh_for_every_frame(bent_square):
    view = unbend.Corrector(bent_square.camera, projection="natural").view
    expected = choose_view(bent_square.camera, framing=Framing(projection="natural", frame="crop"))
    np.testing.assert_array_equal(view.reprojection.projection.controls, expected.reprojection.projection.controls)
    assert unbend.Corrector(bent_square.camera).view.projection != "natural"


@pytest.mark.parametrize(("columns", "expected_note"), [(slice(0, 4), STRETCH_NOTE), (slice(10, 14), "")])
def test_straight_lens_is_copied_and_natural_is_suggested_for_stretched_people(columns, expected_note):
    content = replace(SceneContent.create_uniform((240, 160)), people=np.zeros((16, 24), np.float32))
    content.people[5:11, columns] = 1
    view = choose_photo_view(to_photo(BLANK), ResolvedCamera(STRAIGHT, estimate=object()), Framing(), lambda: content)
    assert (view.is_identity, view.note) == (True, expected_note)


@pytest.mark.parametrize("options", [{"projection": "natural"}, {"projection": "pannini"}, {"level": True}])
def test_warped_image_is_not_described_as_left_unbent(options):
    description = render_photo(to_photo(BLANK), ResolvedCamera(STRAIGHT), Framing(**options), None).describe()
    assert description.startswith("the lens is straight; ")
    assert "unbent" not in description


def test_only_wide_text_at_the_top_or_bottom_is_a_caption(monkeypatch):
    logits = np.full((85, 128, 2), -9, np.float32)
    logits[78:83, 60:120, 1] = logits[40:45, 60:120, 1] = logits[1:10, 5:9, 1] = 9
    monkeypatch.setattr(scene_analysis, "predict_logits", lambda image, area_px: logits)
    captions = scene_analysis.analyze_scene(BLANK, STRAIGHT).captions
    assert [captions[80, 90], captions[42, 90], captions[5, 7]] == [1, 0, 0]
