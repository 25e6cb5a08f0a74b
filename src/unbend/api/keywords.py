"""The declared options as the keywords of Python functions."""

import inspect
from collections.abc import Callable

from unbend.options import OptionValues, list_options


def document_keywords[F: Callable](group: type) -> Callable[[F], F]:
    """Return a decorator that shows the options of `group` in place of `**options`, to `help` and `inspect`."""

    def decorate(function: F) -> F:
        signature, options = inspect.signature(function), list_options(group)
        parameters = [item for item in signature.parameters.values() if item.kind != item.VAR_KEYWORD]
        parameters += [
            inspect.Parameter(
                option.keyword, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=option.annotation
            )
            for option in options
        ]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        lines = [f"    {option.keyword}: {option.help}" for option in options]
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Keyword Args:", *lines])
        return function

    return decorate


def check_keywords(function_name: str, group: type, values: OptionValues) -> None:
    """Raise TypeError for a key of `values` that is not an option of `group`."""
    for keyword in sorted(values.keys() - {option.keyword for option in list_options(group)}):
        raise TypeError(f"{function_name}() got an unexpected keyword argument {keyword!r}")
