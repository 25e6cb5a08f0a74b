import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import cv2
import numpy as np
import pytest
from photo_kit import (
    GENERATED,
    Tag,
    build_exif_block,
    build_icc_profile,
    compute_rmse,
    load_pixels,
    make_texture,
    open_image,
    save_image,
)
from PIL import Image
from video.helpers import decode_clip, write_clip

import unbend
from unbend import UnbendError
from unbend.camera_files import CameraFile, ImportedCamera
from unbend.outpaint.methods import METHODS
from unbend.pipeline import request


def test_fix_straightens_a_fisheye_photo_and_fills_its_border(bent_square):
    result = unbend.fix(bent_square.pixels, projection="rectilinear")
    assert result.picture.shape == bent_square.pixels.shape
    assert result.mask.any()
    assert result.picture[result.mask].max(axis=1).min() > 20
    line_points = np.linspace([-8, 3, 9], [8, 3, 9], 21)
    points = result.to_output(bent_square.camera.project(line_points)[0])
    assert np.linalg.svd(points - points.mean(axis=0))[1][1] / np.sqrt(len(points)) < 1


def test_calibrate_returns_the_camera(bent_square):
    camera = unbend.calibrate(Image.fromarray(bent_square.pixels))
    assert isinstance(camera, unbend.Camera)
    assert camera.verdict == "bent"
    assert camera.hfov_deg == pytest.approx(bent_square.camera.hfov_deg, rel=0.15)


def test_calibrate_passes_the_exif_focal_length_to_the_estimator(work_directory, monkeypatch):
    received, estimate_camera = {}, request.estimate_camera
    monkeypatch.setattr(
        request, "estimate_camera", lambda rgb8, **keywords: received.update(keywords) or estimate_camera(rgb8)
    )
    unbend.calibrate(save_image("a.jpg", exif=build_exif_block(FocalLengthIn35mmFilm=18)))
    assert received["focal_hint_px"] == pytest.approx(48)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(64, 96), (64, 96, 1), (64, 96, 3), (64, 96, 4)])
def test_fix_preserves_shape_and_dtype_and_does_not_modify_the_input(known_camera, dtype, shape):
    array = make_texture((*shape, 1)[2], dtype).reshape(shape)
    before = array.copy()
    image = unbend.fix(array, camera=known_camera).picture
    assert (image.shape, image.dtype) == (shape, dtype)
    assert image.mean() == pytest.approx(array.mean(), rel=0.1)
    np.testing.assert_array_equal(array, before)


def test_fix_returns_a_copy_of_an_unchanged_array(known_camera):
    array = make_texture()[..., ::-1]
    image = unbend.fix(array, camera=known_camera, strength=0).picture
    np.testing.assert_array_equal(image, array)
    assert not np.shares_memory(image, array)


@pytest.mark.parametrize(
    ("mode", "expected_mode"),
    [*((mode, mode) for mode in ("L", "LA", "RGB", "RGBA", "CMYK", "F")), ("P", "RGB"), ("I", "I;16")],
)
def test_fix_returns_a_pillow_image_for_a_pillow_image(known_camera, mode, expected_mode):
    image = unbend.fix(Image.fromarray(make_texture()).convert(mode), camera=known_camera).picture
    assert (image.mode, image.size) == (expected_mode, (96, 64))


