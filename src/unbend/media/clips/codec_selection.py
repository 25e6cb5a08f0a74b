"""Select an output codec and pixel format of the same class as the source."""

from dataclasses import dataclass

import av

from unbend.errors import UnbendError
from unbend.media.clips.clip import Clip
from unbend.media.clips.encoding import CODECS, Encoding
from unbend.media.clips.frames import get_planar_format_name, parse_planar_format

_EDITING_CODECS = ("prores", "prores_raw", "dnxhd", "cfhd", "aic", "apv", "hq_hqa", "hqx", "speedhq")
_PRORES_PROFILES = ("Proxy", "LT", "Standard", "HQ", "4444", "XQ")  # In the order of the encoder's profile numbers.
_DNXHR_MIN_SIZE = (256, 120)


@dataclass(frozen=True)
class EncoderSettings:
    """An encoder's configuration. `codec_name` is a key of `CODECS`; `options` are its private options."""

    codec_name: str
    pixel_format: str
    options: dict[str, str]


def select_codec(clip: Clip, encoding: Encoding, suffix: str | None = None, *, is_stream: bool = False) -> str:
    """Return the `CODECS` key that `encoding` requests or, for `auto`, the one closest to the codec of `clip`.

    Raises UnbendError if the container for the output `suffix` supports no candidate. `is_stream` allows the
    containers that only an output stream may have.
    """
    candidates = _rank_codecs(clip, encoding) if encoding.codec == "auto" else [encoding.codec]
    if is_stream and encoding == Encoding() and (suffix == ".y4m" or (suffix, clip.codec) == (".nut", "rawvideo")):
        return "rawvideo"
    suffixes = {name: CODECS[name].suffixes + CODECS[name].stream_suffixes * is_stream for name in candidates}
    for name in candidates:
        if suffix is None or suffix.lower() in suffixes[name]:
            return name
    allowed = " or ".join(suffixes[candidates[0]])
    raise UnbendError(f"codec {candidates[0]} requires the output suffix {allowed}, not {suffix!r}")


def select_encoder_settings(
    clip: Clip, encoding: Encoding, suffix: str, size: tuple[int, int], *, is_stream: bool = False
) -> EncoderSettings:
    """Return settings for an output `size` (width, height). Only `auto`, ProRes and FFV1 keep chroma above 4:2:0."""
    name = select_codec(clip, encoding, suffix, is_stream=is_stream)
    if name == "dnxhr" and (size[0] < _DNXHR_MIN_SIZE[0] or size[1] < _DNXHR_MIN_SIZE[1]):
        name = "prores"
    options = encoding.build_options(CODECS[name])
    chroma, bits = parse_planar_format(clip.pixel_format)
    if name == "rawvideo":
        return EncoderSettings(
            name, get_planar_format_name("444" if (chroma, suffix) == ("gbr", ".y4m") else chroma, bits), options
        )
    if name == "ffv1":
        return EncoderSettings(
            name, "bgr0" if clip.pixel_format == "gbrp" else get_planar_format_name(chroma, bits), options
        )
    chroma = {"gbr": "444", "gray": "420"}.get(chroma, chroma)
    if name in ("prores", "dnxhr"):
        chroma = "444" if chroma == "444" else "422"
    elif encoding.codec != "auto" or name == "av1":
        chroma = "420"
    supported = {pixel_format.name for pixel_format in av.Codec(CODECS[name].encoder, "w").video_formats or ()}
    bit_depths = [bit_depth for bit_depth in (8, 10, 12) if get_planar_format_name(chroma, bit_depth) in supported]
    bits = next((bit_depth for bit_depth in bit_depths if bit_depth >= bits), bit_depths[-1])
    if name == "dnxhr":
        options["profile"] = "dnxhr_444" if chroma == "444" else "dnxhr_hq" if bits == 8 else "dnxhr_hqx"
    elif name == "prores" and clip.codec == "prores" and clip.profile in _PRORES_PROFILES and encoding.quality is None:
        options["profile"] = str(_PRORES_PROFILES.index(clip.profile))
    elif name == "prores" and chroma == "444":
        options["profile"] = str(_PRORES_PROFILES.index("4444"))
    return EncoderSettings(name, get_planar_format_name(chroma, bits), options)


def _rank_codecs(clip: Clip, encoding: Encoding) -> list[str]:
    """Return codec names by preference. Phones rarely decode 10-bit H.264, and the bundled VP9 encoder is 8-bit."""
    is_high_bit_depth = clip.layout.bits > 8
    webm_codec = "av1" if is_high_bit_depth or clip.codec == "av1" else "vp9"
    needs_hevc = is_high_bit_depth or "MASTERING_DISPLAY_METADATA" in clip.side_data
    ranked = ["hevc" if needs_hevc else "h264", webm_codec]
    if clip.container == "webm":
        ranked.reverse()
    if clip.is_lossless and encoding.quality is None:
        return ["ffv1", *ranked]
    if clip.codec in _EDITING_CODECS:
        return ["dnxhr" if clip.codec == "dnxhd" and encoding.quality is None else "prores", *ranked]
    return ranked
