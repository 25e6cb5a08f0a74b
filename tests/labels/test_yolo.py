from pathlib import Path

import cv2
import numpy as np
import pytest
from batch_kit import list_files
from label_kit import BOXES, CAMERA, CROP, measure_box
from photo_kit import load_pixels

import unbend

SIZE = np.array([320, 240])
OPTIONS = {"camera": CAMERA, "frame": "crop", "labels": "labels", "masks": "masks"}


def write_rows(*rows, prefix="", newline="\n"):
    Path("labels").mkdir(exist_ok=True)
    lines = [" ".join(f"{value:g}" for value in row) for row in rows]
    Path("labels/a.txt").write_bytes((prefix + newline.join(lines)).encode())


def read_rows():
    return [np.array(line.split(), float) for line in Path("out/labels/a.txt").read_text().splitlines()]


def make_box_row(index):
    corner, size = np.reshape(BOXES[index], (2, 2)) / SIZE
    return [index, *(corner + size / 2), *size]


def map_points(points):
    return unbend.fix("images/a.png", camera=CAMERA, frame="crop").to_output(np.subtract(points, 0.5)) + 0.5


def test_boxes_match_the_masks_and_keep_a_confidence():
    write_rows([*make_box_row(1), 0.75], make_box_row(2), make_box_row(3), prefix="\ufeff", newline="\r\n\r\n")
    Path("labels/classes.txt").write_text("cat\ndog\n")
    result = unbend.fix_dataset("images", "out", **OPTIONS)
    assert (result.counts.kept, result.counts.dropped, read_rows()[0][5]) == (2, 1, 0.75)
    assert list_files("out") == ["a.png", "labels/a.txt", "labels/classes.txt", "masks/a.png"]
    for index, *box in read_rows():
        centre, size = np.reshape(box[:4], (2, 2)) * SIZE
        expected = measure_box(load_pixels("out/masks/a.png") == index)
        assert [*(centre - size / 2), *size] == pytest.approx(expected, abs=1.5)


def test_polygons_follow_the_bent_outline():
    corners = [np.array([[x, y], [x + w, y], [x + w, y + h], [x, y + h]]) / SIZE for x, y, w, h in BOXES.values()]
    write_rows(*([index, *ring.ravel()] for index, ring in zip(BOXES, corners, strict=True)))
    assert "YOLO segment" in unbend.fix_dataset("images", "out", **OPTIONS).describe()
    assert len(read_rows()) == 2
    for row in read_rows():
        ring, expected = np.float32(row[1:].reshape(-1, 2) * SIZE), load_pixels("out/masks/a.png") == row[0]
        assert cv2.contourArea(ring) == pytest.approx(expected.sum(), rel=0.02)
        assert [*ring.min(axis=0), *np.ptp(ring, axis=0)] == pytest.approx(measure_box(expected), abs=1.5)


def test_an_oriented_box_stays_a_rectangle_around_its_mapped_corners():
    corners = cv2.boxPoints(((120, 100), (60, 20), 30))
    write_rows([0, *(corners / SIZE).ravel()])
    assert "YOLO obb" in unbend.fix_dataset("images", "out", **OPTIONS).describe()
    ring = np.float32(read_rows()[0][1:].reshape(4, 2) * SIZE)
    assert np.linalg.norm(ring[0] - ring[2]) == pytest.approx(np.linalg.norm(ring[1] - ring[3]), abs=0.01)
    assert all(-0.2 < cv2.pointPolygonTest(ring, point, True) < 1.5 for point in map_points(corners).tolist())


@pytest.mark.parametrize("has_flags", [True, False])
def test_pose_keypoints_follow_to_output_and_those_outside_become_0(has_flags):
    points = np.array([[180, 175], [0, 0], [200, 239], [220, 180]])
    keypoints = np.c_[points / SIZE, [2, 0, 2, 1]][:, : 2 + has_flags]
    write_rows([*make_box_row(2), *keypoints.ravel()])
    result = unbend.fix_dataset("images", "out", **OPTIONS, **({} if has_flags else {"yolo_task": "pose"}))
    expected = np.c_[np.nan_to_num(map_points(points)) / SIZE, [2, 0, 0, 1]][:, : 2 + has_flags]
    assert read_rows()[0][5:] == pytest.approx(expected.ravel(), abs=1e-4) and result.counts.dropped_keypoints == 1


def test_pose_without_visibility_flags_is_told_from_polygons():
    write_rows([0, 0.6, 0.6, 0.1, 0.2, 0.58, 0.55, 0.62, 0.65, 0.6, 0.6])
    assert "YOLO pose" in unbend.fix_dataset("images", "out", **OPTIONS).describe()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.txt", "0 0.5 0.5 0.1 0.1\n0 0,5 0,5 0,1 0,1", "labels/a.txt: line 2: expected a class index"),
        (
            "a.txt",
            "0 160 120 30 30",
            "labels/a.txt: line 1: coordinates must be fractions of the image's size, not 160",
        ),
        ("a.txt", "0" + " 0.1" * 9, "labels/a.txt: line 1: 9 numbers after the class are not a segment label"),
        ("b.txt", "", "labels: the image of b.txt is missing from the inputs"),
    ],
)
def test_invalid_labels_give_one_line_and_no_output(command, name, text, expected):
    Path("labels").mkdir()
    Path("labels", name).write_text(text)
    result = command("fix", "images", *CROP, "--labels", "labels", "-o", "out")
    assert (result.status, len(result.err), list_files("out")) == (1, 1, []) and expected in result.err[0]
