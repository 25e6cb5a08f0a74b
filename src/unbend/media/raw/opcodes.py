"""The lens distortion that a DNG declares in its WarpRectilinear or WarpFisheye opcode. LibRaw applies neither."""

import struct
from collections.abc import Iterator

import numpy as np
from numpy.polynomial.polynomial import polyval

from unbend.camera.distortion_hint import DistortionHint
from unbend.media.metadata import ifd

_OPCODE_LIST_3 = 51022  # The opcodes that apply after demosaicing. Lists are always big-endian.
_WARP_RECTILINEAR, _WARP_FISHEYE = 1, 2
_COEFFICIENT_COUNTS = {_WARP_RECTILINEAR: 6, _WARP_FISHEYE: 4}  # Per colour plane. The first four are radial.
_OPCODE_HEADER = struct.Struct(">I8xI")  # The identifier and the parameters' size, around a version and flags.
_CORRECTED_RADII = np.tan(np.linspace(0, 1.5, 256))
# Some cameras leave the lens's bend alone, and use the opcode only for chromatic aberration.
_MIN_DISTORTION = 0.002


def read_distortion_hint(data: bytes, width: int, height: int) -> DistortionHint | None:
    """Return the green plane's radial distortion in the DNG `data`, or None if it declares none that is usable.

    `width` and `height` are those of the active area in pixels, before the default crop and the orientation.
    """
    for opcode, parameters in _iterate_opcodes(data):
        plane_count, coefficient_count = int.from_bytes(parameters[:4]), _COEFFICIENT_COUNTS.get(opcode)
        if not (coefficient_count and plane_count and len(parameters) == 20 + 8 * plane_count * coefficient_count):
            continue
        values = np.frombuffer(parameters, ">f8", offset=4)
        radial, centre = values[:-2].reshape(plane_count, -1)[min(1, plane_count - 1), :4], values[-2:]
        if not ((np.abs(values) < 1e3).all() and radial[0] > 0 and (np.abs(centre - 0.5) < 0.5).all()):
            continue
        argument = np.arctan(_CORRECTED_RADII) if opcode == _WARP_FISHEYE else _CORRECTED_RADII
        radii = argument * polyval(argument**2, radial)
        is_valid = np.logical_and.accumulate((np.diff(radii, prepend=-1) > 0) & (radii < 1.1))
        # Both radii are in units of the distance from the centre to the farthest corner.
        radii, rectilinear_radii = radii[is_valid], radial[0] * _CORRECTED_RADII[is_valid]
        if np.abs(radii - rectilinear_radii).max() > _MIN_DISTORTION:
            unit_px = np.hypot(*np.maximum(centre, 1 - centre) * (width, height))
            x, y = centre * (width, height) - 0.5
            return DistortionHint((float(x), float(y)), radii * unit_px, rectilinear_radii * unit_px)
    return None


def _iterate_opcodes(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the identifier and the parameters of each opcode."""
    for tags in ifd.list_image_directories(data):
        block, offset = ifd.get_bytes(tags, _OPCODE_LIST_3) or b"", 4
        while offset + _OPCODE_HEADER.size <= len(block):
            opcode, byte_count = _OPCODE_HEADER.unpack_from(block, offset)
            offset += _OPCODE_HEADER.size + byte_count
            yield opcode, block[offset - byte_count : offset]
