"""The routes that show and download an upload's source and result."""

from http import HTTPStatus
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from unbend.batch.names import build_mask_path
from unbend.errors import UnbendError
from unbend.media.formats import PNG, select_output_format
from unbend.media.writing import build_mask_photo, describe_losses, encode_photo
from unbend.pipeline.result import Result
from unbend.web import schemas
from unbend.web.clip_uploads import ClipUpload
from unbend.web.commands import format_fix_command
from unbend.web.display import convert_for_display, encode_jpeg
from unbend.web.downloads import BINARY_TYPE, build_attachment, build_attachment_headers
from unbend.web.limits import RequestRejectedError
from unbend.web.previews import render_preview
from unbend.web.selections import CameraSelection
from unbend.web.state import (
    AppState,
    BinaryResponse,
    EntryDependency,
    StateDependency,
    bind_camera_selector,
    create_router,
)
from unbend.web.store import PhotoEntry
from unbend.web.uploads import PREVIEW_SOURCE_SIDE_PX
from unbend.web.work_queue import CancellationCheck

Settings = Annotated[schemas.Settings, Query()]
router = create_router()


class _JpegResponse(Response):
    media_type = "image/jpeg"


@router.get("/photos/{photo_id}/preview", name="preview")
async def get_preview(
    request: Request,
    state: StateDependency,
    entry: EntryDependency,
    settings: Annotated[schemas.PreviewSettings, Query()],
) -> schemas.Preview:
    """Return a low-resolution warp without the fill, its overlays and the equivalent command."""
    select_camera = bind_camera_selector(entry, settings)
    state.check_output_size(entry, settings)
    return await state.preview_queue.run(
        request, lambda check_cancelled: render_preview(entry.upload, select_camera(), settings, check_cancelled)
    )


@router.get("/photos/{photo_id}/before", response_class=_JpegResponse)
async def show_source(
    request: Request,
    state: StateDependency,
    entry: EntryDependency,
    side: schemas.Side = PREVIEW_SOURCE_SIDE_PX,
    time: schemas.Time = 0,
) -> Response:
    """Return the source, with its EXIF orientation applied, as a JPEG for display."""
    is_small = side <= PREVIEW_SOURCE_SIDE_PX

    def run_task(_: CancellationCheck) -> bytes:
        image = entry.upload.get_image(time)
        return encode_jpeg(convert_for_display(image.preview if is_small else image.photo, side))

    return _JpegResponse(await (state.preview_queue if is_small else state.full_size_queue).run(request, run_task))


@router.get("/photos/{photo_id}/after", response_class=_JpegResponse)
async def show_result(
    request: Request,
    state: StateDependency,
    entry: EntryDependency,
    settings: Annotated[schemas.DisplaySettings, Query()],
) -> Response:
    """Return the result, including the fill, as a JPEG for display."""
    select_camera = bind_camera_selector(entry, settings)

    def run_task(check_cancelled: CancellationCheck) -> bytes:
        photo = _get_result(state, entry, select_camera(), settings, check_cancelled).photo
        keeps_transparency = entry.upload.keeps_transparency(settings)
        return encode_jpeg(convert_for_display(photo, settings.side, keeps_transparency=keeps_transparency))

    return _JpegResponse(await state.full_size_queue.run(request, run_task))


@router.get("/photos/{photo_id}/result", response_class=BinaryResponse)
async def download_result(
    request: Request, state: StateDependency, entry: EntryDependency, settings: Settings
) -> Response:
    """Return the file that `unbend fix` writes. Closing the connection cancels a clip's conversion."""
    select_camera, upload = bind_camera_selector(entry, settings), entry.upload
    state.check_output_size(entry, settings)
    if isinstance(upload, ClipUpload):
        return await state.conversion_queue.run(
            request, lambda check_cancelled: _convert_clip(state, upload, select_camera(), settings, check_cancelled)
        )

    def run_task(check_cancelled: CancellationCheck) -> Response:
        photo = _get_result(state, entry, select_camera(), settings, check_cancelled).photo
        name = upload.build_output_name(settings, is_copy=bool(photo.copied_format))
        file_format = select_output_format(name, photo.copied_format)
        data = encode_photo(photo, file_format)
        return build_attachment(data, str(name), "; ".join(describe_losses(photo, data, file_format)))

    return await state.full_size_queue.run(request, run_task)


@router.get("/photos/{photo_id}/progress")
async def get_progress(entry: EntryDependency) -> schemas.ConversionProgress:
    """Return the progress of the conversion that a clip's `result` request is running."""
    progress = entry.upload.conversion_progress if isinstance(entry.upload, ClipUpload) else None
    step, fraction = progress or (None, 0.0)
    return schemas.ConversionProgress(step=step, fraction=fraction)


@router.get("/photos/{photo_id}/mask", response_class=BinaryResponse)
async def download_mask(
    request: Request, state: StateDependency, entry: EntryDependency, settings: Settings
) -> Response:
    """Return a PNG that is white where the result's pixels are not from the source."""
    if isinstance(entry.upload, ClipUpload):
        raise UnbendError(f"a mask is for photos, and {entry.upload.name} is a clip")
    select_camera = bind_camera_selector(entry, settings)

    def run_task(check_cancelled: CancellationCheck) -> Response:
        result = _get_result(state, entry, select_camera(), settings, check_cancelled)
        name = entry.upload.build_output_name(settings, is_copy=bool(result.photo.copied_format))
        return build_attachment(encode_photo(build_mask_photo(result.mask), PNG), build_mask_path(name).name)

    return await state.full_size_queue.run(request, run_task)


def _get_result(
    state: AppState,
    entry: PhotoEntry,
    selection: CameraSelection,
    settings: schemas.Settings,
    check_cancelled: CancellationCheck,
) -> Result:
    state.check_output_size(entry, settings)
    settings = entry.upload.resolve_settings(selection, settings)
    key = selection, settings.to_options(), settings.time
    result = state.store.get_or_render_result(
        entry.id, key, lambda: entry.upload.render_image(selection, settings, check_cancelled)
    )
    check_cancelled()
    return result


def _convert_clip(
    state: AppState,
    upload: ClipUpload,
    selection: CameraSelection,
    settings: schemas.Settings,
    check_cancelled: CancellationCheck,
) -> Response:
    settings, limit_s = upload.resolve_settings(selection, settings), state.limits.clip_seconds
    if upload.duration_s > limit_s:
        raise RequestRejectedError(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            f"{upload.name} is longer than the page's limit of {limit_s:g} s",
            command=format_fix_command(upload, selection, settings),
        )
    file, result = upload.convert(selection, settings, check_cancelled)
    name = upload.build_output_name(settings).with_suffix(result.path.suffix)
    headers = build_attachment_headers(str(name), result.describe())
    # The lambda keeps `file` alive until the response is sent or dropped.
    cleanup = BackgroundTask(lambda: file.delete())
    return FileResponse(result.path, headers=headers, media_type=BINARY_TYPE, background=cleanup)
