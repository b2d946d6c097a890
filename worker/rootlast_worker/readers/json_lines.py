"""Reads JSON Lines in two passes: the first finds one schema for the whole file."""

import json
from collections.abc import Iterator
from typing import NoReturn

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from rootlast_worker.readers.batches import Batch, split_into_batches
from rootlast_worker.readers.options import InputError, ReaderOptions
from rootlast_worker.readers.pinned_file import PinnedFile
from rootlast_worker.readers.text_file import open_text

_BLOCK_CHARACTERS = 1 << 20
_MAX_EXACT_INTEGER = 2**53


def iter_batches(file: PinnedFile, options: ReaderOptions, batch_size: int) -> Iterator[Batch]:
    schema = _infer_schema(file, options)
    tables = (
        _parse_block(block, line_number, schema, "ignore")
        for line_number, block in _iter_blocks(file, options)
    )
    return split_into_batches(tables, batch_size)


def _iter_blocks(file: PinnedFile, options: ReaderOptions) -> Iterator[tuple[int, str]]:
    """Yields whole lines, with the number of the first."""
    line_number = 1
    with open_text(file, options) as text:
        while block := text.read(_BLOCK_CHARACTERS) + text.readline():
            if not block.isspace():
                yield line_number, block
            line_number += block.count("\n")


def _parse_block(block: str, line_number: int, schema: pa.Schema, other_fields: str) -> pa.Table:
    data = block.encode()
    try:
        return pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior=other_fields),
        )
    except pa.ArrowInvalid as error:
        cause = _describe_invalid_line(block, line_number)
        cause = cause or f"{error} (rows count from 0 at line {line_number})"
        raise InputError(
            f"{cause}. Expected one JSON object on each line, and one type for each key."
        ) from error


def _describe_invalid_line(block: str, first_line_number: int) -> str | None:
    """pyarrow's syntax errors name no line."""

    def reject_constant(name: str) -> NoReturn:
        raise ValueError(f"JSON has no {name}, so write null")

    for line_number, line in enumerate(block.split("\n"), first_line_number):
        try:
            if line.lstrip().startswith("["):
                raise ValueError("it starts an array")
            json.loads(line.strip() or "{}", parse_constant=reject_constant)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            return f"Line {line_number} is not a JSON object ({cause}): {line.strip()[:100]!r}"
    return None


def _infer_schema(file: PinnedFile, options: ReaderOptions) -> pa.Schema:
    declared = pa.schema(options.declared_types)
    schema = None
    large_paths: dict[tuple[str, ...], int] = {}
    for line_number, block in _iter_blocks(file, options):
        table = _parse_block(block, line_number, declared, "infer")
        block_schema = pa.schema(
            field if field.name in declared.names else field.with_type(_keep_strings(field.type))
            for field in table.schema
        )
        try:
            schema = pa.unify_schemas(
                [schema or block_schema, block_schema], promote_options="permissive"
            )
        except pa.ArrowTypeError as error:
            raise InputError(
                f"A key changes its type in the lines from {line_number} on: {error}."
            ) from error
        undeclared = table.drop_columns(declared.names)
        if any(map(_has_large_number, undeclared.columns)):
            for index, line in enumerate(block.split("\n")):
                for path in _iter_large_integer_paths(json.loads(line.strip() or "{}"), ()):
                    large_paths.setdefault(path, line_number + index)
    if schema is None:
        return declared
    schema = pa.schema(map(schema.field, options.select_columns(schema.names)))
    for path, line_number in large_paths.items():
        if path[0] not in declared.names and _is_float(pa.struct(schema), path):
            raise InputError(
                f"Line {line_number} has an integer at {'.'.join(path)} that float64 would round, "
                "and int64 cannot hold every value of that key. Declare its type in "
                "transform.column_types, such as uint64, or write it as a string."
            )
    return schema


def _keep_strings(data_type: pa.DataType) -> pa.DataType:
    """Reverts pyarrow's inference of timestamps from strings."""
    if pa.types.is_struct(data_type):
        return pa.struct(field.with_type(_keep_strings(field.type)) for field in data_type)
    if pa.types.is_list(data_type):
        return pa.list_(_keep_strings(data_type.value_type))
    return pa.string() if pa.types.is_timestamp(data_type) else data_type


def _has_large_number(column: pa.ChunkedArray) -> bool:
    if pa.types.is_struct(column.type):
        return any(map(_has_large_number, column.flatten()))
    if pa.types.is_list(column.type):
        is_empty = pa.types.is_null(column.type.value_type)
        return not is_empty and _has_large_number(pc.list_flatten(column))
    if column.type not in (pa.int64(), pa.float64()):
        return False
    extremes = pc.min_max(column).as_py().values()
    return any(abs(value or 0) >= _MAX_EXACT_INTEGER for value in extremes)


def _iter_large_integer_paths(value: object, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _iter_large_integer_paths(child, (*path, key))
    elif isinstance(value, list):
        for child in value:
            yield from _iter_large_integer_paths(child, path)
    elif isinstance(value, int) and abs(value) > _MAX_EXACT_INTEGER:
        yield path


def _is_float(data_type: pa.DataType, path: tuple[str, ...]) -> bool:
    if pa.types.is_list(data_type):
        return _is_float(data_type.value_type, path)
    if not path:
        return bool(pa.types.is_floating(data_type))
    index = data_type.get_field_index(path[0])
    return index >= 0 and _is_float(data_type[index].type, path[1:])
