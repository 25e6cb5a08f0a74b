"""The `unbend fix` command that reproduces a result, and the camera file that it reads."""

import hashlib
import json
import shlex
from pathlib import Path

from unbend.camera import camera_to_json
from unbend.camera_files import export_camera
from unbend.camera_files.records import UNNAMED, Export
from unbend.web.schemas import Settings
from unbend.web.selections import CameraSelection
from unbend.web.uploads import Upload


def format_fix_command(upload: Upload, selection: CameraSelection, settings: Settings) -> str:
    """Return the shell-quoted command that renders `upload` with the camera `selection` and resolved `settings`."""
    arguments = []
    if camera_file := build_camera_file_name(selection):
        arguments += ["--camera", _format_path_argument(camera_file)]
    # The camera file stores these.
    arguments += settings.to_arguments(omitted=("squeeze", "region", "digital_lens") if camera_file else ())
    if settings.file_type:
        arguments += ["-o", _format_path_argument(upload.build_output_name(settings))]
    return format_command(upload.name, *arguments)


def format_command(name: Path | str, *arguments: str) -> str:
    """Return the shell-quoted `unbend fix` command for the input file `name`, followed by `arguments`."""
    return " ".join(map(_quote_argument, ["unbend", "fix", _format_path_argument(name), *arguments]))


def export_command_camera(selection: CameraSelection) -> Export:
    """Return the camera file that the command reads. It names no photo, so its horizon is not estimated again."""
    return export_camera(selection.camera, "unbend", name=UNNAMED, file_name=build_camera_file_name(selection))


def build_camera_file_name(selection: CameraSelection) -> str | None:
    """Return the name of the camera file that the command reads, or None for an estimated camera.

    The name is a content hash, so that the command cannot read an earlier download. It omits the photo's name,
    because browsers replace many characters in the names of saved files.
    """
    if selection.origin == "estimate":
        return None
    return f"camera-{hashlib.sha256(json.dumps(camera_to_json(selection.camera)).encode()).hexdigest()[:8]}.json"


def _format_path_argument(name: Path | str) -> str:
    return f"./{name}" if str(name).startswith("-") else str(name)


def _quote_argument(argument: str) -> str:
    """Quote `argument` for a shell. Control characters are escaped, since terminals interpret them even in quotes."""
    if argument.isprintable():
        return shlex.quote(argument)
    return f"$'{''.join(map(_escape_character, argument))}'"


def _escape_character(character: str) -> str:
    if character.isprintable() and character not in "\\'!":
        return character
    return "".join(f"\\{byte:03o}" for byte in character.encode())
