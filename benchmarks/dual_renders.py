"""Render dual-fisheye frames with a known rig from equirectangular panoramas, for the benchmarks and tests."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from unbend.camera import Camera, ImageCircle, KannalaBrandt, ValidRegion
from unbend.camera.dual_fisheye import DualFisheye

# Whether the circles are stacked, and each lens's quarter turns.
LAYOUTS = [(False, (0, 0)), (False, (0, 0)), (False, (1, 3)), (False, (3, 1)), (True, (0, 0)), (True, (1, 1))]


def build_rig(
    height: int,
    width: int,
    *,
    fov_deg: float = 195,
    dist: tuple[float, ...] = (0, 0, 0, 0),
    is_stacked: bool = False,
    turns: Sequence[int] = (0, 0),
    error_deg: Sequence[float] = (0.6, -0.6, 0.53),
    radius_fraction: float = 0.49,
    rng: np.random.Generator | None = None,
) -> DualFisheye:
    """Return a rig whose lenses each take `width` x `height` px. `error_deg` is the back lens's rotation vector.

    With `rng`, the circles, centres and focal lengths are off by manufacturing tolerances.
    """
    size, lens = (width, 2 * height) if is_stacked else (2 * width, height), KannalaBrandt(dist)
    radius_px, error = radius_fraction * min(width, height), Rotation.from_rotvec(error_deg, degrees=True)
    cameras, rotations = [], []
    for index, mounting in enumerate((Rotation.identity(), error * Rotation.from_euler("y", np.pi))):
        noise = rng.normal(size=5) if rng else np.zeros(5)
        x, y = np.array([0, height] if is_stacked else [width, 0]) * index - 0.5
        circle = ImageCircle(*(np.array([width, height]) * (0.5 + 0.004 * noise[:2]) + (x, y)), radius_px)
        focal_px = radius_px / lens.compute_radius(np.radians(fov_deg / 2)) * (1 + 0.001 * noise[2])
        camera = Camera(*size, focal_px, focal_px, *(0.5 * noise[3:] + (circle.cx, circle.cy)), lens)
        cameras.append(camera.replace_area(ValidRegion(x, y, x + width, y + height, circle)))
        rotations.append((Rotation.from_euler("z", turns[index] * np.pi / 2) * mounting).as_matrix())
    return DualFisheye(tuple(cameras), tuple(rotations))


def render_frame(
    panorama: np.ndarray,
    rig: DualFisheye,
    pose: np.ndarray | None = None,
    gains: Sequence = (1, 1),
    vignetting: float = 0,
) -> np.ndarray:
    """Return the 8-bit frame of `rig`. `pose` maps its axes to the panorama's, and `gains` are each lens's exposure."""
    frame = np.zeros((rig.cameras[0].height, rig.cameras[0].width, 3), np.float32)
    for index, area in enumerate(camera.area for camera in rig.cameras):
        left, top, right, bottom = (round(bound + 0.5) for bound in (area.left, area.top, area.right, area.bottom))
        pixels = np.mgrid[left:right, top:bottom].T.astype(float)
        rays = rig.compute_rays(pixels, index)
        x, y, z = np.moveaxis(rays if pose is None else rays @ pose.T, -1, 0)
        map_x = (np.arctan2(x, z) / (2 * np.pi) + 0.5) * panorama.shape[1] - 0.5
        map_y = ((np.arcsin(y.clip(-1, 1)) / np.pi + 0.5) * len(panorama) - 0.5).clip(0, len(panorama) - 1)
        image = cv2.remap(panorama, np.float32(map_x), np.float32(map_y), cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)
        angle = np.arccos((rays @ rig.rotations[index][2]).clip(-1, 1))
        falloff = np.exp(-vignetting * (angle / (np.pi / 2)) ** 6)
        falloff *= (area.circle.compute_signed_distance(pixels) / 2 + 0.5).clip(0, 1)
        frame[top:bottom, left:right] = image * falloff[..., None] * gains[index]
    return frame.round().clip(0, 255).astype(np.uint8)


def render_random_case(
    panorama: np.ndarray, seed: int, side_px: int = 960
) -> tuple[np.ndarray, DualFisheye, np.ndarray]:
    """Return a noisy, compressed frame of a random rig that is misaligned by 1°, the rig, and its (3,) up vector."""
    rng = np.random.default_rng(seed)
    is_stacked, turns = LAYOUTS[rng.integers(len(LAYOUTS))]
    rig = build_rig(
        side_px,
        side_px,
        fov_deg=rng.uniform(185, 210),
        # A third are equidistant. The others lie between equisolid and a third of the way to stereographic.
        dist=(rng.uniform(-0.04, 0.03), rng.normal(0, 0.001), 0, 0) if rng.random() > 1 / 3 else (0, 0, 0, 0),
        is_stacked=is_stacked,
        turns=turns,
        error_deg=Rotation.random(rng=rng).apply([1, 0, 0]),
        radius_fraction=rng.uniform(0.47, 0.505),
        rng=rng,
    )
    pose = Rotation.from_euler("YXZ", [rng.uniform(0, 360), *rng.normal(0, 6, 2)], degrees=True).as_matrix()
    gains = rng.uniform(0.85, 1.15, (2, 1)) * rng.normal(1, 0.015, (2, 3))
    frame = render_frame(panorama, rig, pose, gains, rng.uniform(0, 0.2))
    frame = (frame + 1.5 * rng.standard_normal(frame.shape, np.float32)).round().clip(0, 255).astype(np.uint8)
    encoded = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR), rig, -pose[1]


def measure_errors_deg(camera: Camera, true_rig: DualFisheye) -> tuple[np.ndarray, float]:
    """Return the (N,) errors of the dual fisheye `camera` over the sphere, and the rotation that was removed first."""
    rays = Rotation.random(4000, rng=0).apply([0, 0, 1])
    estimated = camera.unproject(true_rig.to_camera().project(rays)[0])[0]
    rotation = Rotation.align_vectors(rays, estimated)[0]
    return np.degrees(np.linalg.norm(rotation.apply(estimated) - rays, axis=1)), float(np.degrees(rotation.magnitude()))
