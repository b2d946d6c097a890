"""The schema that files are written with: declared and unified types, as readers support them."""

import json
from collections.abc import Iterable

import pyarrow as pa

from rootlast_worker.contract.plan import TableConfig
from rootlast_worker.errors import UserError
from rootlast_worker.formats.table.errors import ColumnError, describe_index, join_path
from rootlast_worker.formats.table.profile import Profile
from rootlast_worker.formats.table.type_text import TYPE_SYNTAX, format_type, parse_type
from rootlast_worker.formats.table.unification import unify_types

# Parquet cannot store a struct without fields.
EMPTY_STRUCT_FIELD = "_empty"

_DELTA_WIDENINGS = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
}
_DELTA_NAMES = {
    pa.bool_(): "boolean",
    pa.int8(): "byte",
    pa.int16(): "short",
    pa.int32(): "integer",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.string(): "string",
    pa.binary(): "binary",
    pa.date32(): "date",
    pa.timestamp("us", "UTC"): "timestamp",
    pa.timestamp("us"): "timestamp_ntz",
}
# Spark rejects these in a Delta table without column mapping.
_DELTA_RESERVED_CHARACTERS = " ,;{}()\n\t="


class DeclarationError(UserError):
    def __init__(self, column: str, cause: str, fix: str) -> None:
        super().__init__(f"storage.schema.{column}: {cause}. {fix}")
        self.column, self.cause, self.fix = column, cause, fix


class SchemaRules:
    def __init__(self, config: TableConfig) -> None:
        self.is_delta = config.type_system == "delta"
        self.declared_types: dict[str, pa.DataType] = {}
        for name, text in config.declared_types.items():
            try:
                self.declared_types[name] = parse_type(text)
            except ValueError as error:
                cause = f"{text!r} is invalid: {error}"
                raise DeclarationError(name, cause, f"Use {TYPE_SYNTAX}.") from error
            self._adapt_type(self.declared_types[name], None, join_path("", name), name)
        self.resolve_schema(Profile())

    def resolve_schema(self, profile: Profile) -> pa.Schema:
        """A declared column that no row has comes last."""
        names = [*profile.fields, *sorted(self.declared_types.keys() - profile.fields.keys())]
        self._check_names(names, profile, "", None)
        fields = []
        for name in names:
            path = join_path("", name)
            if name in self.declared_types:
                data_type = self._adapt_type(self.declared_types[name], None, path, name)
            else:
                child = profile.fields[name]
                data_type = self._adapt_type(unify_types(child, path), child, path, name)
            fields.append((name, data_type))
        return pa.schema(fields)

    def _adapt_type(
        self, data_type: pa.DataType, profile: Profile | None, path: str, column: str
    ) -> pa.DataType:
        """`profile` is None within a declared type."""
        if pa.types.is_null(data_type):
            # Neither Delta Lake nor Spark has a null type.
            return pa.string()
        if pa.types.is_list(data_type):
            element = profile and profile.element
            return pa.list_(self._adapt_type(data_type.value_type, element, f"{path}[]", column))
        if pa.types.is_struct(data_type):
            self._check_names([field.name for field in data_type], profile, path, column)
            fields = {
                field.name: self._adapt_type(
                    field.type,
                    profile and profile.fields[field.name],
                    join_path(path, field.name),
                    column,
                )
                for field in data_type
            }
            return pa.struct(fields or {EMPTY_STRUCT_FIELD: pa.string()})
        name = format_type(data_type)
        index = profile.types.get(name) if profile else None
        if self.is_delta:
            data_type = _DELTA_WIDENINGS.get(data_type, data_type)
            if data_type not in _DELTA_NAMES and not pa.types.is_decimal(data_type):
                fix = "Use an integer or a string, or set storage.backend to files."
                raise _create_error(
                    path, column, index, f"is {name}, which Delta Lake does not have", fix
                )
        elif profile and (pa.types.is_duration(data_type) or pa.types.is_time(data_type)):
            cause = f"is {name}, which some readers reject or read as an integer"
            fix = "Return a number or a string, or declare the type in storage.schema."
            raise _create_error(path, column, index, cause, fix)
        return data_type

    def _check_names(
        self, names: Iterable[str], profile: Profile | None, parent_path: str, column: str | None
    ) -> None:
        earlier_columns: dict[str, tuple[str, int | None]] = {}
        for name in names:
            child = profile.fields.get(name) if profile else None
            path, index = join_path(parent_path, name), child.first_index if child else None
            if not name:
                cause = "has an empty name"
            elif name.lower() in earlier_columns:
                other, other_index = earlier_columns[name.lower()]
                other += "" if other_index is None else f" ({describe_index(other_index)})"
                cause = f"has the name of {other} apart from case, which DuckDB and Spark ignore"
            elif self.is_delta and not set(name).isdisjoint(_DELTA_RESERVED_CHARACTERS):
                cause = f"has one of {_DELTA_RESERVED_CHARACTERS!r}, which Delta Lake reserves"
            else:
                earlier_columns[name.lower()] = path, index
                continue
            raise _create_error(path, column or name, index, cause, "Rename it.")


def _create_error(path: str, column: str, index: int | None, cause: str, fix: str) -> UserError:
    if index is None:
        return DeclarationError(column, f"{path} {cause}", fix)
    return ColumnError(path, index, f"{cause}. {fix}")


def list_declaration_errors(config: TableConfig) -> list[DeclarationError]:
    """Checks each column alone, so that all are reported, and then the columns together."""

    def check_columns(declared_types: dict[str, str]) -> list[DeclarationError]:
        try:
            SchemaRules(TableConfig(declared_types, config.type_system))
        except DeclarationError as error:
            return [error]
        return []

    columns = config.declared_types
    errors = [error for name, text in columns.items() for error in check_columns({name: text})]
    return errors or check_columns(columns)


def format_delta_schema(schema: pa.Schema) -> str:
    return json.dumps(_describe_delta_type(pa.struct(schema)), separators=(",", ":"))


def _describe_delta_type(data_type: pa.DataType) -> object:
    if pa.types.is_struct(data_type):
        fields = [
            {
                "name": field.name,
                "type": _describe_delta_type(field.type),
                "nullable": True,
                "metadata": {},
            }
            for field in data_type
        ]
        return {"type": "struct", "fields": fields}
    if pa.types.is_list(data_type):
        element_type = _describe_delta_type(data_type.value_type)
        return {"type": "array", "elementType": element_type, "containsNull": True}
    if pa.types.is_decimal(data_type):
        return f"decimal({data_type.precision},{data_type.scale})"
    return _DELTA_NAMES[data_type]
