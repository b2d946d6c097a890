"""The functions of the transform tests. Run as a script, it prints a table's rows as JSON."""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from signal_dataset import Axis, Field, Record


def copy_rows(settings, batch):
    if Path(settings.get("fail_if_exists", "/missing")).exists() and 3 in batch["id"].to_pylist():
        raise ValueError("injected failure")
    return batch


def create_records(settings, batch):
    for value in batch["id"].to_pylist():
        if value > 2:
            data = np.full(4, value, np.float32)
            yield Record(str(value), {"x": Field(data, (Axis("n", 4),))}, metadata={"id": value})


def sum_records(settings, batch):
    return [{"id": item.metadata["id"], "sum": float(item["x"].data.sum())} for item in batch]


def measure_files(settings, batch):
    return [{"path": row["path"], "size": len(row["bytes"])} for row in batch.to_pylist()]


if __name__ == "__main__":
    command, path = sys.argv[1:]
    if command == "read":
        print(json.dumps(pq.read_table(path).to_pylist()))
    else:
        # Larger than the worker's limit for reading a file with one request.
        row_count = 1000
        padding = [np.random.default_rng(index).bytes(5000) for index in range(row_count)]
        table = pa.table({"id": range(100, 100 + row_count), "padding": padding})
        pq.write_table(table, path, row_group_size=300)
