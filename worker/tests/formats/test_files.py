import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.runs import StagedRun, call_command, upload_objects

from rootlast_worker.attempt import Attempt
from rootlast_worker.contract.plan import Plan
from rootlast_worker.errors import UserError
from rootlast_worker.formats import files


def create_files_run(directory, source=None, **options):
    run = StagedRun(directory, source, **options)
    run.plan["output"]["format"] = "files"
    return run


def write_samples(directory, samples):
    plan = msgspec.convert(create_files_run(directory).plan, Plan)
    attempt = Attempt(plan, "00000000", 1, range(0), lambda index: None, upload_directory=directory)
    count = files.write_samples(samples, attempt)
    upload_objects(attempt)
    table = pq.read_table(directory / "output" / attempt.objects[0]["path"])
    assert table.num_rows == count
    return table


def test_sample_can_have_zero_one_or_many_rows(tmp_path):
    source = """
        def generate(settings, index, rng):
            if index == 2:
                return {"index": index, "part": -1}
            return ({"index": index, "part": part} for part in range(index // 2 * 2))
    """
    run = create_files_run(tmp_path, source, samples=4, shard_size=2)
    run.run_pool()
    empty, full = run.read_receipts()
    assert (empty["record_count"], empty["objects"], full["record_count"]) == (0, [], 3)
    assert full["objects"][0]["path"] == f"data/00000001/{full['attempt']}/part.parquet"
    table = pq.read_table(run.output / full["objects"][0]["path"])
    assert table.to_pydict() == {"index": [2, 3, 3], "part": [-1, 0, 1]}
    assert call_command("preview", {"plan": run.plan, "count": 4})["fields"] == {
        "index": "int64",
        "part": "int64",
    }


def test_a_column_may_widen_or_first_appear_late_in_a_shard(tmp_path):
    early_rows = [{"level": 1, "note": None}] * 1000
    table = write_samples(tmp_path, [early_rows, {"extra": [1, 2], "note": "late", "level": 0.5}])
    assert table.slice(999).to_pylist() == [
        {"level": 1.0, "note": None, "extra": None},
        {"level": 0.5, "note": "late", "extra": [1, 2]},
    ]


def test_all_null_column_is_omitted(tmp_path):
    assert write_samples(tmp_path, [{"n": 1, "note": None}]).column_names == ["n"]


def test_all_null_nested_field_is_omitted(tmp_path):
    row = {"peak": {"note": None, "n": 1}, "peaks": [{"n": 2, "note": None}]}
    assert write_samples(tmp_path, [row, {"peak": None}]).to_pylist() == [
        {"peak": {"n": 1}, "peaks": [{"n": 2}]},
        {"peak": None, "peaks": None},
    ]


def create_run_from_shards(directory, *shards):
    source = f"""
        from datetime import datetime
        from decimal import Decimal
        def generate(settings, index, rng):
            return [{", ".join(shards)}][index]
    """
    return create_files_run(directory, source, samples=len(shards))


@pytest.mark.parametrize(
    ("first", "second", "expected_text"),
    [
        ("0", "0.5", "x is double here but int64 in work ID 00000001"),
        ("0.5", "2**60 + 1", "x is int64 here but double"),
        ("[{'y': 1}]", "[{'y': 'one'}]", "x[].y is string here but int64"),
        ("{'a.b': 1, 'a': {'b': 's'}}", "{'a.b': 0.5, 'a': {'b': 's'}}", 'x."a.b" is double'),
    ],
)
def test_shard_fails_if_a_column_type_differs_from_another_shard(
    tmp_path, first, second, expected_text
):
    run = create_run_from_shards(
        tmp_path, "{'n': 0}", f"{{'n': 1, 'x': {first}}}", f"{{'n': 2, 'x': {second}}}"
    )
    # Use two batches, which share only storage.
    for batch, work in enumerate([[0, 1], [2, 2]], 1):
        run.plan |= {"batch": batch, "work": [work], "end_uri": str(tmp_path / f"end-{batch}")}
        run.run_pool()
    assert run.list_succeeded_shards() == [0, 1]
    assert expected_text in run.read_errors()[2]["message"]


