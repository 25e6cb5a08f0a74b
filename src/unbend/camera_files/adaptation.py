"""Adapt a known camera to an image that may be resized, cropped or rotated."""

from dataclasses import astuple, replace

from unbend.camera import Bars, Camera
from unbend.camera.orientation import apply_orientation, undo_orientation
from unbend.camera_files.records import CaptureMetadata, ImageRequiredError
from unbend.camera_files.sampling import sample_camera
from unbend.errors import UnbendError

# The EXIF orientation of each clockwise rotation, by degrees.
ORIENTATION_BY_ROTATION = {0: 1, 90: 6, 180: 3, 270: 8}
# A rotation's direction is irrelevant if both directions agree within this. It admits a centre of (W/2, H/2).
DIRECTION_TOLERANCE_PX = 1.5


def adapt_camera(camera: Camera, capture: CaptureMetadata) -> Camera:
    """Return `camera` oriented and scaled to the upright image that `capture` describes.

    Raises `UnbendError` if the aspect ratios differ, or if the direction of a rotation is unknown and matters.
    """
    for candidate in _list_orientations(camera, capture):
        if _matches_aspect_ratio(candidate, capture):
            return candidate.resize(capture.width, capture.height)
    if _matches_aspect_ratio(clockwise := apply_orientation(camera, 6), capture):
        _check_rotational_symmetry(camera, capture)
        return replace(clockwise, up=None).resize(capture.width, capture.height)
    return camera.resize(capture.width, capture.height)  # Raises, naming both sizes.


def scale_camera(camera: Camera, size: tuple[int, int]) -> Camera:
    """Return the camera of the full frame resampled to `size`, (width, height), which may have another aspect ratio."""
    if _matches_aspect_ratio(apply_orientation(camera, 6), CaptureMetadata(*size)) and not _matches_aspect_ratio(
        camera, CaptureMetadata(*size)
    ):
        raise UnbendError(
            f"the camera is for {camera.width}x{camera.height} images, and {size[0]}x{size[1]} is that shape rotated; "
            f"give the size as {size[1]}x{size[0]}, with --camera-turn if no EXIF orientation rotates it"
        )
    return camera.stretch(*size)


def crop_camera(camera: Camera, offset: tuple[int, ...], capture: CaptureMetadata | None) -> Camera:
    """Return the camera of a crop of the upright frame.

    `offset` is (x, y, width, height) in px, or (x, y) for a crop of the size of `capture`.
    """
    if capture:
        camera = _list_orientations(camera, capture)[0]
        offset = (*offset, capture.width, capture.height)[:4]
    if len(offset) < 4:
        raise ImageRequiredError(
            "without an image the crop's size is unknown; give --camera-offset X,Y,W,H (in Python, offset=(x, y, w, h))"
        )
    x, y, width, height = offset
    if x + width > camera.width or y + height > camera.height:
        raise UnbendError(
            f"a {width}x{height} crop at offset {x},{y} exceeds the camera's {camera.width}x{camera.height} frame"
        )
    if circle := camera.image_circle:
        circle = replace(circle, cx=circle.cx - x, cy=circle.cy - y)
    if bars := camera.bars:
        removed_px = x, y, camera.width - x - width, camera.height - y - height
        bars = Bars(*(max(0, bar_px - crop_px) for bar_px, crop_px in zip(astuple(bars), removed_px, strict=True)))
    cx, cy = camera.cx - x, camera.cy - y
    return replace(camera, width=width, height=height, cx=cx, cy=cy, image_circle=circle, bars=bars)


def _list_orientations(camera: Camera, capture: CaptureMetadata) -> list[Camera]:
    """Return `camera` in each orientation that it may have in the upright image, the most probable first."""
    if capture.orientation in (None, camera.exif_orientation):
        return [camera]
    # The orientation differs from the calibration's, so `up` does not apply to this image.
    exif_oriented = replace(
        apply_orientation(undo_orientation(camera), capture.orientation or 1),
        up=None,
        exif_orientation=capture.orientation,
    )
    return [exif_oriented, camera] if camera.exif_orientation else [camera, exif_oriented]


def _matches_aspect_ratio(camera: Camera, capture: CaptureMetadata) -> bool:
    try:
        camera.resize(capture.width, capture.height)
    except UnbendError:
        return False
    return True


def _check_rotational_symmetry(camera: Camera, capture: CaptureMetadata) -> None:
    half_rotated = apply_orientation(camera, 3)
    difference_px = sample_camera(camera).compute_error_px(lambda rays: half_rotated.project(rays)[0])
    if difference_px > DIRECTION_TOLERANCE_PX:
        raise UnbendError(
            f"the camera is for {camera.width}x{camera.height} images, not {capture.width}x{capture.height}, "
            f"and no EXIF orientation gives the rotation's direction (the two differ by {difference_px:.0f} px); "
            "give --camera-turn 90 for clockwise or 270 (in Python, read_camera's turn_deg=)"
        )
