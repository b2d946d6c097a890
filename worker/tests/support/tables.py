"""Runs version 2 plans, in this process or in a pool."""

import json
import shutil

import msgspec
import pyarrow.parquet as pq
from support.runs import StagedRun, upload_objects

from rootlast_worker.attempt import Attempt
from rootlast_worker.contract.plan import Plan
from rootlast_worker.contract.receipt import TableReceipt
from rootlast_worker.formats.table.writer import convert_shard, write_results


def create_table_run(directory, source=None, *, schema=None, type_system="parquet", **options):
    table = {"schema": schema or {}, "type_system": type_system}
    run = StagedRun(directory, source, version=2, table=table, **options)
    run.plan["output"]["format"] = "delta" if type_system == "delta" else "files"
    return run


def read_schema_entry(run, number):
    return json.loads((run.directory / f"scratch/schemas/{number}.json").read_text())


def list_final_receipts(run):
    receipts = run.read_receipts("success")
    version = max(receipt["table"]["schema_version"] for receipt in receipts)
    return [receipt for receipt in receipts if receipt["table"]["schema_version"] == version]


def read_run(run):
    paths = [item["path"] for receipt in list_final_receipts(run) for item in receipt["objects"]]
    return read_files([run.output / path for path in paths])


def read_files(paths):
    assert len({pq.read_schema(path) for path in paths}) == 1
    return pq.read_table(paths, partitioning=None)


def write_shards(directory, shards, *, order=None, **options):
    """Writes each list of samples as a shard, converts outdated files, and returns the attempts."""
    plan = msgspec.convert(create_table_run(directory, **options).plan, Plan)

    def create_attempt(shard_index, number):
        first = sum(map(len, shards[:shard_index]))
        indices = range(first, first + len(shards[shard_index]))
        work_id = f"{shard_index:08d}"
        return Attempt(plan, work_id, number, indices, lambda _: None, upload_directory=directory)

    attempts = {}
    for shard_index in order or range(len(shards)):
        attempt = attempts[shard_index] = create_attempt(shard_index, 1)
        write_results(zip(attempt.indices, shards[shard_index], strict=True), attempt)
        upload_objects(attempt)
    version = attempt.table["schema_version"]
    for shard_index, earlier in attempts.items():
        if earlier.table["schema_version"] < version:
            receipt = msgspec.convert(
                {"status": "success", "run_key": "", "work_id": earlier.work_id, "attempt": 1}
                | {"code": {"hash": "", "image": None}}
                | {"objects": earlier.objects, "table": earlier.table},
                TableReceipt,
            )
            attempt = attempts[shard_index] = create_attempt(shard_index, 2)
            assert convert_shard(receipt, attempt) is not None
            upload_objects(attempt)
    return [attempts[shard_index] for shard_index in sorted(attempts)]


def write_table(directory, *shards, **options):
    """Copies the final files to `directory/data`, and returns their rows."""
    (directory / "data").mkdir(parents=True)
    paths = [
        shutil.copy(
            directory / "output" / item["path"], directory / f"data/{attempt.work_id}.parquet"
        )
        for attempt in write_shards(directory, shards, **options)
        for item in attempt.objects
    ]
    return read_files(paths)


def write_column(directory, *shards, **options):
    shards = [[{"x": value} for value in values] for values in shards]
    return write_table(directory, *shards, **options)["x"]
