"""Convert static HDR metadata (mastering display and content light level) to x265 parameters."""

import struct
from collections.abc import Mapping

_MASTERING_DISPLAY, _LIGHT_LEVEL = "MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"


def build_x265_parameters(side_data: Mapping[str, bytes]) -> list[str]:
    """Return x265 parameters for the HDR structures in `side_data`.

    The mastering display is ten rationals: x and y of red, green, blue and white, then minimum and maximum luminance.
    """
    parameters = []
    if _MASTERING_DISPLAY in side_data:
        *terms, has_primaries, has_luminance = struct.unpack_from("22i", side_data[_MASTERING_DISPLAY])
        if has_primaries and has_luminance:
            scales = [50_000] * 8 + [10_000] * 2
            values = [
                round(scale * numerator / denominator)
                for scale, numerator, denominator in zip(scales, terms[::2], terms[1::2], strict=True)
            ]
            parameters.append("master-display=G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*values))
    if _LIGHT_LEVEL in side_data:
        parameters.append("max-cll={},{}".format(*struct.unpack_from("2I", side_data[_LIGHT_LEVEL])))
    return parameters
