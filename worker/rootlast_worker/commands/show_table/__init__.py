"""`show_table`: the schema, first rows and column profiles of a table's Parquet files."""

from typing import Any

import pyarrow as pa
from pydantic import BaseModel, Field

from rootlast_worker.commands.show_table.cells import format_cell
from rootlast_worker.commands.show_table.columns import (
    get_column,
    profile_column,
    unify_column_types,
)
from rootlast_worker.commands.show_table.files import read_first_rows, read_footers, read_sample
from rootlast_worker.formats.table.type_text import format_type

MAX_FIRST_ROWS = 64
MAX_PROFILED_COLUMNS = 100


class Request(BaseModel):
    uri: str
    paths: list[str] = Field(min_length=1)
    """Relative to `uri`, in row order."""
    count: int = Field(ge=0, le=MAX_FIRST_ROWS)


def show_table(document: dict[str, Any]) -> dict[str, Any]:
    request = Request.model_validate(document)
    uris = [f"{request.uri}/{path}" for path in request.paths]
    footers = read_footers(uris, MAX_PROFILED_COLUMNS)
    types = unify_column_types([footer.schema for footer in footers])
    names = list(types)[:MAX_PROFILED_COLUMNS]
    first_batches = read_first_rows(uris, names, max(1, request.count))
    row_bytes = max((batch.nbytes // len(batch) for batch in first_batches), default=0)
    sample = read_sample(footers, names, row_bytes)
    return {
        "row_count": sum(item.row_count for item in footers) if len(footers) == len(uris) else None,
        "sampled_row_count": sum(map(len, sample)),
        "columns": [
            {
                "name": name,
                "type": " | ".join(map(format_type, column_types)),
                "profile": profile_column(name, column_types[0], footers, sample)
                if index < MAX_PROFILED_COLUMNS and len(column_types) == 1
                else None,
            }
            for index, (name, column_types) in enumerate(types.items())
        ],
        "rows": _format_rows(first_batches, names)[: request.count],
    }


def _format_rows(batches: list[pa.RecordBatch], names: list[str]) -> list[list[str | None]]:
    rows = []
    for batch in batches:
        columns = [get_column(batch, name) for name in names]
        rows += [[format_cell(column[index]) for column in columns] for index in range(len(batch))]
    return rows
