import json
from pathlib import Path

import numpy as np
import pytest
from batch_kit import list_files, read_tree
from label_kit import CAMERA, CROP, make_annotation, make_class_mask, measure_box, read_output_coco, write_coco
from photo_kit import Tag, load_pixels, open_image, save_image
from PIL import Image

import unbend

FIX = "fix", "images", *CROP, "--labels", "coco.json", "-o", "out"


@pytest.mark.parametrize(
    ("flags", "name", "description"),
    [
        ([], "b.jpg", "black"),
        (["--no-fill"], "b.png", "transparent"),
        (["--fill"], "b.jpg", "generated"),
        (["--fill-method", "generator"], "b.jpg", "generated"),
    ],
)
def test_a_border_is_filled_only_on_request_and_labels_name_the_output(command, flags, name, description):
    save_image("set/day/b.jpg", np.full((240, 320, 3), 200, np.uint8))
    write_coco([], ["set/day/b.jpg"])
    result = command(
        "fix", "set", "--camera", "camera.json", "--frame", "whole", "--labels", "coco.json", "-o", "out", *flags
    )
    assert result.out[0].endswith(description) and read_output_coco()["images"][0]["file_name"] == f"day/{name}"
    assert (load_pixels(f"out/day/{name}").min() > 100) == (description == "generated")


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("strength", [0, 1])
def test_labels_and_masks_of_rotated_photos_may_be_upright_or_as_stored(is_stored, strength):
    annotations, images = [], []
    for image_id, (orientation, turn_count) in enumerate([(6, 1), (3, 2)], 1):
        stored, exif = np.rot90(make_class_mask(), turn_count), Image.Exif()
        exif[Tag.Orientation] = orientation
        save_image(f"rotated/{image_id}.png", 60 * stored, exif=exif)
        mask = stored if is_stored else make_class_mask()
        save_image(f"classes/{image_id}.png", mask)
        images.append({"id": image_id, "file_name": f"{image_id}.png", "width": mask.shape[1], "height": mask.shape[0]})
        annotations.append({"id": image_id, "image_id": image_id, "bbox": measure_box(mask == 1)})
    Path("coco.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    unbend.fix_dataset(
        "rotated", "out", labels="coco.json", masks="classes", camera=CAMERA, frame="crop", strength=strength
    )
    for annotation in read_output_coco()["annotations"]:
        name = f"{annotation['image_id']}.png"
        classes = load_pixels(f"out/masks/{name}")
        assert open_image(f"out/{name}").getexif().get(Tag.Orientation, 1) == 1
        assert np.mean(np.rint(load_pixels(f"out/{name}") / 60) == classes) > 0.995
        assert annotation["bbox"] == pytest.approx(measure_box(classes == 1), abs=1.5)


def test_a_resumed_or_grown_run_gives_the_files_of_a_single_run(command):
    write_coco([make_annotation("rle", 1)])
    assert command(*FIX).status == 0
    save_image("images/day/a.png", load_pixels("images/a.png"))
    write_coco([make_annotation("rle", 1), make_annotation("polygon", 2, image_id=2)], ["a.png", "day/a.png"])
    result = command(*FIX)
    assert result.status == 0 and [line.endswith("already done") for line in result.out] == [True, False]
    assert command(*FIX, "-o", "expected").status == 0
    assert read_tree("out") == read_tree("expected") and len(read_output_coco()["annotations"]) == 2


def test_other_labels_and_the_source_labels_are_not_replaced(command):
    write_coco([make_annotation("box", 1)])
    command(*FIX)
    Path("out/labels.json").write_text("edited")
    assert "out/labels.json: already exists" in command(*FIX).err[0]
    Path("coco.json").replace("out/labels.json")
    assert "is an input" in command(*FIX, "--labels", "out/labels.json", "--overwrite").err[0]


def test_a_damaged_image_is_reported_and_left_out_of_the_labels(command):
    Path("images/b.png").write_bytes(Path("images/a.png").read_bytes()[:200])
    write_coco([make_annotation("box", 1, image_id) for image_id in (1, 2)], ["a.png", "b.png"])
    result = command(*FIX)
    assert result.status == 1 and result.err[0].startswith("unbend: images/b.png: the PNG file is truncated")
    assert [len(read_output_coco()[key]) for key in ("images", "annotations")] == [1, 1]


def test_a_run_on_one_named_image_omits_the_labels_of_its_siblings():
    save_image("images/b.png")
    write_coco([make_annotation("box", 1, image_id) for image_id in (1, 2)], ["a.png", "b.png"])
    result = unbend.fix_dataset("images/a.png", "out", labels="coco.json", camera=CAMERA)
    assert "1 image labelled but not among the inputs" in result.describe() and len(read_output_coco()["images"]) == 1


def test_an_estimated_lens_gives_one_view_and_masks_among_the_inputs_are_no_images(bent_square):
    for name, pixels in ("a", bent_square.pixels[::2, ::2]), ("b", bent_square.pixels[::2, ::-2]):
        save_image(f"set/images/{name}.png", pixels)
        save_image(f"set/masks/{name}.png", pixels[..., 0])
    first, second = unbend.fix_dataset(
        "set", "out", masks="set/masks", projection="rectilinear"
    ).output_cameras.values()
    assert first == second and first.hfov_deg > 90
    assert list_files("out") == ["images/a.png", "images/b.png", "masks/a.png", "masks/b.png"]
