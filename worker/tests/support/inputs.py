"""Pins input files and stages a transform, as the control plane does."""

import hashlib
import json

import pyarrow as pa
from support.runs import create_plugin_choice
from support.tables import create_table_run

from rootlast_worker import storage
from rootlast_worker.readers.batches import iter_segment_batches
from rootlast_worker.readers.options import ReaderOptions
from rootlast_worker.readers.pinned_file import InputSegment


def pin_file(path, part=0, part_count=1, *, relative_path=None, format=None):
    stats = path.stat()
    return InputSegment(
        path=relative_path or path.name,
        format=format or path.name.split(".")[1],
        size=stats.st_size,
        crc32c=storage.compute_crc32c(path),
        uri=str(path),
        generation=f"{stats.st_mtime_ns}-{stats.st_ino}-{stats.st_size}",
        part=part,
        part_count=part_count,
    )


def read_batches(segment, **options):
    return list(iter_segment_batches(segment, ReaderOptions(**options)))


def read_content(path, content, **options):
    """Writes `content` to `path`, and returns the rows that the reader gives."""
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    tables = [table for _, table in read_batches(pin_file(path), **options)]
    return pa.concat_tables(tables).to_pylist() if tables else []


def create_transform_run(directory, source, shards, *, name="transform", reader=None, **plan):
    """`shards` is a list of lists of segments."""
    run = create_table_run(directory, source, samples=len(shards), **plan)

    def stage_document(value):
        data = json.dumps(value).encode()
        sha256 = hashlib.sha256(data).hexdigest()
        path = directory / f"scratch/inputs/{sha256}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return sha256

    pages = [
        {"first_shard": index, "sha256": stage_document({"shards": [[s._asdict() for s in shard]]})}
        for index, shard in enumerate(shards)
    ]
    run.plan["task"] = {
        "route": "transform",
        "seed": "7",
        "function": create_plugin_choice(f"gen.py:{name}"),
        "reader": reader or {},
        "shard_bytes": None,
        "sources": [],
        "inputs": {
            "content_sha256": "c" * 64,
            "manifest_sha256": stage_document({"version": 1, "pages": pages}),
            "file_count": len(shards),
            "byte_count": 0,
        },
    }
    return run
