"""Runs a Signal Dataset library operation on annotation sets, and prints the result as JSON."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import signal_dataset as sds


def publish_dataset(root, count):
    """Publishes an external dataset. Record n has an SNR of n dB, so its caption identifies it."""
    fields = {"x": sds.Field(np.zeros(1), (sds.Axis("n", 1),))}
    records = [sds.Record(f"r{n}", fields, metadata={"snr_db": n}) for n in range(int(count))]
    sds.publish(root, [sds.write_shard(records, root)], dataset_id="external", snapshot_id="first")


def read_annotations(root):
    dataset = sds.open(root)
    return {
        name: [
            {
                "status": row.status,
                "detail": row.detail_status,
                "values": row.values,
                "provenance": row.provenance,
                "labels": record.metadata,
                "shapes": {key: field.shape for key, field in record.fields.items()},
            }
            for row, record in zip(rows, dataset.iter_record_metadata(), strict=True)
        ]
        for name, rows in dataset.annotations.items()
    }


def republish_annotations(root):
    """Republishes the same objects with the library, and lists the documents that differ."""
    directory = Path(root, "annotations")

    def read_documents():
        revision = Path(root, sds.open(root).annotations.revision)
        paths = [directory / "catalog.json", revision, *directory.glob("sets/*/*/root.json")]
        return {str(path): path.read_bytes() for path in paths}

    actual = read_documents()
    for path in actual:
        Path(path).unlink()
    shutil.rmtree(directory / "catalogs")
    dataset = sds.open(root)
    ids = [record.id for record in dataset.iter_record_metadata()]
    root_paths = [path for path in actual if path.endswith("root.json")]
    for root_document in [json.loads(actual[path]) for path in root_paths]:
        name, publication = root_document["name"], root_document["publication_id"]
        shards = []
        for shard in root_document["shards"]:
            first, count = shard["first_ordinal"], shard["record_count"]
            file, statuses = Path(root, shard["object"]["path"]), ("success",) * count
            identity = (name, publication, dataset.snapshot_id, f"from-{first}", first)
            contents = (tuple(ids[first : first + count]), str(file), file.stat().st_size, None)
            shards.append(sds.PublishedAnnotationShard(*identity, *contents, statuses, statuses))
        sds.annotation.publish_shards(
            dataset, name, publication, shards, metadata=root_document["metadata"]
        )
    expected = read_documents()
    different = [path for path in actual | expected if actual.get(path) != expected.get(path)]
    return {"compared": len(actual), "different": different}


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:]), default=dict))