def test_shard_of_empty_lists_fails_in_a_run_and_in_a_replay(tmp_path):
    run = create_run_from_shards(tmp_path, "{'tags': []}", "{'tags': ['a']}")
    run.run_pool()
    assert run.list_succeeded_shards() == [1]
    assert "tags[] has no value in this shard" in run.read_errors()[0]["message"]
    replayed = call_command("replay", {"plan": run.plan, "work_id": "00000000"})
    assert replayed["error"]["message"] == run.read_errors()[0]["message"]


def test_timestamps_can_have_different_time_zones(tmp_path):
    times = ["2024-01-01T00:00+01:00", "2024-07-01T00:00+02:00"]
    run = create_run_from_shards(
        tmp_path, *(f"{{'at': datetime.fromisoformat('{time}')}}" for time in times)
    )
    run.run_pool()
    assert run.list_succeeded_shards() == [0, 1]


def test_shard_schemas_can_differ_where_readers_merge_them(tmp_path):
    run = create_run_from_shards(
        tmp_path,
        "{'id': 2**60 + 1, 'note': None, 'at': {'a': 1, 'b': None}, 'cost': Decimal('1.50')}",
        "{'note': 'late', 'id': 1, 'at': {'b': 'b', 'a': 2}, 'cost': Decimal('100.50')}",
    )
    call_command("preview", {"plan": run.plan, "count": 2})
    assert not (tmp_path / "scratch").exists()
    run.run_pool(2)
    assert run.list_succeeded_shards() == [0, 1]


def test_reused_row_is_copied(tmp_path):
    def reuse_row():
        row = {"values": np.zeros(2, np.float32)}
        for n in range(3):
            row["n"], row["values"][0] = np.int16(n), n
            yield row

    table = write_samples(tmp_path, [reuse_row()])
    assert table.to_pylist() == [{"values": [n, 0], "n": n} for n in range(3)]
    assert table.schema.types == [pa.list_(pa.float32()), pa.int16()]


def test_reused_nested_value_is_copied(tmp_path):
    def reuse_row():
        peak = {}
        for n in range(2):
            peak["n"] = n
            yield {"peaks": [peak]}

    assert write_samples(tmp_path, [reuse_row()]).to_pydict() == {"peaks": [[{"n": 0}], [{"n": 1}]]}


@pytest.mark.parametrize(
    ("samples", "expected_text"),
    [
        ([None], "returned NoneType, expected a row"),
        ([{"a": 1}, {"a": "one"}], "column a cannot be stored"),
        ([[{"a": 1}] * 64, {"a": "one"}], "conflicting column types"),
        ([{"a": 2**60 + 1}, {"a": 0.5}], "column a cannot be stored"),
        ([[{"a": 2**60 + 1}] * 64, {"a": 0.5}], "conflicting column types"),
        ([{"a": 2**70}], "column a cannot be stored"),
        ([{1: 1}], "column name 1 is int, expected str"),
    ],
)
def test_rows_that_parquet_cannot_store_are_rejected(tmp_path, samples, expected_text):
    with pytest.raises(UserError, match=expected_text):
        write_samples(tmp_path, samples)


def test_peak_memory_does_not_grow_with_the_shard(tmp_path):
    # Peak RSS includes both Python's heap and Arrow's. Each shard records the peak of those before.
    source = """
        import resource

        def generate(settings, index, rng):
            yield {"peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}
            for _ in range(0 if _is_repeatability_check() else [500, 4000, 0][index]):
                yield {"blob": b"x" * (100_000 + index)}
    """
    run = create_files_run(tmp_path, source, samples=3)
    run.run_pool()
    _, peak_after_50_mb, peak_after_400_mb = (
        pq.read_table(run.output / receipt["objects"][0]["path"], columns=["peak"])[0][0].as_py()
        for receipt in run.read_receipts()
    )
    assert peak_after_400_mb < 1.5 * peak_after_50_mb
