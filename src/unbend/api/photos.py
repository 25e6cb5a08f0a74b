"""`fix`, `fix_views`, `calibrate`, `calibrate_shared` and `fill`."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from unbend import pipeline
from unbend.api.keywords import check_keywords, document_keywords
from unbend.calibration import Estimate
from unbend.camera import Camera
from unbend.camera.surround import select_median_area
from unbend.camera_files import CameraFile
from unbend.errors import UnbendError, prefix_errors
from unbend.filling import Filling, select_filling
from unbend.media import Photo
from unbend.media.images import ImageInput, convert_to_input_type, to_photo
from unbend.media.masks import binarize_mask
from unbend.media.source import get_source_path, is_source, open_source
from unbend.options import CalibrationOptions, CameraOrPath, FillOptions, FixOptions
from unbend.pipeline.camera import calibrate_media, complete_camera, pool_estimates
from unbend.pipeline.photo import fix_photo_views
from unbend.pipeline.request import CameraRequest
from unbend.pipeline.result import Result
from unbend.rectify import Framing
from unbend.rectify.view_list import list_framings

if TYPE_CHECKING:
    from unbend.media.clips.clip import Clip


@document_keywords(FixOptions)
def fix(picture: ImageInput, **options: Unpack[FixOptions]) -> Result:
    """Straighten a photo and fill its border. The options are those of `unbend fix`; a size is (width, height).

    Args:
        picture: A path, a file's bytes, a binary file object, a Pillow image, or an (H, W) or (H, W, 1 to 4) array.

    Returns:
        A `Result`, whose `picture` is a Pillow image for a Pillow image, and otherwise an array.
    """
    check_keywords("fix", FixOptions, options)
    framing, filling = Framing.from_options(options), select_filling(options)
    with _prefix_errors(picture):
        photo = to_photo(picture)
    request = CameraRequest.from_options(options)
    with _prefix_errors(picture):
        result = pipeline.fix_photo(photo, request, framing, filling)
    return _finish_result(result, picture)


@document_keywords(FixOptions)
def fix_views(picture: ImageInput, **options: Any) -> list[Result]:
    """Return the result of `fix` for each view. `yaw_deg`, `pitch_deg` and `roll_deg` may have a value per view."""
    check_keywords("fix_views", FixOptions, options)
    framings, filling, request = list_framings(options), select_filling(options), CameraRequest.from_options(options)
    with _prefix_errors(picture):
        results = list(fix_photo_views(to_photo(picture), request, framings, filling))
    return [_finish_result(result, picture) for result in results]


@document_keywords(CalibrationOptions)
def calibrate(picture: ImageInput, **options: Unpack[CalibrationOptions]) -> Camera:
    """Return the estimated camera of a photo, given as for `fix`, or of a clip. It describes the upright image."""
    check_keywords("calibrate", CalibrationOptions, options)
    estimate = _estimate_camera(picture, CameraRequest.from_options(options))
    for note in estimate.notes:
        warnings.warn(note, stacklevel=2)
    return estimate.camera


@document_keywords(CalibrationOptions)
def calibrate_shared(
    pictures: Iterable[ImageInput], *, camera: CameraOrPath = None, **options: Unpack[CalibrationOptions]
) -> list[Camera]:
    """Fit one lens to photos from one camera, with a horizon for each. An outlier keeps its own estimate.

    Args:
        pictures: The photos or clips, each given as for `calibrate`.
        camera: A known lens. Only the bars and image circle that it lacks are then detected, once for all inputs.

    Returns:
        One camera per input, in order.
    """
    check_keywords("calibrate_shared", CalibrationOptions, options)
    if is_source(pictures):
        with _prefix_errors(pictures):
            raise UnbendError("calibrate_shared takes a list of images as `pictures`, not one path or file")
    request = CameraRequest.from_options({"camera": camera, **options})
    if request.known:
        completed = [_complete_camera(image, request.known) for image in pictures]
        for note in dict.fromkeys(note for resolved in completed for note in resolved.notes):
            warnings.warn(note, stacklevel=2)
        cameras = [resolved.camera for resolved in completed]
        return [select_median_area(cameras)] * len(cameras) if cameras else []
    estimates = [_estimate_camera(image, request) for image in pictures]
    pooled = pool_estimates(estimates)
    if outliers := [index for index, estimate in enumerate(pooled) if estimate is None]:
        warnings.warn(f"images {outliers} are from another camera, and were calibrated alone", stacklevel=2)
    return [(shared or individual).camera for shared, individual in zip(pooled, estimates, strict=True)]


@document_keywords(FillOptions)
def fill(picture: ImageInput, *, mask: ImageInput | None = None, **options: Unpack[FillOptions]) -> Result:
    """Fill the pixels of an image where `mask` is white or true or, without `mask`, its transparent pixels.

    `picture` and `mask` are given as for `fix`, and the `Result` is as for `fix`, without a camera or view.
    """
    check_keywords("fill", FillOptions, options)
    framing, filling = Framing.from_options(options), Filling.from_options(options)
    with _prefix_errors(picture):
        photo = to_photo(picture)
    fill_mask = None
    if isinstance(mask, np.ndarray) and mask.dtype.kind != "f" and mask.dtype.name not in ("uint8", "uint16"):
        mask = (mask != 0).view(np.uint8)
    if mask is not None:
        with _prefix_errors(mask):
            fill_mask = binarize_mask(to_photo(mask), photo.width, photo.height)
    with _prefix_errors(picture):
        result = pipeline.fill_photo(photo, fill_mask, filling, framing.extend_pct)
    return _finish_result(result, picture)


def _estimate_camera(image: ImageInput, request: CameraRequest) -> Estimate:
    with _open_media(image) as media:
        return calibrate_media(media, request)


def _complete_camera(image: ImageInput, known: Camera | CameraFile) -> pipeline.ResolvedCamera:
    with _open_media(image) as media:
        return complete_camera(media, known)


@contextmanager
def _open_media(image: ImageInput) -> Iterator[Photo | Clip]:
    with _prefix_errors(image):
        if is_source(image):
            with open_source(image) as media:
                yield media
        else:
            yield to_photo(image, copy=False)


def _prefix_errors(image: object) -> AbstractContextManager[None]:
    """Return a context that prefixes each error with the name of `image`, if it is a file or stream."""
    return prefix_errors(_get_name(image)) if is_source(image) else nullcontext()


def _get_name(image: object) -> str:
    return str(get_source_path(image) or f"<{type(image).__name__}>")


def _finish_result(result: Result, image: ImageInput) -> Result:
    """Warn at the caller's line, and convert the output to the type of the input `image`."""
    for note in (*result.camera_notes, *(f"{_get_name(image)}: {omission}" for omission in result.photo.omissions)):
        warnings.warn(note, stacklevel=3)
    return replace(result, converted=convert_to_input_type(image, result.photo))
