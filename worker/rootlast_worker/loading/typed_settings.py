"""Validates settings against a dataclass or a pydantic model."""

import difflib
import json
from collections.abc import Sequence

from pydantic import JsonValue, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import ErrorDetails

from rootlast_worker.loading.settings import Key, Problem, SettingsError, SettingsType


class TypedSettings(SettingsType):
    def __init__(self, plugin_name: str, settings_class: type) -> None:
        self._plugin_name = plugin_name
        self._adapter: TypeAdapter[object] = TypeAdapter(settings_class)

    def get_schema(self) -> JsonSchemaValue:
        schema = self._adapter.json_schema(schema_generator=_LenientSchema)
        for part in (schema, *schema.get("$defs", {}).values()):
            if "properties" in part:
                part["additionalProperties"] = False
        return schema

    def build(self, text: str) -> object:
        try:
            return self._adapter.validate_json(text, extra="forbid")
        except ValidationError as error:
            input_value, keys = json.loads(text), _list_schema_keys(self.get_schema())
            problems = [_create_problem(details, input_value, keys) for details in error.errors()]
            raise SettingsError(self._plugin_name, _merge_by_path(problems)) from error


class _LenientSchema(GenerateJsonSchema):
    """Allows any value for a type that JSON Schema cannot express. `build` still validates it."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def handle_invalid_for_json_schema(self, schema: object, error_info: str) -> JsonSchemaValue:
        return {}


def _list_schema_keys(schema: JsonSchemaValue) -> set[str]:
    parts = (schema, *schema.get("$defs", {}).values())
    return {key for part in parts for key in part.get("properties", ())}


def _create_problem(details: ErrorDetails, input_value: JsonValue, keys: set[str]) -> Problem:
    path = _get_input_path(details["loc"], input_value)
    if details["type"] == "missing":
        return {
            "path": [*path, details["loc"][-1]],
            "cause": "this setting is required",
            "fix": "Add it.",
        }
    if details["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        close_matches = difflib.get_close_matches(str(path[-1]), sorted(keys - {path[-1]}), n=1)
        fix = f"Did you mean {close_matches[0]}?" if close_matches else "Remove it."
        return {"path": path, "cause": "unknown setting", "fix": fix}
    cause = details["msg"].removeprefix("Value error, ")
    return {"path": path, "cause": cause, "fix": "Change the value."}


def _merge_by_path(problems: list[Problem]) -> list[Problem]:
    """Merges the errors that pydantic reports for each member of a union."""
    merged: dict[tuple[Key, ...], Problem] = {}
    for problem in problems:
        first = merged.setdefault(tuple(problem["path"]), problem)
        if problem["cause"] not in first["cause"]:
            first["cause"] += f", or {problem['cause'].removeprefix('Input should be ')}"
    return list(merged.values())


def _get_input_path(location: Sequence[Key], input_value: JsonValue) -> list[Key]:
    """Omits the elements of `location` that name a union member, and so are not config keys."""
    path: list[Key] = []
    for key in location:
        if isinstance(input_value, list):
            input_value = {str(index): item for index, item in enumerate(input_value)}
        if isinstance(input_value, dict) and str(key) in input_value:
            input_value = input_value[str(key)]
            path.append(key)
    return path
