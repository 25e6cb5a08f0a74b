"""Measure the spotter's recall on COCO person boxes, and its false positive rate outside them."""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from unbend.outpaint.segmentation import segment_people_and_text
from unbend.training.data.image_cache import load_rgb

PERSON_CATEGORY_ID = 1
HEIGHT_BINS_PX = [(0, 16), (16, 32), (32, 96), (96, np.inf)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="the directory of photos")
    parser.add_argument("boxes", type=Path, help="their boxes, in COCO's format")
    arguments = parser.parse_args()
    coco, people = json.loads(arguments.boxes.read_text()), defaultdict(list)
    for annotation in coco["annotations"]:
        if annotation["category_id"] == PERSON_CATEGORY_ID:
            people[annotation["image_id"]].append(annotation["bbox"])
    box_coverage, background_counts, times_s = [], [], []
    for image in coco["images"]:
        rgb = load_rgb(arguments.photos / Path(image["file_name"]).name).astype(np.float32) / 255
        start_s = time.process_time()
        mask = cv2.resize(segment_people_and_text(rgb)[0].max(axis=2), rgb.shape[1::-1]) > 0
        times_s.append(time.process_time() - start_s)
        outside = np.ones_like(mask)
        for left, top, width, height in people[image["id"]]:
            box, centre = (_compute_box_slices(left, top, width, height, inset) for inset in (0, 0.25))
            box_coverage.append((height, mask[box].mean(), mask[centre].mean()))
            outside[box] = False
        background_counts.append((mask[outside].sum(), outside.sum()))
    print("| Box's height, px | Boxes | Mostly marked | Centre mostly marked |\n|---|---|---|---|")
    heights, full_coverage, centre_coverage = np.transpose(box_coverage)
    for low, high in HEIGHT_BINS_PX:
        in_bin = (low <= heights) & (heights < high)
        cells = " | ".join(f"{np.mean(coverage[in_bin] > 0.5):.0%}" for coverage in (full_coverage, centre_coverage))
        print(f"| {low} to {high} | {in_bin.sum()} | {cells} |")
    print(f"Marked outside the boxes, text included: {np.divide(*np.sum(background_counts, axis=0)):.1%}")
    print(f"Median CPU time: {1000 * np.median(times_s):.0f} ms")


def _compute_box_slices(left: float, top: float, width: float, height: float, inset: float) -> tuple[slice, ...]:
    spans = ((top, height), (left, width))
    return tuple(slice(int(start + inset * size), int(start + (1 - inset) * size) + 1) for start, size in spans)


if __name__ == "__main__":
    main()
