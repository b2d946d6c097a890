import os
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.inputs import pin_file, read_batches

from rootlast_worker.readers.batches import iter_segment_batches
from rootlast_worker.readers.options import InputError, ReaderOptions


@pytest.mark.parametrize("seed", range(40))
def test_parts_give_the_batches_of_the_whole_file(tmp_path, seed):
    generator, path = random.Random(seed), tmp_path / "a.parquet"
    row_count, part_count = generator.choice([0, 1, 50, 333]), generator.randint(1, 12)
    batch_size = generator.choice([1, 7, 64])
    table = pa.table({"id": pa.array(range(row_count), pa.int64())})
    pq.write_table(table, path, row_group_size=generator.choice([3, 40, 1000]))
    parts = list(range(part_count))
    if seed % 2:
        generator.shuffle(parts)
    batches = [
        (first_row, batch["id"].to_pylist())
        for part in parts
        for first_row, batch in read_batches(
            pin_file(path, part, part_count), batch_size=batch_size
        )
    ]
    rows = range(row_count)
    assert sorted(batches) == [(row, [*rows[row : row + batch_size]]) for row in rows[::batch_size]]


def test_memory_does_not_depend_on_the_row_group(tmp_path):
    path, row_count = tmp_path / "a.parquet", 8_000_000
    table = pa.table({"x": np.random.default_rng(0).random(row_count)})
    pq.write_table(table, path, row_group_size=row_count, use_dictionary=False, compression="none")
    initial_bytes = pa.total_allocated_bytes()
    batches = iter_segment_batches(pin_file(path), ReaderOptions(batch_size=10_000))
    peak_bytes = max(pa.total_allocated_bytes() for _ in batches) - initial_bytes
    assert peak_bytes < table.nbytes / 8


def test_partition_directories_are_columns(tmp_path):
    pq.write_table(pa.table({"id": [1], "other": [2]}), path := tmp_path / "a.parquet")
    segment = pin_file(path, relative_path="zip=007/city=New%20York/a.parquet")
    for columns in (["zip", "id", "city"], ["city"]):
        [(_, batch)] = read_batches(segment, columns=columns)
        row = {"zip": "007", "id": 1, "city": "New York"}
        assert list(batch.to_pylist()[0].items()) == [(name, row[name]) for name in columns]


@pytest.mark.parametrize("size", [10, 5 << 20])
def test_only_the_pinned_content_is_read(tmp_path, size):
    path = tmp_path / "a.binary"
    path.write_bytes(b"a" * size)
    segment, stats = pin_file(path), path.stat()
    path.write_bytes(b"b" * size)
    os.utime(path, ns=(stats.st_atime_ns, stats.st_mtime_ns))
    with pytest.raises(InputError, match="has changed"):
        read_batches(segment)
    path.unlink()
    with pytest.raises(InputError, match="has been deleted"):
        read_batches(segment)
    path.write_bytes(b"a" * size)
    [(_, batch)] = read_batches(segment)
    assert batch.to_pylist() == [{"path": "a.binary", "bytes": b"a" * size}]


def test_change_while_reading_is_detected(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": np.random.default_rng(0).random(1_000_000)}), path)
    batches = iter_segment_batches(pin_file(path), ReaderOptions())
    next(batches)
    pq.write_table(pa.table({"x": [1.0]}), path)
    with pytest.raises(InputError, match="has changed"):
        list(batches)
