"""COCO JSON: validate a file, remap an image's annotations, and assemble the output. Unknown keys are kept."""

import json
import reprlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from unbend.errors import UnbendError, prefix_errors
from unbend.labels import rle
from unbend.labels.counts import LabelCounts
from unbend.labels.mapper import LabelMapper
from unbend.labels.shapes import Polygons, Raster, Region, build_box_ring

MAX_FILE_BYTES = 2 * 10**9
_MAX_COORDINATE_PX = 10**6
# A box further than this from its segmentation's bounds is a label of its own, such as an amodal one.
_BOX_TOLERANCE_PX, _BOX_TOLERANCE_FRACTION = 2, 0.05

type Record = dict[str, Any]


@dataclass(frozen=True)
class RemappedImage:
    """An output's `file_name` and `size`, and what each source annotation became in it, by index."""

    file_name: str
    size: tuple[int, int]
    annotations: Mapping[int, Sequence[Record]]


@dataclass(frozen=True)
class CocoFile:
    """A parsed `document`. `indices_by_image` has the indices in its "annotations" for each image ID."""

    document: Record
    indices_by_image: Mapping[Any, list[int]]

    @property
    def images(self) -> list[Record]:
        return self.document["images"]

    def select_annotations(self, image: Record) -> dict[int, Record]:
        """Return the annotations of `image` by index."""
        return {index: self.document["annotations"][index] for index in self.indices_by_image.get(image["id"], ())}

    def iterate_sizes(self, image: Record) -> Iterator[tuple[int, int]]:
        """Yield each (width, height) that the file states for `image`."""
        if size := _parse_image_size(image):
            yield size
        yield from filter(None, map(_parse_rle_size, self.select_annotations(image).values()))

    def serialize_output(self, outputs: Mapping[Any, Sequence[RemappedImage]]) -> bytes:
        """Return the file for the `outputs` of each image ID, in the source's order.

        An image's first output keeps its ID, and so does the first annotation that a source annotation becomes.
        """
        source_annotations = self.document.get("annotations", [])
        image_ids, annotation_ids = _generate_unused_ids(self.images), _generate_unused_ids(source_annotations)
        images: list[Record] = []
        parts_by_index: defaultdict[int, list[Record]] = defaultdict(list)
        for image in self.images:
            for view_index, output in enumerate(outputs.get(image["id"], ())):
                record = image | {"file_name": output.file_name, "width": output.size[0], "height": output.size[1]}
                images.append(_replace_id(record, image_ids) if view_index else record)
                for index in self.indices_by_image.get(image["id"], ()):
                    parts_by_index[index] += [
                        part | {"image_id": images[-1]["id"]} for part in output.annotations[index]
                    ]
        annotations = [
            _replace_id(part, annotation_ids) if part_index else part
            for index in sorted(parts_by_index)
            for part_index, part in enumerate(parts_by_index[index])
        ]
        changes = {"images": images} | ({"annotations": annotations} if source_annotations else {})
        return json.dumps(self.document | changes).encode() + b"\n"


def _generate_unused_ids(records: Sequence[Record]) -> Iterator[int]:
    ids = (str(record.get("id")).removesuffix(".0") for record in records)
    return count(max((int(text) for text in ids if text.isdecimal()), default=0) + 1)


def _replace_id(record: Record, unused_ids: Iterator[int]) -> Record:
    if "id" not in record:
        return record
    return record | {"id": str(next(unused_ids)) if isinstance(record["id"], str) else next(unused_ids)}


