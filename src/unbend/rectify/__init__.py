"""Rectification in three steps: choose a view, build its map, apply the map."""

from unbend.rectify.content import SceneContent
from unbend.rectify.framing import choose_view
from unbend.rectify.options import FRAMES, PROJECTIONS, Framing
from unbend.rectify.view import View
from unbend.remap import WarpMap, apply_map, build_map, warp

__all__ = [
    "FRAMES",
    "PROJECTIONS",
    "Framing",
    "SceneContent",
    "View",
    "WarpMap",
    "apply_map",
    "build_map",
    "choose_view",
    "warp",
]
