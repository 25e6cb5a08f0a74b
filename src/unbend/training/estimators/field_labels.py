"""The dense regression targets of `FieldEstimator`, computed on the training device."""

import torch
from torch.nn import functional

from unbend.calibration.regression_targets import BEND, LOG_FOCAL, TILT_X
from unbend.training.data.tensor_render import compute_axis_offsets, make_view_grid, unproject_points
from unbend.training.task import Batch

# Per patch: bend, log focal length, angle off axis, latitude, and the image's up direction (x, y).
# Each is known where this trait is.
REQUIRED_TRAITS = [BEND, LOG_FOCAL, LOG_FOCAL, TILT_X, TILT_X, TILT_X]
_DIFFERENCE_STEP = 2e-3  # In half diagonals.


def compute_field_labels(specs: Batch, is_surround: torch.Tensor, stride_px: int) -> Batch:
    """Return `fields` and `fields_known` (B, patches, 6).

    `is_surround` is (B, 1, H, W), and 1 outside the scene.
    """
    points = make_view_grid(is_surround.shape[3], is_surround.shape[2], stride_px, is_surround.device)
    rays, up = unproject_points(specs, points), -specs["to_world"][:, 1, :, None, None]
    steps = _DIFFERENCE_STEP * torch.eye(2, device=points.device)[..., None, None]
    along_x, along_y = ((unproject_points(specs, points + step) - rays) / _DIFFERENCE_STEP for step in steps)
    sine = (rays * up).sum(dim=1, keepdim=True)
    tangent = up - rays * sine
    pairs = ((along_x, along_x), (along_x, along_y), (along_y, along_y), (along_x, tangent), (along_y, tangent))
    xx, xy, yy, x_up, y_up = ((first * second).sum(dim=1) for first, second in pairs)
    # The image step whose ray moves along `tangent`, by Cramer's rule on the normal equations.
    upward = functional.normalize(torch.stack([yy * x_up - xy * y_up, xx * y_up - xy * x_up], dim=1), dim=1)
    global_targets = specs["traits"][:, [BEND, LOG_FOCAL], None, None].expand_as(upward)
    fields = torch.cat([global_targets, rays[:, 2:].clamp(-1, 1).acos(), sine.clamp(-1, 1).asin(), upward], dim=1)
    surround = functional.avg_pool2d(is_surround, stride_px).flatten(1)
    radius = compute_axis_offsets(specs, points).norm(dim=1).flatten(1)
    is_valid = (surround < 0.5) & (radius < specs["max_radius"][:, None])
    return {
        "fields": fields.flatten(2).transpose(1, 2),
        "fields_known": is_valid[..., None] * specs["known"][:, None, REQUIRED_TRAITS],
    }
