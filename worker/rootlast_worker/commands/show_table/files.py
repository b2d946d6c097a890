"""Reads a bounded part of a table: footers, first rows and a sample."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from rootlast_worker import storage
from rootlast_worker.errors import UserError

MAX_FOOTERS = 256
MAX_SAMPLE_ROWS = 100_000
MAX_SAMPLE_BYTES = 64 << 20
MAX_SAMPLE_ROW_GROUPS = 60
# Each column chunk of a large row group takes at least one request.
_MAX_SAMPLE_COLUMN_CHUNKS = 1200
_MAX_STATISTICS_COLUMN_CHUNKS = 200_000
_BLOCK_BYTES = 1 << 20
_READ_BUFFER_BYTES = 256 << 10
_REMOTE_THREAD_COUNT = 8


class RowGroup(NamedTuple):
    uri: str
    number: int
    row_count: int
    uncompressed_bytes: int


class ChunkStatistics(NamedTuple):
    row_count: int
    null_count: int
    bounds: tuple[Any, ...]
    """The minimum and maximum, as integers for a temporal type. Empty if all values are null."""


@dataclass(frozen=True)
class Footer:
    schema: pa.Schema
    row_count: int
    row_groups: list[RowGroup]
    statistics: dict[str, list[ChunkStatistics]]
    """Only for the columns that have statistics in all of `row_groups`."""


def has_order(data_type: pa.DataType) -> bool:
    """Whether a profile gives the minimum and maximum value of this type."""
    return bool(
        pa.types.is_integer(data_type)
        or pa.types.is_decimal(data_type)
        or pa.types.is_temporal(data_type)
        or data_type in (pa.bool_(), pa.float32(), pa.float64(), pa.string(), pa.large_string())
    )


def read_footers(uris: Sequence[str], max_columns: int) -> list[Footer]:
    selected = _select_evenly(uris, MAX_FOOTERS)
    max_chunks = _MAX_STATISTICS_COLUMN_CHUNKS // len(selected)
    return _map_files(lambda uri: _read_footer(uri, max_columns, max_chunks), selected, uris[0])


def read_first_rows(uris: Sequence[str], names: list[str], count: int) -> list[pa.RecordBatch]:
    batches: list[pa.RecordBatch] = []
    for uri in uris[:MAX_FOOTERS]:
        with _open_parquet(uri) as file:
            for batch in file.iter_batches(1, columns=names, use_threads=False):
                batches.append(batch)
                if len(batches) == count or sum(b.nbytes for b in batches) > MAX_SAMPLE_BYTES:
                    return batches
    return batches


def read_sample(footers: list[Footer], names: list[str], row_bytes: int) -> list[pa.RecordBatch]:
    """Reads every row of a small table, and otherwise the start of evenly spaced row groups.

    `row_bytes` is the decoded size of a row, which a footer understates for repeated values.
    """
    groups = [group for footer in footers for group in footer.row_groups if group.row_count]
    if not groups:
        return []
    row_count = sum(group.row_count for group in groups)
    row_bytes = max(1, row_bytes, sum(group.uncompressed_bytes for group in groups) // row_count)
    max_rows = max(1, min(MAX_SAMPLE_ROWS, MAX_SAMPLE_BYTES // row_bytes))
    if row_count > max_rows or len(groups) > MAX_FOOTERS:
        max_groups = _MAX_SAMPLE_COLUMN_CHUNKS // max(1, len(names))
        groups = _select_evenly(groups, min(MAX_SAMPLE_ROW_GROUPS, max_groups, max_rows))
        row_count = sum(group.row_count for group in groups)

    def read_group(group: RowGroup) -> list[pa.RecordBatch]:
        row_limit = max(1, min(group.row_count, max_rows * group.row_count // row_count))
        # Applies if rows are much larger than `row_bytes`.
        byte_limit = 2 * MAX_SAMPLE_BYTES * group.row_count // row_count
        batch_size = max(1, min(row_limit, _BLOCK_BYTES // row_bytes, 1024))
        batches = []
        with _open_parquet(group.uri, pre_buffer=group.uncompressed_bytes <= _BLOCK_BYTES) as file:
            for batch in file.iter_batches(batch_size, [group.number], names, use_threads=False):
                batches.append(batch.slice(0, row_limit))
                row_limit -= len(batch)
                byte_limit -= batch.nbytes
                if row_limit <= 0 or byte_limit <= 0:
                    break
        return batches

    return [batch for part in _map_files(read_group, groups, groups[0].uri) for batch in part]


def _select_evenly(items: Sequence[Any], max_count: int) -> list[Any]:
    """Includes the first item and, unless `max_count` is 1, the last."""
    count = min(len(items), max_count)
    return [items[index * (len(items) - 1) // max(1, count - 1)] for index in range(count)]


def _map_files(read: Callable[[Any], Any], items: Sequence[Any], uri: str) -> list[Any]:
    with ThreadPoolExecutor(1 if storage.is_local(uri) else _REMOTE_THREAD_COUNT) as executor:
        return list(executor.map(read, items))


@contextlib.contextmanager
def _open_parquet(uri: str, *, pre_buffer: bool = False) -> Iterator[pq.ParquetFile]:
    try:
        with storage.open_file(uri) as source:
            yield pq.ParquetFile(source, buffer_size=_READ_BUFFER_BYTES, pre_buffer=pre_buffer)
    except FileNotFoundError as error:
        raise UserError(f"{uri} is missing. The `verify` command lists such files.") from error


def _read_footer(uri: str, max_columns: int, max_chunks: int) -> Footer:
    with _open_parquet(uri) as file:
        metadata, schema = file.metadata, file.schema_arrow
    fields = list(schema)[:max_columns]
    numbers = _select_evenly(range(metadata.num_row_groups), max_chunks // max(1, len(fields)))
    groups = [metadata.row_group(number) for number in numbers]
    leaf_paths = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
    path_counts = Counter(leaf_paths)
    statistics = {}
    for field in fields:
        if has_order(field.type) and path_counts[field.name] == 1:
            leaf_index = leaf_paths.index(field.name)
            chunks = [_read_statistics(group, leaf_index, field.type) for group in groups]
            if None not in chunks:
                statistics[field.name] = [chunk for chunk in chunks if chunk]
    row_groups = [
        RowGroup(uri, number, group.num_rows, group.total_byte_size)
        for number, group in zip(numbers, groups, strict=True)
    ]
    return Footer(schema, metadata.num_rows, row_groups, statistics)


def _read_statistics(
    group: pq.RowGroupMetaData, leaf_index: int, data_type: pa.DataType
) -> ChunkStatistics | None:
    statistics = group.column(leaf_index).statistics
    if group.num_rows == 0:
        return ChunkStatistics(0, 0, ())
    if statistics is None or not statistics.has_null_count:
        return None
    if statistics.null_count == group.num_rows:
        return ChunkStatistics(group.num_rows, group.num_rows, ())
    if not statistics.has_min_max:
        return None
    if pa.types.is_temporal(data_type):
        bounds = (statistics.min_raw, statistics.max_raw)
    else:
        bounds = (statistics.min, statistics.max)
    # Parquet writers store a minimum of 0.0 as -0.0.
    if pa.types.is_floating(data_type):
        bounds = (bounds[0] + 0.0, bounds[1])
    return ChunkStatistics(group.num_rows, statistics.null_count, bounds)
