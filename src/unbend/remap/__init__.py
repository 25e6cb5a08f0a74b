"""Resampling through a `PixelMapping`, independent of camera models.

The tile sampler (`warp`, or `build_map` and `apply_map`) is for photos. The mesh sampler (`mesh`, `mesh_sampler`)
approximates the mapping more coarsely, and is cheap enough to rebuild for every video frame.
"""

from unbend.remap.mapping import Interpolation, PixelMapping, ResizedMapping
from unbend.remap.region import Ellipse, SourceRegion
from unbend.remap.tile_sampler import apply_map, warp
from unbend.remap.warp_map import WarpMap, build_map

__all__ = [
    "Ellipse",
    "Interpolation",
    "PixelMapping",
    "ResizedMapping",
    "SourceRegion",
    "WarpMap",
    "apply_map",
    "build_map",
    "warp",
]
