"""HTTP client helpers for tests of the page's API."""

import io
from pathlib import Path
from urllib.parse import unquote

import numpy as np
from PIL import Image

from unbend.camera.gravity import world_axes


def upload_photo(client, path, name=None):
    return client.post("/api/photos", params={"name": name or Path(path).name}, content=Path(path).read_bytes())


def upload_and_get_url(client, path, name=None):
    """Upload the photo at `path` and return its URL path."""
    return f"/api/photos/{upload_photo(client, path, name).raise_for_status().json()['id']}"


def decode_image(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def decode_pixels(response):
    return decode_image(response.raise_for_status().content)


def get_attachment_name(response):
    return unquote(response.raise_for_status().headers["content-disposition"].partition("UTF-8''")[2])


def project_straight_lines(camera):
    """Return two horizontal and two vertical world lines projected by `camera`, each (5, 2) pixels."""
    offsets = np.linspace(-1, 1, 5)
    horizontal_lines = [np.column_stack([1.1 * offsets, np.full(5, y), np.ones(5)]) for y in (-0.7, 0.45)]
    vertical_lines = [np.column_stack([np.full(5, x), 0.55 * offsets - 0.15, np.ones(5)]) for x in (-1.1, 1.1)]
    return [camera.project(points @ world_axes(camera.up))[0] for points in (*horizontal_lines, *vertical_lines)]
