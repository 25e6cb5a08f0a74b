"""Detect a camera file's format from its content, and list its cameras."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from unbend.camera import camera_from_json
from unbend.camera.native import SPHERE_MODEL
from unbend.camera_files import colmap, gyroflow, kalibr, nerfstudio, opencv, ros, syntax
from unbend.camera_files.fields import Field
from unbend.camera_files.lensfun import reading as lensfun
from unbend.camera_files.records import (
    ANY_NAME,
    UNNAMED,
    CameraReaders,
    Hints,
    ImportedCamera,
)
from unbend.errors import UnbendError

# Enough for a transforms.json of 50,000 frames.
MAX_FILE_BYTES = 64_000_000
_CR_TO_LF = bytes.maketrans(b"\r", b"\n")


def list_cameras(data: bytes, suffix: str) -> CameraReaders:
    """Return a reader for each camera in the file content `data`. `suffix` is that of its name, in lower case."""
    if data.startswith(b"\x1f\x8b\x08") and suffix != ".bin":
        data = syntax.decompress_gzip(data, MAX_FILE_BYTES + 1)
    if not data:
        raise UnbendError("the file is empty")
    if len(data) > MAX_FILE_BYTES:
        raise UnbendError(f"too large for a camera file: the limit is {MAX_FILE_BYTES // 10**6} MB")
    if data.startswith(b"PK\3\4"):
        return _merge_document_cameras([syntax.parse_npz(data)])
    if suffix == ".bin":
        return colmap.list_binary_cameras(data)
    if data.startswith((b"\x80", b"P5", b"\xff\xd8", b"\x89PNG", b"v/1\1")):
        raise UnbendError("not a camera file; images, maps and pickles cannot be read as one")
    # The ASCII characters identify the syntax. Its parser then decodes the bytes.
    ascii_text = data.translate(_CR_TO_LF, delete=b"\0").decode("ascii", "ignore")
    first_character = ascii_text.lstrip()[:1]
    if first_character == "<":
        root = syntax.parse_xml(data)
        return (
            lensfun.list_cameras([root])
            if root.tag == "lensdatabase"
            else _merge_document_cameras([syntax.from_storage_xml(root)])
        )
    if ros.INI_SECTION.search(ascii_text):
        return _merge_document_cameras(ros.parse_ini(syntax.decode_text(data)))
    if first_character in ("{", "[", "/"):
        return _merge_document_cameras(syntax.parse_json(data), is_json=True)
    if colmap.CAMERA_LINE.search(ascii_text):
        return colmap.list_text_cameras(syntax.decode_text(data))
    from unbend.camera_files.yaml_parsing import parse_yaml

    return _merge_document_cameras(parse_yaml(data))


def _merge_document_cameras(documents: list[Any], *, is_json: bool = False) -> CameraReaders:
    """Return the cameras of all `documents`. Repetitions of one ROS message count as one document."""
    distinct = {repr(values | {"header": None}): values for values in documents if isinstance(values, dict)}
    merged: CameraReaders = {}
    for number, values in enumerate(distinct.values(), 1):
        document = Field(values)
        readers = _list_document_cameras(document, is_json=is_json)
        for name, reader in readers.items():
            if len(distinct) > 1:
                reader = partial(_read_without_name, reader) if name == ANY_NAME else reader
                file_key = "output" if "output_camera" in values else "file"
                document_name = str(document[file_key].value or document["camera_name"].value or number)
                name = document_name if len(readers) == 1 else f"{document_name}/{name}"
            merged[f"{name} ({number})" if name in merged else name] = reader
    return merged


def _list_document_cameras(document: Field, *, is_json: bool) -> CameraReaders:
    if is_json and "output_camera" in document.value:  # A line of `fix --json`.
        return {str(document["output"].value or UNNAMED): partial(_read_output_camera, document.value["output_camera"])}
    is_native = document.children.keys() & {"format_version", "fx", "fy"} or document["model"].value == SPHERE_MODEL
    if is_json and is_native and not opencv.list_cameras(document):
        return {str(document["file"].value or UNNAMED): partial(_read_native, document.value)}
    for module in (gyroflow, nerfstudio, kalibr, opencv):
        if readers := module.list_cameras(document):
            break
    # Scripts often nest OpenCV's keys under a name for each camera.
    return readers or {
        f"{parent}/{name}" if len(nested) > 1 else parent: reader
        for parent, child in document.children.items()
        for nested in [opencv.list_cameras(child)]
        for name, reader in nested.items()
    }


def _read_without_name(reader: Callable[[Hints], ImportedCamera], hints: Hints) -> ImportedCamera:
    """Call `reader` without `hints.name`, which has already selected one of several documents."""
    return reader(replace(hints, name=None))


def _read_native(values: dict[str, Any], hints: Hints) -> ImportedCamera:
    return ImportedCamera(camera_from_json(values))


def _read_output_camera(values: dict[str, Any] | None, hints: Hints) -> ImportedCamera:
    if values is None:
        raise UnbendError("'output_camera' is null, as the output is not a pinhole view; use --projection rectilinear")
    return _read_native(values, hints)


def list_database_cameras() -> CameraReaders:
    """Return a reader for each lens of the installed lensfun database."""
    return lensfun.list_cameras(syntax.parse_xml(file.read_bytes()) for file in lensfun.list_database_files())
