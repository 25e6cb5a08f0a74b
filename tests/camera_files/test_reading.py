"""Camera files as tools and users write them, and invalid ones."""

import gzip
import io
import json
import re
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pycolmap
import pytest
from camera_kit import CAMERAS, compute_max_error_px
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import unbend
from unbend import Camera, UnbendError
from unbend.camera import Brown, KannalaBrandt
from unbend.camera_files import TARGETS, CaptureMetadata, open_camera

CAMERA = Camera(640, 480, 400, 401, 321, 238, Brown((-0.2, 0.05, 1e-5, 0, 0)))
MATRIX, TERMS = [[400, 0, 321], [0, 401, 238], [0, 0, 1]], [-0.2, 0.05, 1e-5, 0, 0]
K, D = "[400., 0, 321, 0, 401, 238, 0, 0, 1]", "[-0.2, 5e-2, 1e-05, 0, 0]"
OPENCV = f"image_width: 640\nimage_height: 480\ncamera_matrix: {K}\ndistortion_coefficients: {D}\n"
MESSAGE = f"height: 480\nwidth: 640\ndistortion_model: plumb_bob\nD: {D}\nK: {K}\nroi: {{x_offset: 0, width: 0}}\n"
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [400, 401, 321, 238]
  distortion_model: radtan
  distortion_coeffs: [-0.2, 0.05, 1e-05, 0]
  resolution: [640, 480]
