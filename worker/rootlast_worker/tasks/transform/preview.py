"""Summarizes what a transform returns for the first input rows."""

import reprlib

from rootlast_worker.contract.plan import TableConfig
from rootlast_worker.formats import signal_dataset
from rootlast_worker.formats.table.chunks import IndexedResults, iter_chunks
from rootlast_worker.formats.table.profile import Profile, merge_profiles
from rootlast_worker.formats.table.schema import SchemaRules
from rootlast_worker.formats.table.type_text import format_type
from rootlast_worker.tasks.transform.records import iter_records

_MAX_SHOWN_ROWS = 10


def summarize_results(results: IndexedResults, table: TableConfig | None) -> dict[str, object]:
    rows: list[dict[str, object]] = []
    if table is None:
        records = list(iter_records(results))
        row_count = len(records)
        fields = signal_dataset.get_field_types(records[0], []) if records else {}
        rows = [{"id": item.id, **item.metadata} for item in records[:_MAX_SHOWN_ROWS]]
    else:
        profile, row_count = Profile(), 0
        for chunk in iter_chunks(results):
            profile = merge_profiles(profile, chunk.profile)
            row_count += len(chunk.rows)
            rows += chunk.rows[: _MAX_SHOWN_ROWS - len(rows)].to_pylist()
        schema = SchemaRules(table).resolve_schema(profile)
        fields = {field.name: format_type(field.type) for field in schema}
    return {
        "output_row_count": row_count,
        "fields": fields,
        "rows": [{name: reprlib.repr(value) for name, value in row.items()} for row in rows],
    }
