"""Profiles one column from the footers' statistics and the sample."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rootlast_worker.commands.show_table.cells import format_cell
from rootlast_worker.commands.show_table.files import ChunkStatistics, Footer, has_order
from rootlast_worker.commands.show_table.histogram import compute_histogram


def unify_column_types(schemas: list[pa.Schema]) -> dict[str, list[pa.DataType]]:
    """Returns one type for each column, or several if a job's files have incompatible ones."""
    types: dict[str, dict[pa.DataType, None]] = {}
    for schema in schemas:
        for field in schema:
            types.setdefault(field.name, {})[field.type] = None
    return {name: _unify_types(list(column_types)) for name, column_types in types.items()}


def _unify_types(types: list[pa.DataType]) -> list[pa.DataType]:
    try:
        schemas = [pa.schema({"column": data_type}) for data_type in types]
        return list(pa.unify_schemas(schemas, promote_options="permissive").types)
    except pa.ArrowException:
        return types


def get_column(batch: pa.RecordBatch, name: str) -> pa.Array:
    """Returns nulls if `batch` does not have the column."""
    indices = batch.schema.get_all_field_indices(name)
    return batch.column(indices[0]) if indices else pa.nulls(len(batch))


def profile_column(
    name: str, data_type: pa.DataType, footers: list[Footer], sample: list[pa.RecordBatch]
) -> dict[str, Any]:
    columns = [get_column(batch, name) for batch in sample]
    chunks = [
        column if column.type == data_type else column.cast(data_type, safe=False)
        for column in columns
        if column.null_count < len(column)
    ]
    values = _decode_values(pa.chunked_array(chunks, data_type))
    if (statistics := _collect_statistics(name, data_type, footers)) is not None:
        row_count = sum(chunk.row_count for chunk in statistics)
        null_count = sum(chunk.null_count for chunk in statistics)
        bounds = [bound for chunk in statistics for bound in chunk.bounds]
        extremes = pa.array([min(bounds), max(bounds)] if bounds else [None, None], data_type)
    else:
        row_count = sum(map(len, columns))
        null_count = sum(column.null_count for column in columns)
        extremes = _find_extremes(values)
    minimum, maximum = map(format_cell, extremes)
    return {
        "row_count": row_count,
        "null_count": null_count,
        "min": minimum,
        "max": maximum,
        "histogram": compute_histogram(values),
    }


def _find_extremes(values: pa.ChunkedArray) -> pa.Array:
    if not has_order(values.type):
        return pa.nulls(2)
    # `min_max` does not support durations.
    comparable = values.cast(pa.int64()) if pa.types.is_duration(values.type) else values
    return pa.array(pc.min_max(comparable).values()).cast(values.type)


def _decode_values(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Converts to a type that the compute functions support."""
    if isinstance(values.type, pa.BaseExtensionType):
        return pa.chunked_array([part.storage for part in values.chunks], values.type.storage_type)
    if pa.types.is_dictionary(values.type):
        return values.cast(values.type.value_type)
    return values.cast(pa.float32()) if values.type == pa.float16() else values


def _collect_statistics(
    name: str, data_type: pa.DataType, footers: list[Footer]
) -> list[ChunkStatistics] | None:
    """Returns None unless every footer has statistics for the column, with this type."""
    for footer in footers:
        if name not in footer.statistics or footer.schema.field(name).type != data_type:
            return None
    return [chunk for footer in footers for chunk in footer.statistics[name]]
