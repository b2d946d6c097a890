"""Records, in a child process, which samples change a random number generator's state.

States are compared between chunks of samples. A chunk grows until the comparison is a negligible
share of its time, so a cheap sample is never checked alone and an expensive one always is.
"""

import itertools
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from rootlast_worker.runtime.generator_search import GeneratorSearch, GeneratorStates

_MIN_CHUNK_DURATION_S = 0.02
_CHUNK_TO_SEARCH_TIME_RATIO = 200
_MAX_GROWTH_FACTOR = 16
_MAX_CHUNKS_PER_VARIABLE = 2

_Item = TypeVar("_Item")


class Chunk(NamedTuple):
    """A slice of a shard's samples, or of a transform's batches."""

    work_id: str
    start: int
    stop: int


ChunksByVariable = dict[str, tuple[Chunk, ...]]


class GeneratorMonitor:
    def __init__(self, search: GeneratorSearch) -> None:
        self._search = search
        self._states: GeneratorStates | None = None
        self._item_count, self._chunk_size = 0, 1
        self._committed_chunks: ChunksByVariable = {}
        self._chunks: ChunksByVariable = {}
        self._current_chunk: Chunk | None = None

    def monitor_items(self, work_id: str, items: Iterable[_Item]) -> Iterator[_Item]:
        """Yields `items`, without a Python call per item. Each is processed before the next."""
        return itertools.compress(items, itertools.chain.from_iterable(self._iter_chunks(work_id)))

    def commit(self) -> ChunksByVariable:
        """Ends a successful attempt. Returns the first chunks that changed each generator."""
        self._end_chunk()
        self._committed_chunks = dict(self._chunks)
        return self._committed_chunks

    def reset(self) -> None:
        """Call after a failed attempt, and after user code has run outside an attempt."""
        self._states = self._current_chunk = None
        self._chunks = dict(self._committed_chunks)

    def _iter_chunks(self, work_id: str) -> Iterator[Iterator[bool]]:
        if self._states is None:
            self._states = self._search.read_states()
        start = 0
        while True:
            size, start_time = self._chunk_size, time.perf_counter()
            self._current_chunk = Chunk(work_id, start, start + size)
            yield itertools.repeat(True, size)
            end_time = time.perf_counter()
            self._end_chunk()
            search_s = time.perf_counter() - end_time
            target_s = max(_MIN_CHUNK_DURATION_S, _CHUNK_TO_SEARCH_TIME_RATIO * search_s)
            start, self._item_count = start + size, self._item_count + size
            # The first two chunks are single items, which suffices for code that always draws.
            max_size = _MAX_GROWTH_FACTOR * (self._item_count - 1)
            target_size = int(size * target_s / max(end_time - start_time, 1e-9))
            self._chunk_size = max(1, min(max_size, target_size))

    def _end_chunk(self) -> None:
        chunk, previous = self._current_chunk, self._states
        if chunk is None or previous is None:
            return
        self._current_chunk, self._states = None, self._search.read_states()
        for key, (variable, _, digest) in self._states.items():
            chunks = self._chunks.get(variable, ())
            # A variable that gets a new generator in every sample needs only one chunk.
            is_changed = previous[key].digest != digest if key in previous else not chunks
            if is_changed and chunk not in chunks:
                self._chunks[variable] = (*chunks, chunk)[:_MAX_CHUNKS_PER_VARIABLE]
