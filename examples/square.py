"""A town square, ray traced through any camera. Metres; x is right, y is up and z is ahead."""

from dataclasses import dataclass

import cv2
import numpy as np

from unbend.camera import Camera
from unbend.camera.gravity import world_axes

CAMERA_POSITION = np.float32([0.3, 1.7, 0])
SUN_DIRECTION = np.float32([-0.42, 0.72, -0.55])
STOREY_M = 3.0
LAWN_EDGE_M = 3.7
PLASTERS = np.float32(
    [[0.80, 0.30, 0.17], [0.90, 0.62, 0.22], [0.25, 0.48, 0.58], [0.88, 0.78, 0.62], [0.76, 0.40, 0.36]]
)
STONE = np.float32([0.86, 0.82, 0.74])
NOISE = np.random.default_rng(1).standard_normal((128, 128)).astype(np.float32)


@dataclass(frozen=True)
class Block:
    low: tuple[float, float, float]
    high: tuple[float, float, float]
    plaster: int | None = None  # None is a stone ledge.


def build_house(x: tuple[float, float], z: tuple[float, float], storeys: int, plaster: int) -> list[Block]:
    top = storeys * STOREY_M + 0.3
    return [
        Block((x[0], 0, z[0]), (x[1], top, z[1]), plaster),
        Block((x[0] - 0.2, top, z[0] - 0.3), (x[1] + 0.2, top + 0.3, z[1] + 0.2)),
    ]


BLOCKS = [
    *build_house((-23, -15), (11, 18), 2, 4),
    *build_house((-15, -9), (10.6, 18), 3, 2),
    *build_house((-9, -3), (11, 18), 2, 1),
    *build_house((-3, 3), (10.4, 18), 3, 0),
    *build_house((3, 9), (11, 18), 2, 3),
    *build_house((9, 15), (10.6, 18), 3, 4),
    *build_house((15, 23), (11, 18), 2, 2),
    *build_house((-40, -23), (5, 18), 3, 3),
    *build_house((23, 40), (5, 18), 3, 1),
    Block((-23, 0, 8.4), (23, 0.15, 11)),
]