def read_coco(path: Path) -> CocoFile:
    """Return the COCO file at `path`. Raises `UnbendError`, naming the record, for any invalid geometry."""
    with prefix_errors(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UnbendError(f"too large for a label file: the limit is {MAX_FILE_BYTES // 10**9} GB")
        try:
            document = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise UnbendError(f"not valid JSON ({error})") from error
        if not (isinstance(document, dict) and "images" in document):
            raise UnbendError("not a COCO dataset: it must be a JSON object with the key 'images'")
        sizes: dict[Any, tuple[int, int] | None] = {}
        for index, image in enumerate(_get_records(document, "images")):
            with prefix_errors(f"images[{index}]"):
                if not isinstance(image.get("file_name"), str) or not isinstance(image.get("id"), int | float | str):
                    raise UnbendError("it needs an 'id' and a 'file_name'")
                if image["id"] in sizes:
                    raise UnbendError(f"another image also has the 'id' {image['id']!r}")
                sizes[image["id"]] = _parse_image_size(image)
        indices_by_image = defaultdict(list)
        for index, annotation in enumerate(_get_records(document, "annotations")):
            with prefix_errors(f"annotation {annotation['id']}" if "id" in annotation else f"annotations[{index}]"):
                if not isinstance(image_id := annotation.get("image_id"), int | float | str) or image_id not in sizes:
                    raise UnbendError(f"no image has its 'image_id', {reprlib.repr(image_id)}")
                _validate_annotation(annotation, sizes[image_id])
            indices_by_image[image_id].append(index)
        return CocoFile(document, indices_by_image)


def remap_annotation(annotation: Record, mapper: LabelMapper, counts: LabelCounts) -> list[Record]:
    """Return `annotation` in the output: none if it is outside, and two across a seam. Adds it to `counts`."""
    box, segmentation, keypoints = _parse_box(annotation), _parse_segmentation(annotation), _parse_keypoints(annotation)
    box_regions = None
    if box is not None and not (segmentation and _is_tight_box(box, segmentation)):
        box_regions = mapper.map_polygons([build_box_ring(*box)])
    if isinstance(segmentation, Raster):
        regions = mapper.map_raster(segmentation)
    else:
        regions = mapper.map_polygons(segmentation.rings) if segmentation else box_regions or []
    is_labelled = keypoints[:, 2] > 0
    points = mapper.map_keypoints(np.where(is_labelled[:, None], keypoints[:, :2], np.nan), regions)
    has_region = box is not None or segmentation is not None
    if not regions and (has_region or (is_labelled.any() and np.isnan(points).all())):
        counts.add_label(0)
        return []
    parts = [dict(annotation) for _ in points]
    for index, (part, region) in enumerate(zip(parts, regions, strict=False)):
        box_region = box_regions[index] if box_regions and len(box_regions) == len(regions) else region
        part |= _serialize_region(annotation, region, box_region.box, mapper.view.size, is_box=segmentation is None)
    for part, part_points in zip(parts, points, strict=True) if len(keypoints) else ():
        rows = zip(part_points.round(2).tolist(), keypoints[:, 2].tolist(), strict=True)
        triples = [[0, 0, 0] if np.isnan(x) else [x, y, int(flag) if flag % 1 == 0 else flag] for (x, y), flag in rows]
        is_nested = isinstance(annotation["keypoints"][0], list)
        part["keypoints"] = triples if is_nested else [value for triple in triples for value in triple]
        if "num_keypoints" in part:
            part["num_keypoints"] = sum(triple[2] > 0 for triple in triples)
    counts.add_label(len(parts), int(is_labelled.sum() - np.isfinite(points)[..., 0].sum()))
    return parts


def _is_tight_box(box: np.ndarray, segmentation: Region) -> bool:
    tolerance_px = _BOX_TOLERANCE_PX + _BOX_TOLERANCE_FRACTION * np.tile(box[2:] - box[:2], 2)
    return bool((np.abs(segmentation.box - box) <= tolerance_px).all())


def _serialize_region(
    source: Record, region: Region, box: np.ndarray, size: tuple[int, int], *, is_box: bool
) -> Record:
    """Return the keys of `source` that change. If `is_box`, it has no segmentation, and `region` is its box's."""
    left, top, right, bottom = box.round(2).tolist()
    changes: Record = (
        {"bbox": [left, top, round(right - left, 2), round(bottom - top, 2)]} if source.get("bbox") else {}
    )
    area = region.area
    if is_box and source.get("area"):
        # The area is either the box's, or that of an object whose segmentation the file omits.
        fraction = float(source["area"]) / (np.prod(np.array(source["bbox"], float)[2:]) or np.inf)
        area = (right - left) * (bottom - top) if abs(fraction - 1) < _BOX_TOLERANCE_FRACTION else area * fraction
    if "area" in source:
        changes["area"] = round(float(area), 2)
    segmentation = source.get("segmentation")
    if isinstance(segmentation, dict):
        runs = rle.encode_runs(region.expand_mask(size)) if isinstance(region, Raster) else [size[0] * size[1]]
        counts = rle.compress_counts(runs) if isinstance(segmentation["counts"], str) else runs
        changes["segmentation"] = segmentation | {"size": [size[1], size[0]], "counts": counts}
    elif not is_box:
        changes["segmentation"] = [ring.round(2).ravel().tolist() for ring in region.rings]
    return changes


def _get_records(document: Record, key: str) -> list[Record]:
    records = document.get(key, [])
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise UnbendError(f"'{key}' must be a list of JSON objects")
    return records


def _validate_annotation(annotation: Record, image_size: tuple[int, int] | None) -> None:
    if "segments_info" in annotation:
        raise UnbendError("panoptic annotations are not supported; --masks remaps their images")
    try:
        float(annotation.get("area") or 0)
    except TypeError, ValueError, OverflowError:
        raise UnbendError(f"'area' must be a number, not {reprlib.repr(annotation['area'])}") from None
    _parse_box(annotation)
    _parse_keypoints(annotation)
    if (size := _parse_rle_size(annotation)) is None:
        _parse_segmentation(annotation)
    elif image_size not in (None, size):
        assert image_size
        raise UnbendError(f"its RLE mask is {size[0]}x{size[1]}, but its image is {image_size[0]}x{image_size[1]}")
    else:
        rle.parse_counts(annotation["segmentation"].get("counts"), size)


def _parse_numbers(values: Any, key: str, row_length: int) -> np.ndarray:
    """Return (N, `row_length`) floats. Numbers in strings are accepted, as converters from XML write them."""
    try:
        numbers = np.array(values, float).reshape(-1, row_length)
    except TypeError, ValueError, OverflowError:
        numbers = np.array([np.nan])
    if not (np.abs(numbers) <= _MAX_COORDINATE_PX).all():
        raise UnbendError(
            f"'{key}' must be groups of {row_length} numbers within ±{_MAX_COORDINATE_PX}, not {reprlib.repr(values)}"
        )
    return numbers


def _parse_image_size(image: Record) -> tuple[int, int] | None:
    if not (image.get("width") and image.get("height")):
        return None
    width, height = _parse_numbers([image["width"], image["height"]], "width, height", 2)[0]
    return int(width), int(height)


def _parse_rle_size(annotation: Record) -> tuple[int, int] | None:
    if not isinstance(segmentation := annotation.get("segmentation"), dict):
        return None
    sizes = _parse_numbers(segmentation.get("size"), "size", 2)
    if len(sizes) != 1:
        raise UnbendError("the RLE 'size' must be [height, width]")
    return int(sizes[0, 1]), int(sizes[0, 0])


def _parse_box(annotation: Record) -> np.ndarray | None:
    """Return (left, top, right, bottom), or None."""
    if not annotation.get("bbox"):
        return None
    boxes = _parse_numbers(annotation["bbox"], "bbox", 4)
    if len(boxes) != 1:
        raise UnbendError(f"'bbox' must be [x, y, width, height], not {reprlib.repr(annotation['bbox'])}")
    return np.sort([boxes[0, :2], boxes[0, :2] + boxes[0, 2:]], axis=0).ravel()


def _parse_keypoints(annotation: Record) -> np.ndarray:
    return _parse_numbers(annotation.get("keypoints") or [], "keypoints", 3)


def _parse_segmentation(annotation: Record) -> Region | None:
    if size := _parse_rle_size(annotation):
        return Raster.crop_mask(rle.decode_runs(rle.parse_counts(annotation["segmentation"]["counts"], size), size))
    polygons = annotation.get("segmentation") or []
    if not (isinstance(polygons, list) and all(isinstance(polygon, list) for polygon in polygons)):
        polygons = [polygons]
    rings = [_parse_numbers(polygon, "segmentation", 2) for polygon in polygons if polygon]
    if rings and max(map(len, rings)) < 3:
        raise UnbendError(f"a 'segmentation' polygon needs at least 3 points, not {reprlib.repr(polygons)}")
    return Polygons([ring for ring in rings if len(ring) > 2]) if rings else None
