"""YOLO text files: one object a line, as a class index and coordinates divided by the image's width and height."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from unbend.errors import UnbendError, prefix_errors
from unbend.labels.counts import LabelCounts
from unbend.labels.mapper import LabelMapper
from unbend.labels.shapes import Region, build_box_ring
from unbend.options import YoloTask

MAX_FILE_BYTES = 64 * 10**6
_MAX_COORDINATE = 2  # An oriented box may extend past the image. A larger value is in pixels.
_RECTANGLE_TOLERANCE = 0.02
_BOX_MARGIN = 0.6  # Of a box's size, about its centre: keypoints may lie slightly outside it.


@dataclass(frozen=True, eq=False, slots=True)
class Row:
    """Line `number` of a file: the `class_index` and the following `values`."""

    number: int
    class_index: int
    values: np.ndarray


@dataclass(frozen=True)
class YoloFormat:
    """The meaning of rows with more than a box. A `pose` keypoint has `keypoint_length` values, 2 or 3."""

    task: YoloTask
    keypoint_length: int = 0


def read_rows(path: Path) -> list[Row]:
    """Return the rows of the file at `path`. Raises `UnbendError`, naming the line, for one that is not numbers."""
    rows = []
    with prefix_errors(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UnbendError(f"too large for a YOLO file: the limit is {MAX_FILE_BYTES // 10**6} MB")
        try:
            lines = path.read_text("utf-8-sig").splitlines()
        except UnicodeDecodeError as error:
            raise UnbendError(f"not UTF-8 text (invalid byte at offset {error.start}); save it as UTF-8") from error
        for number, line in enumerate(lines, 1):
            if not (fields := line.partition("#")[0].split()):
                continue
            try:
                values = np.array(fields, float)
            except ValueError:
                values = np.array([np.nan])
            if len(values) < 5 or not np.isfinite(values).all() or values[0] % 1:
                raise UnbendError(
                    f"line {number}: expected a class index and at least 4 numbers, separated by spaces, "
                    f"not {line[:60]!r}"
                )
            rows.append(Row(number, int(values[0]), values[1:]))
    return rows


def detect_format(files: Collection[tuple[Sequence[Row], tuple[int, int]]], task: YoloTask) -> YoloFormat:
    """Return the format of `files`, each (rows, the image's upright size). The `task` "auto" infers it from them."""
    rows = [row.values for file_rows, _ in files for row in file_rows if len(row.values) > 5]
    lengths = set(map(len, rows))
    table = np.array(rows) if len(lengths) == 1 else np.zeros((1, 4))
    keypoint_value_count = table.shape[1] - 4
    has_flags = keypoint_value_count % 3 == 0 < keypoint_value_count and np.isin(table[:, 6::3], (0, 1, 2)).all()
    if has_flags and table.shape[1] % 2 == 0:  # A polygon on the image's edges has such values too.
        has_flags = (table[:, 6::3] == 2).any() or _has_keypoints_in_boxes(table, 3)
    if task == "pose":
        return YoloFormat(task, 3 if has_flags or keypoint_value_count % 2 else 2)
    if task != "auto" or not rows:
        return YoloFormat("detect" if task == "auto" else task)
    if has_flags:
        return YoloFormat("pose", 3)
    if lengths == {8}:
        quads = [
            row.values.reshape(4, 2) * size for file_rows, size in files for row in file_rows if len(row.values) == 8
        ]
        if _are_oriented_boxes(np.array(quads)):
            return YoloFormat("obb")
    if keypoint_value_count % 2 == 0 < keypoint_value_count and _has_keypoints_in_boxes(table, 2):
        # In a polygon, the width and height would be a second vertex, near the first.
        is_far = (np.abs(table[:, 2:4] - table[:, :2]) > _BOX_MARGIN * table[:, 2:4]).any()
        if is_far:
            return YoloFormat("pose", 2)
    return YoloFormat("segment")


def validate_rows(rows: Sequence[Row], yolo_format: YoloFormat) -> None:
    """Raise `UnbendError`, naming the line, for a row that `yolo_format` does not describe."""
    for row in rows:
        count, step = len(row.values), yolo_format.keypoint_length
        is_valid = {"detect": False, "obb": count == 8, "segment": count % 2 == 0}.get(
            yolo_format.task, step and (count - 4) % step == 0
        )
        if count > 5 and not is_valid:
            raise UnbendError(
                f"line {row.number}: {count} numbers after the class are not a {yolo_format.task} label; "
                "--yolo-task sets the task"
            )
        if (largest := np.abs(row.values[:4] if count == 5 else row.values).max()) > _MAX_COORDINATE:
            raise UnbendError(f"line {row.number}: coordinates must be fractions of the image's size, not {largest:g}")


def remap_rows(rows: Sequence[Row], yolo_format: YoloFormat, mapper: LabelMapper, counts: LabelCounts) -> bytes:
    """Return the output file for `rows`, and add them to `counts`."""
    lines = []
    for row in rows:
        if len(row.values) > 5 and yolo_format.task != "pose":
            regions = mapper.map_polygons([row.values.reshape(-1, 2) * mapper.source_size])
            outlines = map(_fit_oriented_box if yolo_format.task == "obb" else _join_rings, regions)
            parts = [(outline / mapper.view.size).clip(0, 1).ravel() for outline in outlines]
            counts.add_label(len(parts))
        else:
            parts = _remap_box_row(row.values, yolo_format.keypoint_length, mapper, counts)
        lines += [" ".join([str(row.class_index), *(f"{round(value, 6):z.6g}" for value in part)]) for part in parts]
    return "".join(f"{line}\n" for line in lines).encode()


def _remap_box_row(
    values: np.ndarray, keypoint_length: int, mapper: LabelMapper, counts: LabelCounts
) -> list[np.ndarray]:
    """Remap a box, followed by keypoints or by one value that is kept, such as a confidence."""
    centre, half_size = values[:2] * mapper.source_size, values[2:4] * mapper.source_size / 2
    regions = mapper.map_polygons([build_box_ring(*(centre - half_size), *(centre + half_size))])
    extras, dropped_count = [values[4:]] * len(regions), 0
    if len(values) > 5 and regions:
        keypoints = values[4:].reshape(-1, keypoint_length)
        is_labelled = keypoints[:, 2:] > 0 if keypoint_length == 3 else (keypoints > 0).any(axis=1, keepdims=True)
        points = mapper.map_keypoints(np.where(is_labelled, keypoints[:, :2] * mapper.source_size, np.nan), regions)
        extras = [
            np.where(np.isnan(part[:, :1]), 0, np.hstack([part / mapper.view.size, keypoints[:, 2:]])).ravel()
            for part in points
        ]
        dropped_count = int(is_labelled.sum() - np.isfinite(points)[..., 0].sum())
    counts.add_label(len(regions), dropped_count)
    corners = [region.box.reshape(2, 2) / mapper.view.size for region in regions]
    return [np.r_[(low + high) / 2, high - low, extra] for (low, high), extra in zip(corners, extras, strict=True)]


def _fit_oriented_box(region: Region) -> np.ndarray:
    return cv2.boxPoints(cv2.minAreaRect(np.concatenate(region.rings).astype(np.float32))).astype(float)


def _join_rings(region: Region) -> np.ndarray:
    """Return one polygon, as YOLO requires. Further parts are joined to the first by edges that enclose no area."""
    first, *others = region.rings
    return np.concatenate([first, *(np.concatenate([first[:1], ring, ring[:1]]) for ring in others)])


def _has_keypoints_in_boxes(table: np.ndarray, keypoint_length: int) -> bool:
    points = table[:, 4:].reshape(len(table), -1, keypoint_length)[..., :2]
    is_inside = (np.abs(points - table[:, None, :2]) <= _BOX_MARGIN * table[:, None, 2:4]).all(axis=-1)
    return bool((is_inside | (points == 0).all(axis=-1)).mean() > 0.95)


def _are_oriented_boxes(quads: np.ndarray) -> bool:
    """Return whether nearly all (N, 4, 2) `quads` are rectangles, and some are rotated. An edge may clip a few."""
    diagonals = quads[:, 2:] - quads[:, :2]
    lengths = np.linalg.norm(diagonals, axis=-1)
    centre_gaps = np.linalg.norm(np.diff(quads[:, 2:] + quads[:, :2], axis=1)[:, 0], axis=-1) / 2
    is_rectangle = np.maximum(np.ptp(lengths, axis=1), centre_gaps) <= _RECTANGLE_TOLERANCE * lengths[:, 0] + 1
    is_rotated = np.abs(quads[:, 1] - quads[:, 0]).min(axis=-1) > 1
    return bool(is_rectangle.mean() >= 0.8 and (is_rectangle & is_rotated).any())
