"""The routes that report, replace and export an upload's camera."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from fastapi import Query, Request, Response

from unbend import camera_files, pipeline
from unbend.camera import camera_to_json
from unbend.rectify import Framing, choose_view
from unbend.web import descriptions, schemas
from unbend.web.downloads import build_camera_attachment
from unbend.web.overlays import build_overlay
from unbend.web.queries import CalibrationQuery
from unbend.web.selections import CameraOverride, CameraSelection
from unbend.web.state import (
    BINARY_BODY_SPEC,
    BinaryResponse,
    EntryDependency,
    StateDependency,
    bind_camera_selector,
    create_router,
)
from unbend.web.store import PhotoEntry
from unbend.web.work_queue import CancellationCheck

CalibrationSettings = Annotated[CalibrationQuery, Query()]
router = create_router()


@router.get("/photos/{photo_id}/report")
async def get_report(
    request: Request, state: StateDependency, entry: EntryDependency, settings: Annotated[schemas.Settings, Query()]
) -> schemas.CameraReport:
    """Return the report of the camera for these settings."""
    select_camera = bind_camera_selector(entry, settings)
    return await state.preview_queue.run(request, lambda _: build_camera_report(select_camera()))


@router.put("/photos/{photo_id}/marks")
async def set_marks(
    request: Request,
    state: StateDependency,
    entry: EntryDependency,
    marks: schemas.Marks,
    settings: CalibrationSettings,
) -> schemas.CameraReport:
    """Solve the camera again with marked lines. They replace earlier marks, and a loaded camera."""
    override = CameraOverride([np.array(line) for line in marks.lines]) if marks.lines else None
    return await state.preview_queue.run(
        request, lambda _: _apply_override(entry, override, settings.to_camera_request())
    )


@router.put("/photos/{photo_id}/camera", openapi_extra=BINARY_BODY_SPEC)
async def load_camera(
    request: Request, state: StateDependency, entry: EntryDependency, options: Annotated[schemas.CameraOptions, Query()]
) -> schemas.CameraReport:
    """Replace the estimate with a camera file, in any format that `--camera` reads."""

    def run_task(data: bytes, _: CancellationCheck) -> schemas.CameraReport:
        camera_file = camera_files.parse_camera(data, options.name, options.to_hints())
        return _apply_override(
            entry, CameraOverride(camera_file=camera_file), pipeline.CameraRequest(force=options.force)
        )

    return await state.full_size_queue.run_with_body(request, run_task)


@router.get("/photos/{photo_id}/camera", response_class=BinaryResponse)
async def download_camera(
    request: Request,
    state: StateDependency,
    entry: EntryDependency,
    settings: Annotated[schemas.ExportSettings, Query()],
) -> Response:
    """Export the current camera, as a ZIP if it has several files. The framing affects only `stmap` and `ffmpeg`."""
    select_camera = bind_camera_selector(entry, settings)
    state.check_output_size(entry, settings)
    return await state.full_size_queue.run(
        request, lambda _: build_camera_attachment(entry.upload, select_camera(), settings)
    )


def _apply_override(
    entry: PhotoEntry, override: CameraOverride | None, request: pipeline.CameraRequest
) -> schemas.CameraReport:
    # Reject a camera that has no valid view, and keep the previous one. An exempt photo may be forced later.
    selection = forced = entry.upload.select_camera(override, request)
    if selection.resolved.exemption:
        forced = entry.upload.select_camera(override, replace(request, force=True))
    choose_view(forced.camera, framing=forced.resolved.adjust_framing(Framing()))
    report = build_camera_report(selection)
    entry.override = override
    return report


def build_camera_report(selection: CameraSelection) -> schemas.CameraReport:
    """Return the description of the camera `selection` that the page shows."""
    confidence, advice = descriptions.assess_confidence(selection)
    return schemas.CameraReport(
        origin=selection.origin,
        camera=camera_to_json(selection.camera),
        headline=descriptions.format_headline(selection),
        confidence=confidence,
        advice=advice,
        has_single_lens=selection.has_single_lens,
        warning=selection.warning,
        facts=descriptions.format_camera_facts(selection),
        overlay=build_overlay(selection),
    )
