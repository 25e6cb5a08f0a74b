"""The interface between the definition of a warp and the samplers that apply it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from unbend.options import Interpolation
from unbend.remap.region import SourceRegion


class PixelMapping(ABC):
    """A continuous function from output to source pixels. Points are (x, y); the top-left pixel's centre is (0, 0)."""

    @property
    @abstractmethod
    def size(self) -> tuple[int, int]:
        """The output's width and height."""

    @property
    @abstractmethod
    def source_size(self) -> tuple[int, int]:
        """The source's width and height."""

    @property
    def source_region(self) -> SourceRegion:
        """The source pixels that may be sampled; by default, all."""
        return SourceRegion(-0.5, -0.5, self.source_size[0] - 0.5, self.source_size[1] - 0.5)

    @property
    def interpolation(self) -> Interpolation:
        """How the samplers read the source. "nearest" copies single pixels, without antialiasing."""
        return "cubic"

    @property
    def source_wrapping(self) -> tuple[bool, bool] | None:
        """For an equirectangular source, whether it continues across its sides and across its poles. Otherwise None.

        The mapping of such a source is discontinuous, so only `warp` and `SphereSampler` can apply it.
        """
        return None

    @property
    def is_identity(self) -> bool:
        """Whether the output equals the source, so that a sampler may copy it."""
        return False

    @abstractmethod
    def map_to_source(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (..., 2) source points for (..., 2) output points, and each point's (...) domain margin.

        The margin is negative where the function is undefined, and roughly in pixels. Both results must be finite and
        continuous, also slightly outside the output, because samplers interpolate them.
        """

    def trace(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (..., 2) source points for (..., 2) output points, and (...) signed distances, negative if invalid."""
        source_points, margin_px = self.map_to_source(points)
        distance_px = self.source_region.compute_signed_distance(source_points[..., 0], source_points[..., 1])
        return source_points, np.minimum(distance_px, margin_px)


@dataclass(frozen=True, eq=False)
class ResizedMapping(PixelMapping):
    """`mapping`, between resized copies of its source and its output."""

    mapping: PixelMapping
    resized_source_size: tuple[int, int]
    resized_size: tuple[int, int]

    @property
    def size(self) -> tuple[int, int]:
        return self.resized_size

    @property
    def source_size(self) -> tuple[int, int]:
        return self.resized_source_size

    @property
    def interpolation(self) -> Interpolation:
        return self.mapping.interpolation

    @cached_property
    def source_region(self) -> SourceRegion:
        return self.mapping.source_region.transform(self._rescale_source_points)

    def map_to_source(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        source_points, margin_px = self.mapping.map_to_source(rescale_points(points, self.size, self.mapping.size))
        return self._rescale_source_points(source_points), margin_px * self.source_size[0] / self.mapping.source_size[0]

    def _rescale_source_points(self, points: np.ndarray) -> np.ndarray:
        return rescale_points(points, self.mapping.source_size, self.source_size)


def rescale_points(points: np.ndarray, size: ArrayLike, new_size: ArrayLike) -> np.ndarray:
    """Return where `points` of an image of `size` lie once it is resized to `new_size`."""
    return (points + 0.5) * np.divide(new_size, size) - 0.5
