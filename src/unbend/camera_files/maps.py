"""Formats that store each output pixel's source position: STMap and ffmpeg's remap."""

import shlex
from pathlib import PurePath

import numpy as np

from unbend.camera_files.records import Export, ExportRequest
from unbend.errors import UnbendError
from unbend.limits import check_size
from unbend.rectify import View, build_map, choose_view

# remap takes integer coordinates, so the error is up to half a pixel on each axis.
_ROUNDING_ERROR_PX = 0.73
# Outside every image, which makes remap use its fill colour.
_INVALID_INDEX = 65535


def write_stmap(request: ExportRequest) -> Export:
    import av

    if PurePath(request.file_name).suffix.lower() != ".exr":
        raise UnbendError(f"{request.file_name}: an STMap is an EXR, so its name must end in .exr")
    view, source = _compute_source_pixels(request)
    is_valid = ~np.isnan(source[..., 0])
    pixels = np.empty((view.height, view.width, 4), np.float32)
    pixels[..., 0] = (source[..., 0] + 0.5) / request.camera.width
    pixels[..., 1] = 1 - (source[..., 1] + 0.5) / request.camera.height
    pixels[~is_valid] = -1
    pixels[..., 2:] = is_valid[..., None]  # Blender's Map UV node takes its mask from blue, the others from alpha.
    frame = av.VideoFrame.from_ndarray(pixels, format="gbrapf32le")
    encoder = av.CodecContext.create("exr", "w")
    encoder.width, encoder.height, encoder.pix_fmt = view.width, view.height, frame.format.name
    encoder.options = {"format": "float", "compression": "zip16"}
    content = b"".join(bytes(packet) for packet in [*encoder.encode(frame), *encoder.encode(None)])
    return Export(((request.file_name, content),), "32-bit STMap", notes=(view.describe(),))


def write_ffmpeg(request: ExportRequest) -> Export:
    view, source = _compute_source_pixels(request)
    width, height = request.camera.width, request.camera.height
    max_index = np.array([width - 1, height - 1], np.float32)
    indices = np.nan_to_num(np.rint(source).clip(0, max_index), nan=_INVALID_INDEX).astype(">u2")
    header = f"P5\n{view.width} {view.height}\n65535\n".encode()
    maps = [
        (name, header + indices[..., axis].tobytes()) for axis, name in enumerate(list_map_names(request.file_name))
    ]
    # The maps are in the calibration's pixels, so the input is scaled to that size first.
    graph = f"[0:v]scale={width}:{height}[source];[source][1:v][2:v]remap=fill=black,setsar=1"
    inputs = " ".join(f"-i {shlex.quote(f'./{name}')}" for name, _ in maps)
    command = f"ffmpeg -i INPUT {inputs} -filter_complex {shlex.quote(graph)} OUTPUT"
    notes = (view.describe(), f"in the maps' directory, run: {command}")
    return Export(
        ((request.file_name, f"{graph}\n".encode()), *maps), "remap in whole pixels", _ROUNDING_ERROR_PX, notes
    )


def list_map_names(file_name: str) -> tuple[str, ...]:
    return tuple(f"{PurePath(file_name).stem}.{axis}.pgm" for axis in "xy")


def _compute_source_pixels(request: ExportRequest) -> tuple[View, np.ndarray]:
    """Return the view and its (H, W, 2) source positions in px, NaN where there is no source."""
    check_size(request.camera.width, request.camera.height, "the camera's image")
    view = choose_view(request.camera, request.area, request.framing)
    if view.is_identity:
        return view, np.indices((view.width, view.height), np.float32).T
    return view, build_map(view).source_pixels()
