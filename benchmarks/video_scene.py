"""Render synthetic pans with ground truth, for the video benchmarks and tests."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import av
import cv2
import numpy as np

from unbend.camera import Camera, KannalaBrandt
from unbend.camera.gravity import up_from_angles, world_axes
from unbend.rectify import View


def make_fisheye_camera(width: int, height: int, fov_deg: float = 110) -> Camera:
    """Return an equidistant camera of `width` x `height` pixels with a horizontal `fov_deg`."""
    focal = width / np.radians(fov_deg)
    return Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2, KannalaBrandt((0, 0, 0, 0)))


def make_pose(yaw_deg: float, roll_deg: float = 0, pitch_deg: float = 0) -> np.ndarray:
    """Return the (3, 3) rotation from camera to panorama coordinates."""
    return world_axes(up_from_angles(roll_deg, pitch_deg), np.radians(yaw_deg))


def make_random_panorama(seed: int, width: int = 1024) -> np.ndarray:
    """Return a (width / 2, width, 3) uint8 panorama of multi-scale coloured rectangles with noise."""
    rng = np.random.default_rng(seed)
    image = np.full((width // 2, width, 3), 128, np.uint8)
    for side in np.geomspace(width / 6, width / 150, 1500):
        corner = rng.uniform(-side, (width, width / 2))
        opposite_corner = corner + side * rng.uniform(0.4, 1, 2)
        cv2.rectangle(image, corner.astype(int), opposite_corner.astype(int), rng.uniform(40, 215, 3), cv2.FILLED)
    return cv2.GaussianBlur(image + rng.integers(0, 24, (*image.shape[:2], 1), np.uint8), (0, 0), 1)


def make_pixel_grid(width: int, height: int) -> np.ndarray:
    """Return the (height, width, 2) coordinates (x, y) of all pixels."""
    return np.mgrid[:width, :height].T.astype(float)


def compute_view_rays(view: View) -> np.ndarray:
    """Return the (height, width, 3) rays of the pixels of `view`."""
    return view.reprojection.projection.unproject(view.to_plane(make_pixel_grid(view.width, view.height)))


def sample_panorama(panorama: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Return the image of the equirectangular `panorama` along (height, width, 3) unit `rays`."""
    x, y, z = np.moveaxis(rays, -1, 0).astype(np.float32)
    height, width = panorama.shape[:2]
    map_x = (np.arctan2(x, z) / (2 * np.pi) + 0.5) * width - 0.5
    map_y = (np.arcsin(y.clip(-1, 1)) / np.pi + 0.5) * height - 0.5
    return cv2.remap(panorama, map_x, map_y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)


def render_frames(panorama: np.ndarray, camera: Camera, poses: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
    """Return the frames that `camera` captures of `panorama`, one for each (3, 3) rotation of `poses`."""
    rays = camera.unproject(make_pixel_grid(camera.width, camera.height))[0].astype(np.float32)
    return (sample_panorama(panorama, cv2.transform(rays, rotation)) for rotation in poses)


def measure_border_flicker(
    frames: Sequence[np.ndarray], poses: Sequence[np.ndarray], view: View, border: np.ndarray
) -> float:
    """Return the mean absolute difference in the `border` mask between motion-compensated consecutive `frames`."""
    rays, errors = compute_view_rays(view), []
    for previous_frame, frame, previous_pose, current_pose in zip(frames, frames[1:], poses, poses[1:], strict=False):
        plane, is_projected = view.reprojection.projection.project(rays @ current_pose.T @ previous_pose)
        points = view.from_plane(plane).astype(np.float32)
        mask = border & is_projected & ((points >= 0) & (points <= (view.width - 1, view.height - 1))).all(axis=-1)
        warped = cv2.remap(previous_frame, points, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        errors.append(cv2.absdiff(warped, frame)[mask].mean())
    return float(np.mean(errors))


def save_clip(path: Path, images: Iterable[np.ndarray], size: tuple[int, int]) -> None:
    """Encode RGB `images` of `size` (width, height) to `path` as H.264 at 30 frames/s."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "superfast", "g": "30"}, width=size[0], height=size[1])
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())


def build_v360_filter(camera: Camera, view: View) -> str:
    """Return the ffmpeg filter that renders the rectilinear `view` of the equidistant `camera`."""
    vfov_deg = 2 * np.degrees(np.arctan(view.window.half_width / view.window.aspect))
    angles = f"ih_fov={camera.hfov_deg}:iv_fov={camera.vfov_deg}:h_fov={view.hfov_deg}:v_fov={vfov_deg}"
    return f"v360=fisheye:flat:cubic:{angles}:w={view.width}:h={view.height}"
