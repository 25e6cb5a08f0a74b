"""The input of the `fringes` row."""

from pathlib import Path

import cv2
from fringes import scale_channels

import unbend


def write_fringed_photo(directory: Path) -> None:
    """Write fringed.jpg: bent.jpg with the aberration that benchmarks/fringes.py adds."""
    rgb = scale_channels(
        cv2.imread(directory / "bent.jpg", cv2.IMREAD_COLOR_RGB), unbend.read_camera(directory / "camera.json")
    )
    cv2.imwrite(str(directory / "fringed.jpg"), rgb[..., ::-1])
