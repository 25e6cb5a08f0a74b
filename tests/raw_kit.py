"""Builds small raw files: a Bayer mosaic in a SubIFD, behind a preview in IFD0."""

import struct
from pathlib import Path

import numpy as np

from unbend.media.metadata import ifd

WHITE_LEVEL = 16383
NEUTRAL = (0.5, 1, 0.625)  # The sensor's response to white.
XYZ_TO_SRGB = (3.2406, -1.5372, -0.4986, -0.9689, 1.8758, 0.0415, 0.0557, -0.204, 1.057)
PREVIEW_SIZE = 12, 8


def build_integers(*values, field_type=ifd.LONG):
    return ifd.Field(field_type, np.array(values, np.uint32))


def build_shorts(*values):
    return build_integers(*values, field_type=ifd.SHORT)


def build_rationals(*values, field_type=ifd.RATIONAL):
    return ifd.Field(
        field_type, np.array([(round(value * 10**4), 10**4) for value in values]).ravel().astype(np.uint32)
    )


def build_text(text):
    return ifd.Field(2, np.frombuffer(text + b"\0", np.uint8))


def build_warp_opcode(opcode, coefficients, centre=(0.5, 0.5)):
    """Return the field OpcodeList3 with one warp, which has one row of `coefficients` per plane."""
    parameters = struct.pack(">I", len(coefficients)) + np.array([*np.ravel(coefficients), *centre], ">f8").tobytes()
    return {51022: ifd.Field.from_bytes(struct.pack(">5I", 1, opcode, 0x01030000, 0, len(parameters)) + parameters)}


def build_image_tags(width, height, offset, byte_count):
    tags = {256: width, 257: height, 273: offset, 278: height, 279: byte_count}
    return {tag: build_integers(value) for tag, value in tags.items()} | {259: build_shorts(1)}


def save_raw(path, light, tags=None, sensor_tags=None, is_dng=True):
    """Save the (H, W, 3) linear sRGB `light`, where green saturates at 1. `tags` and `sensor_tags` override fields."""
    height, width = light.shape[:2]
    rows, columns = np.mgrid[:height, :width]
    mosaic = (light * NEUTRAL)[rows, columns, rows % 2 + columns % 2].clip(0, 1)
    mosaic = np.rint(mosaic * WHITE_LEVEL).astype("<u2").tobytes()
    preview = bytes(3 * PREVIEW_SIZE[0] * PREVIEW_SIZE[1])
    sensor_offset, preview_offset, mosaic_offset = 4096, 7168, 8192
    sensor = build_image_tags(width, height, mosaic_offset, len(mosaic)) | {
        254: build_integers(0),
        258: build_shorts(16),
        262: build_shorts(32803),
        277: build_shorts(1),
        33421: build_shorts(2, 2),
        33422: build_integers(0, 1, 1, 2, field_type=1),
        50717: build_integers(WHITE_LEVEL),
    }
    first = build_image_tags(*PREVIEW_SIZE, preview_offset, len(preview)) | {
        258: build_shorts(8, 8, 8),
        262: build_shorts(2),
        271: build_text(b"Acme"),
        272: build_text(b"Model 1"),
        277: build_shorts(3),
        330: build_integers(sensor_offset),
    }
    if is_dng:
        first |= {
            254: build_integers(1),
            50706: build_integers(1, 4, 0, 0, field_type=1),
            50721: build_rationals(*np.repeat(NEUTRAL, 3) * XYZ_TO_SRGB, field_type=10),
            50728: build_rationals(*NEUTRAL),
            50778: build_shorts(21),
        }
    data = ifd.append_directory(b"II*\0", first | (tags or {})).ljust(sensor_offset, b"\0")
    data += ifd.pack_directory(sensor | (sensor_tags or {}), "<", sensor_offset)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data.ljust(mosaic_offset, b"\0") + mosaic)
    return Path(path)
