"""The output codecs, and the mapping from `quality` to each encoder's options."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import get_args

from unbend.errors import UnbendError
from unbend.options import CodecName

CODEC_NAMES: tuple[str, ...] = get_args(CodecName)
DEFAULT_QUALITY = 80  # H.264 CRF 18, at which a re-encoded clip is hard to distinguish from its source.


@dataclass(frozen=True)
class Codec:
    """An output codec. `quality_range` is (encoder option, value at quality 0, value at quality 100)."""

    encoder: str
    suffixes: tuple[str, ...]
    quality_range: tuple[str, int, int] | None
    options: dict[str, str] = field(default_factory=dict)
    stream_suffixes: tuple[str, ...] = ()  # Further containers, which only an output stream may have.


_COMMON_SUFFIXES = (".mp4", ".mov", ".mkv", ".m4v")
# Each preset is the slowest that keeps the encoder within a few times the cost of decoding and warping.
# Without cpu-independent, x264's output differs between runs on a CPU with AVX-512.
CODECS = {
    "h264": Codec(
        "libx264",
        _COMMON_SUFFIXES,
        ("crf", 42, 12),
        {"preset": "veryfast", "x264-params": "cpu-independent=1"},
        (".ts", ".nut"),
    ),
    "hevc": Codec(
        "libx265",
        _COMMON_SUFFIXES[:3],
        ("crf", 44, 14),
        {"preset": "veryfast", "x265-params": "log-level=none"},
        (".ts", ".nut"),
    ),
    "av1": Codec("libsvtav1", (".mp4", ".mkv", ".webm"), ("crf", 63, 13), {"preset": "9"}),
    "vp9": Codec("libvpx-vp9", (".mp4", ".mkv", ".webm"), ("crf", 63, 13), {"cpu-used": "4", "row-mt": "1"}),
    "prores": Codec("prores_ks", (".mov", ".mkv"), ("profile", 0, 3)),
    "dnxhr": Codec("dnxhd", (".mov", ".mkv"), None),  # Selected only by `auto`, for a DNxHD or DNxHR source.
    "ffv1": Codec("ffv1", (".mkv",), None, {"level": "3"}, (".nut",)),
    "rawvideo": Codec("rawvideo", (), None, {}, (".y4m", ".nut")),  # Selected only by `auto`.
}
CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
STREAM_CONTAINERS = CONTAINERS | {".ts": "mpegts", ".nut": "nut", ".y4m": "yuv4mpegpipe"}


@dataclass(frozen=True)
class Encoding:
    """The user's encoder options. `quality` ranges from 0 to 100."""

    codec: CodecName = "auto"
    quality: int | None = None

    def __post_init__(self) -> None:
        if self.codec not in CODEC_NAMES:
            raise UnbendError(f"codec must be one of {', '.join(CODEC_NAMES)}, not {self.codec!r}")
        if self.quality is None:
            return
        if not (isinstance(self.quality, Integral) and 0 <= int(self.quality) <= 100):
            raise UnbendError(f"quality must be an integer from 0 to 100, not {self.quality!r}")
        if self.codec == "ffv1":
            raise UnbendError(f"quality must be unset for the lossless codec ffv1, not {self.quality!r}")

    def build_options(self, codec: Codec) -> dict[str, str]:
        """Return the FFmpeg encoder options of `codec` at this `quality`."""
        if codec.quality_range is None:
            return dict(codec.options)
        option, worst, best = codec.quality_range
        fraction = (DEFAULT_QUALITY if self.quality is None else self.quality) / 100
        return {**codec.options, option: str(round(worst + fraction * (best - worst)))}
