"""`resolve_camera`: the single entry point that determines the camera of a photo, clip or upload."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from unbend.calibration import Estimate
from unbend.calibration.estimate import reject_estimate
from unbend.calibration.mounting import share_fixed_up
from unbend.camera import Camera, ValidRegion
from unbend.camera.dual_fisheye import is_rig
from unbend.camera.mounting import apply_mounting, is_mounted_vertically
from unbend.camera.sphere import is_spherical
from unbend.camera.surround import describe_missing_surround
from unbend.camera_files import CameraFile, CaptureMetadata, adapt_camera
from unbend.camera_files.records import UNNAMED
from unbend.errors import UnbendError
from unbend.media import Photo
from unbend.media.exemptions import Exemption
from unbend.pipeline.adapters import MediaAdapter, to_adapter
from unbend.pipeline.mounting import check_mounting
from unbend.pipeline.request import CameraRequest
from unbend.pipeline.rig import add_scene_seam, estimate_rig_camera, estimate_rig_horizon, pool_rig_estimates
from unbend.pipeline.sphere import infer_sphere_camera, read_sphere_camera
from unbend.rectify import Framing
from unbend.rectify.framing import build_passthrough_view
from unbend.rectify.rig import resolve_rig_framing
from unbend.runtime.progress import Progress, ignore_progress
from unbend.video.estimate import fit_shared_lens_with_clips

if TYPE_CHECKING:
    from unbend.media.clips.clip import Clip

_HORIZON_ANGLES = ("roll_deg", "pitch_deg")


@dataclass(frozen=True)
class ResolvedCamera:
    """The camera of one input.

    Attributes:
        camera: For the upright image. Its `area` is the part that shows the scene.
        estimate: The estimate that it came from, or None for a known camera.
        exemption: Why the input must not be corrected, by its metadata or its content.
        notes: What was fitted or assumed to read a camera file, or what an estimate leaves out.
        has_borrowed_horizon: Whether `camera.up` was estimated from another image.
        has_stated_geometry: Whether the user gave a squeeze or a region.
        is_stretched: Whether the reader has already applied the file's pixel aspect ratio to the frame.
    """

    camera: Camera
    estimate: Estimate | None = field(default=None, repr=False)
    exemption: Exemption | None = None
    notes: tuple[str, ...] = ()
    has_borrowed_horizon: bool = False
    has_stated_geometry: bool = False
    is_stretched: bool = False

    def adjust_framing(self, framing: Framing) -> Framing:
        """Return `framing` with the stated geometry applied, as far as the exemption allows."""
        if self.exemption and not self.exemption.allows_reframing:
            return Framing(strength=0)
        if is_rig(self.camera):
            return resolve_rig_framing(framing)
        if self.is_stretched and framing.size is None:
            framing = replace(framing, size=framing.compute_extended_size(self.camera.width, self.camera.height))
        strength = 0 if self.exemption else framing.strength
        return replace(framing, strength=strength, fits_area=framing.fits_area or self.has_stated_geometry)


def resolve_camera(
    media: Photo | Clip,
    request: CameraRequest,
    framing: Framing | None = None,
    progress: Progress = ignore_progress,
    *,
    is_stabilized: bool = False,
) -> ResolvedCamera:
    """Return the camera of `media`: the known one fitted to it, or else an estimate.

    Args:
        media: A decoded photo or an opened clip.
        request: The known camera and the calibration options. An exempt input ignores the known camera, which
            describes the lens and no longer these pixels.
        framing: The view that the camera is for. If it is levelled or natural, a photo's camera gets its own horizon;
            a clip's caller tracks one, or calls `resolve_horizon`. A clip that it leaves unchanged is not calibrated.
        progress: Called with the step "calibrating".
        is_stabilized: Whether a clip will be stabilised, which needs its focal length whatever the framing.
    """
    progress("calibrating", 0.0)
    adapter, is_photo = to_adapter(media), isinstance(media, Photo)
    accepts_sphere = framing is not None and framing.is_virtual and not request.force
    if accepts_sphere and (sphere := read_sphere_camera(media)):
        return ResolvedCamera(sphere)
    exemption = None if request.force else adapter.find_exemption()
    if exemption and framing and not is_photo and not accepts_sphere:
        is_reframed = exemption.allows_reframing and (framing != Framing() or request.has_geometry or is_stabilized)
        if not is_reframed:
            capture = adapter.get_capture_metadata()
            pinhole = build_passthrough_view(capture.width, capture.height, extend_pct=0).reprojection.camera
            return ResolvedCamera(replace(pinhole, verdict="unsure", reason=exemption.reason), exemption=exemption)
    if request.known and not exemption:
        resolved = _fit_known_camera(adapter, request)
        resolved = replace(resolved, camera=apply_mounting(resolved.camera, request.mounting))
        if framing and framing.is_virtual and is_mounted_vertically(resolved.camera):
            resolved = replace(resolved, has_borrowed_horizon=False)  # It is fixed, and a new estimate may flip it.
    else:
        estimate = adapter.estimate_camera(request.build_estimator(), progress)
        if not exemption and (framing is None or framing.needs_up or request.mounting != "auto"):
            estimate = check_mounting(media, estimate, request)
        estimate = estimate if exemption else estimate_rig_camera(media, estimate, request)
        resolved = _apply_exemption(estimate, exemption)
    if is_rig(resolved.camera):
        is_estimated, is_nearest = resolved.estimate is not None, bool(framing and framing.interpolation == "nearest")
        camera = add_scene_seam(media, resolved.camera, is_estimated=is_estimated, is_nearest=is_nearest)
        resolved = replace(resolved, camera=camera)
    if accepts_sphere and resolved.estimate and resolved.exemption and not resolved.exemption.allows_reframing:
        camera, composite = resolved.camera, resolved.estimate.observation.composite
        if sphere := infer_sphere_camera(camera.width, camera.height, composite):
            return ResolvedCamera(sphere)
        raise UnbendError(f"cannot be aimed or unwrapped, as {resolved.exemption.reason} (--force overrides this)")
    is_stretched = adapter.unstretched_size is not None and not request.has_geometry
    resolved = replace(resolved, has_stated_geometry=request.has_geometry, is_stretched=is_stretched)
    framing = framing and resolved.adjust_framing(framing)
    if is_photo and framing and (framing.needs_up or framing.is_natural):
        return resolve_horizon(media, resolved, request, progress)
    return resolved


def calibrate_media(media: Photo | Clip, request: CameraRequest, progress: Progress = ignore_progress) -> Estimate:
    """Return the estimate for `media`, ignoring `request.known`. It has a `camera.reason` if no one lens fits."""
    estimate = resolve_camera(media, replace(request, known=None), progress=progress).estimate
    assert estimate
    return estimate


def resolve_horizon(
    media: Photo | Clip, resolved: ResolvedCamera, request: CameraRequest, progress: Progress = ignore_progress
) -> ResolvedCamera:
    """Return `resolved` with the horizon of `media`, if it has none or a borrowed one that `media` contradicts.

    A fixed camera thus keeps one horizon, without the scatter of the estimates.
    """
    camera = resolved.camera
    if camera.up and not resolved.has_borrowed_horizon:
        return resolved
    if is_rig(camera):
        return replace(
            resolved, camera=estimate_rig_horizon(media, camera, request.weights), has_borrowed_horizon=False
        )
    estimate = to_adapter(media).estimate_camera(request.build_horizon_estimator(camera), progress, camera.fx)
    observed = check_mounting(media, estimate, request).camera
    if _have_same_horizon(camera, observed):
        return resolved
    assert observed.uncertainty
    margins = {name: getattr(observed.uncertainty, name) for name in _HORIZON_ANGLES}
    uncertainty = replace(camera.uncertainty or observed.uncertainty, **margins)
    return replace(
        resolved, camera=replace(camera, up=observed.up, uncertainty=uncertainty), has_borrowed_horizon=False
    )


def pool_estimates(estimates: Sequence[Estimate]) -> list[Estimate | None]:
    """Return `estimates` refitted to one shared lens, with None for inputs from another camera or no single lens."""
    kinds = [None if estimate.camera.reason else is_rig(estimate.camera) for estimate in estimates]
    pools_rigs = kinds.count(True) > kinds.count(False)
    candidates = [estimate for estimate, kind in zip(estimates, kinds, strict=True) if kind == pools_rigs]
    if not candidates:
        return [None] * len(estimates)
    pooled = iter(
        pool_rig_estimates(candidates) if pools_rigs else share_fixed_up(fit_shared_lens_with_clips(candidates))
    )
    return [next(pooled) if kind == pools_rigs else None for kind in kinds]


def complete_camera(media: Photo | Clip, known: Camera | CameraFile) -> ResolvedCamera:
    """Return `known` with the bars and image circle that it lacks detected in `media`, for use on other images too."""
    resolved = resolve_camera(media, CameraRequest(known, force=True))
    camera = resolved.camera
    completed = camera if is_rig(camera) else camera.replace_area(to_adapter(media).detect_area(camera))
    up = None if resolved.has_borrowed_horizon else camera.up
    return ResolvedCamera(replace(completed, bars=camera.bars or completed.bars, up=up), notes=resolved.notes)


def check_surround(media: Photo | Clip, resolved: ResolvedCamera) -> tuple[str, ...]:
    """Return a notice if `media` shows bars or an image circle that its known camera lacks."""
    return describe_missing_surround(resolved.camera, detect_surround(media, resolved))


def detect_surround(media: Photo | Clip, resolved: ResolvedCamera) -> ValidRegion | None:
    """Return the valid region that `media` shows, if its camera is known and may lack it."""
    if resolved.estimate or resolved.exemption or resolved.has_stated_geometry or is_spherical(resolved.camera):
        return None
    return None if is_rig(resolved.camera) else to_adapter(media).detect_area(resolved.camera)


def _apply_exemption(estimate: Estimate, exemption: Exemption | None) -> ResolvedCamera:
    """Combine the metadata's `exemption` with the content's, which the estimator reports as `camera.reason`."""
    camera = estimate.camera
    if camera.reason and (not exemption or exemption.has_single_lens):
        exemption = Exemption(camera.reason, has_single_lens=False)
    if exemption and not exemption.has_single_lens:
        estimate = reject_estimate(estimate, exemption.reason)
    else:
        estimate = replace(estimate, camera=camera.replace_area(estimate.area))
    return ResolvedCamera(estimate.camera, estimate, exemption, estimate.notes)


def _fit_known_camera(adapter: MediaAdapter, request: CameraRequest) -> ResolvedCamera:
    capture = adapter.get_capture_metadata()
    if size := adapter.unstretched_size:  # The camera may be for the size before the stretch.
        with suppress(UnbendError):  # Otherwise it is for the stretched size, or is refused below.
            resolved = _read_known_camera(request, replace(capture, width=size[0], height=size[1]))
            return replace(resolved, camera=resolved.camera.stretch(capture.width, capture.height))
    return _read_known_camera(request, capture)


def _read_known_camera(request: CameraRequest, capture: CaptureMetadata) -> ResolvedCamera:
    known = request.known
    assert known
    if isinstance(known, Camera):
        return ResolvedCamera(adapt_camera(known, capture))
    imported = known.read(capture)
    is_estimated = bool(imported.camera.uncertainty) or is_rig(imported.camera)
    is_borrowed = is_estimated and (request.verifies_horizon or known.name != UNNAMED)
    return ResolvedCamera(imported.camera, notes=imported.notes, has_borrowed_horizon=is_borrowed)


def _have_same_horizon(*cameras: Camera) -> bool:
    if not all(camera.up and camera.uncertainty for camera in cameras):
        return False
    first, second = np.array([[getattr(camera, name) for name in _HORIZON_ANGLES] for camera in cameras])
    margins = [[getattr(camera.uncertainty, name) for name in _HORIZON_ANGLES] for camera in cameras]
    return bool((np.abs((first - second + 180) % 360 - 180) <= np.linalg.norm(margins, axis=0)).all())
