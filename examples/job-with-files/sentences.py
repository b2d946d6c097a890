"""A Spark job that reads its work from rootlast's plan, and writes its own files and receipts.

It imports no rootlast module: the same steps work in any language.
"""

import functools
import io
import json
import random
from pathlib import Path
from typing import Any

import google_crc32c
import pyarrow
import pyarrow.parquet
from pyspark import SparkContext, SparkFiles

Json = dict[str, Any]


def get_blob(uri: str) -> Any:
    from google.cloud import storage

    return storage.Blob.from_uri(uri, storage.Client())


def read_object(uri: str) -> bytes:
    """In a local run, the plan and the locations in it are paths instead of gs:// URIs."""
    return get_blob(uri).download_as_bytes() if uri.startswith("gs://") else Path(uri).read_bytes()


def create_object(uri: str, content: bytes) -> None:
    if uri.startswith("gs://"):
        get_blob(uri).upload_from_string(content, if_generation_match=0)
    else:
        Path(uri).parent.mkdir(parents=True, exist_ok=True)
        Path(uri).write_bytes(content)


def generate_rows(plan: Json, work_index: int) -> list[Json]:
    words = Path(SparkFiles.get("words.txt")).read_text().split()
    shard_size, sample_count = plan["output"]["shard_size"], plan["output"]["num_samples"]
    rows = []
    for index in range(work_index * shard_size, min((work_index + 1) * shard_size, sample_count)):
        # Seeded by the index, so that every attempt generates the same row.
        rng = random.Random(f"{plan['task']['seed']}:{index}")
        rows.append({"index": index, "sentence": " ".join(rng.choices(words, k=5))})
    return rows


def write_receipt(plan: Json, receipt: Json) -> None:
    uri = f"{plan['receipts_uri']}/{receipt['work_id']}/{receipt['attempt']}.json"
    create_object(uri, json.dumps(receipt).encode())


def run_shard(plan: Json, work_index: int) -> None:
    work_id = f"{work_index:08d}"
    attempt = plan["batch"] * 10**9 + random.SystemRandom().randrange(10**9)
    rows = generate_rows(plan, work_index)

    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), buffer)
    content = buffer.getvalue()
    path = f"data/{work_id}/{attempt}/part.parquet"
    create_object(f"{plan['output']['uri']}/{path}", content)

    # Write the receipt last: a file without a receipt is never published.
    receipt = {
        "version": 1,
        "status": "success",
        "run_key": plan["run_key"],
        "work_id": work_id,
        "attempt": attempt,
        "code": {"hash": plan["code"]["hash"], "image": plan["code"]["image"]},
        "record_count": len(rows),
        "objects": [{"path": path, "size": len(content), "crc32c": google_crc32c.value(content)}],
    }
    write_receipt(plan, receipt)


def main() -> None:
    with SparkContext() as spark:
        plan = json.loads(read_object(spark.getConf().get("spark.rootlast.plan")))
        work_indices = [index for first, last in plan["work"] for index in range(first, last + 1)]
        spark.parallelize(work_indices, len(work_indices)).foreach(
            functools.partial(run_shard, plan)
        )


if __name__ == "__main__":
    main()
