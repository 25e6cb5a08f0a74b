"""Choose where to cut between the lenses, and how far to shift them there, by dynamic programming.

The lenses are a few centimetres apart along their axis, so a near object differs between them in latitude only. A path
through azimuth, latitude and disparity therefore goes around what it can, and aligns what it must cross.
"""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np

from unbend.camera import Camera
from unbend.camera.dual_fisheye import DualFisheye, get_rig
from unbend.camera.seam import WARP_FALLOFF, Seam
from unbend.runtime.resize import resize_image
from unbend.stitching.overlap import Strips, blur_strip

WORK_SIDE_PX = 1280
# The strips' pixels are 0.35°. The path has a node at every `NODE_STEP`th column and row.
COLUMN_COUNT, ROW_COUNT, NODE_STEP = 1024, 65, 2
MAX_CUT_ROWS = 18
# In strip pixels. Near objects have positive disparities; negative ones absorb the rig's residual error.
DISPARITIES = np.concatenate([np.arange(-4, 8, 0.5), np.arange(8, 25)])
# Costs are in units of log intensity. A larger difference is an occlusion, which no disparity explains.
MAX_DIFFERENCE, BOUNDARY_COST = 0.25, 0.1
LATITUDE_COST, DISPARITY_COST = 4e-5, 1e-3  # Per squared row, and per pixel.
LATITUDE_STEP_COST, DISPARITY_STEP_COST = 0.01, 0.035  # Per pixel of change between nodes.
UNSEEN_DISPARITY_COST = 0.02
# The cut keeps this fraction of the focal length from an image circle, where lenses are soft, dark and fringed.
BOUNDARY_MARGIN = 0.015
SMOOTHING_NODES = 3.0


def add_seam(camera: Camera, frames: Iterable[np.ndarray] = (), *, cancels_parallax: bool = False) -> Camera:
    """Return the dual fisheye `camera` with the one seam that suits all its (H, W, 3) 8-bit `frames`.

    Without frames, the seam only stays inside both image circles. With `cancels_parallax`, it shifts the two images
    to meet where it must cross a near object.
    """
    camera = replace(camera, lens=replace(get_rig(camera), seam=None))
    scale = min(1, WORK_SIDE_PX / max(camera.width, camera.height))
    size = max(1, round(camera.width * scale)), max(1, round(camera.height * scale))
    rig = get_rig(camera.stretch(*size))
    strips = Strips.from_rig(rig, COLUMN_COUNT, ROW_COUNT)
    samples = [strips.sample(resize_image(frame, *size)) for frame in frames]
    candidates = DISPARITIES if cancels_parallax and samples else np.zeros(1)
    row_indices, disparity_indices = _find_path(_compute_costs(rig, strips, samples, candidates), candidates)
    latitudes = _smooth_path(row_indices * NODE_STEP - MAX_CUT_ROWS) * strips.step
    disparities = _smooth_path(candidates[disparity_indices]) * strips.step
    disparities *= np.exp(0.5 * (latitudes / WARP_FALLOFF) ** 2)
    return replace(
        camera, lens=replace(get_rig(camera), seam=Seam(tuple(latitudes.tolist()), tuple(disparities.tolist())))
    )


def _compute_costs(rig: DualFisheye, strips: Strips, samples: list[np.ndarray], disparities: np.ndarray) -> np.ndarray:
    """Return the (azimuths, latitudes, disparities) cost of cutting at each node."""
    unseen = (1 - strips.distances_px / (BOUNDARY_MARGIN * rig.cameras[0].fx)).clip(0, 4).astype(np.float32)
    logs = [_equalise_logs(pair, strips.is_shared) for pair in samples]
    rows = slice(ROW_COUNT // 2 - MAX_CUT_ROWS, ROW_COUNT // 2 + MAX_CUT_ROWS + 1, NODE_STEP)
    costs = []
    for disparity in disparities:
        front_unseen, back_unseen = _shift_pair(unseen, disparity)
        boundary_penalty = np.maximum(front_unseen, back_unseen)
        # Where the lenses do not overlap, nothing supports a shift.
        cost = BOUNDARY_COST * boundary_penalty + (
            DISPARITY_COST + UNSEEN_DISPARITY_COST * (unseen.max(axis=0) > 1)
        ) * abs(disparity)
        for pair in logs:
            difference = cv2.transform(cv2.absdiff(*_shift_pair(pair, disparity)), np.full((1, 3), 1 / 3))
            cost += np.minimum(difference, MAX_DIFFERENCE) / len(logs)
        costs.append(blur_strip(cost, 2.0)[rows, ::NODE_STEP])
    offsets = np.arange(ROW_COUNT)[rows] - ROW_COUNT // 2
    return np.array(costs).T + LATITUDE_COST * offsets[:, None] ** 2


def _equalise_logs(pair: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """Return the log of a (2, rows, columns, 3) `pair` of strips, without their difference in exposure and flare."""
    logs = np.array([blur_strip(np.log(strip + 24), 0.7) for strip in pair])
    mask = is_shared[..., None].astype(np.float32)
    sums = np.dstack([((logs[1] - logs[0]) * mask).mean(axis=0, keepdims=True), mask.mean(axis=0, keepdims=True)])
    sums = blur_strip(sums, COLUMN_COUNT / 48)
    logs[0] += sums[..., :3] / (sums[..., 3:] + 1e-4)
    return logs


def _shift_pair(pair: np.ndarray, disparity: float) -> list[np.ndarray]:
    """Return the two strips of `pair`, each moved by half of `disparity` rows toward the other."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return [
        cv2.warpAffine(
            strip,
            np.array([[1, 0, 0], [0, 1, shift]]),
            strip.shape[1::-1],
            flags=flags,
            borderMode=cv2.BORDER_REPLICATE,
        )
        for strip, shift in zip(pair, (disparity / 2, -disparity / 2), strict=True)
    ]


def _find_path(costs: np.ndarray, disparities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the latitude and disparity indices, at each azimuth, of the cheapest path through `costs`."""
    count, row_count = costs.shape[:2]
    row_costs = LATITUDE_STEP_COST * NODE_STEP * np.abs(np.subtract.outer(*[np.arange(row_count)] * 2))
    disparity_costs = DISPARITY_STEP_COST * np.abs(np.subtract.outer(disparities, disparities))
    lead = count // 4  # The path overlaps itself at both ends, which nearly always closes it.
    totals = [costs[-lead]]
    for index in range(1 - lead, count + lead):
        best = (totals[-1] + row_costs[:, :, None]).min(axis=1)
        totals.append((best[:, :, None] + disparity_costs).min(axis=1) + costs[index % count])
    path = [divmod(int(totals[-1].argmin()), len(disparities))]
    for total in reversed(totals[:-1]):
        row, disparity = path[-1]
        path.append(
            divmod(int((total + row_costs[row, :, None] + disparity_costs[disparity]).argmin()), len(disparities))
        )
    row_indices, disparity_indices = np.array(path[::-1][lead:-lead]).T
    return row_indices, disparity_indices


def _smooth_path(values: np.ndarray) -> np.ndarray:
    return blur_strip(values[None], SMOOTHING_NODES)[0].astype(float)
