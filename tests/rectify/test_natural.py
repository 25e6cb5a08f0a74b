"""The natural projection, on synthetic content."""

from dataclasses import replace

import numpy as np
import pytest

from unbend.camera import Bars, Brown, Camera, ImageCircle, KannalaBrandt
from unbend.camera.camera import Uncertainty
from unbend.camera.gravity import up_from_angles, world_axes
from unbend.errors import UnbendError
from unbend.rectify import Framing, SceneContent, build_map, choose_view
from unbend.rectify.natural.lines import find_segments, join_segments, normalize_vectors
from unbend.rectify.natural.spline import compute_derivatives
from unbend.rectify.points import map_boxes
from unbend.rectify.subject import measure_people_stretch

SIZE = 480, 320
PERSON = 400, 150, 450, 270
# End points in world axes: two verticals and two receding edges.
FACADE = [
    [(-1.0, -0.7, 1.0), (-1.0, 0.5, 1.0)],
    [(0.5, -0.7, 1.0), (0.5, 0.4, 1.0)],
    [(-1.0, -0.7, 1.0), (0.5, -0.7, 1.2)],
    [(-1.0, 0.5, 1.0), (0.4, 0.5, 1.4)],
]


def make_fisheye(fov_deg=140, roll_deg=0, pitch_deg=0, size=SIZE):
    focal_px, (width, height) = size[0] / np.radians(fov_deg), size
    up = tuple(up_from_angles(roll_deg, pitch_deg))
    return Camera(*size, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2, KannalaBrandt((0, 0, 0, 0)), up)


def project_line(camera, ends):
    return camera.project(normalize_vectors(np.linspace(*ends, 25)) @ world_axes(camera.up))[0]


