"""Runs a Signal Dataset library operation on a dataset, and prints the result as JSON."""

import hashlib
import json
import os
import sys
from pathlib import Path

import numpy
import signal_dataset


def read_records(root, *indices):
    dataset = signal_dataset.open(root)
    records = [dataset[int(index)] for index in indices] if indices else dataset.iter_records()
    return {
        "length": len(dataset),
        "records": [
            {
                "id": record.id,
                "edition": record.metadata.get("edition"),
                "peak": record.metadata.get("peak"),
                "sha256": hashlib.sha256(
                    b"".join(field.data.tobytes() for field in record.fields.values())
                ).hexdigest(),
            }
            for record in records
        ],
    }


def republish_dataset(root, receipts):
    """Replaces rootlast's documents with the library's, and lists those that differ."""
    root = Path(root)

    def read_documents():
        paths = [root / "root.json", *root.glob("manifests/*/*"), *root.glob("snapshots/*/*")]
        return {str(path.relative_to(root)): path.read_bytes() for path in paths}

    actual = read_documents()
    for name in actual:
        os.unlink(root / name)
    shards = []
    for path in Path(receipts).glob("*/*.json"):
        receipt = json.loads(path.read_bytes())
        data, metadata = receipt["objects"]
        shards.append(
            signal_dataset.PublishedShard(
                str(root / data["path"]),
                str(root / metadata["path"]),
                receipt["work_id"],
                receipt["attempt"],
                receipt["record_count"],
                data["size"],
                metadata["size"],
            )
        )
    root_document = json.loads(actual["root.json"])
    signal_dataset.publish(
        str(root),
        shards,
        dataset_id=root_document["dataset_id"],
        snapshot_id=Path(root_document["snapshot"]["path"]).parent.name,
        metadata=root_document["metadata"],
    )
    expected = read_documents()
    different = [name for name in actual | expected if actual.get(name) != expected.get(name)]
    return {"compared": len(actual), "different": different}


def publish_external_dataset(root):
    field = signal_dataset.Field(numpy.zeros(1), (signal_dataset.Axis("n", 1),))
    record = signal_dataset.Record("0", {"x": field})
    shard = signal_dataset.write_shard([record], root)
    signal_dataset.publish(root, [shard], dataset_id="external", snapshot_id="first")


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
