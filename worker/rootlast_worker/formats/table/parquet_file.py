"""Writes and reads Parquet files one row group at a time."""

import base64
import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from rootlast_worker.formats.table.arrays import convert_array
from rootlast_worker.formats.table.statistics import FileStatistics

RowGroup = list[pa.StructArray]


class ParquetFile:
    def __init__(self, path: Path, schema: pa.Schema, *, has_statistics: bool) -> None:
        self.path, self.schema = path, schema
        self.row_count = 0
        self.statistics = FileStatistics() if has_statistics else None
        self._writer = pq.ParquetWriter(
            path,
            schema,
            compression="zstd",
            # Hashing numbers into a dictionary takes longer than the rest of the write.
            use_dictionary=[field.name for field in schema if field.type == pa.string()],
            # A column of mostly distinct strings stops using its dictionary at this size.
            dictionary_pagesize_limit=128 << 10,
        )

    def write_row_group(self, chunks: RowGroup) -> None:
        row_type = pa.struct(self.schema)
        chunks = [convert_array(chunk, row_type) for chunk in chunks]
        table = pa.Table.from_batches(map(pa.RecordBatch.from_struct_array, chunks), self.schema)
        self._writer.write_table(table, row_group_size=len(table))
        self.row_count += len(table)
        if self.statistics:
            for chunk in chunks:
                self.statistics.add_rows(chunk)

    def close(self) -> None:
        self._writer.close()


def rewrite_files(
    sources: Iterable[Path], target: Path, schema: pa.Schema, *, has_statistics: bool
) -> ParquetFile:
    """Concatenates `sources` with the types of `schema`, and deletes them."""
    with contextlib.closing(ParquetFile(target, schema, has_statistics=has_statistics)) as file:
        for source in sources:
            for row_group in _iter_row_groups(source):
                file.write_row_group(row_group)
            source.unlink()
    return file


def read_written_schema(path: str) -> pa.Schema:
    """Unlike `pq.read_schema`, keeps the names of list items, which affect the file's bytes."""
    encoded = pq.read_metadata(path).metadata[b"ARROW:schema"]
    return pa.ipc.read_schema(pa.BufferReader(base64.b64decode(encoded)))


def _iter_row_groups(path: Path) -> Iterator[RowGroup]:
    with pq.ParquetFile(path) as file:
        for number in range(file.num_row_groups):
            table = file.read_row_group(number, use_threads=False)
            yield [batch.to_struct_array() for batch in table.to_batches()]
