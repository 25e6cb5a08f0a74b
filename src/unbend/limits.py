"""Size limits for input and output images."""

from unbend.errors import UnbendError

MAX_PIXELS = 250_000_000  # Admits a phone's 200 megapixel mode.
MAX_SIDE_PX = 32_000  # OpenCV's remap is limited to 32,767.
MAX_STREAM_BYTES = 2 * 10**9  # For an input of bytes or a stream: `MAX_PIXELS` of 16-bit RGBA.


def check_size(width: int, height: int, label: str = "the image") -> None:
    """Raise `UnbendError`, naming `label`, if `width` x `height` pixels is empty or exceeds the limits."""
    if min(width, height) < 1:
        raise UnbendError(f"{label} has no pixels ({width}x{height})")
    if max(width, height) > MAX_SIDE_PX or width * height > MAX_PIXELS:
        raise UnbendError(
            f"{label} is too large at {width}x{height}: "
            f"the limits are {MAX_PIXELS // 10**6} megapixels and {MAX_SIDE_PX:,} px on a side"
        )
