"""A 360° camera: two fisheye lenses, back to back, whose image circles share one frame."""

from dataclasses import dataclass, replace

import numpy as np

from unbend.camera.camera import Camera
from unbend.camera.lenses import Lens
from unbend.camera.orientation import ORIENTATION_MATRICES, apply_orientation
from unbend.camera.seam import Seam
from unbend.camera.valid_region import ImageCircle, ValidRegion

type Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class DualFisheye(Lens):
    """The lens model of a rig. Its rays are in the rig's axes: z along the front lens, and y down the camera's body.

    Unlike other lenses it is discontinuous at the seam, so it is rendered by `unbend.stitching`, one lens at a time.

    Attributes:
        cameras: The front and the back lens, each as a camera of the whole frame whose `area` is its own image.
        rotations: For each lens, the (3, 3) rotation from the rig's axes to its own.
        vignetting: The natural log of the gain that the falloff near the image circle needs at 90° off axis.
        seam: The cut through one scene, or None until one is chosen. It is not saved with the camera.
    """

    cameras: tuple[Camera, ...]
    rotations: tuple[Matrix, ...]
    vignetting: float = 0.0
    seam: Seam | None = None

    def __post_init__(self) -> None:
        rows = np.asarray(self.rotations, float).tolist()
        object.__setattr__(self, "rotations", tuple(tuple(map(tuple, rotation)) for rotation in rows))

    def trace(self, rays: np.ndarray, lens_index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return (..., 2) pixels of (..., 3) `rays` in one lens, and (...) distances in px, negative outside it."""
        camera = self.cameras[lens_index]
        warped = self.seam.warp_rays(rays, lens_index) if self.seam else rays
        pixels = camera.project(warped @ np.array(self.rotations[lens_index]).T)[0]
        return pixels, camera.area.compute_signed_distance(pixels)

    def compute_rays(self, pixels: np.ndarray, lens_index: int) -> np.ndarray:
        """Return (..., 3) unit rays for (..., 2) `pixels` of one lens. This inverts `trace`."""
        rays = self.cameras[lens_index].unproject(pixels)[0] @ np.array(self.rotations[lens_index])
        return self.seam.warp_rays(rays, lens_index, inverse=True) if self.seam else rays

    def project(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (front_pixels, front_px), (back_pixels, back_px) = self.trace(rays, 0), self.trace(rays, 1)
        is_back = ((self.seam or Seam()).compute_offset(rays) > 0) & (back_px >= 0) | (
            front_px < np.minimum(back_px, 0)
        )
        front = self.cameras[0]
        points = (np.where(is_back[..., None], back_pixels, front_pixels) - (front.cx, front.cy)) / (front.fx, front.fy)
        return points, np.maximum(front_px, back_px) >= 0

    def unproject(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        front = self.cameras[0]
        pixels = points * (front.fx, front.fy) + (front.cx, front.cy)
        front_px, back_px = (camera.area.compute_signed_distance(pixels) for camera in self.cameras)
        rays = np.where((back_px > front_px)[..., None], self.compute_rays(pixels, 1), self.compute_rays(pixels, 0))
        return rays, np.maximum(front_px, back_px) >= 0

    def reorient(self, matrix: np.ndarray) -> DualFisheye:
        orientation = next(key for key, value in ORIENTATION_MATRICES.items() if np.array_equal(value, matrix))
        axes = np.eye(3)
        axes[:2, :2] = matrix
        cameras = tuple(apply_orientation(camera, orientation) for camera in self.cameras)
        return DualFisheye(cameras, tuple(axes @ self.rotations @ axes.T), self.vignetting)

    def to_camera(self) -> Camera:
        """Return the camera of the whole frame. Its focal length and centre are the front lens's."""
        front = self.cameras[0]
        return Camera(front.width, front.height, front.fx, front.fy, front.cx, front.cy, self)

    @property
    def misalignment_deg(self) -> float:
        """The angle by which the lenses' axes differ from opposite directions."""
        return float(np.degrees(np.arccos(np.clip(-np.dot(self.rotations[0][2], self.rotations[1][2]), -1, 1))))


def is_rig(camera: Camera) -> bool:
    """Return whether `camera` is a dual fisheye."""
    return isinstance(camera.lens, DualFisheye)


def get_rig(camera: Camera) -> DualFisheye:
    """Return the lens of the dual fisheye `camera`, with `cameras` in its pixels even if it was resized or cropped."""
    rig = camera.lens
    assert isinstance(rig, DualFisheye)
    front = rig.cameras[0]
    scale_x, scale_y = camera.fx / front.fx, camera.fy / front.fy

    def transform_point(x: float, y: float) -> tuple[float, float]:
        return (x - front.cx) * scale_x + camera.cx, (y - front.cy) * scale_y + camera.cy

    def transform_camera(member: Camera) -> Camera:
        area, circle = member.area, member.image_circle
        corners = [transform_point(area.left, area.top), transform_point(area.right, area.bottom)]
        bounds = np.clip(np.round(corners, 6), -0.5, (camera.width - 0.5, camera.height - 0.5)).ravel().tolist()
        circle = circle and ImageCircle(
            *transform_point(circle.cx, circle.cy), circle.radius_px * scale_x, circle.aspect * scale_y / scale_x
        )
        focals, centre = (member.fx * scale_x, member.fy * scale_y), transform_point(member.cx, member.cy)
        left, top, right, bottom = bounds
        resized = Camera(camera.width, camera.height, *focals, *centre, member.lens)
        return resized.replace_area(ValidRegion(left, top, right, bottom, circle))

    return replace(rig, cameras=tuple(map(transform_camera, rig.cameras)))
