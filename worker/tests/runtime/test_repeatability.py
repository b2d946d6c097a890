"""Tests the check that repeats the first calls of an annotator or a transform."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.datasets import create_annotation_run
from support.inputs import create_transform_run, pin_file

HEADER = """
import functools, itertools, uuid
import pyarrow as pa
counter, salt, own = itertools.count(), uuid.uuid4().hex, random.Random(7)
draw_once = functools.cache(random.random)
draw_constant = functools.cache(random.Random(7).random)
"""


def create_annotator(directory, row):
    return create_annotation_run(
        directory, f"{HEADER}def annotate(settings, metadata): return {row}"
    )


def create_transform(directory, row, condition="True"):
    source = f"""{HEADER}
def transform(settings, batch):
    return pa.Table.from_pylist([{row} for _ in range(len(batch)) if {condition}])"""
    shards = []
    for name in ("a.parquet", "b.parquet"):
        pq.write_table(pa.table({"id": range(30)}), directory / name)
        shards.append([pin_file(directory / name)])
    return create_transform_run(directory, source, shards)


@pytest.mark.parametrize("create_run", [create_annotator, create_transform])
def test_counter_beside_an_unseeded_column_stops_the_run(tmp_path, create_run):
    run = create_run(tmp_path, '{"id": str(uuid.uuid4()), "number": next(counter)}')
    run.run_pool(2, exit_code=1)
    assert run.read_end_marker()["error"]["message"].startswith("The value of `number` depends")
    assert run.read_receipts() == []


@pytest.mark.parametrize("create_run", [create_annotator, create_transform])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("str(uuid.uuid4())", False),
        ("salt", False),
        ("random.random()", True),
        ("own.seed(3) or own.random()", True),
        ("draw_constant()", True),
    ],
)
def test_repeatability_is_recorded(tmp_path, create_run, value, expected):
    run = create_run(tmp_path, f'{{"id": {value}}}')
    run.run_pool(2)
    [path] = Path(run.plan["scratch_uri"]).glob("observations/*/repeatability.json")
    assert json.loads(path.read_text())["repeatable"] is expected
    assert [receipt["status"] for receipt in run.read_receipts()] == ["success"] * 2


@pytest.mark.parametrize("condition", ['batch["id"][9].is_valid', "len(batch) > 9"])
def test_counter_is_found_if_the_first_rows_raise_or_return_nothing(tmp_path, condition):
    run = create_transform(tmp_path, '{"number": next(counter)}', condition)
    run.run_pool(2, exit_code=1)
    assert run.read_end_marker()["error"]["message"].startswith("The value of `number` depends")


@pytest.mark.parametrize("create_run", [create_annotator, create_transform])
def test_cached_draw_from_a_global_generator_stops_the_run(tmp_path, create_run):
    run = create_run(tmp_path, '{"weight": draw_once()}')
    run.run_pool(2, exit_code=1)
    assert run.read_end_marker()["error"]["message"].startswith("The value of `weight` depends")