def make_content(camera, lines=FACADE, people=(), captions=(), detailed=None):
    maps = np.zeros((3, camera.height // 4, camera.width // 4), np.float32)
    maps[2] = 0.3 if detailed is None else 0
    for values, boxes in zip(maps, (people, captions, detailed or ()), strict=True):
        for left, top, right, bottom in np.array(boxes, int).reshape(-1, 4) // 4:
            values[top:bottom, left:right] = 1
    return SceneContent((camera.width, camera.height), [project_line(camera, ends) for ends in lines], *maps)


def choose_natural_view(camera, content, **options):
    return choose_view(camera, framing=Framing(projection="natural", **options), content=content)


def measure_sag(points):
    along, across = np.linalg.svdvals(points - points.mean(axis=0))
    return across / along


def measure_output_sag(view, pixels):
    return measure_sag(view.to_output(pixels)[0])


def measure_direction_deg(view, pixels):
    first, last = view.to_output(pixels[[0, -1]])[0]
    return np.degrees(np.arctan2(*(last - first)[::-1]))


def list_corners(box):
    return np.array(box)[[[0, 1], [2, 1], [0, 3], [2, 3]]]


def test_lines_are_straight_and_a_person_keeps_shape_in_a_filled_frame():
    camera = make_fisheye()
    content = make_content(camera, people=[PERSON])
    view = choose_natural_view(camera, content)
    rectilinear = choose_view(camera, framing=Framing(projection="rectilinear", frame="whole"))
    assert min(map(measure_sag, content.edges)) > 0.02
    assert max(measure_output_sag(view, edge) for edge in content.edges) < 0.004
    assert measure_people_stretch(view.reprojection, view.window, content) < 1.08
    assert measure_people_stretch(rectilinear.reprojection, rectilinear.window, content) > 1.8
    assert view.to_output(list_corners(PERSON))[1].all()
    assert view.kept_share > 0.9
    assert build_map(view).known.all()
    assert view.describe("generated").endswith(" 0% of the frame generated")
    assert np.ptp(view.to_output([[230, 160], [250, 160]])[0][:, 0]) > 0.85 * 20


@pytest.mark.parametrize("seed", range(24))
def test_random_mesh_does_not_fold_and_maps_points_bidirectionally(seed):
    rng = np.random.default_rng(seed)
    size = [SIZE, (320, 480), (400, 400), (640, 200)][seed % 4]
    camera = make_fisheye(rng.uniform(50, 200) * size[0] / max(size), rng.uniform(-40, 40), rng.uniform(-88, 88), size)
    camera = replace(camera, fy=camera.fy * rng.uniform(0.9, 1.1), cx=camera.cx + rng.uniform(-20, 20))
    if seed % 3 == 0:
        camera = replace(camera, image_circle=ImageCircle(camera.cx, camera.cy, 0.45 * max(size), rng.uniform(0.8, 1)))
    if seed % 5 == 0:
        camera = replace(camera, bars=Bars(0, 20, 0, 20))
    corners = rng.uniform(0, 0.8, (3, 2)) * size
    boxes = np.hstack([corners, corners + rng.uniform(0.1, 0.4, (3, 2)) * size])
    ends = camera.unproject(rng.uniform(0, 1, (20, 2, 2)) * size)[0] @ world_axes(camera.up).T
    content = make_content(camera, ends, people=boxes[:2], captions=boxes[2:]) if seed % 7 else None
    options = {"level": seed % 3 == 1, "upright": seed % 5 < 2, "strength": rng.choice([1, 1, 0.4, 1.5])}
    view = choose_natural_view(camera, content, frame=str(rng.choice(["auto", "whole", "crop"])), **options)

    projection = view.reprojection.projection
    _, dx, dy = compute_derivatives(projection.controls, projection.grid.sample_cells(9), 3).T
    assert (dx.conj() * dy).imag.min() > 0
    pixels = rng.uniform(0, 1, (2000, 2)) * size
    points, is_shown = view.to_output(pixels)
    assert is_shown.sum() > 200
    np.testing.assert_allclose(view.to_source(points[is_shown])[0], pixels[is_shown], atol=1e-3)
    points = rng.uniform(0, 1, (2000, 2)) * np.subtract(view.size, 1)
    pixels, is_valid = view.to_source(points)
    np.testing.assert_allclose(view.to_output(pixels[is_valid])[0], points[is_valid], atol=1e-3)
    # Far outside, no point may alias the source.
    assert not view.reprojection.to_source(
        view.window.from_unit_square(np.array([[9, 0], [0, -9], [-50, 50], [1e4, 1e4]]))
    )[1].any()


def test_warp_follows_the_mesh_within_a_twentieth_of_a_pixel():
    camera = make_fisheye()
    view = choose_natural_view(camera, make_content(camera, people=[PERSON]), extend_pct=10)
    actual = build_map(view).source_pixels()
    expected, is_valid = view.to_source(np.indices(view.size).T)
    assert (np.isfinite(actual[..., 0]) != is_valid).mean() < 2e-4
    assert np.nanmax(np.linalg.norm(actual - expected, axis=-1)) < 0.05


def test_lines_that_cannot_all_be_straight_do_not_flatten_the_image():
    camera = make_fisheye(210, pitch_deg=-33)
    lines = [[(-8, height, 1), (8, height, 1)] for height in np.linspace(-0.6, 4, 60)]
    view = choose_natural_view(camera, make_content(camera, lines))
    points = view.to_output([(240, 160), (245, 160), (240, 165)])[0]
    assert np.linalg.cond(points[1:] - points[0]) < 2
    assert view.blank_share < 0.1


def test_lens_wider_than_180_degrees_fills_the_frame():
    camera = make_fisheye(300)
    assert choose_natural_view(camera, make_content(camera)).blank_share < 0.03


def test_boxes_map_bidirectionally_around_their_outlines():
    camera = make_fisheye()
    view = choose_natural_view(camera, make_content(camera))
    box = np.array([100, 60, 300, 200])
    output_box, corners = map_boxes(view, box, to_output=True), view.to_output(list_corners(box))[0]
    assert ((output_box[:2] <= corners) & (corners <= output_box[2:])).all()
    assert (np.abs(output_box - [*corners.min(axis=0), *corners.max(axis=0)]) < 8).all()
    assert ((map_boxes(view, output_box, to_output=False) - box) * [-1, -1, 1, 1] >= -1e-3).all()


def test_level_and_upright_orient_the_horizon_and_the_verticals():
    camera = make_fisheye(roll_deg=8, pitch_deg=20)
    content, horizon = make_content(camera), project_line(camera, [(-1, 0, 1), (1, 0, 1)])
    plain, level, upright = (
        choose_natural_view(camera, content, **options) for options in ({}, {"level": True}, {"upright": True})
    )
    assert abs(measure_direction_deg(plain, horizon)) == pytest.approx(8, abs=0.5)
    assert max(abs(measure_direction_deg(view, horizon)) for view in (level, upright)) < 0.4
    assert max(measure_output_sag(view, horizon) for view in (plain, level, upright)) < 0.002
    assert abs(measure_direction_deg(level, content.edges[0]) - 90) > 5
    assert [measure_direction_deg(upright, edge) for edge in content.edges[:2]] == pytest.approx([90, 90], abs=1.5)


def test_uncertain_horizon_is_ignored():
    camera = make_fisheye(roll_deg=20, pitch_deg=25)
    content, pixels = make_content(camera), camera.area.sample_grid(8)
    cameras = replace(camera, uncertainty=Uncertainty(20, 30, 1, 1, 1)), replace(camera, up=None), camera
    uncertain, unknown, certain = (choose_natural_view(one, content).to_output(pixels)[0] for one in cameras)
    np.testing.assert_array_equal(uncertain, unknown)
    assert np.abs(certain - unknown).max() > 1


def test_strength_scales_the_bend_that_is_removed():
    camera = make_fisheye()
    content = make_content(camera)
    view, edge = choose_natural_view(camera, content, strength=0.5), content.edges[2]
    assert measure_output_sag(view, edge) / measure_sag(edge) == pytest.approx(0.5, abs=0.1)
    assert choose_natural_view(camera, content, strength=0).is_identity


def test_size_fov_frame_and_extend_only_change_the_window():
    camera = make_fisheye()
    content = make_content(camera)
    plain, square, narrow, extended, whole = (
        choose_natural_view(camera, content, **options)
        for options in ({}, {"size": (200, 200)}, {"fov_deg": 100}, {"extend_pct": 10}, {"frame": "whole"})
    )
    for view in (square, narrow, extended):
        np.testing.assert_array_equal(view.reprojection.projection.controls, plain.reprojection.projection.controls)
    assert (square.size, square.blank_share) == ((200, 200), 0)
    assert narrow.hfov_deg == pytest.approx(100, abs=0.01)
    np.testing.assert_allclose(extended.to_output([200, 100])[0], plain.to_output([200, 100])[0] + (48, 32), atol=1e-6)
    assert whole.kept_share == 1
    with pytest.raises(UnbendError, match="the fov of a natural view can be at most"):
        choose_natural_view(camera, content, fov_deg=355)


def test_marked_line_becomes_straight():
    camera = make_fisheye()
    content, line = make_content(camera, lines=[]), project_line(camera, [(-1.2, 0.6, 1), (1.2, 0.6, 1)])
    marked = choose_view(camera, framing=Framing(straight_lines=line[[0, -1]]), content=content)
    assert (
        measure_output_sag(marked, line) < 0.002 < 0.02 < measure_output_sag(choose_natural_view(camera, content), line)
    )
    with pytest.raises(UnbendError, match="outside the 480x320 image"):
        choose_view(camera, framing=Framing(straight_lines=(0, 0, 900, 10)))


@pytest.mark.parametrize("lines", [(1, 2, 3), (1, 2, 1, 2), (1, 2, 3, np.nan), "text", (1, 2, 3, 4) * 101])
def test_malformed_lines_are_rejected(lines):
    with pytest.raises(UnbendError, match="straight_lines must be"):
        Framing(straight_lines=lines)


def test_caption_is_not_distorted():
    camera, letter = make_fisheye(), np.array([(440, 295), (445, 295), (440, 300)])
    stretches = []
    for captions in ([], [(250, 280, 470, 310)]):
        points, is_shown = choose_natural_view(camera, make_content(camera, captions=captions)).to_output(letter)
        stretches.append(np.linalg.cond(points[1:] - points[0]) - 1)
    assert is_shown.all()
    assert stretches[1] < min(0.08, stretches[0] / 2)


def test_mesh_without_content_straightens_verticals_and_fills_the_frame():
    camera = make_fisheye()
    view, vertical = choose_natural_view(camera, None), project_line(camera, FACADE[0])
    assert measure_output_sag(view, vertical) < measure_sag(vertical) / 8
    assert view.blank_share == 0


def test_collinear_edges_are_joined_and_a_curve_is_dropped():
    camera = make_fisheye()
    line, angles = project_line(camera, FACADE[2]), np.linspace(0, 2.5, 6)
    curve = 200 + 40 * np.column_stack([np.cos(angles), np.sin(angles)])
    lines, _ = join_segments(find_segments([line[:12], line[13:], curve], camera))
    assert len(lines) == 1
    np.testing.assert_allclose(camera.project(lines[0])[0], line[[0, -1]], atol=1e-3)


def test_auto_is_natural_only_with_content_and_a_wide_lens():
    wide, mild = make_fisheye(), Camera(*SIZE, 450, 450, 239.5, 159.5, Brown((-0.08, 0, 0, 0, 0)))
    assert choose_view(wide, content=make_content(wide)).projection == "natural"
    assert choose_view(wide).projection != "natural"
    assert choose_view(wide, framing=Framing(fov_deg=60), content=make_content(wide)).projection == "rectilinear"
    view = choose_view(mild, content=make_content(mild, lines=[]))
    assert (view.projection, view.blank_share) == ("rectilinear", 0)
    assert choose_view(mild, content=make_content(mild, [], people=[(420, 0, 480, 70)])).projection == "natural"


@pytest.mark.parametrize("projection", ["natural", "rectilinear", "pannini", "stereographic"])
def test_person_at_the_edge_of_an_image_circle_is_whole_or_absent(projection):
    camera = replace(make_fisheye(180, size=(400, 400)), image_circle=ImageCircle(199.5, 199.5, 198))
    person, framing = (
        (328, 152, 372, 260),
        Framing(projection=projection, frame="crop" if projection != "natural" else "auto"),
    )
    content = make_content(camera, people=[person])
    is_shown = choose_view(camera, framing=framing, content=content).to_output(content.find_people(0)[0])[1]
    assert not 0.03 < is_shown.mean() < 0.97


@pytest.mark.parametrize("projection", ["natural", "rectilinear"])
def test_upright_view_keeps_the_top_of_a_tower(projection):
    camera, top = make_fisheye(120, pitch_deg=30), [240, 36]
    content = make_content(camera, lines=[], detailed=[(212, 36, 268, 260)])
    assert choose_view(camera, framing=Framing(projection=projection, upright=True), content=content).to_output(top)[1]


def test_thin_border_gives_a_nonzero_blank_fraction():
    view = choose_view(make_fisheye(100), framing=Framing(frame="crop"))
    grown = replace(view, window=replace(view.window, half_width=view.window.half_width * 1.006))
    assert not build_map(grown).known.all()
    assert grown.describe("generated").endswith("under 1% of the frame generated")


def test_protected_circle_keeps_its_shape():
    camera = make_fisheye()
    content, person = make_content(camera), make_content(camera, people=[(400, 220, 450, 270)])
    plain, protected = (choose_natural_view(camera, content, protect=circles) for circles in (None, [(425, 245, 40)]))
    before, after = (measure_people_stretch(view.reprojection, view.window, person) for view in (plain, protected))
    assert before > 1.15 and after < 1.05
    assert choose_view(camera, framing=Framing(protect=(425, 245, 40))).projection == "natural"


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"protect": (1, 2)}, "x, y and a radius"),
        ({"protect": (1, 2, 0)}, "radius above 0"),
        ({"protect": (900, 2, 5)}, "outside the 480x320 image"),
        ({"protect": (1, 2, 5), "projection": "pannini"}, "needs the projection natural"),
    ],
    ids=str,
)
def test_invalid_protected_circles_are_refused(options, expected_message):
    with pytest.raises(UnbendError, match=expected_message):
        choose_view(make_fisheye(), framing=Framing(**options))


def test_upright_frame_grows_for_a_tower_under_clouds_unless_its_size_is_given():
    camera, top = make_fisheye(150, pitch_deg=30), [240, 60]
    content = make_content(camera, lines=[], detailed=[(212, 60, 268, 260), (0, 190, 480, 280)])
    content.detail[:2] = 0.75
    framing = Framing(projection="cylindrical", upright=True)
    view = choose_view(camera, framing=framing, content=content)
    assert view.to_output(top)[1] and view.to_output([240, 270])[1]
    assert view.width == camera.width and view.height > camera.height
    assert choose_view(camera, framing=replace(framing, size=(480, 320)), content=content).size == (480, 320)
