"""Writes a workload as Parquet with another tool.

Usage: peers.py TOOL WORKLOAD DIRECTORY SAMPLE_COUNT SHARD_SIZE
"""

import functools
import multiprocessing
import sys
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import workloads

PROCESS_COUNT = 2
SEED = 0


def generate_sample(workload: str, index: int) -> Any:
    if workload in ("generate_row", "generate_nested_row"):
        return getattr(workloads, workload)(None, index, None)
    rng = np.random.default_rng(np.random.SeedSequence(SEED, spawn_key=(index,)))
    return getattr(workloads, workload)(None, index, rng)


def generate_table(workload: str, indices: Iterable[int]) -> pa.Table:
    samples = [generate_sample(workload, index) for index in indices]
    is_frame = isinstance(samples[0], pa.Table)
    return pa.concat_tables(samples) if is_frame else pa.Table.from_pylist(samples)


def write_shard(workload: str, directory: Path, indices: range) -> None:
    path = directory / f"{indices.start:010d}.parquet"
    pq.write_table(generate_table(workload, indices), path)


def write_with_pool(workload: str, directory: Path, shards: list[range]) -> None:
    with multiprocessing.get_context("fork").Pool(PROCESS_COUNT) as pool:
        pool.map(functools.partial(write_shard, workload, directory), shards, chunksize=1)


def write_with_daft(workload: str, directory: Path, shards: list[range]) -> None:
    """A data source is Daft's interface for generated batches, and needs no input rows."""
    import daft
    from daft.io.source import DataSource, DataSourceTask
    from daft.recordbatch import RecordBatch

    schema = daft.Schema.from_pyarrow_schema(generate_table(workload, [0]).schema)

    class ShardTask(DataSourceTask):
        def __init__(self, indices: range) -> None:
            self.indices = indices

        @property
        def schema(self) -> daft.Schema:
            return schema

        async def read(self) -> AsyncIterator[RecordBatch]:
            yield RecordBatch.from_arrow_table(generate_table(workload, self.indices))

    class ShardSource(DataSource):
        name = "shards"

        @property
        def schema(self) -> daft.Schema:
            return schema

        async def get_tasks(self, pushdowns: object) -> AsyncIterator[ShardTask]:
            for indices in shards:
                yield ShardTask(indices)

    ShardSource().read().write_parquet(str(directory))


def write_with_datasets(workload: str, directory: Path, shards: list[range]) -> None:
    import datasets

    datasets.disable_progress_bars()
    indices = datasets.Dataset(pa.table({"index": np.arange(shards[-1].stop)}))
    dataset = indices.with_format("arrow").map(
        lambda batch: generate_table(workload, batch["index"].to_pylist()),
        batched=True,
        batch_size=len(shards[0]),
        num_proc=PROCESS_COUNT,
        remove_columns=["index"],
    )
    dataset.to_parquet(directory / "data.parquet")


def write_with_ray(workload: str, directory: Path, shards: list[range]) -> None:
    import ray

    ray.init(include_dashboard=False)
    ray.data.range(shards[-1].stop, override_num_blocks=len(shards)).map_batches(
        lambda batch: generate_table(workload, batch["id"].to_pylist()),
        batch_format="pyarrow",
        batch_size=None,
    ).write_parquet(str(directory))


def main() -> None:
    tool, *arguments = sys.argv[1:]
    workload, directory = arguments[:2]
    sample_count, shard_size = map(int, arguments[2:])
    indices = range(sample_count)
    shards = [indices[first : first + shard_size] for first in indices[::shard_size]]
    Path(directory).mkdir(parents=True)
    writers = {
        "pool": write_with_pool,
        "daft": write_with_daft,
        "datasets": write_with_datasets,
        "ray": write_with_ray,
    }
    writers[tool](workload, Path(directory), shards)


if __name__ == "__main__":
    main()
