"""Planar video frames, and the sampling grid of each plane."""

from dataclasses import dataclass

import numpy as np

Planes = list[np.ndarray]


@dataclass(frozen=True)
class Sampling:
    """The sampling grid of one plane.

    `site` is the (x, y) position of sample (0, 0) and `step` the (x, y) sample spacing, both in frame pixels. `black`
    is the plane's sample value for black.
    """

    step: tuple[int, int] = (1, 1)
    site: tuple[float, float] = (0.0, 0.0)
    black: int = 0


@dataclass(frozen=True)
class Layout:
    """The size in pixels, bit depth and planes of a frame.

    The first plane has full resolution, and approximates luminance well enough for tracking.
    """

    width: int
    height: int
    bits: int
    samplings: tuple[Sampling, ...]

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def dtype(self) -> type[np.unsignedinteger]:
        return np.uint8 if self.bits == 8 else np.uint16

    def get_plane_shape(self, sampling: Sampling) -> tuple[int, int]:
        """Return the (rows, columns) of the plane with `sampling`."""
        return -(-self.height // sampling.step[1]), -(-self.width // sampling.step[0])

    def create_black_planes(self) -> Planes:
        """Return the planes of a black frame."""
        return [np.full(self.get_plane_shape(sampling), sampling.black, self.dtype) for sampling in self.samplings]


def build_yuv_layout(
    size: tuple[int, int], bits: int, chroma_step: tuple[int, int], *, is_full_range: bool, is_centred: bool = False
) -> Layout:
    """Return the layout of a YUV frame of `size` (width, height), with chroma subsampled by `chroma_step` (x, y).

    Chroma is sited midway between rows, and on the left column or, if `is_centred` (as in JPEG), between columns.
    """
    site = (chroma_step[0] - 1) / 2 * is_centred, (chroma_step[1] - 1) / 2
    chroma = Sampling(chroma_step, site, black=1 << bits - 1)
    return Layout(*size, bits, (Sampling(black=0 if is_full_range else 16 << bits - 8), chroma, chroma))
