"""Skipped unless torch is installed: PyPI's Linux build needs several GB of CUDA libraries."""

import importlib.util

import pytest
from support.runs import StagedRun

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")


def test_global_generator_is_seeded_for_each_sample(tmp_path):
    source = """
        def generate(settings, index, rng):
            import torch
            return record(index, x=torch.rand(1, dtype=torch.float64).item())
    """
    columns = []
    for process_count in (1, 2):
        run = StagedRun(tmp_path / str(process_count), source, samples=20, shard_size=5)
        run.run_pool(process_count)
        columns.append([record.metadata["x"] for record in run.publish().iter_records()])
    assert columns[0] == columns[1]
    assert len(set(columns[0])) == 20


def test_own_generator_that_carries_state_stops_the_run(tmp_path):
    source = """
        import torch
        noise = torch.Generator().manual_seed(7)

        def generate(settings, index, rng):
            return record(index, torch.rand(int(index == 9), generator=noise).tolist() or [0.0])
    """
    run = StagedRun(tmp_path, source, samples=10, shard_size=5)
    run.run_pool(exit_code=1)
    assert "`noise` in gen.py" in run.read_end_marker()["error"]["message"]
