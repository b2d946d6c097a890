"""Reads each shard's list of input files from the staged manifest."""

import bisect
import functools
import json
from typing import Any

from rootlast_worker.loading.staging import read_verified
from rootlast_worker.readers.pinned_file import InputSegment


class InputManifest:
    def __init__(self, scratch_uri: str, sha256: str) -> None:
        self._directory = f"{scratch_uri}/inputs"
        self._pages = _read_document(self._directory, sha256)["pages"]

    def read_shard(self, shard_index: int) -> list[InputSegment]:
        page_count = bisect.bisect(self._pages, shard_index, key=lambda page: page["first_shard"])
        page = self._pages[page_count - 1]
        shards = _read_document(self._directory, page["sha256"])["shards"]
        return [InputSegment(**fields) for fields in shards[shard_index - page["first_shard"]]]


@functools.lru_cache(maxsize=2)
def _read_document(directory: str, sha256: str) -> Any:
    return json.loads(read_verified(f"{directory}/{sha256}.json", sha256, {}))
