"""Enforces one type per column across a run's shards, so that their files read as one table.

The run's scratch directory has a create-only log. Each entry registers the types of the columns
that no earlier entry has, so the first shard to write a column determines its type, even among
concurrent shards.
"""

import functools
import itertools
import json
from collections.abc import Iterable, Iterator

import pyarrow as pa

from rootlast_worker import storage
from rootlast_worker.attempt import Attempt
from rootlast_worker.errors import UserError


def check_column_types(schema: pa.Schema, attempt: Attempt) -> None:
    """Rejects a mismatch. A conversion would make the result depend on the order of shards."""
    pending = dict(_flatten_fields(schema))
    # Registering the null type would reject every other type for the rest of the run.
    if untyped_names := [name for name, data_type in pending.items() if data_type == "null"]:
        raise UserError(
            f"The column {untyped_names[0]} has no value in this shard, so its type is unknown. "
            "Return None in place of an empty list or dict, and at least one value in each row."
        )
    if attempt.dry_run:
        return
    entry_numbers = itertools.count()
    while pending:
        uri = f"{attempt.plan.scratch_uri}/columns/{next(entry_numbers)}.json"
        try:
            entry = _read_entry(uri)
        except FileNotFoundError:
            proposal = {"version": 1, "work_id": attempt.work_id, "types": pending}
            storage.create_object(uri, json.dumps(proposal).encode())
            entry = _read_entry(uri)
        registered = json.loads(entry)
        for name, expected_type in registered["types"].items():
            if (actual_type := pending.pop(name, expected_type)) != expected_type:
                raise UserError(
                    _format_mismatch(name, actual_type, expected_type, registered["work_id"])
                )


@functools.cache
def _read_entry(uri: str) -> bytes:
    return storage.read_object(uri)


def _flatten_fields(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yields the type of each nested field, since readers merge structs by field name."""
    for field in fields:
        # Quoting distinguishes the column "a.b" from the field b of the column a.
        name = field.name if field.name.isidentifier() else json.dumps(field.name)
        yield from _flatten_type(prefix + name, field.type)


def _flatten_type(name: str, data_type: pa.DataType) -> Iterator[tuple[str, str]]:
    if pa.types.is_struct(data_type):
        yield name, "struct"
        yield from _flatten_fields(data_type, f"{name}.")
    elif pa.types.is_list(data_type):
        yield name, "list"
        yield from _flatten_type(f"{name}[]", data_type.value_type)
    elif pa.types.is_decimal(data_type):
        # Spark merges precisions, but not scales.
        yield name, f"decimal with {data_type.scale} places"
    elif pa.types.is_timestamp(data_type) and data_type.tz:
        # Parquet stores all of these in UTC.
        yield name, f"timestamp[{data_type.unit}] with a time zone"
    else:
        yield name, str(data_type)


def _format_mismatch(name: str, actual_type: str, expected_type: str, work_id: str) -> str:
    return (
        f"The column {name} is {actual_type} here but {expected_type} in work ID {work_id}, so the "
        "files could not be read as one table. Use one type in every row, such as float(x) for "
        f"numbers that may have fractions. If {expected_type} is the wrong type, resuming cannot "
        "fix it: restart with `rootlast run --fresh`, or with a new run.run_id and storage.path."
    )
