"""The identity of a job, which its receipt hashes. A later run skips a completed job with the same identity.

It consists of public names only (the command's and the options'), so that it is stable across code changes. An option
at its default value is omitted, so that it is also stable when options are added.
"""

import json
from dataclasses import dataclass

from unbend.camera import Camera, camera_to_json
from unbend.options import OptionValues, list_changed_options


@dataclass(frozen=True)
class JobIdentity:
    """`text` is canonical JSON. `legacy_text` describes the same job in receipts of format 1, if they can."""

    text: str = ""
    legacy_text: str | None = None


def encode_job(
    command: str, group: type, values: OptionValues, shared_camera: Camera | None = None, **flags: object
) -> str:
    """Return the `JobIdentity.text` of a job.

    Args:
        command: The command's name.
        group: The options that affect the job's outputs.
        values: The parsed arguments.
        shared_camera: The camera that `--shared` gave this input.
        flags: The command's own flags that affect the outputs. None is their default.
    """
    fields = {option.name: value for option, value in list_changed_options(group, values)}
    fields |= flags | {"command": command, "shared": shared_camera and camera_to_json(shared_camera)}
    return json.dumps({name: value for name, value in fields.items() if value is not None}, sort_keys=True, default=str)
