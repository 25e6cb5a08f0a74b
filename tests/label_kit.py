"""Builds a small labelled dataset in which each object's colour, class index and annotations coincide."""

import json
from pathlib import Path

import cv2
import numpy as np
from photo_kit import save_image
from pycocotools import mask as coco_mask

from unbend.camera import Camera, KannalaBrandt, camera_to_json

CAMERA = Camera(320, 240, 170, 170, 159.5, 119.5, KannalaBrandt((0, 0, 0, 0)))
CROP = "--camera", "camera.json", "--frame", "crop", "--projection", "rectilinear"
# By class index: one inside the cropped view, one that its edge cuts, and one outside it.
BOXES = {1: (60, 50, 90, 40), 2: (170, 170, 60, 70), 3: (0, 0, 10, 8)}


def make_class_mask():
    mask = np.zeros((240, 320), np.uint8)
    for index, (x, y, width, height) in BOXES.items():
        mask[y : y + height, x : x + width] = index
    return mask


def make_annotation(kind, index, image_id=1):
    """Return an annotation of the object `index`. `kind` is "box", "polygon", "rle" or "runs" (uncompressed)."""
    x, y, width, height = BOXES[index]
    annotation = {"image_id": image_id, "category_id": index, "bbox": [x, y, width, height], "area": width * height}
    mask = np.asfortranarray(make_class_mask() == index).view(np.uint8)
    if kind == "polygon":
        annotation["segmentation"] = [[x, y, x + width, y, x + width, y + height, x, y + height]]
    elif kind == "rle":
        annotation["segmentation"] = {"size": [240, 320], "counts": coco_mask.encode(mask)["counts"].decode()}
    elif kind == "runs":
        changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=0))
        annotation["segmentation"] = {"size": [240, 320], "counts": np.diff([0, *changes, mask.size]).tolist()}
    return annotation | {"iscrowd": int(kind == "runs"), "kind": kind}


def write_coco(annotations, file_names=("a.png",), size=(320, 240)):
    images = [
        {"id": image_id, "file_name": name, "width": size[0], "height": size[1], "license": 7}
        for image_id, name in enumerate(file_names, 1)
    ]
    annotations = [annotation | {"id": number} for number, annotation in enumerate(annotations, 1)]
    categories = [{"id": index, "name": f"café {index}"} for index in BOXES]
    document = {"info": {"year": 2020}, "images": images, "annotations": annotations, "categories": categories}
    Path("coco.json").write_text(json.dumps(document))
    return document


def write_dataset():
    """Write camera.json, images/a.png, whose grey level is 60 times the class, and masks/a.png."""
    Path("camera.json").write_text(json.dumps(camera_to_json(CAMERA)))
    save_image("images/a.png", np.dstack([60 * make_class_mask()] * 3))
    save_image("masks/a.png", make_class_mask())


def measure_box(mask):
    """Return the (x, y, width, height) of the true pixels of `mask`."""
    return cv2.boundingRect(np.uint8(mask))


def read_output_coco():
    return json.loads(Path("out/labels.json").read_text())
