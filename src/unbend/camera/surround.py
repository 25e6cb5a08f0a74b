"""One set of bars and one image circle for several images, and their description for the user."""

import json
from collections.abc import Sequence
from dataclasses import asdict, astuple, replace

import numpy as np

from unbend.camera.camera import Camera
from unbend.camera.orientation import apply_orientation, undo_orientation
from unbend.camera.valid_region import Bars, ValidRegion

# Thinner bars than the larger of these come from dim outer rows or rounding, and are not reported.
MIN_BAR_PX, MIN_BAR_FRACTION = 5, 0.005
# A dark image may have no detectable image circle, so a minority of the images suffices.
MIN_CIRCLE_FRACTION = 1 / 3


def pool_bars(cameras: Sequence[Camera]) -> list[Camera]:
    """Return the cameras of one sensor, each with the median bars of all, in its own size and orientation."""
    stored_cameras = [undo_orientation(camera) for camera in cameras]
    sizes = np.array([[camera.width, camera.height] * 2 for camera in stored_cameras])
    widths_px = np.array([astuple(camera.bars or Bars()) for camera in stored_cameras])
    fractions = np.quantile(widths_px / sizes, 0.5, axis=0, method="lower")
    pooled = []
    for camera, stored, size in zip(cameras, stored_cameras, sizes, strict=True):
        bars = Bars(*(fractions * size).round(3).tolist()) if fractions.any() else None
        pooled.append(
            replace(camera, bars=apply_orientation(replace(stored, bars=bars), camera.exif_orientation or 1).bars)
        )
    return pooled


def select_median_area(cameras: Sequence[Camera]) -> Camera:
    """Return the camera whose valid area covers the median fraction of its frame; of two, the larger."""
    circular = [camera for camera in cameras if camera.image_circle]
    candidates = circular if len(circular) >= MIN_CIRCLE_FRACTION * len(cameras) else cameras
    return sorted(candidates, key=_compute_valid_fraction)[len(candidates) // 2]


def describe_surround(camera: Camera) -> str:
    """Return the camera's `bars` and `image_circle` as members of a camera JSON object, or "" if it has neither."""
    records = {"bars": camera.bars, "image_circle": camera.image_circle}
    rounded = {
        key: {name: round(value, 1 if name != "aspect" else 4) for name, value in asdict(record).items()}
        for key, record in records.items()
        if record
    }
    return json.dumps(rounded)[1:-1]


def describe_missing_surround(camera: Camera, detected: ValidRegion | None) -> tuple[str, ...]:
    """Return a notice if the area `detected` in an image has bars or an image circle that `camera` lacks."""
    if detected is None:
        return ()
    observed = camera.replace_area(detected)
    excess_px = np.subtract(astuple(observed.bars or Bars()), astuple(camera.bars or Bars())).max()
    lacks_bars = excess_px >= compute_min_bar_px(camera)
    circle = None if camera.image_circle else observed.image_circle
    members = describe_surround(replace(observed, bars=observed.bars if lacks_bars else None, image_circle=circle))
    if not members:
        return ()
    return (
        f"the image seems to have a blank surround that the camera lacks, which was treated as scene: {members}; "
        "to exclude it, add --shared (in Python, calibrate_shared's camera=) or put that in the camera's JSON",
    )


def compute_min_bar_px(camera: Camera) -> float:
    """Return the thickness below which a bar is only a dark edge."""
    return max(MIN_BAR_PX, MIN_BAR_FRACTION * max(camera.width, camera.height))


def _compute_valid_fraction(camera: Camera) -> float:
    return float(
        (
            camera.area.compute_signed_distance(ValidRegion.from_size(camera.width, camera.height).sample_grid(256))
            >= 0
        ).mean()
    )