"""
NERF = {"fl_x": 400, "fl_y": 401, "cx": 321.5, "cy": 238.5, "w": 640.0, "h": 480.0, "k1": -0.2, "k2": 0.05, "p1": 1e-5}
GYROFLOW = {
    "calib_dimension": {"w": 640, "h": 480},
    "asymmetrical": True,
    "input_horizontal_stretch": 0.0,
    "digital_lens": None,
    "distortion_model": "opencv_standard",
    "fisheye_params": {"camera_matrix": MATRIX, "distortion_coeffs": TERMS},
}
VARIANTS = {
    "old OpenCV": '%YAML:1.0\ncalibration_time:"Mon 12:30"\nimageSize: [ 640, 480 ]\n'
    f"cameraMatrix: !!opencv-matrix\n\trows: 3\n\tcols: 3\n\tdt: d\n\tdata: {K}\ndistCoeffs:{D}\n",
    "Python's yaml.dump": f"camera_matrix: {MATRIX}\ndist_coeff: [{TERMS}]\nsize: !!python/tuple [640, 480]",
    "Python's json.dump": json.dumps({"mtx": MATRIX, "dist": [TERMS], "width": 640, "height": 480, "fx": 400}),
    "nested": json.dumps({"front": {"K": MATRIX, "D": TERMS, "resolution": {"width": 640, "height": 480}}}),
    "rostopic echo": "".join(f"header: {{seq: {number}}}\n{MESSAGE}---\n" for number in range(3)),
    "a flag as a float": OPENCV + "fisheye_model: 0.0",
    "many aliases": f"terms: &terms {D}\ncopies: [{'*terms, ' * 100}]\n" + OPENCV.replace(D, "*terms"),
    "ROS 2": MESSAGE.replace("D:", "d:").replace("K:", "k:"),
    "Kalibr": KALIBR,
    "EuRoC": "sensor_type: camera\n" + KALIBR[6:].replace("radtan", "radial-tangential").replace("\n  ", "\n").lstrip(),
    "COLMAP": "# Number of cameras: 1\n\n 3\tOPENCV 640 480 400 401 321.5 238.5 -0.2 0.05 1e-05 0 \n",
    "nerfstudio": json.dumps(NERF | {"frames": [{"file_path": "a.png"}, {"file_path": "b.png"}]}),
    "nerfstudio by frame": json.dumps({"frames": [NERF | {"file_path": name} for name in "ab"]}),
    "Gyroflow": json.dumps(GYROFLOW),
    "Gyroflow project": json.dumps({"title": "Gyroflow data file", "calibration_data": GYROFLOW}),
}


def read_content(content, **options):
    Path("lens.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return unbend.read_camera("lens.txt", **options)


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_read_camera_gives_same_camera_for_every_variant(work_directory, text, encoding, newline):
    if encoding == "utf-16" and text == VARIANTS["COLMAP"]:  # Plain text has no parser that decodes UTF-16.
        with pytest.raises(UnbendError, match=r"^lens\.txt: .*not UTF-8 text"):
            read_content(text.encode(encoding))
        return
    camera = read_content(text.replace("\n", newline).encode(encoding))
    assert (camera.width, camera.height) == (640, 480)
    assert compute_max_error_px(CAMERA, camera) < 1e-3


@pytest.mark.parametrize("name", ["a.json", "a.yaml", "a.xml", "a.yml.gz", "a.xml.gz"])
@pytest.mark.parametrize("flags", [0, cv2.FILE_STORAGE_BASE64], ids=["text", "base64"])
def test_read_camera_supports_file_storage_comments_base64_and_gzip(work_directory, name, flags):
    storage = cv2.FileStorage(name, cv2.FILE_STORAGE_WRITE | flags)
    storage.write("source", "file:///boards/*.png")
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.writeComment('flags: "+fix_k4')
    storage.write("camera_matrix", np.float32(MATRIX))
    storage.write("distortion_coefficients", np.float64(TERMS))
    storage.release()
    assert unbend.read_camera(name) == replace(CAMERA, exif_orientation=1)


def test_read_camera_limits_decompressed_size(work_directory, monkeypatch):
    monkeypatch.setattr("unbend.camera_files.detection.MAX_FILE_BYTES", 1000)
    with pytest.raises(UnbendError, match="too large"):
        read_content(gzip.compress(OPENCV.encode() + b" " * 1000))


def test_native_model_name_ignores_case_and_whitespace(work_directory):
    assert read_content(json.dumps(NATIVE | {"model": " OpenCV "})) == CAMERA


def test_read_camera_reads_colmap_binary_that_also_has_panorama(work_directory):
    reconstruction = pycolmap.Reconstruction()
    for camera_id, model, params in [(1, "EQUIRECTANGULAR", [640, 480]), (2, "SIMPLE_RADIAL", [500, 320, 240, -0.1])]:
        camera = pycolmap.Camera(camera_id=camera_id, model=model, width=640, height=480, params=params)
        reconstruction.add_camera(camera)
    reconstruction.write_binary(work_directory)
    camera = unbend.read_camera("cameras.bin", name="2")
    assert (camera.fx, camera.lens.dist[0]) == (500, -0.1)
    with pytest.raises(UnbendError, match="'EQUIRECTANGULAR', which is not supported"):
        unbend.read_camera("cameras.bin", name="1")


def test_read_camera_reads_npz_and_rejects_pickles(work_directory):
    plain, pickled = io.BytesIO(), io.BytesIO()
    np.savez(plain, ret=0.3, mtx=MATRIX, dist=[TERMS], rvecs=np.zeros((200, 3)))
    np.savez(pickled, mtx=np.array([{}]))
    assert compute_max_error_px(CAMERA, read_content(plain.getvalue(), size=(640, 480))) < 1e-3
    with pytest.raises(UnbendError, match="plain arrays"):
        read_content(pickled.getvalue())


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("{'descr': '<f8', 'fortran_order': False, 'shape': (3, ", "plain arrays"),
        ("{'descr': '<f8', 'fortran_order': False, 'shape': (10000000000, 0)}", "holds no camera"),
    ],
    ids=["unclosed", "huge and empty"],
)
def test_read_camera_rejects_invalid_array_header(work_directory, header, cause):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("rvecs.npy", b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode())
    with pytest.raises(UnbendError, match=cause):
        read_content(content.getvalue())


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (KALIBR.replace("400,", "500,") + KALIBR.replace("cam0", "cam1"), ("cam0", "cam1")),
        ("1 SIMPLE_PINHOLE 640 480 500 320 240\n" + VARIANTS["COLMAP"], ("1", "3")),
        (json.dumps({"frames": [NERF | {"file_path": "a", "fl_x": 500}, NERF | {"file_path": "b"}]}), ("a", "b")),
        (
            "\n".join(
                json.dumps({"file": file, **unbend.camera.camera_to_json(camera)})
                for file, camera in [("a.jpg", CAMERAS["fisheye"]), ("b.jpg", CAMERA)]
            ),
            ("a.jpg", "b.jpg"),
        ),
    ],
    ids=["kalibr", "colmap", "nerfstudio", "unbend"],
)
def test_read_camera_requires_name_for_several_cameras(work_directory, text, names):
    with pytest.raises(UnbendError, match=f"2 cameras: '{names[0]}', '{names[1]}'; choose with --camera-name"):
        read_content(text)
    assert read_content(text, name=names[0]).fx != 400
    assert compute_max_error_px(CAMERA, read_content(text, name=names[1])) < 1e-3


def test_read_camera_requires_model_for_four_terms(work_directory):
    text = OPENCV.replace(D, "[0.01, 0, 0, 0]")
    with pytest.raises(UnbendError, match=r"'distortion_coefficients' has four terms.*--camera-model"):
        read_content(text)
    assert isinstance(read_content(text, model="fisheye").lens, KannalaBrandt)
    assert isinstance(read_content(text + "fisheye_model: 0").lens, Brown)


def test_read_without_size_requires_image_centred_on_principal_point(work_directory):
    Path("lens.yaml").write_text(f"K: {K}\nD: {D}")
    camera_file = open_camera("lens.yaml")
    assert "taken to be for 640x480" in camera_file.read(CaptureMetadata(640, 480)).notes[0]
    for capture in (None, CaptureMetadata(1280, 960)):
        with pytest.raises(UnbendError, match="--camera-size"):
            camera_file.read(capture)


def test_read_camera_applies_gyroflow_centre_crop_and_pinhole_rules(work_directory):
    profile = GYROFLOW | {"asymmetrical": False, "crop": 2.0, "distortion_model": None}
    profile["fisheye_params"] = {"camera_matrix": MATRIX, "distortion_coeffs": [0, 0, 0, 0]}
    camera = read_content(json.dumps(profile))
    assert (camera.cx, camera.cy, camera.fx, camera.is_straight) == (320, 240, 200, True)


@pytest.mark.parametrize(
    ("model", "shape", "depth"),
    [
        ("omni", [0.9], lambda z: z + 0.9),
        ("eucm", [0.6, 1.1], lambda z: 0.6 * np.sqrt(1.1 * (1 - z**2) + z**2) + 0.4 * z),
        ("ds", [-0.2, 0.6], lambda z: 0.6 * np.sqrt(1 - z**2 + (z - 0.2) ** 2) + 0.4 * (z - 0.2)),
    ],
)
def test_read_fits_other_kalibr_models(work_directory, model, shape, depth):
    text = KALIBR.replace("pinhole", model).replace("radtan", "none").replace("[400", f"{str(shape)[:-1]}, 400")
    Path("chain.yaml").write_text(text)
    imported = open_camera("chain.yaml").read()
    error_px = compute_max_error_px(
        imported.camera, lambda rays: rays[:, :2] / depth(rays[:, 2:]) * (400, 401) + (321, 238)
    )
    assert error_px <= imported.error_px < 0.5


def test_read_treats_nerfstudio_k4_as_fourth_radial_term(work_directory):
    def project(rays):
        plane = rays[:, :2] / rays[:, 2:]
        return plane * (1 + 0.02 * (plane**2).sum(axis=1, keepdims=True) ** 4) * (400, 401) + (321, 238)

    Path("transforms.json").write_text(json.dumps(NERF | {"k1": 0, "k2": 0, "p1": 0, "k4": 0.02}))
    imported = open_camera(work_directory).read()
    assert compute_max_error_px(imported.camera, project) <= imported.error_px < 0.5


NATIVE = unbend.camera.camera_to_json(CAMERA)
EXPONENTIAL_ALIASES = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
INVALID_FILES = [
    (OPENCV.replace("400.", ".nan"), "'camera_matrix[0]'"),
    (OPENCV.replace("400.", "-400"), "'camera_matrix'"),
    (OPENCV.replace("400.", "0.6"), "'camera_matrix'"),
    (OPENCV.replace("5e-2", "1e999"), "'distortion_coefficients[1]'"),
    (OPENCV.replace("5e-2", "0,05"), "'distortion_coefficients' has 6 terms"),
    (OPENCV.replace(D, str([0] * 12 + [0.1, 0])), "'distortion_coefficients' describes a tilted"),
    (OPENCV.replace(K, str(np.transpose(MATRIX).tolist())), "transposed"),
    (OPENCV.replace("640", "300"), "300x480"),
    (OPENCV.replace("640", "640.5"), "'image_width'"),
    (OPENCV.replace("image_height: 480\n", ""), "'image_height' is missing"),
    (OPENCV.replace("distortion_coefficients", "lens"), "'distortion_coefficients' is missing"),
    (OPENCV + "image_width: 800", "'image_width' appears twice"),
    (OPENCV + "xi: 1.2", "'xi'"),
    (OPENCV + "distortion_model: thin_prism", "'distortion_model'"),
    (MESSAGE.replace("width: 0", "width: 100"), "'roi'"),
    (KALIBR.replace("640, 480", "480, 640"), "'cam0.resolution'"),
    (KALIBR.replace("pinhole", "scaramuzza"), "'cam0.camera_model'"),
    (KALIBR.replace("400, ", ""), "'cam0.intrinsics'"),
    ("1 OPENCV 640 480 400 401 321 238", "'camera 1.PARAMS'"),
    ("1 PINHOLE 640 480 nan 401 321 238", "'camera 1.fx'"),
    ("1 EQUIRECTANGULAR 640 320 640 320", "'camera 1.MODEL'"),
    (json.dumps(NERF | {"k1": float("inf")}), "'k1'"),
    (json.dumps(NERF | {"camera_model": "EQUIRECTANGULAR"}), "'camera_model'"),
    (json.dumps({"camera_angle_x": 0.7, "frames": []}), "--camera-size"),
    (json.dumps({"camera_angle_x": 40, "w": 640, "h": 480, "frames": []}), "in radians"),
    (json.dumps({"frames": []}), "'fl_x' is missing"),
    (OPENCV.encode() + "# Kamera für".encode("cp1252"), "not UTF-8 text (invalid byte at offset"),
    (json.dumps(NERF | {"note": "für"}, ensure_ascii=False).encode("cp1252"), "save it as UTF-8"),
    (gzip.compress(OPENCV.encode())[:-9], "not a valid gzip file"),
    (OPENCV.replace(K, "MWQg" + "ICAg" * 7 + "AAAA"), "base64 data is truncated"),
    (json.dumps(GYROFLOW | {"digital_lens": "digital_stretch"}), "'digital_lens'"),
    (json.dumps(GYROFLOW | {"digital_lens": "gopro_warp", "digital_lens_params": [0] * 16}), "'digital_lens_params'"),
    (json.dumps(GYROFLOW | {"compatible_settings": [3]}), "'compatible_settings'"),
    (json.dumps(GYROFLOW | {"distortion_model": "sony"}), "'distortion_model'"),
    ('<!DOCTYPE a [<!ENTITY e SYSTEM "other.txt">]><opencv_storage>&e;</opencv_storage>', "entities"),
    ("camera_matrix: !!python/object/apply:os.mkdir [made]", "'camera_matrix'"),
    (EXPONENTIAL_ALIASES, "aliases"),
    ("a: " + "[" * 5000, "levels"),
    ("<a>" * 5000 + "</a>" * 5000, "nested too deeply"),
    ("a: [1\nb", "line 2"),
    ("shopping: eggs", "holds no camera"),
    ("", "is empty"),
    ("a: &a [*a]", "aliases"),
    (f"a: &a [{'x' * 9000}]\nb: &b [{'*a, ' * 8}]\nc: &c [{'*b, ' * 8}]\nd: [{'*c, ' * 8}]", "aliases expanded"),
    (json.dumps(NATIVE | {"fx": 1e30}), "differ by over 10 times"),
    (json.dumps(NATIVE | {"dist": [-1000, 0, 0, 0]}), "of the image; expected at least 1%"),
    (json.dumps(NATIVE | {"format_version": "1"}), "'format_version' must be the number 1"),
    (OPENCV.replace(D, "[0, 0, 5, 5, 0]"), "terms in the right order"),
]


@pytest.mark.parametrize(("text", "cause"), INVALID_FILES, ids=[cause for _, cause in INVALID_FILES])
def test_read_camera_error_names_file_and_field(work_directory, text, cause):
    with pytest.raises(UnbendError, match=rf"^lens\.txt: [^\n]*{re.escape(cause)}[^\n]*$"):
        read_content(text)
    assert [path.name for path in work_directory.iterdir()] == ["lens.txt"]


@pytest.fixture(scope="module")
def valid_files():
    names = [(to, None) for to, target in TARGETS.items() if not target.is_map]
    names += [("opencv", "a.xml"), ("opencv", "a.json"), ("colmap", "cameras.bin")]
    exports = [unbend.camera_files.export_camera(CAMERAS["fisheye"], to, file_name=name) for to, name in names]
    return [export.files[0] for export in exports] + [("lens", text.encode()) for text in VARIANTS.values()]


REPLACEMENT_TOKENS = [
    b"",
    b"0",
    b"-1",
    b"1e11",
    b"1e-300",
    b"null",
    b"true",
    b"[]",
    b"{}",
    b"[[1]]",
    b'"a"',
    b"NaN",
    b"9" * 5000,
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
@pytest.mark.filterwarnings("error")
def test_read_corrupted_file_returns_valid_camera_or_raises_unbend_error(work_directory, valid_files, data):
    name, content = data.draw(st.sampled_from(valid_files))
    for _ in range(data.draw(st.integers(1, 3))):
        spans = [match.span() for match in re.finditer(rb'[-\w.]+|"[^"]*"|\[[^][]*\]|.', content, re.S)]
        start, end = data.draw(st.sampled_from(spans))
        content = (
            content[:start] + data.draw(st.sampled_from(REPLACEMENT_TOKENS) | st.binary(max_size=3)) + content[end:]
        )
    Path(name).write_bytes(content)
    with suppress(UnbendError):
        camera = open_camera(name).read().camera
        assert np.isfinite(camera.unproject([camera.cx + 1, camera.cy])[0]).all()
