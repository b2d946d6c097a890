"""A reused shard is converted to the schema of a run from nothing."""

import datetime as dt
import json
import math
import shutil
from decimal import Decimal

import msgspec
import numpy as np
import pyarrow.parquet as pq
import pytest
from support.runs import upload_objects
from support.tables import create_table_run, write_shards, write_table

from rootlast_worker.attempt import Attempt
from rootlast_worker.contract.plan import Plan
from rootlast_worker.contract.receipt import TableReceipt
from rootlast_worker.errors import UserError
from rootlast_worker.formats.table.writer import convert_shard, write_results


def reuse_shard(directory, kept, removed, added):
    """Converts `kept` after `added` replaces `removed`. Returns None if it must be computed."""
    source, _ = write_shards(directory / "source", [[kept], [removed]])
    shutil.copytree(directory / "source/output", directory / "next/output")
    scratch = shutil.copytree(directory / "source/scratch", directory / "next/scratch")
    entry = json.loads((scratch / f"schemas/{source.table['schema_version']}.json").read_text())
    shutil.rmtree(scratch / "schemas")
    (scratch / "schemas").mkdir()
    profile = (scratch / f"profiles/{source.table['profile']}.json").read_text()
    reused_shards = [{"shard_index": 0, "first_index": "0", "profile": profile}]
    (scratch / "schemas/1.json").write_text(
        json.dumps(
            {"columns": entry["columns"], "schema_version": 1, "reused_shards": reused_shards}
        )
    )

    plan = msgspec.convert(create_table_run(directory / "next").plan, Plan)
    write_results([(1, added)], Attempt(plan, "00000001", 3, range(1, 2), id, 1, directory))
    receipt = msgspec.convert(
        {"status": "success", "run_key": "", "work_id": source.work_id, "attempt": 1}
        | {"code": {"hash": "", "image": None}, "objects": source.objects}
        | {"table": source.table | {"schema_version": 1}},
        TableReceipt,
    )
    attempt = Attempt(plan, source.work_id, 3, range(1), id, 1, directory)
    if convert_shard(receipt, attempt) is None:
        return None
    upload_objects(attempt)
    return pq.read_table(directory / "next/output" / attempt.objects[0]["path"])


@pytest.mark.parametrize(
    ("kept", "removed", "added"),
    [
        (1, 0.5, None),
        (1, 0.5, Decimal("0.25")),
        (1, Decimal("0.25"), 0.5),
        (Decimal("1.5"), Decimal("0.125"), None),
        (np.float32(0.1), 0.1, None),
        (np.uint8(200), -1, None),
        (2**63, -1, None),
        (None, 1, "text"),
        (None, {"a": [1]}, True),
        ([], [0.5], None),
        ({}, {"a": 1}, None),
        ({"b": 1, "1": 2, "0": 3}, {"a": "x", "b": 0.5}, {"c": 1}),
        (dt.datetime(2024, 1, 2), np.datetime64(1, "ns"), None),
        (math.nan, "text", True),
    ],
)
def test_converted_shard_equals_that_of_a_run_from_nothing(tmp_path, kept, removed, added):
    actual = reuse_shard(tmp_path, {"x": kept}, {"extra": 1, "x": removed}, {"x": added})
    expected = write_table(tmp_path / "expected", [{"x": kept}], [{"x": added}])
    assert actual.schema == expected.schema
    assert actual.to_pylist() == expected.to_pylist()[:1]


def test_nan_that_was_stored_as_null_is_computed_again(tmp_path):
    assert reuse_shard(tmp_path, {"x": [math.nan]}, {"x": ["text"]}, {"x": [0.5]}) is None


def test_conflict_names_the_reused_shard(tmp_path):
    with pytest.raises(UserError, match="is string, but at the reused shard 00000000 it is int64"):
        reuse_shard(tmp_path, {"x": 1}, {"x": 0.5}, {"x": "text"})
