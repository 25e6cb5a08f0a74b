"""The query parameters that derive from `unbend.options`."""

from collections.abc import Container
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model

from unbend.errors import UnbendError
from unbend.options import (
    CalibrationOptions,
    CameraHintOptions,
    CodecOptions,
    Option,
    RenderOptions,
    StabilizationOptions,
    list_options,
    select_values,
)
from unbend.pipeline import CameraRequest

_MAX_TEXT_LENGTH = 4096  # The most circles or lines that `Framing` accepts.
_DECODING_KEYWORDS = ("frame_rate", "salvage")  # A file is decoded on upload, before it has settings.


class OptionQuery(BaseModel):
    """A model with a field for each of `declared_options`. Tuples are strings, as on the command line."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    declared_options: ClassVar[tuple[Option, ...]] = ()

    def to_options(self) -> dict[str, Any]:
        """Return the values by Python keyword."""
        return {option.keyword: _parse_value(option, getattr(self, option.name)) for option in self.declared_options}

    def to_camera_request(self) -> CameraRequest:
        return CameraRequest(**select_values(CalibrationOptions, self.to_options()))

    def to_arguments(self, omitted: Container[str] = ()) -> list[str]:
        """Return command-line arguments for the non-default values, except for the options named in `omitted`."""
        arguments = []
        for option in self.declared_options:
            if (value := getattr(self, option.name)) != option.default and option.name not in omitted:
                text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
                if isinstance(value, bool):
                    arguments.append(option.flag)
                else:  # argparse parses a separate value that starts with a hyphen as a flag.
                    arguments += [f"{option.flag}={text}"] if text.startswith("-") else [option.flag, text]
        return arguments


def build_query_model(name: str, *groups: type) -> type[OptionQuery]:
    """Return a model called `name` with a field for each option of `groups` that is exposed over HTTP."""
    options = tuple(
        option
        for group in groups
        for option in list_options(group)
        if option.is_in_http and option.keyword not in _DECODING_KEYWORDS
    )
    fields: dict[str, Any] = {option.name: _build_field(option) for option in options}
    model = create_model(name, __base__=OptionQuery, **fields)
    model.declared_options = options
    return model


def _is_text(option: Option) -> bool:
    return not option.choices and option.value_type not in (bool, int, float)


def _parse_value(option: Option, value: Any) -> Any:
    return option.parse(value) if option.parse and _is_text(option) and value is not None else value


def _build_field(option: Option) -> tuple[Any, Any]:
    def validate_text(text: str | None) -> str | None:
        try:
            _parse_value(option, text)
        except UnbendError as error:
            raise ValueError(str(error)) from None
        return text

    annotation: Any = option.annotation
    if _is_text(option):
        annotation = Annotated[str | None, Field(max_length=_MAX_TEXT_LENGTH), AfterValidator(validate_text)]
    elif option.choices and isinstance(option.default, int):
        annotation = int  # Pydantic does not convert a query's text for a Literal of integers.
    return annotation, Field(default=option.default, description=option.help)


if TYPE_CHECKING:
    FixQuery = OptionQuery
    HintQuery = OptionQuery
    CalibrationQuery = OptionQuery
else:
    FixQuery = build_query_model("FixQuery", RenderOptions, CalibrationOptions, CodecOptions, StabilizationOptions)
    HintQuery = build_query_model("HintQuery", CameraHintOptions)
    CalibrationQuery = build_query_model("CalibrationQuery", CalibrationOptions)
