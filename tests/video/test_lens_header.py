"""The lens data in a GoPro's header."""

import struct

import numpy as np
import pytest

from unbend.calibration.lens_hint import LensHint
from unbend.camera import Stretch
from unbend.camera.stretch import MODE_TERMS
from unbend.media.clips.boxes import Box
from unbend.media.clips.gpmf import read_header
from unbend.video.lens_header import parse_lens_hint

# A HERO11's, as GoPro publishes it in the gpmf-parser project.
HYPERVIEW = {
    "VFOV": "H",
    "POLY": (0, 1.8229533, 0.1068096, -0.6631866, 0.3563110, 0, 0),
    "ZMPL": (0.6549,),
    "ARUW": (1.1429,),
    "ARWA": (1.7778,),
    "MXCF": ["x1", "x3", "x5", "x7", "x9", "x11", "x13", "x1y2"],
    "MAPX": MODE_TERMS["hyperview"][:8],
    "MYCF": ["y1", "y3", "y1x2", "yx4"],
    "MAPY": (1.0238225, -0.1025671, -0.2639930, 0.2979266),
}


def encode_entry(key, value):
    """Encode a string, a list of strings, a tuple of floats, or the bytes of nested entries."""
    if isinstance(value, list):
        item_type, item_size, data = b"c", 8, b"".join(name.encode().ljust(8, b"\0") for name in value)
    elif isinstance(value, tuple):
        item_type, item_size, data = b"f", 4 * len(value), struct.pack(f">{len(value)}f", *value)
    else:
        item_type, item_size, data = (b"c", 1, value.encode()) if isinstance(value, str) else (b"\0", 1, value)
    return (
        struct.pack(">4scBH", key.encode(), item_type, item_size, len(data) // item_size) + data + bytes(-len(data) % 4)
    )


def encode_header(entries, device_id="FOVL"):
    return encode_entry("DEVC", b"".join(encode_entry(*item) for item in ({"DVID": device_id} | entries).items()))


def parse_header(data, size=(1920, 1080)):
    root = Box(b"", children=[Box(b"moov", children=[Box(b"udta", children=[Box(b"GPMF", data)])])])
    return parse_lens_hint(*read_header(root), size)


@pytest.mark.parametrize("size", [(1920, 1080), (1080, 1920)])
def test_polynomials_give_stretch_and_angles(size):
    hint = parse_header(encode_header(HYPERVIEW), size)
    assert hint.stretch == Stretch("hyperview")
    # Gyroflow's calibration of that camera has 0.481 sensor widths, and the 8:7 sensor is 1.12 half diagonals wide.
    assert hint.radii[0] / hint.angles[0] == pytest.approx(0.481 * 1.12, rel=0.01)
    assert 2 * np.degrees(hint.angles[-1]) == pytest.approx(141, abs=1)


@pytest.mark.parametrize(
    ("entries", "mode", "dfov_deg"),
    [
        ({"VFOV": "W", "ZFOV": (137.4,), "PRJT": "GPRO"}, None, 137.4),
        ({"VFOV": "S", "ZFOV": (148,)}, "superview", 148),
        ({"VFOV": "S", "MINF": "HERO6 Black"}, "superview-hero6", None),
        ({"VFOV": "S", "ZFOV": (np.nan,)}, "superview", None),
        (HYPERVIEW | {"ZFOV": (110,)}, "hyperview", 110),
        (HYPERVIEW | {"POLY": (0, 2, 0, -9)}, "hyperview", None),
        (HYPERVIEW | {"ZMPL": "text"}, "hyperview", None),
        (HYPERVIEW | {"POLY": (0, np.inf)}, "hyperview", None),
    ],
)
def test_lens_mode_and_field_of_view_apply_without_valid_polynomial(entries, mode, dfov_deg):
    hint = parse_header(encode_header(entries))
    assert hint.stretch == (mode and Stretch(mode))
    assert hint.angles[-1:] == pytest.approx((np.radians(dfov_deg) / 2,) if dfov_deg else ())


@pytest.mark.parametrize(
    "changes",
    [
        {"PRJT": "EACO"},
        {"VRES": (4000, 3000)},
        {"ARWA": (1.3333,)},
        {"ARUW": (0,)},
        {"MAPX": (np.nan,) * 8},
        {"MAPX": (0,) * 8},
        {"MXCF": ["x1", "x2"]},
    ],
)
def test_inapplicable_or_malformed_header_is_ignored(changes):
    assert parse_header(encode_header(HYPERVIEW | changes)) == LensHint()


def test_other_device_and_cropped_frame_are_ignored():
    assert parse_header(encode_header(HYPERVIEW, "FOVS")) == LensHint()
    assert parse_header(encode_header({"VFOV": "S", "ZFOV": (148,)}), (1080, 1080)) == LensHint()


def test_truncated_or_corrupt_header_gives_finite_hint():
    data, rng = encode_header(HYPERVIEW), np.random.default_rng(0)
    for index in range(len(data)):
        for damaged in (data[:index], data[:index] + rng.bytes(1) + data[index + 1 :]):
            hint = parse_header(damaged)
            assert np.isfinite([*hint.radii, *hint.angles]).all() and len(hint.radii) == len(hint.angles)
