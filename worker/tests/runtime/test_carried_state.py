"""Tests the per-shard check of random number generators, through the process pool."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.datasets import create_annotation_run
from support.inputs import create_transform_run, pin_file
from support.runs import StagedRun, create_plugin_choice

# Samples 0 and 1, which the check before the shards repeats, never evaluate the expression.
RARE_DRAW = """
import functools, uuid
{header}

def generate(settings, index, rng):
    return record(index, [{expression} if index % 100 == 99 else 0.0])
"""


def assert_run_stops(run, variable):
    run.run_pool(2, exit_code=1)
    message = run.read_end_marker()["error"]["message"]
    assert message.startswith(f"{variable} holds a seeded random number generator")
    assert "--new-code" in message


def list_repeatable_flags(run):
    paths = Path(run.plan["scratch_uri"]).glob("observations/*/generators-*.json")
    observations = [json.loads(path.read_text()) for path in paths]
    return [item["repeatable"] for item in observations if "repeatable" in item]


@pytest.mark.parametrize(
    ("header", "expression"),
    [
        ("noise = np.random.default_rng(7)", "noise.random()"),
        ("noise = functools.cache(lambda: np.random.RandomState(7))", "noise().normal()"),
    ],
)
def test_rarely_used_generator_stops_the_run(tmp_path, header, expression):
    source = RARE_DRAW.format(header=header, expression=expression)
    run = StagedRun(tmp_path, source, samples=200, shard_size=50)
    assert_run_stops(run, "`noise` in gen.py")
    assert not {1, 3} & set(run.list_succeeded_shards())


def test_cache_whose_entries_depend_on_the_sample_order_stops_the_run(tmp_path):
    source = """
        import functools
        noise = random.Random(7)
        get_prototype = functools.cache(lambda label: noise.random())

        def generate(settings, index, rng):
            return record(index, [get_prototype(index % 4)])
    """
    run = StagedRun(tmp_path, source, samples=16, shard_size=8)
    run.mark_repeatable()
    assert_run_stops(run, "`noise` in gen.py")


def test_generator_in_a_projection_stops_the_run(tmp_path):
    source = """
        def generate(settings, index, rng):
            return record(index)

        def project(settings, scene, noise=np.random.default_rng(7)):
            return record(0, [noise.random() if scene.id == "5" else 0.0]).fields
    """
    run = StagedRun(tmp_path, source, samples=8, shard_size=4)
    run.plan["task"]["projections"] = [create_plugin_choice("gen.py:project")]
    assert_run_stops(run, "`project` in gen.py")


def test_generator_in_a_transform_instance_stops_the_run(tmp_path):
    source = """
        class Model:
            def __init__(self, settings):
                self.noise = np.random.default_rng(7)

            def __call__(self, batch):
                for id in batch["id"].to_pylist():
                    yield {"x": self.noise.random() if id == 25 else 0.0}
    """
    pq.write_table(pa.table({"id": range(30)}), tmp_path / "a.parquet")
    shards = [[pin_file(tmp_path / "a.parquet")]]
    run = create_transform_run(tmp_path, source, shards, name="Model", reader={"batch_size": 2})
    assert_run_stops(run, "The instance of gen.py:Model")
    assert run.read_receipts() == []


def test_generator_in_an_annotator_stops_the_run(tmp_path):
    source = """
        noise = random.Random(7)

        def annotate(settings, metadata):
            return {"x": noise.random() if metadata.id.endswith("5") else 0.0}
    """
    assert_run_stops(create_annotation_run(tmp_path, source), "`noise` in gen.py")


def test_global_generators_are_seeded_for_each_annotated_record(tmp_path):
    source = f"""
        def annotate(settings, metadata):
            with open({str(tmp_path / "log")!r}, "a") as log:
                print(random.random(), file=log)
            return {{"x": 1}}
    """
    for name, process_count in [("one", 1), ("two", 2)]:
        run = create_annotation_run(tmp_path / name, source)
        run.mark_repeatable()
        run.run_pool(process_count)
    values = (tmp_path / "log").read_text().split()
    assert len(set(values[:8])) == 8
    assert sorted(values[:8]) == sorted(values[8:])


def test_reseeded_generators_and_caches_cost_a_few_samples_in_a_run(tmp_path):
    source = f"""
        import functools
        by_index, by_rng, for_table = random.Random(7), np.random.RandomState(7), random.Random(7)
        get_table = functools.cache(lambda: for_table.random())

        def generate(settings, index, rng):
            global replaced
            with open({str(tmp_path / "log")!r}, "a") as log:
                print(index, file=log)
            by_index.seed(index)
            by_rng.seed(rng.integers(2**32))
            replaced = np.random.default_rng(index)
            values = [by_index.random(), by_rng.normal(), replaced.random(), get_table()]
            return record(index, values)
    """
    run = StagedRun(tmp_path, source, samples=400, shard_size=20)
    run.mark_repeatable()
    run.run_pool(3)
    assert run.list_succeeded_shards() == list(range(20))
    assert len((tmp_path / "log").read_text().split()) == 400 + 6
    assert list_repeatable_flags(run) == []


def test_rarely_used_unseeded_generator_is_recorded_as_not_repeatable(tmp_path):
    source = RARE_DRAW.format(header="noise = np.random.default_rng()", expression="noise.random()")
    run = StagedRun(tmp_path, source, samples=100, shard_size=50)
    run.run_pool(2)
    assert run.list_succeeded_shards() == [0, 1]
    assert list_repeatable_flags(run) == [False]
