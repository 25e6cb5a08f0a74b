"""Resample all planes of a frame through one mesh or, for an equirectangular source, one mapping."""

import cv2
import numpy as np

from unbend.media.planes import Layout, Planes, Sampling
from unbend.remap import Interpolation, PixelMapping, SourceRegion
from unbend.remap.mesh import Mesh
from unbend.remap.mesh_sampler import PlaneSampler, SampleGrid
from unbend.runtime.threads import run_parallel

BAND_PIXELS = 260_000  # About a millisecond's work, which outweighs the cost of scheduling it on a thread.
BANDS_PER_THREAD = 2  # Enough to balance the load. Each band has a fixed cost.


class FrameWarp:
    """Warps frames from the `source` to the `target` layout through `mesh`, sampling only inside `region`.

    `is_fixed` prepares it for many frames: it is then slower to build and faster to draw.
    """

    def __init__(
        self,
        mesh: Mesh,
        source: Layout,
        target: Layout,
        region: SourceRegion | None = None,
        interpolation: Interpolation = "cubic",
        *,
        is_fixed: bool = False,
    ) -> None:
        region = region or SourceRegion(-0.5, -0.5, source.width - 0.5, source.height - 0.5)
        footprints = mesh.compute_footprints()
        grids = [
            (_build_grid(source, source_sampling), _build_grid(target, target_sampling))
            for source_sampling, target_sampling in zip(source.samplings, target.samplings, strict=True)
        ]
        # Planes that all have one grid, as in RGB, share the mesh sampler's weights, which is faster than a table.
        is_fixed = is_fixed and len(set(grids)) > 1
        self._samplers = [
            (
                PlaneSampler(mesh, footprints, region, *pair, target.bits, interpolation, is_fixed=is_fixed),
                [index for index, plane_pair in enumerate(grids) if plane_pair == pair],
            )
            for pair in dict.fromkeys(grids)
        ]

    def draw(self, source: Planes, target: Planes, offsets: np.ndarray | None = None) -> Planes:
        """Resample `source` into `target` where the mesh is valid and return `target`.

        `offsets`, (rows, columns, planes) at the mesh nodes, are added to the samples.
        """
        draw_functions = [
            sampler.bind_planes(
                [source[index] for index in indices],
                [target[index] for index in indices],
                None if offsets is None else offsets[..., indices],
            )
            for sampler, indices in self._samplers
        ]
        band_count = min(-(-target[0].size // BAND_PIXELS), BANDS_PER_THREAD * cv2.getNumThreads())
        run_parallel(lambda band_index: [draw(band_index, band_count) for draw in draw_functions], range(band_count))
        return target


class SphereFrameWarp:
    """The equivalent of `FrameWarp` for a `mapping` whose source is equirectangular."""

    def __init__(self, mapping: PixelMapping, source: Layout, target: Layout) -> None:
        from unbend.remap.sphere_sampler import SphereSampler

        pairs = list(zip(source.samplings, target.samplings, strict=True))
        samplers = {
            (read, written): SphereSampler(
                mapping,
                target.get_plane_shape(written)[::-1],
                written.step,
                written.site,
                read.step,
                read.site,
                is_reused=True,
            )
            for read, written in set(pairs)
        }
        self._samplers, self._max_value = [samplers[pair] for pair in pairs], (1 << target.bits) - 1

    def draw(self, source: Planes, target: Planes) -> Planes:
        """Resample `source` into `target` where the mapping is valid and return `target`."""
        for sampler, source_plane, target_plane in zip(self._samplers, source, target, strict=False):
            sampler.draw(source_plane[..., None], target_plane[..., None])
            if self._max_value < np.iinfo(target_plane.dtype).max:  # The cubic kernel overshoots.
                np.minimum(target_plane, self._max_value, out=target_plane)
        return target


def _build_grid(layout: Layout, sampling: Sampling) -> SampleGrid:
    return SampleGrid(layout.get_plane_shape(sampling)[::-1], sampling.step, sampling.site)
