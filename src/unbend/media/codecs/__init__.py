"""One codec module per file format.

Each has `read_header(file) -> Header` and `decode(data) -> Photo`, which does not apply the EXIF orientation. A
writable format also has `encode(photo) -> bytes`, which receives only sample types and channels that it supports.
"""

from unbend.errors import UnbendError


def reject_animation(frame_count: int) -> None:
    if frame_count > 1:
        raise UnbendError(f"an animation of {frame_count} frames, not a still image")
