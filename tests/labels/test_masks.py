import numpy as np
import pytest
from batch_kit import list_files
from label_kit import CAMERA, CROP, make_class_mask
from photo_kit import load_pixels, open_image, save_image
from PIL import Image

import unbend

WHOLE = {"camera": CAMERA, "frame": "whole"}


def test_masks_keep_their_values_and_type_and_mark_the_border():
    classes = make_class_mask()
    depth = np.where(classes == 1, np.nan, classes + 0.5).astype(np.float32)
    palette_image = Image.fromarray(classes)
    palette_image.putpalette(range(12))
    palette_image.save("masks/a_palette.png")
    save_image("masks/a_colour.png", np.dstack([classes] * 3))
    save_image("masks/a_binary.png", classes == 1)
    save_image("masks/millimetres/a.png", classes * np.uint16(1000) + 1)
    save_image("masks/metres/a.tif", depth)
    save_image("masks/depth/a.bmp", classes + 1)
    np.save("masks/a.npy", depth)
    assert unbend.fix_dataset("images", "out", masks="masks", **WHOLE).mask_count == 8
    reference = unbend.fix(classes, interpolation="nearest", **WHOLE)
    values, border = reference.picture, reference.mask
    assert border.any()
    expected_by_name = {
        "a.png": np.where(border, 255, values),
        "a_palette.png": np.where(border, 255, values),
        "a_colour.png": np.dstack([np.where(border, 255, values)] * 3),
        "a_binary.png": np.where(border, 255, np.uint8(values == 1)),
        "millimetres/a.png": np.where(border, 0, values * np.uint16(1000) + 1),
        "depth/a.png": np.where(border, 0, values + 1),
        "metres/a.tif": np.float32(np.where(border, 0, np.where(values == 1, np.nan, values + 0.5))),
    }
    for name, expected in expected_by_name.items():
        np.testing.assert_array_equal(load_pixels(f"out/masks/{name}"), expected, name, strict=True)
    np.testing.assert_array_equal(np.load("out/masks/a.npy"), expected_by_name["metres/a.tif"])
    assert open_image("out/masks/a_palette.png").getpalette()[:12] == list(range(12))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.png", "masks/a.png: the mask is 96x64, but images/a.png is 320x240"),
        ("b.png", "masks: the image of b.png is missing from the inputs"),
    ],
)
def test_a_mask_of_another_size_or_image_gives_one_line_and_no_output(command, name, expected):
    save_image(f"masks/{name}")
    result = command("fix", "images", *CROP, "--masks", "masks", "-o", "out")
    assert (result.status, result.err, list_files("out")) == (1, [f"unbend: {expected}"], [])
