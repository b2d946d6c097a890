"""The hand-written jobs. `workloads.py` of the same kind must be on the path.

Usage: job.py generate SAMPLE_COUNT OUTPUT, or job.py transform INPUT OUTPUT
"""

import sys
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

# Spark's tuning guide recommends two or three tasks for each core.
PARTITION_COUNT = 6
BATCH_SIZE = 1024


def generate_frames(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    from workloads import generate_frame

    for batch in batches:
        for index in batch["id"].to_pylist():
            rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=(index,)))
            yield from generate_frame(None, index, rng).to_batches()


def transform_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    from workloads import count_words

    for batch in batches:
        yield from count_words(None, pa.Table.from_batches([batch])).to_batches()


def main() -> None:
    kind, source, output = sys.argv[1:]
    spark = (
        SparkSession.builder.config("spark.sql.files.minPartitionNum", PARTITION_COUNT)
        .config("spark.sql.execution.arrow.maxRecordsPerBatch", BATCH_SIZE)
        .getOrCreate()
    )
    if kind == "generate":
        frame = spark.range(int(source), numPartitions=PARTITION_COUNT)
        frame = frame.mapInArrow(generate_frames, "id long, x double, y double, count long")
    else:
        frame = spark.read.parquet(source)
        frame = frame.mapInArrow(transform_batches, "id long, text string, word_count long")
    frame.write.parquet(output)
    spark.stop()


if __name__ == "__main__":
    main()
