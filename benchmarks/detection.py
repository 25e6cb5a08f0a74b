"""ROP's section 4.6: object detection on whole photos, on the same with a blank border, and with that border filled.

    pip install '.[train]' transformers pycocotools
    python benchmarks/detection.py photos/ boxes.json

The boxes are in COCO's format. Photos whose `annotated` field is "person" come last, and count for people only.
Every condition is scored against the whole photo's boxes, so a fill is rewarded for completing what the border cut.
"""

import argparse
import io
import time
from collections import Counter, defaultdict
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import torch
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tqdm import tqdm
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from unbend.training.data.graded import make_graded_case
from unbend.training.data.image_cache import load_rgb
from unbend.training.fill_evaluation import build_fill_methods

DETECTOR = "facebook/detr-resnet-50"
PERSON_CATEGORY_ID = 1  # The same in COCO and in the detector.
MIN_SCORE, MATCH_IOU = 0.7, 0.5
# The fractions of a box inside the border from which its object counts as truncated, and as in the border.
TRUNCATED_FRACTION, IN_BORDER_FRACTION = 0.1, 0.5


class Detector:
    def __init__(self, side_px: int, bf16: bool) -> None:
        self.size = {"shortest_edge": side_px, "longest_edge": 2 * side_px}
        self.processor = AutoImageProcessor.from_pretrained(DETECTOR)
        self.network = AutoModelForObjectDetection.from_pretrained(DETECTOR).eval()
        self.network.to(memory_format=torch.channels_last)
        if bf16:  # Autocast alone would cast every feature map to float32 and back around the frozen batch norms.
            self.network.model.backbone.to(torch.bfloat16)
        self.bf16 = bf16

    @torch.inference_mode()
    def __call__(self, images: list[np.ndarray]) -> list[list[dict]]:
        """Return the detections, in COCO's format, for each of several `images` of equal size."""
        pixels = self.processor(images, size=self.size, return_tensors="pt").pixel_values
        with torch.autocast("cpu", torch.bfloat16, enabled=self.bf16):
            outputs = self.network(pixels.contiguous(memory_format=torch.channels_last))
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        results = self.processor.post_process_object_detection(outputs, 0, [image.shape[:2] for image in images])
        return [
            [
                {"category_id": label, "score": score, "bbox": [left, top, right - left, bottom - top]}
                for label, score, (left, top, right, bottom) in zip(
                    *(entry[key].tolist() for key in ("labels", "scores", "boxes")), strict=True
                )
            ]
            for entry in results
        ]


def compute_border_fraction(box: dict, blank: np.ndarray) -> float:
    left, top, width, height = box["bbox"]
    inside = blank[max(0, round(top)) : max(0, round(top + height)), max(0, round(left)) : max(0, round(left + width))]
    return float(inside.mean()) if inside.size else 0.0


def count_matches(detections: list[dict], truths: list[dict], blank: np.ndarray) -> Counter:
    """Count the false positives among the confident `detections`, and the truncated `truths` that they match."""
    confident = [detection for detection in detections if detection["score"] >= MIN_SCORE]
    matches = np.zeros((len(confident), len(truths)), bool)
    if matches.size:
        boxes, classes = (
            [[entry[key] for entry in group] for group in (confident, truths)] for key in ("bbox", "category_id")
        )
        overlaps = coco_masks.iou(*boxes, [truth["iscrowd"] for truth in truths])
        matches = (overlaps >= MATCH_IOU) & np.equal.outer(*classes)
    false_positives = [detection for detection, row in zip(confident, matches, strict=True) if not row.any()]
    is_truncated = np.array(
        [not truth["iscrowd"] and compute_border_fraction(truth, blank) >= TRUNCATED_FRACTION for truth in truths], bool
    )
    return Counter(
        truncated=is_truncated.sum(),
        truncated_detected=(is_truncated & matches.any(axis=0)).sum(),
        false_positives=len(false_positives),
        border_false_positives=sum(
            compute_border_fraction(detection, blank) >= IN_BORDER_FRACTION for detection in false_positives
        ),
    )


def compute_average_precision(truth: COCO, detections: list[dict], photos: list[dict]) -> np.ndarray:
    """Return COCO's mAP and AP50, in percent."""
    evaluation = COCOeval(truth, truth.loadRes(detections), "bbox")
    evaluation.params.imgIds = [photo["id"] for photo in photos]
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return 100 * evaluation.stats[:2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("boxes", type=Path)
    parser.add_argument("--count", type=int, help="default: every photo that has boxes for all classes")
    parser.add_argument(
        "--method", choices=build_fill_methods(), action="append", help="may be repeated (default: both)"
    )
    parser.add_argument("--fill-weights", type=Path)
    parser.add_argument("--side", type=int, default=320, help="the short side at which the detector sees a photo")
    parser.add_argument("--bf16", action="store_true", help="faster on a CPU that has bfloat16")
    arguments = parser.parse_args()

    with redirect_stdout(io.StringIO()):
        truth = COCO(arguments.boxes)
    is_partial = {photo["id"]: photo.get("annotated") == "person" for photo in truth.imgs.values()}
    photos = sorted(truth.imgs.values(), key=lambda photo: is_partial[photo["id"]])
    photos = photos[: arguments.count or sum(not partial for partial in is_partial.values())]
    fills = {name: build_fill_methods(arguments.fill_weights)[name] for name in arguments.method or ["both"]}
    detect = Detector(arguments.side, arguments.bf16)

    detections, counts, started_s = defaultdict(list), defaultdict(Counter), time.process_time()
    for index, photo in enumerate(tqdm(photos, unit="photo", disable=None, leave=False)):
        case = make_graded_case(load_rgb(arguments.photos / photo["file_name"]), index)
        images = {"whole photo": case.truth, "blank border": case.blanked}
        images |= {f"filled: {name}": fill(case.blanked, case.blank) for name, fill in fills.items()}
        for name, results in zip(images, detect(list(images.values())), strict=True):
            kept = [
                entry for entry in results if entry["category_id"] == PERSON_CATEGORY_ID or not is_partial[photo["id"]]
            ]
            detections[name] += [entry | {"image_id": photo["id"]} for entry in kept]
            counts[name].update(count_matches(kept, truth.imgToAnns[photo["id"]], case.blank))

    print(f"| {len(photos)} photos | mAP | AP50 | Cut objects found | False detections | Of them in the border |")
    print("|---|---|---|---|---|---|")
    for name, count in counts.items():
        with redirect_stdout(io.StringIO()):
            mean_ap, ap50 = compute_average_precision(truth, detections[name], photos)
        false_cells = f"{count['false_positives']} | {count['border_false_positives']}"
        recall = f"{count['truncated_detected']} of {count['truncated']}"
        print(f"| {name} | {mean_ap:.1f} | {ap50:.1f} | {recall} | {false_cells} |")
    print(f"\n{time.process_time() - started_s:.0f} s of CPU time, once the detector was loaded")


if __name__ == "__main__":
    main()
