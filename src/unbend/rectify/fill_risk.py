"""Cropping the sides of an automatic frame on which the fill is likely to fail."""

import numpy as np

from unbend.rectify.content import SceneContent
from unbend.rectify.source_samples import ProjectedSamples
from unbend.rectify.subject import frame_subject
from unbend.rectify.windows import BLANK_SAMPLES, Window, is_filled

# A conspicuous fill on 1% of the frame is as bad as losing this many percent of the scene.
RISK_COST = 8.0
MAX_RISKY_FRACTION = 0.003
SIDE_NAMES = ("left", "top", "right", "bottom")


def crop_risky_border(
    samples: ProjectedSamples, window: Window, content: SceneContent, max_blank: float
) -> tuple[Window, str]:
    """Return `window`, cropped where `content` predicts a conspicuous fill, and a note that names those sides."""
    if is_filled(samples.reprojection, window):
        return window, ""
    points = window.from_unit_square(BLANK_SAMPLES)
    pixels, is_scene = samples.reprojection.to_source(points)
    risk = content.sample_fill_risk(pixels) * ~is_scene
    if risk.mean() <= MAX_RISKY_FRACTION:
        return window, ""
    cropped = frame_subject(samples, window, content, max_blank, RISK_COST)
    x, y = BLANK_SAMPLES.T
    side_indices = np.argmax([-x, -y, x, y], axis=0)
    removed = np.bincount(side_indices, risk * ~cropped.contains(points), len(SIDE_NAMES)) / len(risk)
    if removed.sum() < MAX_RISKY_FRACTION / 2:
        return window, ""
    *others, last = (name for name, amount in zip(SIDE_NAMES, removed, strict=True) if amount >= removed.max() / 4)
    sides = " and ".join(filter(None, [", ".join(others), last]))
    return cropped, f"cropped at the {sides}, where a fill would show (--frame whole keeps it)"
