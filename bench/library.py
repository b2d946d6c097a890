"""Baselines and checks that use Signal Dataset directly.

`python library.py FUNCTION` takes the arguments as JSON on stdin, and prints the result as JSON.
"""

import hashlib
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import signal_dataset as sds

# The fastest writer options whose output is no larger than the default's.
FAST_OPTIONS = sds.StorageOptions(writer_options="group_size:1,zstd:1")


def time_publication(uri: str, receipts: list[dict[str, Any]], threads: int) -> float:
    """Returns the start time in epoch milliseconds, taken after the client is loaded."""
    from google.cloud.storage import Client
    from requests.adapters import HTTPAdapter

    client = Client()
    client._http.mount("http://", HTTPAdapter(pool_maxsize=threads))
    store = sds.storage.GCSObjectStore(client)
    shards = [
        sds.PublishedShard(
            *(f"{uri}/{entry['path']}" for entry in receipt["objects"]),
            receipt["work_id"],
            receipt["attempt"],
            receipt["record_count"],
            *(entry["size"] for entry in receipt["objects"]),
        )
        for receipt in receipts
    ]
    start = time.time()
    uris = [path for shard in shards for path in (shard.data_uri, shard.metadata_uri)]
    with ThreadPoolExecutor(threads) as pool:
        infos = dict(zip(uris, pool.map(store.info, uris), strict=True))
    fetch_info = store.info
    store.info = lambda uri, **options: infos.get(uri) or fetch_info(uri, **options)
    _publish_shards(uri, shards, object_store=store)
    return start * 1000


def _publish_shards(uri: str, shards: list[sds.PublishedShard], **options: Any) -> None:
    expected = [shard.work_id for shard in shards]
    sds.publish(uri, shards, dataset_id="a", snapshot_id="a", expected_work_ids=expected, **options)


def generate_dataset(uri: str, num_samples: int, shard_size: int, **sections: Any) -> None:
    from rootlast_worker.plugins import narrowband

    settings = narrowband.Settings(**sections)

    def generate_record(index: int) -> sds.Record:
        rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=(index,)))
        return narrowband.generate(settings, index, rng)

    # A list is 10% faster than a generator.
    shards = [
        sds.write_shard(
            list(map(generate_record, indices)),
            uri,
            work_id=f"{shard_index:08d}",
            options=FAST_OPTIONS,
        )
        for shard_index, indices in enumerate(_split_ranges(num_samples, shard_size))
    ]
    _publish_shards(uri, shards)


def _split_ranges(count: int, size: int) -> list[range]:
    return [range(first, min(first + size, count)) for first in range(0, count, size)]


class _PreloadedDataset:
    """A dataset whose metadata is fetched once, with one read per shard."""

    def __init__(self, uri: str) -> None:
        from rootlast_worker.readers.signal_dataset import open_dataset

        self._dataset = open_dataset(uri)
        self.record_metadata = list(self._dataset.iter_record_metadata())

    def __len__(self) -> int:
        return len(self._dataset)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dataset, name)


def annotate_dataset(uri: str, name: str, shard_size: int) -> None:
    """Writes the shards concurrently, as workers would."""
    from rootlast_worker.plugins import caption

    dataset = _PreloadedDataset(uri)
    settings = caption.Settings()

    def write_shard(indices: range) -> sds.PublishedAnnotationShard:
        records = dataset.record_metadata[indices.start : indices.stop]
        rows = []
        for index, record in zip(indices, records, strict=True):
            values = caption.annotate(settings, record)
            del values["model_prompt"]
            rows.append(
                sds.AnnotationRecord(record.id, index, sds.AnnotationStatus.SUCCESS, values)
            )
        first = indices[0]
        return sds.annotation.write_shard(
            dataset, name, name, first, rows, logical_shard_id=str(first)
        )

    with ThreadPoolExecutor() as pool:
        shards = list(pool.map(write_shard, _split_ranges(len(dataset), shard_size)))
    sds.annotation.publish_shards(dataset, name, name, shards)


def list_captions(uri: str, name: str) -> list[str]:
    from rootlast_worker.readers.signal_dataset import open_dataset

    rows = open_dataset(uri).annotations[name]
    return [f"{row.source_record_id} {row.values['caption']}" for row in rows]


def summarize_contents(uri: str) -> dict[str, Any]:
    """Returns a summary that depends on the shards' bytes, but not on their attempt IDs."""
    dataset = sds.open(uri)
    files = Path(uri).glob("objects/*/*/*")
    shards = sorted(hashlib.sha256(file.read_bytes()).digest() for file in files)
    return {
        "records": len(dataset),
        "ids": [dataset[index].id for index in range(0, len(dataset), 997)],
        "shards": hashlib.sha256(b"".join(shards)).hexdigest(),
    }


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.load(sys.stdin))))
