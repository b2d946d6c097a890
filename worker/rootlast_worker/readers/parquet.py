"""Reads one part of a Parquet file, with memory that does not depend on its row groups' size."""

import bisect
import itertools
import urllib.parse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from rootlast_worker.readers.batches import Batch, split_into_batches
from rootlast_worker.readers.options import ReaderOptions
from rootlast_worker.readers.pinned_file import InputSegment, PinnedFile

# The read buffer of each column.
_BUFFER_BYTES = 1 << 20
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass
class _Cursor:
    key: object
    group_offsets: list[int]
    """The first row of each row group, followed by the row count."""
    next_row: int
    batches: Iterator[Batch]


# Parquet cannot seek within a row group. Continuing from the part that this process read last
# decodes a large row group once for each process, instead of once for each part.
_idle_cursors: list[_Cursor] = []


def compute_part_start(
    group_offsets: Sequence[int], part: int, part_count: int, batch_size: int
) -> int:
    """Divides the rows evenly, at a row group's start if one is near, and at a batch's start."""
    row_count = group_offsets[-1]
    row = row_count * part // part_count
    index = bisect.bisect_left(group_offsets, row)
    nearest = min(group_offsets[max(0, index - 1) : index + 1], key=lambda start: abs(start - row))
    if 2 * part_count * abs(nearest - row) < row_count:
        row = nearest
    return min(row_count, -(-row // batch_size) * batch_size)


def iter_batches(file: PinnedFile, options: ReaderOptions, batch_size: int) -> Iterator[Batch]:
    segment = file.segment
    key = (segment._replace(part=0), file.live_generation, options, batch_size)
    cursor = _idle_cursors.pop() if _idle_cursors else None
    if cursor and cursor.key == key:
        parquet_file, offsets = None, cursor.group_offsets
    else:
        parquet_file = _open_file(file)
        cursor, offsets = None, _list_group_offsets(parquet_file)
    start, stop = (
        compute_part_start(offsets, part, segment.part_count, batch_size)
        for part in (segment.part, segment.part + 1)
    )
    group_index = bisect.bisect_right(offsets, start) - 1
    if cursor is None or not offsets[group_index] <= cursor.next_row <= start:
        tables = _iter_tables(
            parquet_file or _open_file(file), group_index, segment, options, batch_size
        )
        tables = _skip_rows(tables, start - offsets[group_index])
        cursor = _Cursor(key, offsets, start, split_into_batches(tables, batch_size, start))
    while cursor.next_row < stop:
        first_row, table = next(cursor.batches)
        cursor.next_row = first_row + len(table)
        if first_row >= start:
            yield first_row, table
    if stop < offsets[-1]:
        # A cursor must not outlive a change to its file, whose old bytes it may have buffered.
        file.check_unchanged()
        _idle_cursors.append(cursor)


def _open_file(file: PinnedFile) -> pq.ParquetFile:
    return pq.ParquetFile(
        file.open(), buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )


def _list_group_offsets(parquet_file: pq.ParquetFile) -> list[int]:
    metadata = parquet_file.metadata
    row_counts = (metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))
    return [0, *itertools.accumulate(row_counts)]


def _parse_partition_values(path: str) -> dict[str, str | None]:
    """A directory named `key=value` holds a column that its files omit."""
    pairs = (name.partition("=") for name in path.split("/")[:-1])
    return {
        key: None if value == _HIVE_NULL else urllib.parse.unquote(value)
        for key, separator, value in pairs
        if key and separator
    }


def _iter_tables(
    parquet_file: pq.ParquetFile,
    first_group_index: int,
    segment: InputSegment,
    options: ReaderOptions,
    batch_size: int,
) -> Iterator[pa.Table]:
    stored_names = parquet_file.schema_arrow.names
    partition_values = {
        name: pa.scalar(value, pa.string())
        for name, value in _parse_partition_values(segment.path).items()
        if name not in stored_names
    }
    names = options.select_columns([*stored_names, *partition_values])
    columns = options.columns and [name for name in names if name in stored_names]
    # One call for each row group, because the reader keeps the buffers of a call until it ends.
    for group_index in range(first_group_index, parquet_file.num_row_groups):
        for batch in parquet_file.iter_batches(
            batch_size, [group_index], columns, use_threads=False
        ):
            table = pa.Table.from_batches([batch])
            for name, value in partition_values.items():
                table = table.append_column(name, pa.repeat(value, len(batch)))
            yield table.select(names) if options.columns else table


def _skip_rows(tables: Iterator[pa.Table], row_count: int) -> Iterator[pa.Table]:
    for table in tables:
        if row_count < len(table):
            yield table.slice(row_count)
        row_count = max(0, row_count - len(table))
