"""Pseudo-labels of people: DETR's boxes in a few photos weakly supervise a linear probe on DINOv2's features."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from tqdm import tqdm

from unbend.errors import UnbendError
from unbend.training.backbone import Backbone, get_input_statistics

Detector = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
DETECTOR = "facebook/detr-resnet-50"
PERSON_CLASS = 1  # COCO numbers its classes.
# The probe has a few hundred weights, and each image gives as many examples.
PROBE_IMAGE_COUNT = 160
# Images are scaled to this many cells of features at most. Labelling costs as much as training even so.
MAX_CELLS = 380
# Boxes above the first score hold a person. Only what lies outside all those above the second holds none.
POSITIVE_SCORE, NEGATIVE_SCORE = 0.9, 0.4
# About this much of a box is the person.
PERSON_FRACTION = 0.55


def label_images(images: list[np.ndarray], examples: list[np.ndarray], backbone: Backbone) -> list[np.ndarray]:
    """Return a coarse person probability map for each image. The probe is fitted on the first `examples`."""
    probe = _fit_probe(examples[:PROBE_IMAGE_COUNT], backbone.eval())
    return [
        _compute_logits(_extract_features(backbone, image), probe).sigmoid().numpy()
        for image in tqdm(images, "labelling", disable=None)
    ]


def load_detector(backbone: Backbone) -> Detector:
    """Return a detector of people: it gives boxes, as centres and sizes in fractions of the image, and scores."""
    from transformers import DetrForObjectDetection

    try:
        network = DetrForObjectDetection.from_pretrained(DETECTOR)
    except OSError as error:
        raise UnbendError(f"'{DETECTOR}' cannot be loaded: {str(error).strip().splitlines()[0]}") from error
    mean, std = get_input_statistics(backbone.network).values()  # ImageNet's, for both

    @torch.no_grad()
    @torch.autocast("cpu")
    def detect(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = network((torch.tensor(image[None]).permute(0, 3, 1, 2) / 255 - mean) / std)
        scores = outputs.logits[0].float().softmax(dim=1)[:, PERSON_CLASS]
        return outputs.pred_boxes[0].float().numpy(), scores.numpy()

    return detect


def _fit_probe(examples: list[np.ndarray], backbone: Backbone) -> torch.Tensor:
    detect = load_detector(backbone)
    cells, is_empty, people, cell_offset = [], [], [], 0
    for example in tqdm(examples, "detecting people", disable=None):
        (boxes, scores), features = detect(example), _extract_features(backbone, example)
        inside = _find_cells_in_boxes(boxes, *features.shape[:2])
        people += [cell_offset + np.flatnonzero(box) for box in inside[scores > POSITIVE_SCORE] if box.any()]
        is_empty.append(~inside[scores > NEGATIVE_SCORE].any(axis=0))
        cells.append(features.flatten(0, 1))
        cell_offset += len(cells[-1])
    if not people:
        raise UnbendError("the photos show no people to learn from")
    return _fit_to_boxes(torch.cat(cells), people, np.concatenate(is_empty))


def _fit_to_boxes(features: torch.Tensor, boxes: list[np.ndarray], is_empty: np.ndarray) -> torch.Tensor:
    """Fit a probe with whole boxes as positives, then refit it with each box's highest-scoring cells."""
    positives = boxes
    for _ in range(2):
        weights = is_empty.astype(np.float32)
        for cells in positives:
            # Distant people have few cells, and must not be outweighed by portraits.
            weights[cells] = np.clip(6 / np.sqrt(len(cells)), 0.7, 3)
        probe = _fit_logistic_regression(features, torch.tensor(~is_empty).float(), torch.tensor(weights))
        logits = _compute_logits(features, probe).numpy()
        positives = [cells[logits[cells] >= np.quantile(logits[cells], 1 - PERSON_FRACTION)] for cells in boxes]
    return probe


def _fit_logistic_regression(features: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Fit logistic regression."""
    probe = torch.zeros(features.shape[1] + 1, requires_grad=True)
    optimiser = torch.optim.LBFGS([probe], max_iter=60, line_search_fn="strong_wolfe")

    def compute_loss() -> torch.Tensor:
        optimiser.zero_grad()
        value = binary_cross_entropy_with_logits(_compute_logits(features, probe), targets, weights)
        value = value + 1e-3 * probe[:-1].square().sum()
        value.backward()
        return value

    optimiser.step(compute_loss)
    return probe.detach()


def _compute_logits(features: torch.Tensor, probe: torch.Tensor) -> torch.Tensor:
    return features @ probe[:-1] + probe[-1]


@torch.no_grad()
@torch.autocast("cpu")
def _extract_features(backbone: Backbone, image: np.ndarray) -> torch.Tensor:
    cell_px = max(backbone.stride_px, np.sqrt(image.size / 3 / MAX_CELLS))
    size = [max(1, round(side / cell_px)) * backbone.stride_px for side in image.shape[1::-1]]
    return backbone(torch.tensor(cv2.resize(image, size, interpolation=cv2.INTER_AREA)[None]).float())[0].float()


def _find_cells_in_boxes(boxes: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Return, for each box, the cells whose centres it holds."""
    centres = (np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1) + 0.5) / (columns, rows)
    return (np.abs(centres.reshape(-1, 2) - boxes[:, None, :2]) <= boxes[:, None, 2:] / 2).all(axis=2)
