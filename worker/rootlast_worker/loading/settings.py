"""Builds a plugin's settings from JSON text, by the type of its first parameter."""

import dataclasses
import inspect
import json
import sys
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

from rootlast_worker.errors import UserError

Key = str | int


class Problem(TypedDict):
    path: list[Key]
    cause: str
    fix: str


class SettingsError(UserError):
    def __init__(self, plugin_name: str, problems: Sequence[Problem]) -> None:
        lines = [
            f"{'.'.join(map(str, problem['path'])) or 'settings'}: {problem['cause']}"
            for problem in problems
        ]
        super().__init__(f"The settings of {plugin_name} are invalid. {'; '.join(lines)}")
        self.problems = problems


class SettingsType:
    """Settings without a declared type: the plugin receives the JSON value."""

    def get_schema(self) -> dict[str, Any] | None:
        return None

    def build(self, text: str) -> object:
        return json.loads(text)


def get_settings_type(plugin_name: str, function: Callable[..., object]) -> SettingsType:
    """Imports pydantic, which is slow, only for a function that declares a type."""
    type_hint = _get_first_type_hint(function)
    pydantic = sys.modules.get("pydantic")
    if not isinstance(type_hint, type) or not (
        dataclasses.is_dataclass(type_hint)
        or (pydantic and issubclass(type_hint, pydantic.BaseModel))
    ):
        return SettingsType()
    from rootlast_worker.loading.typed_settings import TypedSettings

    return TypedSettings(plugin_name, type_hint)


def _get_first_type_hint(function: Callable[..., object]) -> object:
    """Resolves only the first annotation: the others may use TYPE_CHECKING imports."""
    first = next(iter(inspect.signature(function).parameters.values()))
    namespace = types.SimpleNamespace(__annotations__={"settings": first.annotation})
    module = sys.modules[inspect.unwrap(function).__module__]
    return typing.get_type_hints(namespace, vars(module))["settings"]
