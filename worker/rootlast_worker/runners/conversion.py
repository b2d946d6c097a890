"""Decides when a batch must convert shards that were written with an older schema."""

import json
from collections.abc import Iterator

from rootlast_worker import storage
from rootlast_worker.contract.plan import Plan


def iter_conversion_targets(plan: Plan) -> Iterator[int]:
    """Yields the schema version that every shard must reach, until it stops changing.

    A conversion pass can widen the schema again, if it regenerates a shard whose file is corrupt.
    """
    # No shard is older than the first version.
    converted_version = 1
    while plan.table and (version := _read_schema_version(plan)) > converted_version:
        yield version
        converted_version = version


def _read_schema_version(plan: Plan) -> int:
    directory = f"{plan.scratch_uri}/schemas"
    # Entries are numbered from 1 without gaps.
    entry_count = len(storage.list_directory(directory))
    if entry_count <= 1:
        return entry_count
    return int(json.loads(storage.read_object(f"{directory}/{entry_count}.json"))["schema_version"])
