"""The progress callback that every long-running function takes."""

from collections.abc import Callable

# Takes the current step's name and the completed fraction of the input, 0 to 1. It may raise to cancel the work.
Progress = Callable[[str, float], object]


def ignore_progress(step: str, fraction: float) -> None:
    """Do nothing. This is the default `Progress`."""