def render(camera: Camera, supersampling: int = 2) -> np.ndarray:
    """Return the (height, width, 3) uint8 image of the scene through `camera`."""
    fine = camera.resize(camera.width * supersampling, camera.height * supersampling)
    to_world = world_axes(camera.up) * [[1], [-1], [1]]
    bands = []
    for rows in np.array_split(np.arange(fine.height), fine.height // 12):
        pixels = np.stack(np.meshgrid(np.arange(fine.width), rows), axis=-1)
        bands.append(shade_rays(np.float32(fine.unproject(pixels)[0] @ to_world.T)))
    light = cv2.resize(np.concatenate(bands), (camera.width, camera.height), interpolation=cv2.INTER_AREA)
    return np.uint8(255 * cv2.GaussianBlur(light, (0, 0), 0.45).clip(0, 1) ** (1 / 2.2))


def shade_rays(rays: np.ndarray) -> np.ndarray:
    x, y, z = np.moveaxis(rays, -1, 0)
    distance, index, axis = trace_rays(CAMERA_POSITION, (x, y, z))
    to_ground = np.where(y < -1e-4, CAMERA_POSITION[1] / np.maximum(-y, 1e-4), np.inf)
    on_ground = to_ground < distance
    distance, axis = np.minimum(distance, to_ground), np.where(on_ground, 1, axis)
    points = CAMERA_POSITION + rays * (np.minimum(distance, 1e3)[..., None] - 2e-3)
    colour = np.where(on_ground[..., None], shade_ground(points), shade_walls(points, index, axis))
    facing = -np.sign(np.take_along_axis(rays, axis[..., None], -1)[..., 0]) * SUN_DIRECTION[axis]
    sunlit = np.isinf(trace_rays(np.moveaxis(points, -1, 0), SUN_DIRECTION)[0]) * facing.clip(0)
    colour *= np.float32([0.30, 0.34, 0.44]) + sunlit[..., None] * np.float32([1.15, 1.02, 0.80])
    return np.where(np.isinf(distance)[..., None], shade_sky(rays), colour).astype(np.float32)


def trace_rays(origin, direction) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distance to the nearest block, its index, and the axis of the face that is hit."""
    nearest, index, axis = np.float32(np.inf), 0, 0
    inverse = [1 / (part + np.float32(1e-9)) for part in direction]
    for block_index, block in enumerate(BLOCKS):
        slabs = [[(side[i] - origin[i]) * inverse[i] for side in (block.low, block.high)] for i in range(3)]
        x, y, z = (np.minimum(*slab) for slab in slabs)
        enter = np.maximum(np.maximum(x, y), z)
        hit = (enter > 0) & (enter < nearest) & (enter < np.minimum.reduce([np.maximum(*slab) for slab in slabs]))
        nearest, index = np.where(hit, enter, nearest), np.where(hit, block_index, index)
        axis = np.where(hit, (enter == y) + 2 * ((enter == z) & (enter != y)), axis)
    return nearest, index, axis


def sample_noise(u: np.ndarray, v: np.ndarray, octaves: int = 3) -> np.ndarray:
    layers = (
        cv2.remap(NOISE, u * 2**n % 128, v * 2**n % 128, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP) / 1.9**n
        for n in range(octaves)
    )
    return sum(layers)[..., None]


def shade_sky(rays: np.ndarray) -> np.ndarray:
    height = rays[..., 1].clip(0.02)
    blue = np.float32([0.07, 0.24, 0.68]) + (1 - height[..., None]) ** 3 * np.float32([0.55, 0.52, 0.28])
    cloud = (0.4 * sample_noise(1.6 * rays[..., 0] / (height + 0.2), 2.6 * rays[..., 2] / (height + 0.2), 6)).clip(0, 1)
    return blue + (0.95 - blue) * cloud**1.3


def shade_ground(points: np.ndarray) -> np.ndarray:
    x, z = points[..., 0], points[..., 2]
    is_band = ((z - LAWN_EDGE_M) % 1.5 < 0.16) | ((x + 0.83) % 1.5 < 0.16)
    paving = np.where(is_band[..., None], np.float32([0.20, 0.19, 0.19]), np.float32([0.46, 0.40, 0.34]))
    patches, blades = sample_noise(x * 1.5, z * 1.5, 3), sample_noise(x * 45, z * 22, 2)
    lawn = np.float32([0.10, 0.21, 0.035]) * (1 + patches * np.float32([0.12, 0.06, 0.05]) + 0.2 * blades)
    return np.where(z[..., None] < LAWN_EDGE_M, lawn, paving * (1 + 0.025 * patches + 0.03 * blades))


def shade_walls(points: np.ndarray, index: np.ndarray, axis: np.ndarray) -> np.ndarray:
    plaster = np.array([-1 if block.plaster is None else block.plaster for block in BLOCKS])[index]
    along, height = np.where(axis == 0, points[..., 2], points[..., 0]), points[..., 1]
    u, v = np.abs((along + 1) % 2 - 1), height % STOREY_M
    is_door = (height < STOREY_M) & ((along + 1) % 6 < 2)
    sill = np.where(is_door, 0, 0.95)
    colour = PLASTERS[plaster]
    glass = np.float32([0.03, 0.06, 0.10]) + (v[..., None] - 0.9).clip(0) * np.float32([0.04, 0.08, 0.13])
    opening = (u < 0.42) & (v > sill) & (v < 2.45)
    for where, material_colour in [
        (height < 0.6, STONE * 0.55),
        ((v < 0.14) & (height > 1), STONE),
        ((u < 0.54) & (v > sill - 0.12) & (v < 2.58), STONE * 1.08),
        (opening, glass),
        (opening & is_door, np.float32([0.03, 0.14, 0.11])),
        (opening & ((u < 0.025) | (np.abs(v - 1.95) < 0.025)), STONE),
        (plaster < 0, STONE * 0.8),
    ]:
        colour = np.where(where[..., None], material_colour, colour)
    return colour * (1 + 0.025 * sample_noise(along * 2, height * 1.2, 5))
