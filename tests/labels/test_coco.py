import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from batch_kit import list_files
from label_kit import BOXES, CAMERA, CROP, make_annotation, measure_box, read_output_coco, write_coco
from photo_kit import load_pixels
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

import unbend
from unbend.labels import rle

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
KINDS = "box", "polygon", "rle", "runs"


def compute_iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.mark.parametrize("seed", range(3))
def test_rle_equals_that_of_pycocotools(seed):
    mask = np.random.default_rng(seed).random((9, 7)).repeat(1 + 20 * seed, axis=0) < 0.6
    expected, size = coco_mask.encode(np.asfortranarray(mask).view(np.uint8))["counts"].decode(), mask.shape[::-1]
    assert rle.compress_counts(rle.encode_runs(mask)) == expected
    np.testing.assert_array_equal(rle.decode_runs(rle.parse_counts(expected, size), size), mask)


@pytest.mark.parametrize("options", [[], ["--yaw", "5", "--roll", "10", "--fov", "85", "--size", "400x300"]], ids=str)
def test_annotations_masks_and_images_agree(command, options):
    source = write_coco([make_annotation(kind, index) for kind in KINDS for index in BOXES])
    result = command("fix", "images", *CROP, *options, "--labels", "coco.json", "--masks", "masks", "-o", "out")
    assert result.status == 0 and "8 labels remapped, 4 dropped outside the frame" in result.err[0]
    coco, classes = COCO("out/labels.json"), load_pixels("out/masks/a.png")
    assert (coco.imgs[1]["height"], coco.imgs[1]["width"]) == classes.shape and coco.imgs[1]["license"] == 7
    assert (coco.dataset["info"], coco.dataset["categories"]) == (source["info"], source["categories"])
    assert np.mean(np.rint(load_pixels("out/a.png")[..., 0] / 60) == classes) > 0.995
    assert list(coco.anns) == [1, 2, 4, 5, 7, 8, 10, 11]
    for annotation in coco.anns.values():
        expected = classes == annotation["category_id"]
        assert annotation["bbox"] == pytest.approx(measure_box(expected), abs=1.5)
        if annotation["kind"] == "box":
            assert annotation["area"] == pytest.approx(np.prod(annotation["bbox"][2:]), abs=0.1)
        else:
            assert compute_iou(coco.annToMask(annotation) > 0, expected) > (
                0.97 if annotation["kind"] == "polygon" else 0.9999
            )
            assert annotation["area"] == pytest.approx(expected.sum(), rel=0.01)
    assert isinstance(coco.anns[7]["segmentation"]["counts"], str) and coco.anns[10]["segmentation"]["counts"][0] > 0


def test_keypoints_follow_to_output_and_those_outside_become_unlabelled():
    keypoints = [100.5, 60.5, 2, 0, 0, 0, 2, 2, 2, 140.5, 80.5, 1]
    write_coco(
        [make_annotation("box", 1) | {"keypoints": keypoints, "num_keypoints": 3}, {"image_id": 1, "caption": "x"}]
    )
    result = unbend.fix_dataset("images", "out", labels="coco.json", camera=CAMERA, frame="crop")
    first, last = unbend.fix("images/a.png", camera=CAMERA, frame="crop").to_output([[100, 60], [140, 80]]) + 0.5
    annotation, caption = read_output_coco()["annotations"]
    assert annotation["keypoints"] == pytest.approx([*first, 2, 0, 0, 0, 0, 0, 0, *last, 1], abs=0.01)
    assert (annotation["num_keypoints"], result.counts.dropped_keypoints, caption["caption"]) == (2, 1, "x")


def test_a_box_is_the_bounds_of_its_segmentation_unless_it_was_larger():
    triangle = {"segmentation": [[60, 90, 150, 50, 150, 90]]}
    small = {"segmentation": [[100, 70, 110, 70, 110, 80]]}
    write_coco([make_annotation("box", 1) | changes for changes in ({}, triangle, small)])
    unbend.fix_dataset("images", "out", labels="coco.json", camera=CAMERA, frame="crop")
    box, tight, amodal = read_output_coco()["annotations"]
    points = np.reshape(tight["segmentation"], (-1, 2))
    assert tight["bbox"] == pytest.approx([*points.min(axis=0), *np.ptp(points, axis=0)], abs=0.02)
    assert tight["bbox"][3] < box["bbox"][3] - 1 and amodal["bbox"] == box["bbox"]