def test_fix_gives_the_same_upright_result_for_a_path_and_its_pillow_image(known_camera):
    source = save_image("a.png", np.rot90(make_texture()), exif=build_exif_block(6), icc_profile=build_icc_profile())
    from_path, from_image = (unbend.fix(image, camera="camera.json") for image in (source, open_image(source)))
    np.testing.assert_array_equal(from_path.picture, from_image.picture)
    assert from_image.picture.getexif()[Tag.Orientation] == 1
    assert from_image.picture.info["icc_profile"] == open_image(source).info["icc_profile"]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((3, 64, 96), np.uint8), "channels"),
        (np.zeros((64, 96), np.int64), "int64"),
        (np.zeros((0, 96), np.uint8), "no pixels"),
        (np.full((64, 96), np.nan), "finite"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_fix_rejects_an_invalid_array_with_the_cause(array, cause):
    with pytest.raises(UnbendError, match=cause):
        unbend.fix(array)


def test_fix_fills_only_the_masked_pixels(known_camera):
    filled, unfilled = (unbend.fix(make_texture(), camera=known_camera, fill=fill) for fill in (True, False))
    np.testing.assert_array_equal(unfilled.picture[..., 3] == 0, filled.mask)
    np.testing.assert_array_equal(unfilled.picture[~filled.mask][:, :3], filled.picture[~filled.mask])


def test_fix_fills_a_large_border_at_full_size(known_camera):
    result = unbend.fix(make_texture(size=(1500, 1000)), camera=known_camera, fov_deg=130)
    assert result.picture.shape == (1000, 1500, 3)
    assert result.mask.mean() > 0.5
    assert result.picture.min() > 40


def test_fix_preserves_source_transparency_without_colour_bleeding(known_camera):
    pixels = np.full((64, 96, 4), (0, 0, 200, 255), np.uint8)
    pixels[24:40, 40:56] = (255, 0, 0, 0)
    result = unbend.fix(pixels, camera=known_camera)
    assert result.picture[32, 48, 3] == 0
    assert not result.mask[32, 48]
    visible = result.picture[result.picture[..., 3] > 8]
    assert np.abs(visible[:, :3].astype(int) - (0, 0, 200)).max() < 30
    assert visible[:, 0].max() == 0


def test_fill_leaves_no_dark_line_along_the_edge_of_a_rotated_image():
    pixels = np.full((64, 96, 4), (200, 180, 160, 255), np.uint8)
    rotated = cv2.warpAffine(pixels, cv2.getRotationMatrix2D((48, 32), 12, 1), (96, 64))
    assert np.abs(unbend.fill(rotated).picture.astype(int) - pixels).max() <= 2


@pytest.mark.parametrize(
    "convert_mask", [np.asarray, Image.fromarray, lambda mask: mask.astype(int), lambda mask: mask * 1.0]
)
def test_fill_changes_only_the_masked_pixels(convert_mask):
    mask = np.zeros((64, 96), bool)
    mask[:, 80:] = True
    result = unbend.fill(make_texture() * ~mask[..., None], mask=convert_mask(mask))
    np.testing.assert_array_equal(result.mask, mask)
    np.testing.assert_array_equal(result.picture[~mask], make_texture()[~mask])
    assert result.picture[mask].min() > 40


def test_fill_rejects_a_fully_transparent_image():
    with pytest.raises(UnbendError, match="nothing to fill it from"):
        unbend.fill(np.zeros((64, 96, 4), np.uint8))


def test_save_marks_generated_pixels_and_protects_existing_files(known_camera):
    source = save_image("a.png")
    result = unbend.fix(source, camera=known_camera)
    result.save("b.png")
    np.testing.assert_array_equal(load_pixels("b.png"), result.picture)
    assert GENERATED in open_image("b.png").info["xmp"]
    with pytest.raises(UnbendError, match="already exists"):
        result.save("b.png")
    with pytest.raises(UnbendError, match="never overwritten"):
        result.save("./a.png", overwrite=True)


def test_save_ignores_changes_to_the_returned_array(known_camera):
    result = unbend.fix(save_image("a.png"), camera=known_camera, strength=0)
    result.picture[:] = 0
    result.save("b.png")
    np.testing.assert_array_equal(load_pixels("b.png"), make_texture())


def test_fix_warns_about_omitted_pages(known_camera):
    source = save_image("a.tif", save_all=True, append_images=[Image.fromarray(make_texture(seed=1))])
    with pytest.warns(UserWarning, match="main image of the source's 2"):
        unbend.fix(source, camera=known_camera)


def test_to_output_matches_the_warp_and_to_source_inverts_it(known_camera):
    pixels = make_texture(size=(384, 256))
    result = unbend.fix(pixels, camera=known_camera, frame="whole")
    points = np.random.default_rng(0).uniform(4, (380, 252), (200, 2))
    output_points = result.to_output(points)
    np.testing.assert_allclose(result.to_source(output_points), points, atol=1e-3)
    before, after = (
        image[tuple(np.int32(coordinates.round()).T[::-1])]
        for image, coordinates in [(pixels, points), (result.picture, output_points)]
    )
    assert compute_rmse(before, after) < 5
    assert np.isnan(result.to_source([192, 0])).all()


@pytest.mark.parametrize("frame", ["whole", "crop"])
def test_mapped_boxes_bound_their_visible_mapped_points(known_camera, frame):
    result = unbend.fix(make_texture(), camera=known_camera, frame=frame, fill=False)
    corners = np.sort(np.random.default_rng(0).uniform(-10, (106, 74), (12, 2, 2)), axis=1)
    boxes = np.concatenate([corners.reshape(-1, 4), [[-5, -5, 100, 70]]])
    for map_boxes, map_points in (result.boxes_to_output, result.to_output), (result.boxes_to_source, result.to_source):
        for box, bounds in zip(boxes, map_boxes(boxes), strict=True):
            mapped_points = map_points(
                np.stack(np.meshgrid(*np.linspace(box[:2], box[2:], 150).T), axis=-1).reshape(-1, 2)
            )
            np.testing.assert_allclose(
                bounds, [*np.fmin.reduce(mapped_points), *np.fmax.reduce(mapped_points)], atol=1.5
            )
    assert result.boxes_to_source([]).shape == (0, 4)


def test_concurrent_calls_equal_sequential_calls(known_camera, bent_square):
    source, square = save_image("a.jpg"), cv2.resize(bent_square.pixels, (360, 240), interpolation=cv2.INTER_AREA)
    clip = write_clip("clip.mkv", [make_texture(), make_texture()], codec="ffv1")
    counter = count()

    def fix_clip():
        result = unbend.fix_clip(clip, f"{next(counter)}.mkv", camera=known_camera, frame="whole", codec="ffv1")
        return np.array(decode_clip(result.path).images)

    calls = [
        lambda: unbend.fix(square).picture,
        lambda: unbend.calibrate(square[:, ::-1]),
        lambda: unbend.fix(source, camera="camera.json", seed=1).picture,
        *(
            partial(lambda method: unbend.fill(source, extend=20, fill_method=method).picture, method)
            for method in METHODS
        ),
        fix_clip,
    ]
    with ThreadPoolExecutor(6) as pool:
        concurrent_results = list(pool.map(lambda call: call(), [call for call in calls for _ in range(2)]))
    for index, call in enumerate(calls):
        np.testing.assert_equal(concurrent_results[2 * index : 2 * index + 2], [call()] * 2)


def test_fix_issues_camera_file_notes_as_warnings_at_the_callers_line(known_camera, monkeypatch):
    monkeypatch.setattr(CameraFile, "read", lambda self, shot: ImportedCamera(known_camera, ("fitted",)))
    with pytest.warns(UserWarning, match="fitted") as caught:
        unbend.fix(make_texture(), camera="camera.json", frame="crop")
    assert caught[0].filename == __file__


def test_fix_does_not_import_torch(known_camera):
    script = "import sys, unbend; unbend.fix('a.jpg'); sys.exit('torch' in sys.modules)"
    save_image("a.jpg")
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_save_warns_about_lossy_format_conversion(known_camera):
    result = unbend.fix(make_texture(dtype=np.uint16), camera=known_camera, fill=False)
    with pytest.warns(UserWarning) as caught:
        result.save("a.jpg")
    assert [str(warning.message) for warning in caught] == [
        "a.jpg: transparency is black in JPEG",
        "a.jpg: the bit depth is lower in JPEG",
    ]


def test_invalid_arguments_raise_errors_that_name_the_cause(known_camera):
    truncated = io.BytesIO(save_image("a.jpg").read_bytes()[:-300])
    invalid_calls = {
        "truncated": lambda: unbend.fix(Image.open(truncated), camera=known_camera),
        "seed must be": lambda: unbend.fix(make_texture(), camera=known_camera, seed=-1),
        "a list of images": lambda: unbend.calibrate_shared("a.jpg"),
        "needs a Camera": lambda: unbend.export("camera.json", "ros"),
    }
    for cause, call in invalid_calls.items():
        with pytest.raises(UnbendError, match=cause):
            call()
