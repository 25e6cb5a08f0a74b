"""Measure how remapped labels agree with remapped masks, and `output_camera` with `to_output`.

Each photo of the directory is calibrated and gets a grid of rectangles, as boxes, polygons and a class mask.
"""

import argparse
import json
import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import unbend

GRID_SIDE = 8
VIEWS = {
    "default": {},
    "rectilinear crop": {"projection": "rectilinear", "frame": "crop"},
    "levelled, extended": {"projection": "rectilinear", "fov_deg": 110, "level": True, "extend": 10},
    "aimed": {"yaw_deg": 35, "pitch_deg": -20, "roll_deg": 5, "fov_deg": 90},
    "panorama": {"projection": "panorama"},
}


def write_labels(directory: Path, name: str, width: int, height: int) -> None:
    rng, mask, annotations = np.random.default_rng(0), np.zeros((height, width), np.uint8), []
    cell = np.array([width, height]) // GRID_SIDE
    for index, position in enumerate(np.ndindex(GRID_SIDE, GRID_SIDE), 1):
        (x, y), (w, h) = (cell * position + rng.integers(0, cell // 3)).tolist(), rng.integers(8, cell // 1.5).tolist()
        mask[y : y + h, x : x + w] = index
        box = {"image_id": 1, "category_id": index, "bbox": [x, y, w, h]}
        annotations += [box, box | {"segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]]}]
    Image.fromarray(mask).save(directory / f"{Path(name).stem}.png")
    (directory / "coco.json").write_text(
        json.dumps({"images": [{"id": 1, "file_name": name}], "annotations": annotations})
    )


def measure_box_errors(output_directory: Path) -> list[float]:
    """Return each label's largest distance in pixels from a side of its boxes' bounds to that of its mask's."""
    mask = np.asarray(Image.open(next(output_directory.glob("masks/*"))))
    corners_by_label: dict[tuple[int, bool], list] = {}
    for annotation in json.loads((output_directory / "labels.json").read_text())["annotations"]:
        x, y, w, h = annotation["bbox"]
        key = annotation["category_id"], "segmentation" in annotation
        corners_by_label.setdefault(key, []).extend([(x, y), (x + w, y + h)])
    errors = []
    for (index, _), corners in corners_by_label.items():
        x, y, w, h = cv2.boundingRect(np.uint8(mask == index))
        errors.append(np.abs(np.r_[np.min(corners, axis=0), np.max(corners, axis=0)] - (x, y, x + w, y + h)).max())
    return errors


def measure_camera_error(result: unbend.Result) -> float:
    camera, output_camera = result.camera, result.output_camera
    points = np.random.default_rng(0).uniform(0, (camera.width, camera.height), (2000, 2))
    projected = output_camera.project(camera.unproject(points)[0] @ np.transpose(output_camera.rotation))[0]
    return np.nanmax(np.linalg.norm(projected - result.to_output(points), axis=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a directory of JPEG fisheye photos")
    box_errors, camera_errors = {name: [] for name in VIEWS}, []
    for path in sorted(parser.parse_args().photos.glob("*.jpg")):
        camera = unbend.calibrate(path)
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            write_labels(directory, path.name, camera.width, camera.height)
            labels = {"labels": directory / "coco.json", "masks": directory / f"{path.stem}.png"}
            for view, options in VIEWS.items():
                options = options | {"camera": camera, "interpolation": "nearest"}
                try:
                    result = unbend.fix(path, **options)
                except unbend.UnbendError as error:
                    print(f"{view}: {error}")
                    continue
                camera_errors += [measure_camera_error(result)] if result.output_camera else []
                unbend.fix_dataset(path, directory / view, **labels, **options)
                box_errors[view] += (errors := measure_box_errors(directory / view))
                print(f"{path.name}, {view}: {max(errors, default=0):.2f} px", flush=True)
    for view, errors in box_errors.items():
        print(f"{view}: {len(errors)} labels; median, 99%, max: {np.percentile(errors, [50, 99, 100]).round(2)} px")
    print(f"output_camera: {len(camera_errors)} views, max {max(camera_errors):.1e} px")


if __name__ == "__main__":
    main()
