"""ROP's last experiment: segmentation of photos with a blank border, and with that border filled.

    python benchmarks/segmentation.py photos/ boxes.json

SAM is prompted with each of COCO's boxes that the border cuts. Its mask on the whole photo is the reference, so the
reference is model-labelled. Four photos share one pass, each at half of SAM's input side.
"""

import argparse
import itertools
import json
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch
from detection import TRUNCATED_FRACTION, compute_border_fraction
from tqdm import tqdm
from transformers import SamModel

from unbend.training.data.graded import Case, make_graded_case
from unbend.training.data.image_cache import load_rgb
from unbend.training.fill_evaluation import build_fill_methods

SEGMENTER = "facebook/sam-vit-base"
INPUT_SIDE_PX, TILE_SIDE_PX = 1024, 512
TILE_ORIGINS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * TILE_SIDE_PX
INPUT_MEAN, INPUT_STD = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])
MIN_BOX_AREA_PX = 16**2


@torch.inference_mode()
def segment_boxes(network: SamModel, images: list[np.ndarray], boxes: list[np.ndarray]) -> list[np.ndarray]:
    """Return (n, H, W) masks for each of up to four `images` and its (n, 4) `boxes`, given as corners."""
    mosaic = np.zeros((INPUT_SIDE_PX, INPUT_SIDE_PX, 3), np.float32)
    scales = [TILE_SIDE_PX / max(image.shape) for image in images]
    tiles = [cv2.resize(image, None, fx=scale, fy=scale) for image, scale in zip(images, scales, strict=True)]
    for (left, top), tile in zip(TILE_ORIGINS, tiles, strict=False):
        mosaic[top : top + tile.shape[0], left : left + tile.shape[1]] = (tile - INPUT_MEAN) / INPUT_STD
    embedding = network.get_image_embeddings(torch.from_numpy(mosaic).permute(2, 0, 1)[None])
    masks = []
    for (left, top), tile, image, scale, corners in zip(TILE_ORIGINS, tiles, images, scales, boxes, strict=False):
        prompts = torch.from_numpy(corners * scale + (left, top, left, top)).float()[None]
        logits = network(image_embeddings=embedding, input_boxes=prompts, multimask_output=False).pred_masks[0, :, 0]
        crops = (
            cv2.resize(plane, mosaic.shape[:2])[top : top + tile.shape[0], left : left + tile.shape[1]]
            for plane in logits.numpy()
        )
        masks.append(np.array([cv2.resize(crop, image.shape[1::-1]) > 0 for crop in crops]))
    return masks


def compute_iou(masks: np.ndarray, references: np.ndarray) -> np.ndarray:
    return (masks & references).sum(axis=(1, 2)) / np.maximum((masks | references).sum(axis=(1, 2)), 1)


def load_cases(photo_directory: Path, boxes_path: Path, count: int) -> list[tuple[Case, np.ndarray]]:
    """Return the first `count` photos in which the border cuts an object, each with those objects' (n, 4) corners."""
    document, annotations = json.loads(boxes_path.read_bytes()), defaultdict(list)
    for annotation in document["annotations"]:
        annotations[annotation["image_id"]].append(annotation)
    cases: list[tuple[Case, np.ndarray]] = []
    for index, photo in enumerate(document["images"]):
        case = make_graded_case(load_rgb(photo_directory / photo["file_name"]), index)
        boxes = [
            entry["bbox"]
            for entry in annotations[photo["id"]]
            if not entry["iscrowd"]
            and np.prod(entry["bbox"][2:]) >= MIN_BOX_AREA_PX
            and TRUNCATED_FRACTION <= compute_border_fraction(entry, case.blank) <= 1 - TRUNCATED_FRACTION
        ]
        if boxes:
            cases.append((case, np.array([[x, y, x + width, y + height] for x, y, width, height in boxes])))
        if len(cases) == count:
            break
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("boxes", type=Path)
    parser.add_argument("--count", type=int, default=48, help="photos in which the border cuts an object")
    arguments = parser.parse_args()
    network, fill = SamModel.from_pretrained(SEGMENTER).eval(), build_fill_methods()["both"]
    scores = defaultdict(list)
    groups = list(itertools.batched(load_cases(arguments.photos, arguments.boxes, arguments.count), 4, strict=False))
    for group in tqdm(groups, disable=None, leave=False):
        cases, boxes = map(list, zip(*group, strict=True))
        references = segment_boxes(network, [case.truth for case in cases], boxes)
        for name, images in (
            ("blank border", [case.blanked for case in cases]),
            ("filled border", [fill(case.blanked, case.blank) for case in cases]),
        ):
            for case, masks, reference in zip(cases, segment_boxes(network, images, boxes), references, strict=True):
                known_iou = compute_iou(masks & ~case.blank, reference & ~case.blank)
                scores[name] += zip(compute_iou(masks, reference), known_iou, strict=True)
    print(f"| {len(scores['blank border'])} cut objects | Mean IoU | In the known pixels | IoU of at least 0.75 |")
    print("|---|---|---|---|")
    for name, rows in scores.items():
        iou, known_iou = np.transpose(rows)
        print(f"| {name} | {iou.mean():.3f} | {known_iou.mean():.3f} | {(iou >= 0.75).mean():.0%} |")


if __name__ == "__main__":
    main()
