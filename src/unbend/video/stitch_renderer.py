"""Render the frames of a dual fisheye: warp each lens, match their exposure and blend them."""

from dataclasses import replace

import numpy as np

from unbend.media.planes import Layout, Planes
from unbend.remap.mesh import Mesh, compute_node_points
from unbend.runtime.threads import run_parallel
from unbend.stitching.blend_kernel import blend_planes
from unbend.stitching.exposure import SeamProbes
from unbend.stitching.tone import UNIT_WEIGHT, pack_levels
from unbend.stitching.views import (
    compute_blend_weights,
    compute_view_rays,
    compute_vignetting_gains,
    get_node_step,
    split_view,
    upsample_weights,
)
from unbend.video.frame_mapping import FrameMapping
from unbend.video.warp import FrameWarp

BAND_COUNT = 4


class StitchRenderer:
    """Stitches frames through `mapping` from the `source` to the `output` layout. No frame depends on another."""

    def __init__(self, mapping: FrameMapping, source: Layout, output: Layout) -> None:
        self._source, self._output = source, output
        probes = SeamProbes.from_rig(split_view(mapping.view)[0].rig)
        self._probes = replace(probes, pixels=mapping.source.to_stored(probes.pixels))
        self._probe_indices = [
            self._probes.compute_indices(source.get_plane_shape(sampling), sampling.step)
            for sampling in source.samplings
        ]
        plane_count = len(source.samplings)
        self._alpha_index = plane_count - 1 if plane_count in (2, 4) else None
        self._set_mapping(mapping, is_fixed=True)

    def render(self, planes: Planes, rotation: np.ndarray | None = None, shutter: object = None) -> Planes:
        """As `Renderer.render`, except that `shutter` is ignored: the two sensors read out separately."""
        if rotation is not None and not np.array_equal(rotation, self._mapping.view.reprojection.rotation):
            self._set_mapping(self._mapping.replace_pose(rotation, None), is_fixed=False)
        # Pixels that a lens does not draw have a weight of 0.
        front, back, output = (
            [np.empty(weights[0].shape, self._output.dtype) for weights in self._weights] for _ in range(3)
        )
        for lens_warp, target in zip(self._warps, (front, back), strict=True):
            lens_warp.draw(planes, target)
        levels = self._measure_levels(planes)

        def blend_band(band_index: int) -> None:
            for index, weights in enumerate(self._weights):
                rows = slice(*(len(output[index]) * np.array([band_index, band_index + 1]) // BAND_COUNT))
                inputs = (plane[rows].ravel() for plane in (front[index], back[index], *weights))
                blend_planes(*inputs, levels[index], output[index][rows].ravel())

        run_parallel(blend_band, range(BAND_COUNT))
        return output

    def _set_mapping(self, mapping: FrameMapping, *, is_fixed: bool) -> None:
        self._mapping, lens_views, step = mapping, split_view(mapping.view), get_node_step(mapping.size)
        self._warps = [
            FrameWarp(
                Mesh.from_mapping(part),
                self._source,
                self._output,
                part.source_region,
                part.interpolation,
                is_fixed=is_fixed,
            )
            for part in (replace(mapping, view=lens_view) for lens_view in lens_views)
        ]
        rig = lens_views[0].rig
        rays = compute_view_rays(mapping.view, mapping.output.to_upright(compute_node_points(mapping.size, step)))
        weights = compute_blend_weights(rig, rays)
        vignetted_weights = weights * compute_vignetting_gains(rig, rays)
        self._weights = []
        for index, sampling in enumerate(self._output.samplings):
            is_plain = index == self._alpha_index or mapping.interpolation == "nearest"
            steps, shape = (step // sampling.step[0], step // sampling.step[1]), self._output.get_plane_shape(sampling)
            pair = [upsample_weights(nodes, steps, shape) for nodes in (weights if is_plain else vignetted_weights)]
            if mapping.interpolation == "nearest":
                is_back = pair[1] > UNIT_WEIGHT / 2
                pair = [is_selected * np.uint16(UNIT_WEIGHT) for is_selected in (~is_back, is_back)]
            self._weights.append(pair)

    def _measure_levels(self, planes: Planes) -> list[np.ndarray]:
        """Return each plane's `pack_levels`. Each lens has its own automatic exposure, so they change by frame."""
        bit_depth, gain, packed = self._source.bits, 1.0, []
        for index, (plane, sampling) in enumerate(zip(planes, self._source.samplings, strict=True)):
            black, offset, white = sampling.black, 0.0, np.inf
            values = plane[self._probe_indices[index]].astype(np.float32) - black
            if index == self._alpha_index or self._mapping.interpolation == "nearest":
                gain = 1.0
            elif black == 1 << bit_depth - 1:  # Chroma takes the luma's gain, and an offset for the white balance.
                front, back = (lens_values[self._probes.is_shared] for lens_values in values * self._probes.gains)
                limit = black / 8
                offset = (back / gain - front * gain).clip(-limit, limit).sum() / (2 * len(front) + 1)
            else:
                white = 235 << bit_depth - 8 if black else (1 << bit_depth) - 1
                gain = self._probes.measure_gain(values / (white - black))
            packed.append(
                pack_levels(plane.dtype, gain=gain, offset=offset, black=black, white=white, bit_depth=bit_depth)
            )
        return packed
