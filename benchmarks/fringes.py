"""Measure how much of an added lateral chromatic aberration is removed, and how often a clean view is altered."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

import unbend
from unbend.calibration.aberration import estimate_aberration
from unbend.camera import Camera
from unbend.rectify import choose_view
from unbend.remap.aberration import BLUE, RED, LateralAberration
from unbend.training.data.cameras import PANORAMA_LENSES, draw_random_camera
from unbend.training.data.render import render_panorama

ADDED_SCALES = {RED: 1.002, BLUE: 0.9975}
FULL_CHROMA = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
ENCODINGS = {"Lossless": None, "JPEG 95, 4:4:4": FULL_CHROMA, "JPEG 95, 4:2:0": []}
VIEW_SIZES = (640, 480), (960, 640), (1280, 720)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with lenses/ and panoramas/test/")
    data = parser.parse_args().data
    fractions = np.array([measure_removed_fractions(*photo) for photo in load_photos(data / "lenses")])
    print("| Saved as | Median removed | Mean | Least | Photos with 75% or more |\n|---|---|---|---|---|")
    for name, values in zip(ENCODINGS, fractions.T, strict=True):
        summary = f"{np.median(values):.0%} | {values.mean():.0%} | {values.min():.0%}"
        print(f"| {name} | {summary} | {(values >= 0.75).sum()} of {len(values)} |")
    found = [find_aberration(*view) for view in render_views(data / "panoramas" / "test")]
    shifts_px = [round(aberration.max_shift_px, 2) for aberration in found if aberration]
    print(f"\nRendered views with a channel moved: {len(shifts_px)} of {len(found)} {shifts_px}")


def load_photos(directory: Path) -> Iterator[tuple[np.ndarray, Camera]]:
    for camera_path in sorted(directory.glob("*/camera.json")):
        for path in sorted(set(camera_path.parent.iterdir()) - {camera_path}):
            yield cv2.imread(path, cv2.IMREAD_COLOR_RGB), unbend.read_camera(camera_path)


def render_views(directory: Path) -> Iterator[tuple[np.ndarray, Camera]]:
    rng = np.random.default_rng(0)
    for path in sorted(directory.glob("*.webp")):
        panorama = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
        for size in VIEW_SIZES:
            camera = draw_random_camera(rng, *size, PANORAMA_LENSES)
            yield render_panorama(panorama, camera, rng.uniform(0, 2 * np.pi)), camera


def find_aberration(rgb: np.ndarray, camera: Camera, *, has_full_chroma: bool = True) -> LateralAberration | None:
    return estimate_aberration(rgb, camera, choose_view(camera).source_region, has_full_chroma=has_full_chroma)


def scale_channels(rgb: np.ndarray, camera: Camera) -> np.ndarray:
    """Return `rgb` with red and blue magnified by `ADDED_SCALES` about the principal point."""
    scaled = rgb.copy()
    for channel, scale in ADDED_SCALES.items():
        matrix = cv2.getRotationMatrix2D((camera.cx, camera.cy), 0, scale)
        scaled[..., channel] = cv2.warpAffine(
            rgb[..., channel], matrix, rgb.shape[1::-1], flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE
        )
    return scaled


def measure_removed_fractions(rgb: np.ndarray, camera: Camera) -> list[float]:
    """Return, per encoding, 1 − the mean residual shift over the mean added one, in both channels and the valid area.

    The residual is against the correction of the unmodified photo, which has its lens's own aberration.
    """
    x, y = np.mgrid[: camera.width : 16, : camera.height : 16].reshape(2, -1)
    is_valid = choose_view(camera).source_region.contains(x, y)
    x, y = x[is_valid], y[is_valid]

    def compute_corrections(image: np.ndarray, has_full_chroma: bool) -> np.ndarray:
        aberration = find_aberration(image, camera, has_full_chroma=has_full_chroma)
        return aberration.compute_offsets(x, y)[[RED, BLUE]] if aberration else np.zeros((2, 2, len(x)))

    added = np.array([(scale - 1) * np.stack([x - camera.cx, y - camera.cy]) for scale in ADDED_SCALES.values()])
    scaled, fractions = scale_channels(rgb, camera), []
    for flags in ENCODINGS.values():
        saved, has_full_chroma = scaled, flags != []
        if flags is not None:
            encoded = cv2.imencode(".jpg", scaled[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95, *flags])[1]
            saved = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)
        residual = compute_corrections(saved, has_full_chroma) - compute_corrections(rgb, has_full_chroma) - added
        fractions.append(1 - np.linalg.norm(residual, axis=1).mean() / np.linalg.norm(added, axis=1).mean())
    return fractions


if __name__ == "__main__":
    main()
