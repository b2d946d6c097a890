"""The Parquet files of a version 1 plan, whose shards can have different columns."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from signal_dataset import Record

from rootlast_worker.attempt import Attempt
from rootlast_worker.errors import UserError
from rootlast_worker.formats.files import column_types
from rootlast_worker.formats.table import estimate_size as estimate_size

# One row group is in memory at a time. The first is small, since the row size is unknown.
_FIRST_GROUP_ROWS = 64
_MAX_GROUP_ROWS = 50_000
_GROUP_BYTES = 16 << 20
_CONTAINERS = (dict, list, np.ndarray)

Row = dict[object, object]


def _iter_rows(sample: object) -> Iterator[Row]:
    if not isinstance(sample, Iterable) or isinstance(sample, Mapping):
        sample = [sample]
    for row in sample:
        if not isinstance(row, Mapping) or isinstance(row, Record) or not row:
            raise UserError(
                f"The generator returned {type(row).__name__}, expected a row. With "
                "storage.backend files, return a dict with at least one key, or several such dicts."
            )
        yield {name: _copy_value(value) for name, value in row.items()}


def _copy_value(value: object) -> object:
    """Copies containers, which a generator may mutate and return again. `deepcopy` is slower."""
    if not isinstance(value, _CONTAINERS):
        return value
    if isinstance(value, dict):
        return {key: _copy_value(item) for key, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else list(map(_copy_value, value))


def _build_table(rows: list[Row]) -> pa.Table:
    arrays = {}
    for name in dict.fromkeys(itertools.chain.from_iterable(rows)):
        if not isinstance(name, str):
            raise UserError(f"The column name {name!r} is {type(name).__name__}, expected str.")
        try:
            arrays[name] = pa.array([row.get(name) for row in rows])
        except (pa.ArrowException, OverflowError) as error:
            raise UserError(f"The column {name} cannot be stored: {error}") from error
    return pa.table(arrays)


def _iter_row_groups(rows: Iterator[Row], attempt: Attempt) -> Iterator[pa.Table]:
    row_count = _FIRST_GROUP_ROWS
    while group := list(itertools.islice(rows, row_count)):
        try:
            table = _build_table(group)
        except UserError:
            # The invalid value may be in any sample of the group, not only the current one.
            attempt.set_current_index(None)
            raise
        row_count = max(1, min(_MAX_GROUP_ROWS, _GROUP_BYTES * len(group) // max(table.nbytes, 1)))
        del group
        yield table


def write_samples(samples: Iterable[object], attempt: Attempt) -> int:
    """Writes in two passes, since a column's type is known only after all of its values."""
    with tempfile.TemporaryDirectory() as directory:
        spool_paths: list[Path] = []
        schemas, row_count = [], 0
        rows = itertools.chain.from_iterable(map(_iter_rows, samples))
        for table in _iter_row_groups(rows, attempt):
            spool_paths.append(Path(directory, f"{len(spool_paths)}.arrow"))
            with pa.ipc.new_stream(str(spool_paths[-1]), table.schema) as spool:
                spool.write_table(table)
            schemas.append(table.schema)
            row_count += table.num_rows
        if row_count:
            part_path = Path(directory, "part.parquet")
            try:
                schema = _merge_spools(spool_paths, schemas, part_path)
            except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
                raise UserError(f"The rows have conflicting column types: {error}") from error
            # A preview has too few samples to determine the types of a whole shard.
            is_full_shard = attempt.indices == attempt.plan.output.get_indices(attempt.work_id)
            if not attempt.dry_run or is_full_shard:
                column_types.check_column_types(schema, attempt)
            attempt.add_object(
                f"data/{attempt.work_id}/{attempt.number}/{part_path.name}", part_path
            )
    return row_count


def _merge_spools(spool_paths: list[Path], schemas: list[pa.Schema], part_path: Path) -> pa.Schema:
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    typed_schema = pa.schema(_drop_untyped_fields(schema))
    with pq.ParquetWriter(part_path, typed_schema, compression="zstd") as writer:
        for path in spool_paths:
            with pa.OSFile(str(path)) as spool:
                tables = [schema.empty_table(), pa.ipc.open_stream(spool).read_all()]
            table = pa.concat_tables(tables, promote_options="permissive")
            writer.write_table(table.select(typed_schema.names).cast(typed_schema))
            path.unlink()
    return typed_schema


def _drop_untyped_fields(fields: Iterable[pa.Field]) -> list[pa.Field]:
    """Drops all-null fields: they have no type, so Spark cannot merge them with another file's."""
    pruned = [field.with_type(_prune_type(field.type)) for field in fields]
    # Parquet cannot store a table or struct without fields.
    return [field for field in pruned if field.type != pa.null()] or pruned


def _prune_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(data_type):
        return pa.struct(_drop_untyped_fields(data_type))
    return pa.list_(_prune_type(data_type.value_type)) if pa.types.is_list(data_type) else data_type


def encode_sample(sample: object, index: int) -> Iterable[tuple[str, bytes]]:
    yield "", repr(_build_table(list(_iter_rows(sample))).to_pydict()).encode()


def get_field_types(sample: object, files: Sequence[bytes]) -> dict[str, str]:
    return {field.name: str(field.type) for field in _build_table(list(_iter_rows(sample))).schema}
