"""Exports as the real tools read them, and imports of what the real tools write."""

import io
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import av
import cv2
import numpy as np
import OpenEXR
import pycolmap
import pytest
import yaml
from camera_kit import CAMERAS, TOLERANCE_PX, compute_max_error_px, sample_rays_and_pixels, sum_error_bounds_px

import unbend
from unbend.camera_files import open_camera
from unbend.rectify import Framing, choose_view

parametrize_cameras = pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
ROS_CONVERT = "/usr/lib/camera_calibration_parsers/convert"


def require_program(name):
    """Return `name`, a tool that pip cannot install. Outside CI, skip the test if it is missing."""
    if not shutil.which(name) and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed; .ci/run names its package")
    return name


def make_opencv_projector(matrix, terms, is_fisheye):
    project = cv2.fisheye.projectPoints if is_fisheye else cv2.projectPoints
    matrix, terms = np.reshape(matrix, (3, 3)).astype(float), np.ravel(terms).astype(float)
    return lambda rays: project(rays[:, None], np.zeros(3), np.zeros(3), matrix, terms)[0]


@parametrize_cameras
@pytest.mark.parametrize("suffix", ["yaml", "xml", "json"])
def test_opencv_projects_export_identically(work_directory, camera, suffix):
    assert unbend.export(camera, "opencv", f"lens.{suffix}").error_px == 0
    storage = cv2.FileStorage(f"lens.{suffix}", cv2.FILE_STORAGE_READ)
    get_node = storage.getNode
    project = make_opencv_projector(
        get_node("camera_matrix").mat(), get_node("distortion_coefficients").mat(), get_node("fisheye_model").real()
    )
    assert (get_node("image_width").real(), get_node("image_height").real()) == (640, 480)
    assert compute_max_error_px(camera, project) < TOLERANCE_PX
    assert compute_max_error_px(camera, unbend.read_camera(f"lens.{suffix}")) < 1e-3


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_read_camera_reads_opencv_stereo_pair(work_directory, suffix):
    matrix, terms = np.array([[400.0, 0, 321], [0, 401, 238], [0, 0, 1]]), np.array([-0.2, 0.05, 1e-5, 0, 0])
    storage = cv2.FileStorage(f"pair.{suffix}", cv2.FILE_STORAGE_WRITE)
    for key, value in {"time": "Mon 12:30:01", "M1": np.eye(3), "D1": terms * 0, "M2": matrix, "D2": terms}.items():
        storage.write(key, value)
    storage.release()
    camera = unbend.read_camera(f"pair.{suffix}", name="2", size=(640, 480))
    assert compute_max_error_px(camera, make_opencv_projector(matrix, terms, False)) < TOLERANCE_PX


@parametrize_cameras
@pytest.mark.parametrize("suffix", ["txt", "bin"])
def test_colmap_projects_export_within_reported_error(work_directory, camera, suffix):
    empty = pycolmap.Reconstruction()
    (empty.write_text if suffix == "txt" else empty.write_binary)(".")
    for unused in [*work_directory.glob("rigs.*"), *work_directory.glob("frames.*")]:
        unused.unlink()
    export = unbend.export(camera, "colmap", f"cameras.{suffix}", overwrite=True)
    reference = pycolmap.Reconstruction(".").cameras[1]
    assert compute_max_error_px(camera, lambda rays: reference.img_from_cam(rays) - 0.5) <= sum_error_bounds_px(export)


COLMAP_TERMS = {
    **{"SIMPLE_PINHOLE": [], "PINHOLE": [], "SIMPLE_FISHEYE": [], "FISHEYE": []},
    **{"SIMPLE_RADIAL": [-0.05], "RADIAL": [-0.1, 0.03], "OPENCV": [-0.1, 0.03, 1e-3, -2e-3]},
    **{"SIMPLE_RADIAL_FISHEYE": [0.02], "RADIAL_FISHEYE": [0.02, -0.01], "OPENCV_FISHEYE": [0.02, -0.01, 0.004, 0.001]},
    **{"FOV": [0.8], "SIMPLE_DIVISION": [-0.2], "DIVISION": [-0.2], "EUCM": [0.6, 1.1]},
    "FULL_OPENCV": [0.3, -0.02, 1e-3, 2e-3, 0.001, 0.5, 0.01, 0.002],
    "THIN_PRISM_FISHEYE": [0.1, 0.02, 1e-3, -5e-4, 0.01, -0.002, 3e-4, -2e-4],
    "RAD_TAN_THIN_PRISM_FISHEYE": [0.1, 0.02, 0.01, -0.002, 0, 0, 1e-3, -5e-4, 3e-4, 1e-4, -2e-4, 1e-4],
}


@pytest.mark.parametrize("model", COLMAP_TERMS)
def test_read_matches_colmap_for_every_model(work_directory, model):
    reference = pycolmap.Camera.create_from_model_name(7, model, 450.0, 640, 480)
    reference.params = [*reference.params[: len(reference.params) - len(COLMAP_TERMS[model])], *COLMAP_TERMS[model]]
    reconstruction = pycolmap.Reconstruction()
    reconstruction.add_camera(reference)
    reconstruction.write_text(".")
    reconstruction.write_binary(".")
    imported = open_camera("cameras.txt").read()
    assert compute_max_error_px(
        imported.camera, lambda rays: reference.img_from_cam(rays) - 0.5
    ) <= sum_error_bounds_px(imported)
    assert open_camera(work_directory).read() == imported


