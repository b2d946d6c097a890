"""Reads the dataset at argv[1] with the Signal Dataset library, and prints its contents as JSON."""

import hashlib
import json
import sys

import signal_dataset as sds

dataset = sds.open(sys.argv[1])
records = list(dataset.iter_records())
annotations = {
    name: [
        {"source_record_id": row.source_record_id, "status": row.status, "values": row.values}
        for row in (dataset.annotations[name][index] for index in range(len(dataset)))
    ]
    for name in dataset.annotations
}
contents = {
    "records": [hashlib.sha256(sds.encode(record)).hexdigest() for record in records],
    "ids": [record.id for record in records],
    "annotations": annotations,
}
json.dump(contents, sys.stdout, default=dict)
