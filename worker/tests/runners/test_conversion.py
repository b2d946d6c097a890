import pytest
from support.runs import call_command
from support.tables import create_table_run, list_final_receipts, read_run, read_schema_entry

SOURCE = """
    def generate(settings, index, rng):
        with open(settings["calls"], "a") as file:
            print(index, file=file)
        return [{"x": 0}, [], {"x": -1}, {"x": 0.5, "note": "late"}][index]
"""
EXPECTED_COLUMNS = {"x": [0, -1, 0.5], "note": [None, None, "late"]}


@pytest.fixture
def run(tmp_path):
    run = create_table_run(tmp_path, SOURCE, settings={"calls": str(tmp_path / "calls")})
    run.mark_repeatable()
    return run


def run_batch(run, batch, work, **options):
    run.plan |= {"batch": batch, "work": work, "end_uri": str(run.directory / f"end-{batch}")}
    run.mark_repeatable()
    run.run_pool(**options)


def list_calls(run):
    return sorted(map(int, (run.directory / "calls").read_text().split()))


@pytest.mark.parametrize("process_count", [1, 2])
def test_batch_converts_outdated_shards_without_calling_the_generator(run, process_count):
    run.run_pool(process_count)
    assert list_calls(run) == [0, 1, 2, 3]
    assert read_run(run).to_pydict() == EXPECTED_COLUMNS
    receipts = list_final_receipts(run)
    assert [receipt["record_count"] for receipt in receipts] == [1, 0, 1, 1]
    assert read_schema_entry(run, receipts[0]["table"]["schema_version"])["columns"] == [
        {"name": "x", "type": "float64"},
        {"name": "note", "type": "string"},
    ]


def test_later_batch_converts_earlier_shards_and_keeps_their_code_hash(run):
    run_batch(run, 1, [[0, 2]])
    # The negative value adds an entry to the log, but changes no type.
    assert [receipt["table"]["schema_version"] for receipt in run.read_receipts()] == [1, 1, 1]
    run.plan["code"]["hash"] = "d" * 64
    run_batch(run, 2, [[3, 3]])
    assert list_calls(run) == [0, 1, 2, 3]
    assert read_run(run).to_pydict() == EXPECTED_COLUMNS
    assert [receipt["code"]["hash"][0] for receipt in list_final_receipts(run)] == [*"cccd"]


def test_assigned_shard_is_converted_unless_its_file_is_corrupt(run):
    run.run_pool()
    # Leave the state of a crash before the conversion pass.
    for receipt in list_final_receipts(run)[:3]:
        (run.directory / f"receipts/{receipt['work_id']}/{receipt['attempt']}.json").unlink()
    corrupt_file = run.output / run.read_receipts()[2]["objects"][0]["path"]
    corrupt_file.write_bytes(corrupt_file.read_bytes()[::-1])
    run_batch(run, 2, [[0, 2]])
    assert list_calls(run) == [0, 1, 2, 2, 3]
    assert read_run(run).to_pydict() == EXPECTED_COLUMNS


def test_conflict_fails_the_later_shard_at_the_index_of_its_value(tmp_path):
    source = """
        def generate(settings, index, rng):
            return {"x": {3: 2**53 + 1, 12: 0.5}.get(index, 1)}
    """
    run = create_table_run(tmp_path, source, samples=20, shard_size=10)
    run.run_pool()
    error = run.read_errors()[1]
    assert error["index"] == 12
    assert "x at index 12 is float64, but at index 3 it is int64" in error["message"]


def test_preview_reports_the_stored_types_and_writes_nothing(tmp_path):
    source = """
        import pyarrow

        def generate(settings, index, rng):
            return pyarrow.table({"id": [index], "level": [rng.random()]})
    """
    run = create_table_run(tmp_path, source, schema={"id": "int8"})
    response = call_command("preview", {"plan": run.plan, "count": 4})
    assert response["fields"] == {"id": "int8", "level": "float64"}
    assert response["unrepeatable_indices"] == []
    assert not (tmp_path / "scratch").exists()


@pytest.mark.parametrize("result", ["row", "pyarrow.Table.from_pylist([row])"])
def test_peak_memory_does_not_grow_with_a_shard_that_widens(tmp_path, result):
    # Each shard records the peak of those before it.
    source = f"""
        import resource, pyarrow

        def generate(settings, index, rng):
            yield {{"peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}}
            count = 0 if _is_repeatability_check() else [600, 4000, 0][index]
            for n in range(count):
                row = {{"blob": b"x" * (100_000 + index)}}
                row[f"x{{index}}"] = n if n < count - 1 else 0.5
                yield {result}
    """
    run = create_table_run(tmp_path, source, samples=3)
    run.run_pool()
    _, peak_after_60_mb, peak_after_400_mb = read_run(run)["peak"].drop_null().to_pylist()
    assert peak_after_400_mb < 1.5 * peak_after_60_mb
