"""A training run's settings, read from a small TOML file."""

import math
import tomllib
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from unbend.errors import UnbendError

BUILT_IN_DIRECTORY = Path(__file__).parent / "configs"
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes", dict: "a table"}


@dataclass(frozen=True)
class Config:
    """The learning rate schedule spans `steps` if that is set, and `minutes` otherwise."""

    task: str
    seed: int = 0
    minutes: float = 60.0
    steps: int = 0
    batch_size: int = 16
    learning_rate: float = 5e-4
    optimiser: Literal["adamw", "muon"] = "adamw"
    weight_decay: float = 0.02
    precision: Literal["no", "bf16", "fp16"] = "bf16"
    validation_size: int = 256
    validate_every_minutes: float = 10.0
    save_every_minutes: float = 2.0
    model: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_positive(self, "minutes", "batch_size", "learning_rate", "validation_size")
        if self.seed >= 2**31:
            raise UnbendError(f"'seed' must be below 2^31, not {self.seed}")


def read_config(name_or_path: str) -> Config:
    """Return the validated config with the built-in name, or at the TOML path, `name_or_path`."""
    built_in = {path.stem: path for path in BUILT_IN_DIRECTORY.glob("*.toml")}
    path = built_in.get(name_or_path, Path(name_or_path))
    try:
        return from_table(Config, tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise UnbendError(f"{path}: {error.strerror}; built-in configs: {', '.join(sorted(built_in))}") from error
    except ValueError as error:
        raise UnbendError(f"{path}: not a TOML file ({error})") from error
    except UnbendError as error:
        raise UnbendError(f"{path}: {error}") from error


def from_table[Settings](settings_type: type[Settings], table: dict[str, Any]) -> Settings:
    """Build `settings_type` from a TOML `table` whose keys and values match its fields. No setting may be negative."""
    hints = get_type_hints(settings_type)
    for name, value in table.items():
        if name not in hints:
            raise UnbendError(f"'{name}' is not a setting here; there are {', '.join(hints)}")
        if not _is_instance_of_hint(value, hints[name]):
            raise UnbendError(f"'{name}' must be {_describe_type(hints[name])}, not {value!r}")
    for setting in fields(settings_type):  # type: ignore[arg-type]
        if setting.name not in table and setting.default is setting.default_factory is MISSING:
            raise UnbendError(f"'{setting.name}' is missing")
    return settings_type(**table)


def require_positive(settings: object, *names: str) -> None:
    for name in names:
        if not getattr(settings, name) > 0:
            raise UnbendError(f"'{name}' must be above 0, not {getattr(settings, name)}")


def _is_instance_of_hint(value: Any, hint: Any) -> bool:
    origin = get_origin(hint) or hint
    if origin is Literal:
        return value in get_args(hint)
    if origin is tuple:
        return (
            isinstance(value, list)
            and len(value) > 0
            and all(_is_instance_of_hint(item, get_args(hint)[0]) for item in value)
        )
    if origin in (int, float):
        return type(value) in (int, origin) and 0 <= value < math.inf
    return isinstance(value, origin)


def _describe_type(hint: Any) -> str:
    origin = get_origin(hint) or hint
    if origin is Literal:
        return f"one of {', '.join(map(repr, get_args(hint)))}"
    if origin is tuple:
        return f"a list, each item {_describe_type(get_args(hint)[0])}"
    return _TYPE_NAMES[origin] + (" (0 or more)" if origin in (int, float) else "")
