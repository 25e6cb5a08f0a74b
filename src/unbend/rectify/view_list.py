"""Several aimed views of one source: lists of angles, and the names that tell the views' files apart."""

from collections import Counter
from pathlib import Path

import numpy as np

from unbend.errors import UnbendError
from unbend.options import OptionValues
from unbend.rectify.options import MAX_ANGLE_DEG, Framing

# Each view of a clip holds an encoder and its frames.
MAX_VIEW_COUNT = 64


def list_framings(values: OptionValues) -> tuple[Framing, ...]:
    """Return a framing for each view in `values`, whose angles may be sequences.

    The n-th view takes the n-th value of each sequence, and an angle with one value applies to all views.
    """
    angles = {name: _to_list(values.get(f"{name}_deg")) for name in MAX_ANGLE_DEG}
    counts = {name: len(items) for name, items in angles.items() if len(items) != 1}
    view_count = max(counts.values(), default=1)
    if len(set(counts.values())) > 1 or not 0 < view_count <= MAX_VIEW_COUNT:
        raise UnbendError(
            f"each angle needs one value, or one for each of 1 to {MAX_VIEW_COUNT} views, "
            f"but {' and '.join(f'{name} has {count}' for name, count in counts.items())}"
        )
    framings = tuple(
        Framing.from_options({**values, **{f"{name}_deg": items[index % len(items)] for name, items in angles.items()}})
        for index in range(view_count)
    )
    label_counts = Counter(map(build_view_label, framings))
    for framing in framings:
        if label_counts[build_view_label(framing)] > 1:
            raise UnbendError(f"the view at {framing.describe_aim()} is given twice")
    return framings


def build_view_label(framing: Framing) -> str:
    """Return the part of a file name for the angles of `framing`, such as "yaw90_pitch-30"."""
    return "_".join(f"{name}{angle_deg + 0:g}" for name, angle_deg in framing.aim.items())


def build_view_path(path: Path, framing: Framing) -> Path:
    """Return `path` with the label of `framing` before its suffix."""
    return path.with_stem(f"{path.stem}.{build_view_label(framing)}")


def _to_list(value: object) -> list:
    if isinstance(value, np.ndarray):
        return np.atleast_1d(value).tolist()
    return list(value) if isinstance(value, list | tuple | range) else [value]
