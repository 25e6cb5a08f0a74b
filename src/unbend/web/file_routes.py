"""The routes that open and close files. A file is sent as a request body: no route accepts a path or a URL."""

import asyncio
from http import HTTPStatus
from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import FileResponse

from unbend import camera_files
from unbend.media.clips import CLIP_SUFFIXES, has_clip_signature
from unbend.media.formats import JPEG, PHOTO_SUFFIXES, RAW_SUFFIXES, find_format
from unbend.web import schemas
from unbend.web.camera_routes import build_camera_report
from unbend.web.clip_uploads import ClipUpload, open_clip
from unbend.web.commands import format_command
from unbend.web.downloads import BINARY_TYPE, build_attachment, build_attachment_headers
from unbend.web.photo_uploads import open_photo
from unbend.web.state import BINARY_BODY_SPEC, BinaryResponse, EntryDependency, StateDependency, create_router
from unbend.web.store import PhotoEntry
from unbend.web.work_queue import CancellationCheck

router = create_router()


@router.get("/about", name="about")
async def get_about(state: StateDependency) -> schemas.About:
    """Return the limits, the camera export formats and the input suffixes."""
    suffixes = sorted({*PHOTO_SUFFIXES, *RAW_SUFFIXES, *CLIP_SUFFIXES})
    return schemas.About(limits=state.limits, camera_formats=list(camera_files.TARGETS), suffixes=suffixes)


@router.get("/command")
async def get_command(name: schemas.FileName) -> schemas.Command:
    """Return the default command for a file that is too large to upload."""
    return schemas.Command(command=format_command(name))


@router.post("/photos", status_code=HTTPStatus.CREATED, openapi_extra=BINARY_BODY_SPEC)
async def add_photo(request: Request, state: StateDependency, name: schemas.FileName = "photo") -> schemas.OpenPhoto:
    """Upload a photo or a clip, and calibrate it."""

    def run_task(data: bytes, check_cancelled: CancellationCheck) -> schemas.OpenPhoto:
        upload = (open_clip if _is_clip(data, Path(name)) else open_photo)(data, Path(name), state.limits)
        check_cancelled()
        return _describe_entry(state.store.add(upload))

    return await state.full_size_queue.run_with_body(request, run_task)


@router.get("/photos/{photo_id}")
async def get_photo(request: Request, state: StateDependency, entry: EntryDependency) -> schemas.OpenPhoto:
    """Return what the upload returned, and cancel a delayed removal."""
    entry.cancel_removal()
    return await state.preview_queue.run(request, lambda _: _describe_entry(entry))


@router.get("/photos/{photo_id}/source", response_class=BinaryResponse)
async def download_source(entry: EntryDependency) -> Response:
    """Return the file as it was uploaded."""
    source, name = entry.upload.source, str(entry.upload.name)
    if isinstance(source, Path):
        return FileResponse(source, headers=build_attachment_headers(name), media_type=BINARY_TYPE)
    return build_attachment(source, name)


@router.delete("/photos/{photo_id}", status_code=HTTPStatus.NO_CONTENT)
async def close_photo(photo_id: str, state: StateDependency, delay: bool = False) -> None:
    """Remove a photo or a clip. With `delay`, do so after the idle time, which lets a reloaded page reclaim it."""
    if not delay:
        return state.store.remove(photo_id)
    entry, loop = state.store.get(photo_id), asyncio.get_running_loop()
    entry.cancel_removal()
    entry.pending_removal = loop.call_later(state.limits.idle_seconds, state.store.remove, photo_id)
    return None


def _is_clip(data: bytes, name: Path) -> bool:
    """Decide by signature, or else by suffix. A JPEG with a clip's suffix is the first frame of a Motion JPEG."""
    image_format = find_format(data)
    return has_clip_signature(data) or (name.suffix.lower() in CLIP_SUFFIXES and image_format in (None, JPEG))


def _describe_entry(entry: PhotoEntry) -> schemas.OpenPhoto:
    upload = entry.upload
    return schemas.OpenPhoto(
        id=entry.id,
        name=str(upload.name),
        width=upload.width,
        height=upload.height,
        size_bytes=upload.size_bytes,
        duration_s=upload.duration_s if isinstance(upload, ClipUpload) else None,
        report=build_camera_report(upload.default_selection),
    )
