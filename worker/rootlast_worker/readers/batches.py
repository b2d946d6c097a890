"""Reads a segment as batches. Batch n of a file is rows n * batch_size onwards, in any shard."""

import pkgutil
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import pyarrow as pa

from rootlast_worker.readers.options import InputError, InputFormat, ReaderOptions
from rootlast_worker.readers.pinned_file import InputSegment, PinnedFile

Batch = tuple[int, Any]
"""The index of its first row in the file, and a table or a list of records."""

_DEFAULT_ROW_COUNT = 1024
_DEFAULT_RECORD_COUNT = 64
# Each takes a `PinnedFile`, the `ReaderOptions` and the batch size, and yields `Batch` values.
_READERS: dict[InputFormat, str] = {
    "parquet": "rootlast_worker.readers.parquet:iter_batches",
    "jsonl": "rootlast_worker.readers.json_lines:iter_batches",
    "csv": "rootlast_worker.readers.csv_file:iter_batches",
    "binary": "rootlast_worker.readers.batches:iter_binary_batches",
    "signal_dataset": "rootlast_worker.readers.signal_records:iter_batches",
}


def iter_segment_batches(segment: InputSegment, options: ReaderOptions) -> Generator[Batch]:
    has_records = segment.format == "signal_dataset"
    default_size = _DEFAULT_RECORD_COUNT if has_records else _DEFAULT_ROW_COUNT
    iter_batches = pkgutil.resolve_name(_READERS[segment.format])
    file = PinnedFile(segment)
    try:
        yield from iter_batches(file, options, options.batch_size or default_size)
    except MemoryError:
        raise
    except Exception as error:
        # A concurrent change can cause any error, and is the one to report.
        file.check_unchanged()
        if isinstance(error, pa.ArrowException | OSError | EOFError):
            raise InputError(f"The file cannot be read as {segment.format}: {error}") from error
        raise
    file.check_unchanged()


def split_into_batches(
    tables: Iterable[pa.Table], batch_size: int, first_row: int = 0
) -> Iterator[Batch]:
    """Regroups consecutive tables of one schema. Only the last batch may be smaller."""
    remainder = None
    for table in tables:
        rows = pa.concat_tables([remainder, table]) if remainder else table
        full_row_count = len(rows) - len(rows) % batch_size
        for offset in range(0, full_row_count, batch_size):
            yield first_row + offset, rows.slice(offset, batch_size)
        first_row += full_row_count
        remainder = rows.slice(full_row_count)
    if remainder:
        yield first_row, remainder


def iter_binary_batches(file: PinnedFile, options: ReaderOptions, _: int) -> Iterator[Batch]:
    columns = {"path": pa.array([file.segment.path])}
    names = options.select_columns(["path", "bytes"])
    if "bytes" in names:
        with file.open() as source:
            data_type = pa.binary() if file.segment.size < 2**31 - 1 else pa.large_binary()
            columns["bytes"] = pa.array([source.read()], data_type)
    yield 0, pa.table(columns).select(names)
