import json

import pytest
from video.helpers import CAMERA

from unbend.camera import camera_to_json


@pytest.fixture
def fix_command(command, work_directory):
    """A function that runs `unbend fix` with the test clips' camera."""
    (work_directory / "camera.json").write_text(json.dumps(camera_to_json(CAMERA)))
    return lambda *arguments: command("fix", "--camera", "camera.json", *arguments)
