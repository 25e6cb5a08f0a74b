from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from skimage import data

from unbend.outpaint import segmentation


def compute_mask(rgb, factor=1):
    return cv2.resize(segmentation.segment_people_and_text(rgb, factor)[0].max(axis=2), rgb.shape[1::-1]) > 0


def to_network_rgb(image):
    return np.broadcast_to(np.atleast_3d(image), (*image.shape[:2], 3)).astype(np.float32) / 255


@pytest.mark.parametrize("side_px", [128, 512, 1024])
def test_segmentation_detects_a_face_at_any_size(side_px):
    mask = compute_mask(cv2.resize(to_network_rgb(data.astronaut()), (side_px, side_px), interpolation=cv2.INTER_AREA))
    face = np.s_[side_px * 80 // 512 : side_px * 170 // 512, side_px * 185 // 512 : side_px * 265 // 512]
    assert mask[face].mean() > 0.95


def test_segmentation_detects_a_small_person_but_not_the_background():
    image = to_network_rgb(data.grass())
    image[300:380, 100:180] = to_network_rgb(cv2.resize(data.camera(), (80, 80), interpolation=cv2.INTER_AREA))
    mask = compute_mask(image)
    assert mask[315:350, 110:140].mean() > 0.8
    assert mask[:250].mean() < 0.02


def test_segmentation_detects_smaller_people_in_a_large_image():
    image = to_network_rgb(np.tile(data.grass(), (2, 2)) // 4 + 90)
    image[600:664, 200:264] = to_network_rgb(cv2.resize(data.camera(), (64, 64), interpolation=cv2.INTER_AREA))
    mask = compute_mask(image, factor=3)
    assert mask[612:640, 208:232].mean() > 0.8
    assert mask[:500].mean() < 0.02


def test_segmentation_detects_a_close_portrait_in_a_large_image():
    mask = compute_mask(cv2.resize(to_network_rgb(data.astronaut())[20:260, 105:345], (1024, 1024)), factor=3)
    assert mask[256:640, 340:680].mean() > 0.95


def test_segmentation_detects_a_timestamp():
    clean = data.rocket()
    stamped = cv2.putText(clean.copy(), "2024-05-17 09:41 Gate", (20, 40), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255,) * 3)
    text_mask = (stamped != clean).any(axis=2)
    assert compute_mask(to_network_rgb(stamped))[text_mask].mean() > 0.95
    assert compute_mask(to_network_rgb(clean))[text_mask].mean() < 0.05


def test_segmentation_detects_printed_text():
    page = data.page()
    assert compute_mask(to_network_rgb(page))[page < cv2.blur(page, (15, 15)) - 30.0].mean() > 0.8


@pytest.mark.parametrize("load_texture", [data.brick, data.grass, data.gravel])
def test_segmentation_ignores_textures(load_texture):
    assert compute_mask(to_network_rgb(load_texture())).mean() < 0.02


@pytest.mark.parametrize("level", [0, 0.5, 1])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 1), (33, 47), (700, 1500)])
def test_segmentation_is_empty_for_a_constant_image_of_any_shape(shape, level):
    mask = compute_mask(np.full((*shape, 3), level, np.float32))
    assert mask.shape == shape and mask.dtype == bool and not mask.any()


def test_segmentation_is_deterministic_across_threads():
    image = to_network_rgb(data.astronaut())[::2, ::2]
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(mask, compute_mask(image)) for mask in pool.map(compute_mask, [image] * 4))
