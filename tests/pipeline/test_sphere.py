"""Equirectangular images and clips, as outputs with their metadata and as sources."""

import json
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from photo_kit import build_xmp_packet, load_pixels, make_texture, save_image
from sphere_kit import decode_angles_deg, get_centre_angles_deg, render_directions, render_sphere

import unbend
from unbend.camera import Camera, KannalaBrandt, camera_from_json, camera_to_json
from unbend.camera.sphere import FULL_SPHERE, SphereCrop, build_sphere_camera
from unbend.media import read_photo
from unbend.media.clips.clip import read_clip
from unbend.media.clips.spherical import read_sphere_crop
from unbend.media.clips.structure import find_matroska_error
from unbend.media.metadata import gpano, xmp

pytestmark = pytest.mark.usefixtures("work_directory")
FISHEYE = Camera(128, 128, 40, 40, 63.5, 63.5, KannalaBrandt((0, 0, 0, 0)))
SPHERE = build_sphere_camera(256, 128)


def save_sphere(name, pixels, **properties):
    attributes = " ".join(f'GPano:{key}="{value}"' for key, value in properties.items())
    declaration = f'xmlns:GPano="{gpano.NAMESPACE}" GPano:ProjectionType="equirectangular" {attributes}'
    return save_image(name, pixels, xmp=build_xmp_packet(declaration), quality=98, subsampling=0)


def read_gpano(path):
    values = xmp.read_values(read_photo(Path(path)).metadata.xmp)
    return {name.removeprefix(gpano.NAMESPACE): value for name, value in values.items() if gpano.NAMESPACE in name}


