"""File download responses."""

from io import BytesIO
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, ZipFile

from starlette.responses import Response

from unbend.camera_files import TARGETS, export_camera
from unbend.web.commands import export_command_camera
from unbend.web.descriptions import describe_export
from unbend.web.error_messages import replace_flags
from unbend.web.schemas import ExportSettings
from unbend.web.selections import CameraSelection
from unbend.web.uploads import Upload

BINARY_TYPE = "application/octet-stream"


def build_attachment(data: bytes, name: str, note: str = "") -> Response:
    """Return `data` as a download of the file `name`, with `note` for the user."""
    return Response(data, media_type=BINARY_TYPE, headers=build_attachment_headers(name, note))


def build_attachment_headers(name: str, note: str = "") -> dict[str, str]:
    """Return a download's headers. `name` and `note` are percent-encoded, which prevents header injection."""
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    if note:
        headers["Unbend-Note"] = quote(replace_flags(note), safe=" ,;")
    return headers


def build_camera_attachment(upload: Upload, selection: CameraSelection, settings: ExportSettings) -> Response:
    """Return the selected camera as a download in `settings.format`, zipped if the format has several files."""
    camera, is_map = selection.camera, TARGETS[settings.format].is_map
    if settings.format == "unbend" and selection.origin != "estimate":
        export = export_command_camera(selection)
    else:
        framing = selection.resolved.adjust_framing(settings.to_framing()) if is_map else None
        export = export_camera(camera, settings.format, name=upload.name.stem, framing=framing, area=camera.area)
    notes = describe_export(export, camera)
    if len(export.files) == 1:
        name, data = export.files[0]
        return build_attachment(data, name, "; ".join(notes))
    zip_buffer = BytesIO()
    with ZipFile(zip_buffer, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in export.files:
            archive.writestr(name, data)
        archive.writestr("README.txt", "".join(f"{note}\n" for note in notes))
    return build_attachment(zip_buffer.getvalue(), f"{settings.format}.zip", "; ".join(notes))
