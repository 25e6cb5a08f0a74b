"""Re-encode audio whose codec the output container does not support."""

from typing import cast

import av
from av.container import OutputContainer

_SAMPLE_RATE_HZ = 48_000  # Supported by both encoders.
_BIT_RATE_PER_CHANNEL = 96_000  # In bits/s. Both codecs are perceptually transparent at this rate.
_MAX_CHANNELS = 8


def can_reencode(stream: av.AudioStream) -> bool:
    return bool(stream.codec_context) and 0 < stream.codec_context.channels <= _MAX_CHANNELS


def add_audio_encoder(target: OutputContainer, source: av.AudioStream) -> av.AudioStream:
    """Add an AAC stream, or Opus in WebM. The encoders need a channel layout; old formats store only a count."""
    encoder = "libopus" if target.format.name == "webm" else "aac"
    stream = target.add_stream(
        encoder,
        _SAMPLE_RATE_HZ,
        layout=f"{source.codec_context.channels}c",
        bit_rate=_BIT_RATE_PER_CHANNEL * source.codec_context.channels,
    )
    return cast(av.AudioStream, stream)
