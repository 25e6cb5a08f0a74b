import cv2
import numpy as np
import pytest
from photo_kit import make_texture, save_image

from unbend import UnbendError
from unbend.media import Photo, read_photo
from unbend.media.masks import binarize_mask, find_transparent_pixels

EXPECTED_MASK = np.zeros((64, 96), bool)
EXPECTED_MASK[16:40, 32:72] = True
WHITE = EXPECTED_MASK * np.uint8(255)
BLACK = np.zeros_like(WHITE)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("white on black.png", WHITE),
        ("one bit.png", EXPECTED_MASK),
        ("sixteen bits.png", EXPECTED_MASK * np.uint16(65535)),
        ("labels.png", EXPECTED_MASK.astype(np.uint8)),
        ("compressed.jpg", WHITE),
        ("red on black.png", np.dstack([WHITE, BLACK, BLACK])),
        ("with opaque alpha.png", np.dstack([WHITE, WHITE, WHITE, ~BLACK])),
        ("strokes on a transparent layer.png", np.dstack([~BLACK, ~BLACK, ~BLACK, WHITE])),
        ("faint strokes on a transparent layer.png", np.dstack([~BLACK, BLACK, BLACK, WHITE // 3])),
        ("photo with a region erased.png", np.dstack([make_texture(1), ~WHITE])),
        ("half the size.png", WHITE[::2, ::2]),
        ("twice the size.png", cv2.resize(WHITE, None, fx=2, fy=2)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_binarize_mask_gives_the_same_region_for_each_mask_style(work_directory, name, pixels):
    np.testing.assert_array_equal(binarize_mask(read_photo(save_image(name, pixels)), 96, 64), EXPECTED_MASK)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (np.dstack([BLACK, WHITE]), "ambiguous"),
        (make_texture(1), "photo"),
        (WHITE.T[..., None], "aspect ratio"),
    ],
    ids=["black and transparent", "photo", "transposed"],
)
def test_binarize_mask_rejects_an_invalid_mask_with_its_cause(pixels, cause):
    with pytest.raises(UnbendError, match=cause):
        binarize_mask(Photo(pixels), 96, 64)


def test_binarize_mask_returns_an_empty_mask_for_a_black_image():
    assert not binarize_mask(Photo(BLACK[..., None]), 96, 64).any()


def test_find_transparent_pixels_includes_the_boundary_but_not_distant_partial_alpha():
    alpha = ~WHITE
    alpha[15, 32:72], alpha[50:] = 200, 250
    expected = EXPECTED_MASK.copy()
    expected[15, 32:72] = True
    np.testing.assert_array_equal(find_transparent_pixels(Photo(np.dstack([make_texture(), alpha]))), expected)
