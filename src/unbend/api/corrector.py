"""The Python API for live frames: `Corrector`."""

from contextlib import nullcontext
from threading import Lock
from typing import TYPE_CHECKING, Unpack

import cv2
import numpy as np

from unbend.api.keywords import check_keywords, document_keywords
from unbend.camera import Camera
from unbend.camera.dual_fisheye import is_rig
from unbend.errors import UnbendError
from unbend.filling import select_filling
from unbend.media.clips.display import Display
from unbend.media.planes import Layout, Sampling
from unbend.options import (
    RenderOptions,
)
from unbend.pipeline.sphere import infer_sphere_camera
from unbend.rectify import Framing
from unbend.rectify.output_camera import compute_output_camera
from unbend.rectify.rig import resolve_rig_framing
from unbend.video.frame_mapping import FrameMapping, choose_video_view, has_border
from unbend.video.renderer import Renderer, create_renderer

if TYPE_CHECKING:
    from unbend.video.stitch_renderer import StitchRenderer


class Corrector:
    """A callable that corrects frames of a known camera. The options are those of `unbend.fix`, and `auto` crops.

    It is thread-safe. With a filled border it keeps state from previous frames, so use one instance per stream.
    """

    @document_keywords(RenderOptions)
    def __init__(self, camera: Camera, **options: Unpack[RenderOptions]) -> None:
        """Choose the view for `camera`, whose size every frame must have."""
        check_keywords("Corrector", RenderOptions, options)
        if not isinstance(camera, Camera):
            raise UnbendError(
                "a Corrector needs a Camera, such as unbend.read_camera or unbend.calibrate returns; "
                f"camera has type {type(camera).__name__}"
            )
        framing, filling = Framing.from_options(options), select_filling(options)
        fill = filling is not None and framing.allows_fill
        if framing.is_virtual:
            camera = infer_sphere_camera(camera.width, camera.height, camera.reason) or camera
        if is_rig(camera):
            from unbend.stitching.seam_search import add_seam

            camera, framing = add_seam(camera), resolve_rig_framing(framing)
        self.camera = camera
        self.view = choose_video_view(camera, camera.area, framing)
        self.output_camera = compute_output_camera(camera, self.view)
        self._has_border, self._filling = has_border(self.view, framing), filling if fill else None
        # The temporal fill has state that each frame updates.
        self._lock = Lock() if self._has_border and fill else nullcontext()
        self._renderers: dict[tuple[int, int], Renderer | StitchRenderer] = {}

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Correct an (H, W) or (H, W, 1 to 4) uint8 or uint16 frame, in any channel order.

        Return a new array with the same dtype and channels, and the size of `view`.
        """
        self._validate_frame(pixels)
        planes = list(cv2.split(pixels))
        pixel_format = len(planes), 8 * pixels.itemsize
        with self._lock:
            if pixel_format not in self._renderers:
                self._renderers[pixel_format] = self._create_renderer(*pixel_format)
            output_planes = self._renderers[pixel_format].render(planes)
        return cv2.merge(output_planes).reshape(self.view.height, self.view.width, *pixels.shape[2:])

    def _create_renderer(self, channel_count: int, bit_depth: int) -> Renderer | StitchRenderer:
        source, output = (
            Layout(geometry.width, geometry.height, bit_depth, (Sampling(),) * channel_count)
            for geometry in (self.camera, self.view)
        )
        mapping = FrameMapping(self.view, Display(source.size))
        return create_renderer(mapping, source, output, self._filling, has_border=self._has_border)

    def _validate_frame(self, pixels: np.ndarray) -> None:
        is_array = isinstance(pixels, np.ndarray) and pixels.dtype in (np.uint8, np.uint16)
        if not (is_array and pixels.ndim > 1 and pixels.shape[2:] in ((), (1,), (2,), (3,), (4,))):
            raise UnbendError("a frame must be an array of uint8 or uint16, (height, width) or with 1 to 4 channels")
        if (size := pixels.shape[1::-1]) != (self.camera.width, self.camera.height):
            raise UnbendError(
                f"the frame is {size[0]}x{size[1]}, but the camera is for {self.camera.width}x{self.camera.height}; "
                "camera.resize gives one for another size"
            )
