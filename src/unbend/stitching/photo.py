"""Stitch a still image."""

import numpy as np

from unbend.media import samples
from unbend.media.photo import get_full_scale
from unbend.rectify import View
from unbend.remap import warp
from unbend.remap.mesh import compute_node_points
from unbend.stitching.blend_kernel import blend_planes
from unbend.stitching.exposure import SeamProbes, compute_flare_gains
from unbend.stitching.tone import UNIT_WEIGHT, pack_levels
from unbend.stitching.views import (
    compute_blend_weights,
    compute_view_rays,
    compute_vignetting_gains,
    get_node_step,
    split_view,
    upsample_weights,
)


def stitch_pixels(
    pixels: np.ndarray, view: View, *, has_alpha: bool = False, matches_exposure: bool = True
) -> np.ndarray:
    """Return the dual fisheye `pixels` resampled to `view`, in one interpolation.

    Args:
        pixels: (height, width, 1 to 5) of uint8, uint16 or float32. The result has the same type and channels.
        view: A view of a dual fisheye camera. With nearest interpolation, each output pixel is one source pixel.
        has_alpha: Whether the last channel is straight alpha.
        matches_exposure: False for samples that are not proportional to light.
    """
    lens_views, step, shape = split_view(view), get_node_step(view.size), (view.height, view.width)
    front, back = (warp(pixels, lens_view, has_alpha=has_alpha)[0] for lens_view in lens_views)
    rig, rays = lens_views[0].rig, compute_view_rays(view, compute_node_points(view.size, step))
    weights = compute_blend_weights(rig, rays)
    back_weights = upsample_weights(weights[1], (step, step), shape)
    if view.interpolation == "nearest":
        return np.where(back_weights[..., None] > UNIT_WEIGHT / 2, back, front)
    is_premultiplied = has_alpha and bool((front[..., -1] != back[..., -1])[back_weights % UNIT_WEIGHT > 0].any())
    if is_premultiplied:
        front, back = samples.premultiply_alpha(front), samples.premultiply_alpha(back)
    probes, white = SeamProbes.from_rig(rig), get_full_scale(pixels)
    probed = pixels[probes.compute_indices(pixels.shape)] / white
    vignetted_weights = weights * compute_vignetting_gains(rig, rays)
    for channel in range(pixels.shape[2]):
        gain, channel_weights = 1.0, weights
        if matches_exposure and not (has_alpha and channel == pixels.shape[2] - 1):
            levels = probed[..., channel] * (probed[..., -1] > 0.5 if has_alpha else 1)
            gain = probes.measure_gain(levels)
            channel_weights = vignetted_weights * compute_flare_gains(probes.measure_flare(levels, gain), rays)
        planes = [image[..., channel].flatten() for image in (front, back)]
        planes += [upsample_weights(nodes, (step, step), shape).ravel() for nodes in channel_weights]
        target = np.empty_like(planes[0])
        blend_planes(*planes, pack_levels(front.dtype, gain=gain, white=get_full_scale(front)), target)
        front[..., channel] = target.reshape(shape)
    return samples.unpremultiply_alpha(front, pixels.dtype) if is_premultiplied else front
