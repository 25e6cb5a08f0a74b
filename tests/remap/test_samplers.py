"""Both samplers, through a mapping that involves no camera."""

from dataclasses import dataclass

import cv2
import numpy as np
import pytest

from unbend.media.planes import Layout, Sampling
from unbend.remap import Ellipse, PixelMapping, ResizedMapping, SourceRegion, build_map, warp
from unbend.remap.mesh import Mesh
from unbend.video.warp import FrameWarp

SOURCE_SIZE = (120, 90)
ELLIPSE_REGION = SourceRegion(-0.5, 9.5, 119.5, 89.5, Ellipse(60, 44, 55, 40))


@dataclass(frozen=True)
class ShearMapping(PixelMapping):
    """A shear that is defined for output points with x up to `max_x`."""

    scale: float = 0.6
    max_x: float = 1000
    size: tuple[int, int] = (200, 150)
    source_size: tuple[int, int] = SOURCE_SIZE
    source_region: SourceRegion = ELLIPSE_REGION

    def map_to_source(self, points):
        return points @ np.array([[1, 0.03], [0.05, 1]]) * self.scale - 3.1, self.max_x - points[..., 0]


def make_pixel_grid(size):
    return np.mgrid[: size[0], : size[1]].T.astype(float)


def sample_tiles(image, mapping):
    return warp(image[..., None], mapping)[0][..., 0]


def sample_mesh(image, mapping):
    source, target = (Layout(*size, 8, (Sampling(),)) for size in (mapping.source_size, mapping.size))
    frame_warp = FrameWarp(Mesh.from_mapping(mapping), source, target, mapping.source_region)
    return frame_warp.draw([image], target.create_black_planes())[0]


@pytest.mark.parametrize("scale", [0.25, 0.6])
def test_tile_and_mesh_samplers_agree_within_one_level(scale):
    noise = np.random.default_rng(0).integers(0, 256, SOURCE_SIZE[::-1], np.uint8)
    mapping = ShearMapping(scale)
    is_valid = mapping.trace(make_pixel_grid(mapping.size))[1] > 0.5
    assert cv2.absdiff(sample_tiles(noise, mapping), sample_mesh(noise, mapping))[is_valid].max() <= 1


@pytest.mark.parametrize("sample", [sample_tiles, sample_mesh])
@pytest.mark.parametrize("scale", [0.6, 1.7, 4])
def test_samplers_read_and_write_only_valid_pixels(sample, scale):
    mapping = ShearMapping(scale, max_x=150.5)
    image = ELLIPSE_REGION.contains(*np.moveaxis(make_pixel_grid(SOURCE_SIZE), -1, 0)) * np.uint8(200)
    output, distance_px = sample(image, mapping), mapping.trace(make_pixel_grid(mapping.size))[1]
    assert set(np.unique(output)) == {0, 200}
    assert output[distance_px > scale].all()
    assert not output[distance_px < -scale].any()


def test_resized_mapping_maps_to_the_same_scene_points():
    mapping = ShearMapping()
    resized = build_map(ResizedMapping(mapping, (60, 45), (50, 30)))
    expected, distance_px = mapping.trace((make_pixel_grid((50, 30)) + 0.5) * (4, 5) - 0.5)
    assert np.array_equal(resized.known, distance_px >= 0)
    np.testing.assert_allclose(2 * resized.source_pixels()[resized.known] + 0.5, expected[resized.known], atol=1e-3)
