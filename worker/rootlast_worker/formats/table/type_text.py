"""The text form of column types, as in `storage.schema` and the schema log."""

import json
import re
from collections import deque

import pyarrow as pa

from rootlast_worker.formats.table.errors import quote_name

MAX_DECIMAL_DIGITS = 38

SCALAR_TYPES: dict[str, pa.DataType] = {
    "bool": pa.bool_(),
    **{
        f"{prefix}{bits}": pa.type_for_alias(f"{prefix}{bits}")
        for prefix in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
    "float32": pa.float32(),
    "float64": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    **{f"duration[{unit}]": pa.duration(unit) for unit in ("us", "ns")},
    **{f"timestamp[{unit}]": pa.timestamp(unit) for unit in ("us", "ns")},
    **{f"timestamp[{unit}, UTC]": pa.timestamp(unit, "UTC") for unit in ("us", "ns")},
}
_SCALAR_NAMES = {data_type: name for name, data_type in SCALAR_TYPES.items()}
_ALIASES = {name.replace(" ", ""): data_type for name, data_type in SCALAR_TYPES.items()} | {
    "timestamp": pa.timestamp("us"),
    "duration": pa.duration("us"),
}
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\w+(?:\[[^\]]*\]|\([^)]*\))?|\S')
_MAX_DEPTH = 32

TYPE_SYNTAX = f"{', '.join(SCALAR_TYPES)}, decimal(P, S), list<T> or struct<name: T, ...>"


def format_type(data_type: pa.DataType) -> str:
    if pa.types.is_list(data_type):
        return f"list<{format_type(data_type.value_type)}>"
    if pa.types.is_struct(data_type):
        fields = (f"{quote_name(field.name)}: {format_type(field.type)}" for field in data_type)
        return f"struct<{', '.join(fields)}>"
    if pa.types.is_decimal(data_type):
        return f"decimal({data_type.precision}, {data_type.scale})"
    return _SCALAR_NAMES.get(data_type) or str(data_type)


def parse_type(text: str) -> pa.DataType:
    """Raises ValueError if `text` is not a type."""
    tokens = deque([*_TOKEN.findall(text), ""])
    data_type = _parse_tokens(tokens, 0)
    _consume_token(tokens, "")
    return data_type


def _parse_tokens(tokens: deque[str], depth: int) -> pa.DataType:
    if depth > _MAX_DEPTH:
        raise ValueError(f"it has more than {_MAX_DEPTH} levels of nesting")
    name = tokens.popleft().replace(" ", "")
    if name == "list":
        _consume_token(tokens, "<")
        element_type = _parse_tokens(tokens, depth + 1)
        _consume_token(tokens, ">")
        return pa.list_(element_type)
    if name == "struct":
        fields: list[tuple[str, pa.DataType]] = []
        while not fields or tokens[0] == ",":
            _consume_token(tokens, "," if fields else "<")
            if not (field_name := tokens.popleft()):
                raise ValueError("a field name is missing")
            _consume_token(tokens, ":")
            field_name = json.loads(field_name) if field_name[0] == '"' else field_name
            fields.append((field_name, _parse_tokens(tokens, depth + 1)))
        _consume_token(tokens, ">")
        return pa.struct(fields)
    if match := re.fullmatch(r"decimal\((\d+),(\d+)\)", name):
        precision, scale = map(int, match.groups())
        if not max(scale, 1) <= precision <= MAX_DECIMAL_DIGITS:
            raise ValueError(f"the precision must be from {max(scale, 1)} to {MAX_DECIMAL_DIGITS}")
        return pa.decimal128(precision, scale)
    if name not in _ALIASES:
        raise ValueError(f"{name!r} is not a type")
    return _ALIASES[name]


def _consume_token(tokens: deque[str], expected: str) -> None:
    if (actual := tokens.popleft()) != expected:
        actual_text, expected_text = (repr(t) if t else "the end" for t in (actual, expected))
        raise ValueError(f"found {actual_text}, expected {expected_text}")
