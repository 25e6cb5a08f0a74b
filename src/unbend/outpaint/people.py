"""The parts of people that are never copied: faces, and figures that the border does not cut."""

import cv2
import numpy as np

from unbend.outpaint.weighted_image import WeightedImage

# As a fraction of the frame. A figure that reaches less deep from the boundary could be copied whole.
MIN_CUT_DEPTH = 0.07
# Skin of any tone is redder than green, and at least as green as blue, by these ratios.
SKIN_RED_RANGE, MAX_SKIN_BLUE = (1.1, 2.2), 1.05
MAX_GREY_CHROMA = 0.02
FEATURE_SIZE = 0.035  # As a fraction of the frame: the largest gap in skin that may be an eye or a mouth.
FEATURE_CONTRAST = 0.12  # Relative to the skin around it.


def find_excluded_people(is_person: np.ndarray, rgb: WeightedImage) -> np.ndarray:
    """Return the (H, W) mask of the pixels in the mask `is_person` that could reproduce a face or a figure."""
    side_px = is_person.size**0.5
    depth_px = cv2.distanceTransform((rgb.coverage > 0).view(np.uint8), cv2.DIST_L2, 3)
    is_person = is_person & (depth_px > 0)
    _, labels = cv2.connectedComponents(is_person.view(np.uint8))
    is_cut = np.isin(labels, np.intersect1d(labels[depth_px < 2], labels[depth_px > MIN_CUT_DEPTH * side_px]))
    return is_person & (~is_cut | _find_faces(is_person, rgb.values, 2 * round(FEATURE_SIZE * side_px / 2) + 1))


def _find_faces(is_person: np.ndarray, rgb: np.ndarray, kernel_px: int) -> np.ndarray:
    """Return a mask around the dark spots that skin encloses. Plain skin, as on an arm, may be continued."""
    red, green, blue = cv2.split(rgb + np.float32(0.01))
    is_skin = (red > SKIN_RED_RANGE[0] * green) & (red < SKIN_RED_RANGE[1] * green) & (blue < MAX_SKIN_BLUE * green)
    is_skin |= np.abs(red - blue).max() < MAX_GREY_CHROMA
    kernel = np.ones((kernel_px, kernel_px), np.uint8)
    enclosed = cv2.morphologyEx((is_person & is_skin).view(np.uint8), cv2.MORPH_CLOSE, kernel)
    enclosed = cv2.erode(enclosed, np.ones((3, 3), np.uint8))
    is_dark = green < (1 - FEATURE_CONTRAST) * cv2.morphologyEx(green, cv2.MORPH_CLOSE, kernel)
    return cv2.dilate(enclosed & is_dark, kernel).view(bool)