@parametrize_cameras
def test_export_round_trips_through_ros_parser(work_directory, camera):
    export = unbend.export(camera, "ros", "exported.yaml", name="left: [eye]")
    subprocess.run([require_program(ROS_CONVERT), "exported.yaml", "converted.yaml"], check=True, capture_output=True)
    reference = yaml.load(Path("converted.yaml").read_text(), yaml.BaseLoader)
    is_fisheye = reference["distortion_model"] == "equidistant"
    project = make_opencv_projector(
        reference["camera_matrix"]["data"], reference["distortion_coefficients"]["data"], is_fisheye
    )
    assert compute_max_error_px(camera, project) <= sum_error_bounds_px(export)
    assert compute_max_error_px(camera, unbend.read_camera("converted.yaml")) <= sum_error_bounds_px(export)


def test_read_camera_reads_ros_ini(work_directory):
    unbend.export(CAMERAS["five terms"], "ros", "exported.yaml")
    subprocess.run([require_program(ROS_CONVERT), "exported.yaml", "ost.ini"], check=True, capture_output=True)
    assert compute_max_error_px(CAMERAS["five terms"], unbend.read_camera("ost.ini")) < TOLERANCE_PX


@pytest.mark.parametrize("name", ["pinhole", "five terms", "fisheye"])
def test_stmap_stores_source_of_each_output_pixel(work_directory, name):
    camera, framing = CAMERAS[name], Framing(frame="whole")
    unbend.export(camera, "stmap", "map.exr", framing=framing)
    with OpenEXR.File("map.exr") as file:
        pixels = file.channels()["RGBA"].pixels
    view = choose_view(camera, None, framing)
    source, is_known = view.to_source(np.indices((view.width, view.height)).T)
    mapped = np.dstack([pixels[..., 0] * 640, (1 - pixels[..., 1]) * 480]) - 0.5
    is_opaque = pixels[..., 3] == 1
    assert pixels.dtype == np.float32
    assert (is_opaque == is_known).mean() > 0.999
    assert np.abs(mapped - source)[is_opaque].max() < TOLERANCE_PX
    assert (pixels[~is_opaque][:, :2] < 0).all()


def make_position_image():
    """Return a (480, 640, 3) image in which each pixel's colour encodes its position."""
    x, y = np.indices((640, 480)).transpose(0, 2, 1)
    return np.dstack([x % 256, y % 256, 128 + x // 256 * 4 + y // 256]).astype(np.uint8)


def assert_matches_view(image, camera, export):
    red, green, blue = image.astype(int).transpose(2, 0, 1)
    decoded_source = np.dstack([red + (blue - 128) // 4 * 256, green + blue % 4 * 256])
    view = choose_view(camera)
    source, is_known = view.to_source(np.indices((view.width, view.height)).T)
    assert ((blue >= 128) == is_known).mean() > 0.999
    assert np.linalg.norm(decoded_source - source, axis=-1)[blue >= 128].max() <= export.error_px


@pytest.mark.parametrize("name", ["five terms", "fisheye"])
def test_ffmpeg_remap_filter_reproduces_view(name):
    export = unbend.export(CAMERAS[name], "ffmpeg")
    maps = [next(av.open(io.BytesIO(content)).decode(video=0)) for _, content in export.files[1:]]
    graph = av.filter.Graph()
    remap, sink, sources = graph.add("remap"), graph.add("buffersink"), []
    frames = [av.VideoFrame.from_ndarray(make_position_image(), format="rgb24"), *maps]
    for index, frame in enumerate(frames):
        size = f"{frame.width}x{frame.height}"
        sources.append(graph.add("buffer", video_size=size, pix_fmt=frame.format.name, time_base="1/25"))
        sources[-1].link_to(remap, 0, index)
    remap.link_to(sink)
    graph.configure()
    for source, frame in zip(sources, frames, strict=True):
        frame.pts = 0
        source.push(frame)
        source.push(None)
    assert_matches_view(sink.pull().to_ndarray(format="rgb24"), CAMERAS[name], export)


def test_printed_ffmpeg_command_corrects_every_frame(work_directory):
    export = unbend.export(CAMERAS["fisheye"], "ffmpeg", "-my lens's.txt")
    for frame in (1, 2, 3):
        cv2.imwrite(f"in{frame}.png", make_position_image()[..., ::-1])
    arguments = shlex.split(export.notes[-1].partition("run: ")[2])
    files = {"ffmpeg": require_program("ffmpeg"), "INPUT": "in%d.png", "OUTPUT": "out%d.png"}
    subprocess.run([files.get(argument, argument) for argument in arguments], check=True, capture_output=True)
    assert len(list(work_directory.glob("out*.png"))) == 3
    assert_matches_view(cv2.imread("out3.png")[..., ::-1], CAMERAS["fisheye"], export)


def test_read_fits_opencv_skew(work_directory):
    Path("lens.yaml").write_text("K: [300, 0.6, 320, 0, 300, 240, 0, 0, 1]\nD: [0.01, 0, 0, 0]\nDIM: [640, 480]")
    imported = open_camera("lens.yaml", unbend.camera_files.Hints(model="fisheye")).read()
    rays, pixels = sample_rays_and_pixels(imported.camera)
    matrix, zero = np.array([[300.0, 0, 320], [0, 300, 240], [0, 0, 1]]), np.zeros(3)
    reference = cv2.fisheye.projectPoints(rays[:, None], zero, zero, matrix, np.array([0.01, 0, 0, 0]), alpha=0.002)[0]
    assert TOLERANCE_PX < np.linalg.norm(reference[:, 0] - pixels, axis=-1).max() <= imported.error_px
