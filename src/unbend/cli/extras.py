"""The check for optional dependencies."""

from importlib.util import find_spec

from unbend.errors import UnbendError, describe_install


def require_extra(extra: str, *modules: str) -> None:
    """Raise UnbendError with the install command for `extra` if any of `modules` is missing."""
    for module in modules:
        if find_spec(module) is None:
            raise UnbendError(f"this command needs {module}, from the {extra} extra: {describe_install(extra)}")
