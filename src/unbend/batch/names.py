"""Output file names, shared by the command line, the web page and the Python API."""

import re
from pathlib import Path

UNBENT, FILLED, OVERLAY = "unbent", "filled", "overlay"
_OUTPUT_NAME_PATTERN = re.compile(rf"\.({UNBENT}|{FILLED}|{OVERLAY}|\w+\.mask)(\.(yaw|pitch|roll)[-\d][-+.\w]*)?\.\w+$")


def build_tagged_path(source: Path, tag: str, suffix: str) -> Path:
    """Return the path NAME.TAG.EXT beside `source`. `suffix` includes the dot."""
    return source.with_name(f"{source.stem}.{tag}{suffix}")


def build_mask_path(output: Path) -> Path:
    """Return the mask path of `output`. It keeps the suffix, because cameras save NAME.jpg beside NAME.heic."""
    return output.with_name(f"{output.name}.mask.png")


def is_own_output(name: str) -> bool:
    """Return whether the file name `name` has one of unbend's output tags."""
    return bool(_OUTPUT_NAME_PATTERN.search(name))
