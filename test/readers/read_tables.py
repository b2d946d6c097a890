"""Prints, as JSON, the rows that each library reads from the table at a path.

Usage: read_tables.py files|delta PATH
"""

import json
import os
import sys
import tempfile

import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
from deltalake import DeltaTable


def read_files(path):
    directory, pattern = f"{path}/data", f"{path}/data/*.parquet"
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ.update(HF_HOME=cache_directory, HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
        # The import reads those variables.
        from datasets import load_dataset

        dataset_rows = load_dataset("parquet", data_dir=directory, split="train").to_list()
    return {
        "pandas": pd.read_parquet(directory).to_dict("records"),
        "pyarrow": pq.read_table(directory).to_pylist(),
        "polars": pl.read_parquet(directory).to_dicts(),
        "duckdb": pl.DataFrame(duckdb.read_parquet(pattern)).to_dicts(),
        "datasets": dataset_rows,
    }


def read_delta(path):
    table = DeltaTable(path)

    def sort_rows(rows):
        return sorted(rows, key=lambda row: row["id"])

    return {
        "deltalake": sort_rows(table.to_pyarrow_table().to_pylist()),
        "polars": sort_rows(pl.read_delta(path).to_dicts()),
        "filtered": table.to_pyarrow_table(filters=[("id", "=", 3)]).to_pylist(),
        "first_version": sort_rows(DeltaTable(path, version=0).to_pyarrow_table().to_pylist()),
        "run_ids": [commit["rootlast"]["run_id"] for commit in table.history()],
    }


backend, table_path = sys.argv[1:]
print(json.dumps({"files": read_files, "delta": read_delta}[backend](table_path), default=str))
