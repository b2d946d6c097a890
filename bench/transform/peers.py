"""Applies a benchmark's function with another tool, or writes its input.

Usage: peers.py TOOL WORKLOAD INPUT OUTPUT BATCH_SIZE
       peers.py create INPUT ROW_COUNT FILE_COUNT FORMAT
"""

import functools
import json
import multiprocessing
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

PROCESS_COUNT = 2
EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples/embeddings"


@functools.cache
def load_function(workload: str) -> Callable[[pa.Table], pa.Table]:
    if workload == "text":
        from workloads import count_words

        return functools.partial(count_words, None)
    sys.path.append(str(EXAMPLE_DIRECTORY))
    from embed import Embedder, Settings

    return Embedder(Settings("Xenova/all-MiniLM-L6-v2"))


def apply_function(workload: str, batch: pa.Table) -> pa.Table:
    return load_function(workload)(batch)


def transform_file(workload: str, output: Path, batch_size: int, path: Path) -> None:
    if path.suffix == ".parquet":
        table = pq.read_table(path, use_threads=False)
    else:
        table = pyarrow.json.read_json(path, pyarrow.json.ReadOptions(use_threads=False))
    offsets = range(0, len(table), batch_size)
    results = [apply_function(workload, table.slice(offset, batch_size)) for offset in offsets]
    pq.write_table(pa.concat_tables(results), output / f"{path.stem}.parquet")


def run_pool(workload: str, paths: list[Path], output: Path, batch_size: int) -> None:
    with multiprocessing.get_context("fork").Pool(PROCESS_COUNT) as pool:
        pool.map(functools.partial(transform_file, workload, output, batch_size), paths, 1)


def run_daft(workload: str, paths: list[Path], output: Path, batch_size: int) -> None:
    import daft
    from daft import DataType

    fields = {"id": DataType.int64(), "text": DataType.string()}
    if workload == "text":
        fields["word_count"] = DataType.int64()
    else:
        fields["vector"] = DataType.fixed_size_list(DataType.float32(), 384)

    # Processes, because threads would share one interpreter lock.
    @daft.cls(max_concurrency=PROCESS_COUNT, use_process=True)
    class Function:
        @daft.method.batch(return_dtype=DataType.struct(fields), batch_size=batch_size, unnest=True)
        def apply(self, ids: daft.Series, texts: daft.Series) -> pa.Array:
            sys.path.append(str(Path(__file__).parent))
            import peers

            batch = pa.table({"id": ids.to_arrow(), "text": texts.to_arrow()})
            return peers.apply_function(workload, batch).to_struct_array().combine_chunks()

    read_files = daft.read_parquet if paths[0].suffix == ".parquet" else daft.read_json
    # Without this, many small JSON files take ten times as long.
    frame = read_files(list(map(str, paths))).into_batches(batch_size)
    frame.select(Function().apply(frame["id"], frame["text"])).write_parquet(str(output))


def run_datasets(workload: str, paths: list[Path], output: Path, batch_size: int) -> None:
    import datasets

    datasets.disable_progress_bars()
    # The cache is beside the output, so that each run starts without one.
    is_parquet = paths[0].suffix == ".parquet"
    read_files = datasets.Dataset.from_parquet if is_parquet else datasets.Dataset.from_json
    source = read_files(list(map(str, paths)), cache_dir=f"{output}-cache")
    source.with_format("arrow").map(
        functools.partial(apply_function, workload),
        batched=True,
        batch_size=batch_size,
        num_proc=PROCESS_COUNT,
    ).to_parquet(output / "data.parquet")


def run_ray(workload: str, paths: list[Path], output: Path, batch_size: int) -> None:
    import ray

    def apply_batch(batch: pa.Table) -> pa.Table:
        sys.path.append(str(Path(__file__).parent))
        import peers

        return peers.apply_function(workload, batch)

    ray.init(include_dashboard=False)
    read_files = ray.data.read_parquet if paths[0].suffix == ".parquet" else ray.data.read_json
    source = read_files(list(map(str, paths)))
    source.map_batches(apply_batch, batch_format="pyarrow", batch_size=batch_size).write_parquet(
        str(output)
    )


def create_input(directory: Path, row_count: int, file_count: int, extension: str) -> None:
    import pyarrow.compute as pc

    generator = np.random.default_rng(0)
    lines = (EXAMPLE_DIRECTORY / "sentences.jsonl").read_text().splitlines()
    words = pa.array([word for line in lines for word in line.split('"')[5].split()])
    directory.mkdir(parents=True)
    for index in range(file_count):
        ids = range(row_count * index // file_count, row_count * (index + 1) // file_count)
        offsets = np.cumsum([0, *generator.integers(10, 51, len(ids))], dtype=np.int32)
        chosen_words = words.take(generator.integers(len(words), size=offsets[-1]))
        texts = pc.binary_join(pa.ListArray.from_arrays(offsets, chosen_words), " ")
        table, path = pa.table({"id": ids, "text": texts}), directory / f"{index:05d}.{extension}"
        if extension == "parquet":
            pq.write_table(table, path)
        else:
            path.write_text("".join(f"{json.dumps(row)}\n" for row in table.to_pylist()))


def main() -> None:
    tool, *arguments = sys.argv[1:]
    if tool == "create":
        create_input(Path(arguments[0]), int(arguments[1]), int(arguments[2]), arguments[3])
    else:
        workload, source, output, batch_size = arguments
        # A second run replaces the output, and keeps the cache beside it.
        shutil.rmtree(output, ignore_errors=True)
        Path(output).mkdir(parents=True)
        run_tool = {"pool": run_pool, "daft": run_daft, "datasets": run_datasets, "ray": run_ray}[
            tool
        ]
        run_tool(workload, sorted(Path(source).iterdir()), Path(output), int(batch_size))


if __name__ == "__main__":
    main()
