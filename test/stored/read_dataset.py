"""Usage: read_dataset.py DATASET. Prints its contents as JSON, using the format's own library."""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
import signal_dataset


def read_rows(directory, files):
    tables = [pyarrow.parquet.read_table(directory / file["path"]) for file in files]
    return [row for table in tables for row in table.to_pylist()]


def read_records(directory):
    dataset = signal_dataset.open(str(directory))
    return [
        {
            "id": record.id,
            "metadata": record.metadata,
            "caption": annotation.values["caption"],
            "fields": {
                name: {
                    "dtype": str(field.data.dtype),
                    "real": np.real(field.data).tolist(),
                    "imaginary": np.imag(field.data).tolist(),
                }
                for name, field in record.fields.items()
            },
        }
        for record, annotation in zip(
            dataset.iter_records(), dataset.annotations["captions"], strict=True
        )
    ]


directory = Path(sys.argv[1])
root = json.loads((directory / "root.json").read_text())
contents = read_rows(directory, root["files"]) if "files" in root else read_records(directory)
print(json.dumps(contents, default=dict))
