"""Reduce each pair of consecutive frames to a fixed-size record of the camera's rotation between them."""

from enum import IntEnum

import av
import numpy as np

from unbend.camera import Camera
from unbend.camera.camera import rescale_coordinate
from unbend.media.clips.clip import Clip
from unbend.media.clips.container import get_timestamp_s
from unbend.media.clips.frames import get_planes
from unbend.remap.mesh import compute_node_points
from unbend.video.stabilization.features import FeatureTracker, prepare_image
from unbend.video.stabilization.rotation_fit import RotationFit, compute_normal_matrix, fit_rotation, fit_small_rotation
from unbend.video.stabilization.static_camera import StaticCameraDetector, find_static_features

# Lengths are in pixels of the tracker's image.
NOISE_PX = 0.05
# The median difference in flow between neighbours. Parallax varies smoothly, and false matches do not.
MAX_INCOHERENCE_PX = 3.0
MIN_FEATURE_COUNT, MIN_TRACKED_FRACTION = 12, 0.2
# A feature is weighted by a moving average of its inlier weight, so that a new object cannot outvote the scene.
INITIAL_INLIER_RATE, MIN_INLIER_RATE, INLIER_UPDATE_FRACTION = 0.15, 0.02, 0.3
# The fit to the change of flow has its own averages and a wider scale, so that near ground counts like the distance.
# It then includes the mean parallax of the camera's bobbing, which a rotation of the view can cancel.
CHANGE_SCALE_FACTOR = 6.0


class Status(IntEnum):
    """The result of tracking from the previous frame."""

    MOVED, STATIC, NO_TEXTURE, NO_MATCH = range(4)


# Rotation vectors map rays of a frame to rays of the previous one. A leading 2 is the stored frame's x and y axis,
# along which positions run from -0.5 to 0.5. A rotation that varies along an axis by the gradient g, as under a
# rolling shutter, adds `bias @ g` to a fit and gives `gradient_moment = gradient_information @ g`.
MEASUREMENT = np.dtype(
    [
        ("time_s", "f8"),
        ("status", "u1"),
        ("rotation", "f4", 3),
        ("rotation_bias", "f4", (2, 3, 3)),
        ("shift", "f4", 2),  # The mean change of position.
        # The change of `rotation` since the previous pair, fitted to the change of each feature's own flow. Steady
        # parallax and steadily moving objects cancel in it. The remaining fields are zero without it.
        ("has_change", "?"),
        ("change", "f4", 3),
        ("change_bias", "f4", (2, 3, 3)),
        ("gradient_moment", "f4", (2, 3)),
        ("gradient_information", "f4", (2, 3, 3)),
    ]
)
# `inlier_rates` are those of the rotation's fit and of the change's.
_TRACK = np.dtype([("ray", "f8", 3), ("inlier_rates", "f8", 2), ("residual", "f8", 3), ("has_residual", "?")])