def write_clip(name, pixels):
    with av.open(name, "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "5"}, width=pixels.shape[1], height=len(pixels))
        for _ in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return name


def read_frames(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def compute_expected_colours(view):
    rays = view.reprojection.projection.unproject(view.to_plane(np.mgrid[: view.width, : view.height].T))
    return 127.5 + 127 * rays @ view.reprojection.rotation


def test_equirectangular_photo_is_a_tagged_sphere_whose_unseen_part_is_black():
    result = unbend.fix(render_directions(FISHEYE), camera=FISHEYE, projection="equirectangular", size=(360, 180))
    result.save("sphere.jpg")
    np.testing.assert_allclose(decode_angles_deg(result.picture[60, 225]), (45.5, 29.5), atol=0.7)
    assert not result.picture[90, :60].any()
    assert "of the frame black" in result.describe()
    assert read_gpano("sphere.jpg") == {
        "ProjectionType": "equirectangular",
        "UsePanoramaViewer": "True",
        "FullPanoWidthPixels": "360",
        "FullPanoHeightPixels": "180",
        "CroppedAreaLeftPixels": "0",
        "CroppedAreaTopPixels": "0",
        "CroppedAreaImageWidthPixels": "360",
        "CroppedAreaImageHeightPixels": "180",
    }


def test_partial_sphere_declares_its_crop_and_is_a_source():
    options = {"projection": "equirectangular", "fov_deg": 120, "size": (120, 80)}
    unbend.fix(render_directions(FISHEYE), camera=FISHEYE, **options).save("part.png")
    tags = read_gpano("part.png")
    assert [tags[f"CroppedArea{side}Pixels"] for side in ("Left", "Top")] == ["120", "50"]
    assert tags["FullPanoWidthPixels"] == "360"
    view = unbend.fix("part.png", yaw_deg=30, pitch_deg=-10, fov_deg=30).picture
    np.testing.assert_allclose(get_centre_angles_deg(view), (30, -10), atol=0.7)
    with pytest.raises(unbend.UnbendError, match=r"part\.png: the view at yaw 180° is outside"):
        unbend.fix("part.png", yaw_deg=180)


@pytest.mark.parametrize(("yaw_deg", "pitch_deg"), [(180, 0), (-170, 30), (20, 90), (180, -80)])
@pytest.mark.parametrize("size", [(24, 18), (400, 300)])
def test_view_has_no_seam_at_the_antimeridian_or_a_pole(yaw_deg, pitch_deg, size):
    options = {"yaw_deg": yaw_deg, "pitch_deg": pitch_deg, "size": size}
    result = unbend.fix(render_sphere(), camera=SPHERE, **options)
    frame = unbend.Corrector(SPHERE, **options)(render_sphere())
    assert not result.mask.any()
    for pixels in result.picture, frame:
        np.testing.assert_allclose(pixels, compute_expected_colours(result.view), atol=2.5)


def test_interpolation_reads_across_the_antimeridian():
    texture, options = make_texture(size=(256, 128)), {"camera": SPHERE, "fov_deg": 20, "size": (90, 60)}
    expected = unbend.fix(np.roll(texture, 128, axis=1), yaw_deg=0, **options).picture
    np.testing.assert_allclose(unbend.fix(texture, yaw_deg=180, **options).picture, expected, atol=1)


def test_small_view_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (512, 512))
    view = unbend.fix(stripes, camera=build_sphere_camera(1024, 512), yaw_deg=10, size=(40, 30)).picture
    assert np.abs(view - 127.5).max() < 20


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_transparent_colours_do_not_bleed(dtype):
    pixels = np.zeros((128, 256, 4), dtype)
    pixels[:, ::2, 0] = pixels[:, 1::2, 1] = pixels[:, ::2, 3] = np.iinfo(dtype).max
    view = unbend.fix(pixels, camera=SPHERE, yaw_deg=180, size=(100, 100)).picture
    assert view.dtype == dtype
    assert view[..., 0].any()
    assert not view[..., 1].any()


def test_nearest_creates_no_value():
    labels = np.where(render_sphere()[..., 0] > 150, 7, 200).astype(np.uint8)
    view = unbend.fix(labels, camera=SPHERE, pitch_deg=80, interpolation="nearest", size=(20, 20)).picture
    assert set(np.unique(view)) == {7, 200}


@pytest.mark.parametrize("options", [{"yaw_deg": 100}, {"projection": "panorama"}])
def test_flat_output_of_a_tagged_sphere_has_no_gpano(options):
    unbend.fix(save_sphere("sphere.jpg", render_sphere()), **options).save("view.jpg")
    expected_yaw_deg = options.get("yaw_deg", 0)
    np.testing.assert_allclose(
        get_centre_angles_deg(read_photo(Path("view.jpg")).pixels), (expected_yaw_deg, 0), atol=1.5
    )
    assert read_gpano("view.jpg") == {}


def test_pose_of_a_sphere_is_levelled():
    save_sphere("pitched.jpg", render_sphere(), PosePitchDegrees=20)
    np.testing.assert_allclose(get_centre_angles_deg(unbend.fix("pitched.jpg", yaw_deg=0).picture), (0, -20), atol=1)
    # The horizon is rotated counterclockwise, so it is above the equator on the right.
    save_sphere("rolled.jpg", render_sphere(), PoseRollDegrees=20)
    np.testing.assert_allclose(get_centre_angles_deg(unbend.fix("rolled.jpg", yaw_deg=90).picture), (90, 20), atol=1)


def make_wrapping_texture():
    noise = np.random.default_rng(0).integers(0, 255, (64, 128, 3), np.uint8)
    return cv2.resize(np.tile(noise, (1, 3, 1)), (1536, 256), interpolation=cv2.INTER_CUBIC)[:, 512:1024].copy()


def test_untagged_sphere_is_detected_by_its_content():
    pixels = make_wrapping_texture()
    expected = unbend.fix(pixels, camera=build_sphere_camera(512, 256), yaw_deg=170).picture
    np.testing.assert_array_equal(unbend.fix(pixels, yaw_deg=170).picture, expected)
    corrector = unbend.Corrector(unbend.calibrate(pixels), yaw_deg=170)
    np.testing.assert_array_equal(
        corrector(pixels), unbend.Corrector(build_sphere_camera(512, 256), yaw_deg=170)(pixels)
    )
    assert np.abs(corrector(pixels).astype(int) - expected).max() <= 1  # A Corrector's tables are in fixed point.
    assert unbend.fix(pixels).view.is_identity


def test_other_panorama_cannot_be_aimed():
    packet = build_xmp_packet(f'xmlns:GPano="{gpano.NAMESPACE}" GPano:ProjectionType="cylindrical"')
    with pytest.raises(unbend.UnbendError, match=r"sweep\.jpg: cannot be aimed .* it is a panorama"):
        unbend.fix(save_image("sweep.jpg", xmp=packet), yaw_deg=10)


def test_camera_json_describes_a_sphere():
    partial = build_sphere_camera(200, 50, SphereCrop(0.1, 0.2, 0.3, 0.4))
    assert camera_from_json(camera_to_json(partial)) == partial
    Path("sphere.json").write_text(json.dumps({"model": "equirectangular", "width": 512, "height": 256}))
    view = unbend.fix(render_sphere(), camera="sphere.json", yaw_deg=-120).picture
    np.testing.assert_allclose(get_centre_angles_deg(view), (-120, 0), atol=0.7)


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
@pytest.mark.parametrize(("fov_deg", "crop"), [(None, FULL_SPHERE), (180, SphereCrop(left=0.25, right=0.25))])
def test_equirectangular_clip_is_tagged_and_is_a_source(suffix, fov_deg, crop):
    source = write_clip("fisheye.mp4", render_directions(FISHEYE))
    options = {"camera": FISHEYE, "projection": "equirectangular", "fov_deg": fov_deg, "quality": 100}
    sphere = unbend.fix_clip(source, f"sphere{suffix}", **options).path
    assert read_sphere_crop(read_clip(sphere).side_data["SPHERICAL"]) == crop
    if suffix == ".mkv":
        with sphere.open("rb") as file:
            assert find_matroska_error(file, sphere.stat().st_size) is None
    result = unbend.fix_clip(sphere, f"view{suffix}", yaw_deg=30, pitch_deg=10, level=True, fov_deg=40, quality=100)
    assert "SPHERICAL" not in read_clip(result.path).side_data
    assert "not carried over" not in result.describe()
    frames = read_frames(result.path)
    assert len(frames) == 3
    np.testing.assert_allclose(get_centre_angles_deg(frames[-1]), (30, 10), atol=2.5)


@pytest.mark.parametrize("is_tagged", [True, False])
def test_a_dataset_of_spheres_needs_no_camera(is_tagged):
    (save_sphere if is_tagged else save_image)("a.jpg", make_wrapping_texture())
    Path("labels").mkdir()
    Path("labels/a.txt").write_text("0 0.75 0.5 0.05 0.1\n")
    save_image("masks/a.png", np.tile(np.arange(4, dtype=np.uint8).repeat(128), (256, 1)))
    unbend.fix_dataset("a.jpg", "out", labels="labels", masks="masks", yaw_deg=[90, 180], size=(64, 48))
    assert np.loadtxt("out/labels/a.yaw90.txt")[1:3] == pytest.approx([0.5, 0.5], abs=0.01)
    assert (load_pixels("out/masks/a.yaw180.png").reshape(48, 64) == np.repeat([3, 0], 32)).all()
    with pytest.raises(unbend.UnbendError, match="360° panoramas; give --yaw"):
        unbend.fix_dataset("a.jpg", "other", labels="labels")
