"""Convert between PyAV frames, pixel formats and NumPy planes."""

import re

import av
import numpy as np
from av.video.reformatter import ColorRange

from unbend.media.planes import Layout, Planes, Sampling, build_yuv_layout
from unbend.media.samples import stretch_contrast

# ITU-T H.273 matrix coefficients.
MATRIX_BT709, MATRIX_UNSPECIFIED, MATRIX_BT601, MATRIX_YCGCO, MATRIX_BT2020 = 1, 2, 6, 8, 9
_SWSCALE_MATRICES = frozenset({0, 1, 2, 4, 5, 6, 7, 9})
_CHROMA_STEPS = {"420": (2, 2), "422": (2, 1), "444": (1, 1)}
_PLANAR = re.compile(r"(?:yuvj?(420|422|444)p|(gbr)p|(gray))(?:(9|10|12|14|16)le)?")
_BIT_DEPTHS = (8, 9, 10, 12, 14, 16)


def get_planar_format_name(chroma: str, bits: int) -> str:
    """Return FFmpeg's name of a planar pixel format. `chroma` is "420", "422", "444", "gbr" or "gray"."""
    prefix = {"gbr": "gbrp", "gray": "gray"}.get(chroma, f"yuv{chroma}p")
    return prefix if bits == 8 else f"{prefix}{bits}le"


def parse_planar_format(name: str) -> tuple[str, int]:
    """Return (chroma, bit depth) of the planar pixel format `name`."""
    *chroma, bits = _PLANAR.findall(name)[0]
    return "".join(chroma), int(bits or 8)


def find_planar_format(pixel_format: av.VideoFormat) -> str:
    """Return the smallest format that the warp supports and that stores `pixel_format` losslessly, except alpha."""
    if _PLANAR.fullmatch(pixel_format.name):
        return pixel_format.name
    components = [component for component in pixel_format.components if not component.is_alpha]
    source_bits = max(component.bits for component in components)
    if pixel_format.is_rgb or pixel_format.has_palette:
        chroma = "gbr"
    elif len(components) == 1:
        chroma = "gray"
    elif pixel_format.chroma_width(4) == 4:
        chroma = "444"
    else:
        chroma = "422" if pixel_format.chroma_height(4) == 4 else "420"
    return get_planar_format_name(chroma, next((bits for bits in _BIT_DEPTHS if bits >= source_bits), 16))


def convert_frame(frame: av.VideoFrame, name: str, size: tuple[int, int] | None = None) -> av.VideoFrame:
    """Convert to pixel format `name` and to `size` without changing the matrix. Returns `frame` if it conforms."""
    width, height = size or (frame.width, frame.height)
    matrix = frame.colorspace
    if matrix in _SWSCALE_MATRICES:
        return frame.reformat(width, height, name, interpolation="BICUBIC")
    frame.colorspace = MATRIX_BT2020  # swscale rejects other matrices even where it does not apply them.
    converted = frame.reformat(width, height, name, interpolation="BICUBIC")
    frame.colorspace = converted.colorspace = matrix
    return converted


def guess_matrix(size: tuple[int, int]) -> int:
    """Return the H.273 matrix that players assume for untagged YUV video of `size` (width, height)."""
    return MATRIX_BT709 if min(size) >= 720 else MATRIX_BT601


def convert_to_rgb(frame: av.VideoFrame) -> np.ndarray:
    """Return (height, width, 3) uint8 RGB for analysis. BT.2020 approximates constant-luminance and ICtCp matrices."""
    if frame.format.name.startswith("gray") and frame.format.components[0].bits > 8:  # As from a thermal camera.
        return stretch_contrast(frame.to_ndarray(format="gray16le")[..., None]).repeat(3, axis=2)
    matrix = frame.colorspace
    if matrix == MATRIX_YCGCO:
        black, scale = (0, 1) if frame.color_range == ColorRange.JPEG else (16, 255 / 219)
        samples = np.dstack(get_planes(convert_frame(frame, "yuv444p"))) - np.array([black, 128, 128], np.float32)
        return (samples @ [[1, 1, 1], [-1, 1, -1], [1, 0, -1]] * scale).round().clip(0, 255).astype(np.uint8)
    if matrix == MATRIX_UNSPECIFIED:
        frame.colorspace = guess_matrix((frame.width, frame.height))
    elif matrix not in _SWSCALE_MATRICES:
        frame.colorspace = MATRIX_BT2020
    image = frame.to_ndarray(format="rgb24")
    frame.colorspace = matrix
    return image


def build_layout(pixel_format: str, size: tuple[int, int], color_range: int, *, is_centred: bool = False) -> Layout:
    chroma, bits = parse_planar_format(pixel_format)
    is_full_range = color_range == ColorRange.JPEG
    if chroma == "gbr":
        return Layout(*size, bits, (Sampling(),) * 3)
    if chroma == "gray":
        return Layout(*size, bits, (Sampling(),))
    return build_yuv_layout(size, bits, _CHROMA_STEPS[chroma], is_full_range=is_full_range, is_centred=is_centred)


def get_planes(frame: av.VideoFrame) -> Planes:
    """Return (height, width) uint8 or uint16 views of the planar `frame`, in the order Y, U, V or R, G, B."""
    dtype = np.dtype(np.uint8 if frame.format.components[0].bits == 8 else np.uint16)
    planes: Planes = [
        np.ndarray((plane.height, plane.width), dtype, memoryview(plane), strides=(plane.line_size, dtype.itemsize))
        for plane in frame.planes
    ]
    return [planes[2], *planes[:2]] if frame.format.is_rgb else planes


def build_frame(planes: Planes, pixel_format: str) -> av.VideoFrame:
    height, width = planes[0].shape
    frame = av.VideoFrame(width, height, pixel_format)
    for target, plane in zip(get_planes(frame), planes, strict=True):
        target[:] = plane
    return frame


def crop_frame(frame: av.VideoFrame, margins: tuple[int, ...]) -> av.VideoFrame:
    """Remove (top, bottom, left, right) pixels in place."""
    if any(margins):
        frame.crop_top, frame.crop_bottom, frame.crop_left, frame.crop_right = margins
        frame.apply_cropping(unaligned=True)
    return frame
