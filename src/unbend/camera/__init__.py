"""Lens models, rays and orientation."""

from unbend.camera.camera import Camera, Uncertainty
from unbend.camera.lenses import Brown, KannalaBrandt, Lens, RadialLens
from unbend.camera.native import camera_from_json, camera_to_json
from unbend.camera.stretch import Stretch, StretchedFrame, StretchedLens
from unbend.camera.valid_region import Bars, ImageCircle, ValidRegion

__all__ = [
    "Bars",
    "Brown",
    "Camera",
    "ImageCircle",
    "KannalaBrandt",
    "Lens",
    "RadialLens",
    "Stretch",
    "StretchedFrame",
    "StretchedLens",
    "Uncertainty",
    "ValidRegion",
    "camera_from_json",
    "camera_to_json",
]
