import contextlib

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.inputs import create_transform_run, pin_file
from support.runs import call_command, create_plugin_choice, write_module
from support.tables import read_run

from rootlast_worker.contract.plan import Plan
from rootlast_worker.runtime.child import BatchContext
from rootlast_worker.runtime.supervisor import Supervisor


def write_ids(path, ids):
    pq.write_table(pa.table({"id": list(ids)}), path, row_group_size=10)
    return path


def test_values_do_not_depend_on_packing(tmp_path):
    source = """
        def transform(settings, batch, rng):
            for id in batch["id"].to_pylist():
                for _ in range(id % 3):
                    yield {"id": id, "n": len(batch), "x": rng.random(), "y": random.random()}
    """
    a = write_ids(tmp_path / "a.parquet", range(50))
    b = write_ids(tmp_path / "b.parquet", range(50, 60))
    packings = {
        "packed": [[pin_file(a), pin_file(b)]],
        "split": [*([pin_file(a, part, 9)] for part in range(9)), [pin_file(b)]],
    }
    tables = []
    for name, shards in packings.items():
        run = create_transform_run(tmp_path / name, source, shards, reader={"batch_size": 8})
        run.run_pool(2)
        tables.append(read_run(run))
    assert tables[0] == tables[1]
    assert tables[0]["id"].to_pylist() == [id for id in range(60) for _ in range(id % 3)]
    assert len(tables[0]["x"].unique()) == len(tables[0]["y"].unique()) == 60


def test_class_is_constructed_once_per_process_and_not_by_the_driver(tmp_path):
    source = f"""
        class Model:
            def __init__(self, settings):
                with open({str(tmp_path / "log")!r}, "a") as log:
                    print(os.getpid(), file=log)

            def __call__(self, batch):
                return batch
    """
    path = write_ids(tmp_path / "a.parquet", range(60))
    shards = [[pin_file(path, part, 6)] for part in range(6)]
    run = create_transform_run(tmp_path, source, shards, name="Model", reader={"batch_size": 5})
    # The Spark driver only loads.
    context = BatchContext(msgspec.convert(run.plan, Plan), {}, 1)
    with contextlib.closing(Supervisor(context)) as supervisor:
        assert supervisor.load() is None
    assert not (tmp_path / "log").exists()
    run.run_pool(1)
    # The repeatability check uses one more process.
    process_ids = (tmp_path / "log").read_text().split()
    assert len(process_ids) == len(set(process_ids)) == 2
    assert read_run(run)["id"].to_pylist() == list(range(60))


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [("pd.DataFrame", "pandas"), ("'pl.DataFrame'", "polars"), ("object", "pyarrow")],
)
def test_annotation_selects_the_batch_type(tmp_path, annotation, expected):
    source = f"""
        import pandas as pd

        def transform(settings, batch: {annotation}):
            assert type(batch).__module__.startswith({expected!r})
            return batch
    """
    rows = [{"id": 2**60 + 1, "x": None, "text": None}, {"id": None, "x": 0.5, "text": "a"}]
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "a.parquet")
    run = create_transform_run(tmp_path, source, [[pin_file(path)]])
    run.run_pool()
    assert read_run(run).to_pylist() == rows


def test_errors_name_the_file_and_rows(tmp_path):
    source = """
        def transform(settings, batch):
            first_id = batch["id"][0].as_py()
            if first_id == 4:
                raise KeyError("text")
            if first_id == 14:
                os._exit(3)
            return {"value": "text" if first_id == 44 else first_id}
    """
    paths = [write_ids(tmp_path / f"{n}.parquet", range(n * 10, n * 10 + 6)) for n in range(5)]
    shards = [[pin_file(path)] for path in paths]
    write_ids(paths[2], [1])
    run = create_transform_run(tmp_path, source, shards, reader={"batch_size": 4})
    run.run_pool()
    errors = run.read_errors()
    assert errors[0]["message"] == f"In rows 5-6 of {paths[0]}: KeyError: 'text'"
    assert errors[0]["location"] == f"rows 5-6 of {paths[0]}"
    assert errors[1]["message"].startswith(f"In rows 5-6 of {paths[1]}: The worker process exited")
    assert errors[2]["message"].startswith(f"In {paths[2]}: The file has changed")
    assert errors[4]["message"].startswith(f"The column value at rows 5-6 of {paths[4]} is string")
    assert run.list_succeeded_shards() == [3]
    replayed = call_command("replay", {"plan": run.plan, "work_id": "00000000"})["error"]
    assert replayed["message"] == errors[0]["message"]


def test_files_with_different_columns_are_unified(tmp_path):
    (a := tmp_path / "a.csv").write_text("id,x\n1,2\n")
    (b := tmp_path / "b.jsonl").write_text('{"id": 2, "x": 0.5, "extra": "kept"}\n')
    source = "def transform(settings, batch): return batch"
    run = create_transform_run(tmp_path, source, [[pin_file(a)], [pin_file(b)]])
    run.run_pool()
    assert read_run(run).to_pylist() == [
        {"id": 1, "x": 2.0, "extra": None},
        {"id": 2, "x": 0.5, "extra": "kept"},
    ]


def test_inspect_rejects_incompatible_signatures(tmp_path):
    source = """
        def too_few(batch): ...
        def too_many(settings, batch, other): ...
        def unknown_frame(settings, batch: "dask.DataFrame"): ...
        class NotCallable:
            def __init__(self, settings): ...
        class NoSettings:
            def __call__(self, batch): ...
        class Valid:
            def __init__(self, settings): raise AssertionError
            def __call__(self, batch, *, rng): ...
    """
    names = ["too_few", "too_many", "unknown_frame", "NotCallable", "NoSettings", "Valid"]
    plugins = [{"kind": "transforms", **create_plugin_choice(f"gen.py:{name}")} for name in names]
    request = {"files": [write_module(tmp_path, source)], "plugins": plugins}
    problems = call_command("inspect", request)["problems"]
    assert [(item["plugin"], item["code"]) for item in problems] == [
        (index, "load_failed") for index in range(5)
    ]