def test_an_object_on_the_seam_of_a_strip_becomes_two_and_one_around_the_pole_stays_one():
    ceiling = replace(CAMERA, fx=75, fy=75, up=(0, 0, -1))
    options = {"camera": ceiling, "projection": "panorama"}
    strip = unbend.fix("images/a.png", fill=False, **options)
    height, width = strip.mask.shape
    x, y = strip.to_source([0, height / 2])
    write_coco([{"image_id": 1, "bbox": box} for box in ([x - 10, y - 10, 20, 20], [100, 60, 120, 120])])
    assert unbend.fix_dataset("images", "out", labels="coco.json", **options).counts.split == 1
    left, right, pole = read_output_coco()["annotations"]
    assert (left["id"], right["id"], pole["id"]) == (1, 3, 2)
    assert left["bbox"][0] == 0 and right["bbox"][0] + right["bbox"][2] == width
    assert left["bbox"][2] + right["bbox"][2] < width / 8 and pole["bbox"][2] == width


def test_each_of_several_views_is_an_image_with_its_own_annotations(command):
    write_coco([make_annotation("rle", 1)])
    arguments = "--yaw=-20,0", "--fov", "60", "--labels", "coco.json", "--masks", "masks", "-o", "out", "--json"
    lines = [json.loads(line) for line in command("fix", "images", *CROP, *arguments).out]
    assert [(line["output"], line["labels"]["kept"]) for line in lines] == [
        ("out/a.yaw-20.png", 1),
        ("out/a.yaw0.png", 1),
    ]
    coco = COCO("out/labels.json")
    assert [(annotation["id"], annotation["image_id"]) for annotation in coco.anns.values()] == [(1, 1), (2, 2)]
    for annotation in coco.anns.values():
        expected = load_pixels(f"out/masks/{coco.imgs[annotation['image_id']]['file_name']}") == 1
        np.testing.assert_array_equal(coco.annToMask(annotation), expected)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_with_numbers_as_text_gives_the_same_output(encoding):
    document = write_coco([make_annotation("polygon", 1), make_annotation("box", 1)])
    unbend.fix_dataset("images", "expected", labels="coco.json", camera=CAMERA)
    document["annotations"][1] |= {"area": "3600", "bbox": ["60", "50", "90", "40"]}
    document["images"][0]["file_name"] = "C:\\data\\frames\\a.png"
    Path("coco.json").write_text(json.dumps(document, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    unbend.fix_dataset("images", "out", labels="coco.json", camera=CAMERA)
    assert Path("out/labels.json").read_bytes() == Path("expected/labels.json").read_bytes()


@pytest.mark.parametrize(
    ("changes", "options", "expected"),
    [
        ({}, {"file_names": ["a.png", "gone.png"]}, "the image of gone.png is missing from the inputs"),
        ({}, {"size": (640, 480)}, "the labels are for 640x480, but images/a.png is 320x240"),
        ({"image_id": 9}, {}, "annotation 1: no image has its 'image_id', 9"),
        ({"bbox": [1, 2, None, 4]}, {}, "annotation 1: 'bbox' must be groups of 4 numbers"),
        ({"keypoints": [1, 2]}, {}, "annotation 1: 'keypoints' must be groups of 3 numbers"),
        ({"segmentation": [[1, 2, 3]]}, {}, "annotation 1: 'segmentation' must be groups of 2 numbers"),
        (
            {"segmentation": {"size": [2, 3], "counts": [6]}},
            {},
            "annotation 1: its RLE mask is 3x2, but its image is 320x240",
        ),
        ({"segmentation": {"size": [240, 320], "counts": [6]}}, {}, "annotation 1: the RLE 'counts' total 6 pixels"),
    ],
)
def test_invalid_labels_give_one_line_and_no_output(command, changes, options, expected):
    write_coco([make_annotation("box", 1) | changes], **options)
    result = command("fix", "images", *CROP, "--labels", "coco.json", "-o", "out")
    assert (result.status, len(result.err), list_files("out")) == (1, 1, [])
    assert result.err[0].startswith(f"unbend: coco.json: {expected}")
