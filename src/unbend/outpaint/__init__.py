"""Outpainting: fill the missing pixels of an image from its known pixels."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unbend.outpaint.fill import fill_missing

__all__ = ["fill_missing"]


def __getattr__(name: str) -> Any:
    """Import `fill_missing` lazily, so that importing `methods` does not load numba or ONNX Runtime."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from unbend.outpaint.fill import fill_missing

    return fill_missing
