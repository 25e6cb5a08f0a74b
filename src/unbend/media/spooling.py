"""Tell a photo from a clip in a stream, by its first bytes."""

from unbend.errors import UnbendError
from unbend.media.clips.jpeg_stream import is_jpeg_stream
from unbend.media.clips.streams import InputStream
from unbend.media.formats import JPEG, SIGNATURE_BYTES, find_format

_FIRST_JPEG_PROBE_BYTES = 1 << 16


def spool_photo(stream: InputStream) -> bool:
    """Return whether `stream` holds a photo. If so, it is spooled whole, to a file with its format's suffix."""
    if not (prefix := stream.read_range(0, SIGNATURE_BYTES)):
        raise UnbendError("the input is empty")
    if (file_format := find_format(prefix)) is None:
        return False
    stream.rename_spool(file_format.suffixes[0])
    offset, has_more = _FIRST_JPEG_PROBE_BYTES, file_format is JPEG
    while has_more:  # Motion JPEG may never end.
        has_more = bool(stream.read_range(offset, 1))
        if is_jpeg_stream(stream.path):
            return False
        offset *= 2
    stream.spool_remainder()
    return True
