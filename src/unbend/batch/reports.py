"""What a `fix` job reports of an output: its summary line, its cameras, and the object that `--json` prints."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from unbend.camera import Camera, RadialLens, camera_to_json
from unbend.camera.dual_fisheye import DualFisheye
from unbend.camera.sphere import EquirectangularLens

MIN_SHARED_PHOTO_COUNT = 3
# Single estimates of one lens scatter by about this fraction of its field of view.
_FOV_TOLERANCE = 0.15
_MIN_AGREEING_FRACTION = 0.75


@dataclass(frozen=True)
class FixReport:
    """The result of a `fix` task. `camera` is the source's, and `output_camera` is None unless it is a pinhole's."""

    description: str
    camera: Camera | None = None
    output_camera: Camera | None = None

    def __str__(self) -> str:
        return self.description

    def to_json(self, source: str, output: Path | str, *, was_skipped: bool = False) -> dict[str, Any]:
        """Return the JSON object for the input name `source`. If it `was_skipped`, an earlier run wrote `output`."""
        lens = self.camera.remove_stretch().lens if isinstance(self.camera, Camera) else None
        has_json_model = isinstance(lens, RadialLens | EquirectangularLens | DualFisheye)
        return {
            "file": source,
            "output": str(output),
            "description": "already done" if was_skipped else self.description,
            "camera": camera_to_json(self.camera) if self.camera and has_json_model else None,
            "output_camera": self.output_camera and camera_to_json(self.output_camera),
        }


def count_photos_of_one_camera(cameras: Sequence[Camera]) -> int:
    """Return how many of the individually estimated `cameras` appear to be one bent lens, or 0 unless most are.

    An `unsure` estimate of the same size counts, because such a photo gains most from a shared lens.
    """
    if not cameras:
        return 0
    sizes = [tuple(sorted((camera.width, camera.height))) for camera in cameras]
    modal_size = Counter(sizes).most_common(1)[0][0]
    candidates = [
        camera for camera, size in zip(cameras, sizes, strict=True) if size == modal_size and not camera.reason
    ]
    fovs_deg = [camera.dfov_deg for camera in candidates if camera.verdict == "bent"]
    median_deg = median(fovs_deg or [0])
    bent_count = sum(abs(fov_deg - median_deg) <= _FOV_TOLERANCE * median_deg for fov_deg in fovs_deg)
    count = bent_count + sum(camera.verdict == "unsure" for camera in candidates)
    is_one_camera = bent_count >= 2 and count >= max(MIN_SHARED_PHOTO_COUNT, _MIN_AGREEING_FRACTION * len(cameras))
    return count if is_one_camera else 0
