"""Deferred imports, for libraries that most jobs do not use."""

from importlib import import_module
from typing import Any


class LazyModule:
    """A proxy that imports the module `name` on the first attribute access."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)