class RotationEstimator:
    """Measures the rotation of `camera` between the frames of `clip`, which must be added in order."""

    def __init__(self, clip: Clip, camera: Camera) -> None:
        self._clip, self._camera, self._static_detector = clip, camera, StaticCameraDetector()
        self._records, self._tracks, self._previous_rotation = bytearray(), np.empty(0, _TRACK), np.zeros(3)

    def get_measurements(self) -> np.ndarray:
        """Return one MEASUREMENT per frame. The first has the status NO_MATCH."""
        return np.frombuffer(self._records, MEASUREMENT)

    def add_frame(self, frame: av.VideoFrame) -> None:
        """Append the measurement of `frame`, which is in the clip's pixel format."""
        image, record = prepare_image(get_planes(frame)[0], self._clip.layout.bits), np.zeros((), MEASUREMENT)
        record["time_s"] = get_timestamp_s(frame) - self._clip.start_s
        if self._records:
            record["status"] = self._measure_pair(image, record)
        else:
            record["status"] = Status.NO_MATCH
            self._create_tracker(image)
        self._records += record.tobytes()
        kept_tracks = self._tracks[self._tracker.replenish_points()]
        new_tracks = np.zeros(len(self._tracker.points) - len(kept_tracks), _TRACK)
        if len(new_tracks):
            new_tracks["ray"] = self._unproject_points(self._tracker.points[len(kept_tracks) :])
            new_tracks["inlier_rates"] = INITIAL_INLIER_RATE
        self._tracks = np.concatenate([kept_tracks, new_tracks])

    def _create_tracker(self, image: np.ndarray) -> None:
        self._size = np.array(image.shape[::-1])
        pixels = self._to_upright(compute_node_points(image.shape[::-1], 4)[1:-1, 1:-1])
        is_valid = (self._camera.area.compute_signed_distance(pixels) >= 0) & self._camera.unproject(pixels)[1]
        mask = is_valid.repeat(4, axis=0).repeat(4, axis=1)[: image.shape[0], : image.shape[1]]
        self._tracker = FeatureTracker(image, np.ascontiguousarray(mask))
        self._pixel_angle = max(self._clip.display.upright_size) / self._size.max() / self._camera.fx

    def _measure_pair(self, image: np.ndarray, record: np.ndarray) -> Status:
        """Track the features into `image`, and set the fields of `record`."""
        all_old_points = self._tracker.points
        indices = self._tracker.track_points(image)
        old_points, points, old_tracks = all_old_points[indices], self._tracker.points, self._tracks[indices]
        tracks = self._tracks = np.zeros(len(indices), _TRACK)
        tracks["ray"], tracks["inlier_rates"] = self._unproject_points(points), INITIAL_INLIER_RATE
        if len(all_old_points) < MIN_FEATURE_COUNT:
            return Status.NO_TEXTURE
        if len(points) < max(MIN_FEATURE_COUNT, MIN_TRACKED_FRACTION * len(all_old_points)):
            return Status.NO_MATCH
        rays, rates, flow = old_tracks["ray"], old_tracks["inlier_rates"], points - old_points
        weights, change_weights = rates.T * self._tracker.qualities
        if self._static_detector.is_camera_static(points, flow, weights * rates[:, 0]):
            if self._static_detector.is_majority_shaking():
                self._static_detector = StaticCameraDetector()
                return Status.STATIC  # This also resets the inlier rates.
            status, inlier_weights = Status.STATIC, find_static_features(flow)[:, None]
        else:
            fit = fit_rotation(rays, tracks["ray"], weights, NOISE_PX * self._pixel_angle)
            if fit.scale > MAX_INCOHERENCE_PX * self._pixel_angle and not _is_coherent(old_points, points):
                return Status.NO_MATCH
            positions = ((points + old_points + 1) / 2 / self._size - 0.5).T
            record["rotation"] = fit.vector
            record["rotation_bias"] = _compute_bias(rays, positions, weights * fit.inlier_weights)
            record["shift"] = np.average(flow, axis=0, weights=weights * fit.inlier_weights) / self._size
            change_inlier_weights = self._measure_change(old_tracks, change_weights, positions, fit, record)
            status, inlier_weights = Status.MOVED, np.column_stack([fit.inlier_weights, change_inlier_weights])
            tracks["residual"], tracks["has_residual"], self._previous_rotation = fit.residuals, True, fit.vector
        tracks["inlier_rates"] = np.maximum(rates + INLIER_UPDATE_FRACTION * (inlier_weights - rates), MIN_INLIER_RATE)
        return status

    def _measure_change(
        self, tracks: np.ndarray, weights: np.ndarray, positions: np.ndarray, fit: RotationFit, record: np.ndarray
    ) -> np.ndarray:
        """Set the change's fields of `record`, and return the (N,) inlier weights, or the rates of unused `tracks`."""
        is_used, inlier_weights = tracks["has_residual"], tracks["inlier_rates"][:, 1].copy()
        if is_used.sum() < MIN_FEATURE_COUNT:
            return inlier_weights
        rays, weights = tracks["ray"][is_used], weights[is_used]
        flow_change = (fit.residuals - tracks["residual"])[is_used]
        change_fit = fit_small_rotation(rays, flow_change, weights, NOISE_PX * self._pixel_angle, CHANGE_SCALE_FACTOR)
        record["has_change"], record["change"] = True, fit.vector - self._previous_rotation + change_fit.vector
        record["change_bias"] = _compute_bias(rays, positions[:, is_used], weights * change_fit.inlier_weights)
        record["gradient_moment"], record["gradient_information"] = _compute_gradient_terms(
            rays, positions[:, is_used], weights, change_fit
        )
        inlier_weights[is_used] = change_fit.inlier_weights
        return inlier_weights

    def _to_upright(self, points: np.ndarray) -> np.ndarray:
        return self._clip.display.to_upright(rescale_coordinate(points, self._clip.layout.size / self._size))

    def _unproject_points(self, points: np.ndarray) -> np.ndarray:
        return self._camera.unproject(self._to_upright(points))[0]


def _is_coherent(old_points: np.ndarray, points: np.ndarray) -> bool:
    distances = np.linalg.norm(old_points[:, None] - old_points, axis=-1)
    np.fill_diagonal(distances, np.inf)
    flow = points - old_points
    return bool(np.median(np.linalg.norm(flow - flow[distances.argmin(axis=1)], axis=1)) < MAX_INCOHERENCE_PX)


def _compute_bias(rays: np.ndarray, positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (2, 3, 3) response to a gradient of a fit to (N, 3) `rays` at (2, N) `positions`."""
    return np.linalg.solve(compute_normal_matrix(rays, weights), compute_normal_matrix(rays, weights * positions))


def _compute_gradient_terms(
    rays: np.ndarray, positions: np.ndarray, weights: np.ndarray, fit: RotationFit
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradient moment and information of the residuals of `fit`."""
    # The fit's own weights fall with the residual, and would shrink the gradient.
    weights = weights / (1 + (np.linalg.norm(fit.residuals, axis=1) / fit.scale) ** 8) / fit.scale**2
    bias = _compute_bias(rays, positions, weights)
    information = compute_normal_matrix(rays, weights * positions**2)
    information -= compute_normal_matrix(rays, weights * positions) @ bias
    return (weights * positions) @ fit.residuals - weights @ fit.residuals @ bias, information
