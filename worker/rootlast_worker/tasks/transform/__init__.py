"""The transform task: calls a function on each batch of a shard's input files."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from rootlast_worker.attempt import Attempt
from rootlast_worker.contract.plan import Plan
from rootlast_worker.errors import IndexTracker
from rootlast_worker.formats import load_format
from rootlast_worker.formats.table.errors import (
    ColumnError,
    TypeConflictError,
    describe_indices_with,
)
from rootlast_worker.formats.table.writer import write_results
from rootlast_worker.loading.plugins import PluginLoader
from rootlast_worker.readers.batches import iter_segment_batches
from rootlast_worker.readers.pinned_file import InputSegment
from rootlast_worker.runtime.sample_digests import Probe
from rootlast_worker.tasks.transform.config import TransformConfig
from rootlast_worker.tasks.transform.function import BatchFunction
from rootlast_worker.tasks.transform.manifest import InputManifest

# The table writer identifies a result by one integer, which it stores for other shards' errors.
# Its digits in this base are the shard index, the segment index, the first row and the row count.
# The control plane computes the lowest index of a reused shard in `seed-schema.ts`.
_INDEX_BASE = 1 << 48
_PROBE_ROW_COUNT = 4
_COLUMN_TYPES_FIX = (
    "Each input file's types are inferred separately: if the column comes from the input, declare "
    "its type in transform.column_types."
)


class _InputBatch(NamedTuple):
    result_index: int
    """See `_INDEX_BASE`."""
    segment: InputSegment
    first_row: int
    rows: Any
    row_count: int


class TransformTask:
    config_type = TransformConfig

    def __init__(self, plan: Plan, config: TransformConfig, plugins: PluginLoader) -> None:
        self._plan, self._config = plan, config
        config.reader.check_values()
        self._manifest = InputManifest(plan.scratch_uri, config.inputs.manifest_sha256)
        bound = plugins.bind("transforms", config.function)
        self._function = BatchFunction(config.function.name, bound, int(config.seed))
        plugins.plugin_objects[f"The instance of {config.function.name}"] = self._function
        self._probe_batch: _InputBatch | None = None

    def write(self, attempt: Attempt) -> int:
        return self._write_results(self._iter_shard_results(attempt), attempt)

    def iter_results(self, attempt: Attempt) -> Iterator[object]:
        return (result for _, result in self._iter_shard_results(attempt))

    def _iter_shard_results(self, attempt: Attempt) -> Iterator[tuple[int, object]]:
        self._function.prepare()
        batches = attempt.select_items(self._iter_batches(int(attempt.work_id), attempt))
        return self._iter_results(batches, attempt)

    def _iter_batches(self, shard_index: int, attempt: Attempt) -> Iterator[_InputBatch]:
        for segment_index, segment in enumerate(self._manifest.read_shard(shard_index)):
            attempt.set_current_index(segment.uri)
            for first_row, rows in iter_segment_batches(segment, self._config.reader):
                index = shard_index
                for digit in (segment_index, first_row, len(rows)):
                    index = index * _INDEX_BASE + digit
                yield _InputBatch(index, segment, first_row, rows, len(rows))
                attempt.set_current_index(segment.uri)
        attempt.set_current_index(None)

    def _iter_results(
        self, batches: Iterable[_InputBatch], attempt: Attempt
    ) -> Iterator[tuple[int, object]]:
        attempt.input_row_count = 0
        for index, segment, first_row, rows, row_count in batches:
            attempt.set_current_index(_format_location(segment, first_row, row_count))
            attempt.input_row_count += row_count
            yield index, self._function.apply(rows, segment.path, first_row)

    def _write_results(self, results: Iterator[tuple[int, object]], attempt: Attempt) -> int:
        if self._plan.table is None:
            from rootlast_worker.tasks.transform.records import write_record_results

            return write_record_results(results, attempt)
        try:
            with describe_indices_with(self._describe_index):
                return write_results(results, attempt)
        except ColumnError as error:
            if isinstance(error, TypeConflictError) and self._has_text_input(attempt):
                error.args = (f"{error} {_COLUMN_TYPES_FIX}",)
            # Its message has the location, which may precede the current batch.
            attempt.set_current_index(None)
            raise

    def _has_text_input(self, attempt: Attempt) -> bool:
        segments = self._manifest.read_shard(int(attempt.work_id))
        return any(segment.format in ("csv", "jsonl") for segment in segments)

    def _describe_index(self, index: int) -> str:
        index, row_count = divmod(index, _INDEX_BASE)
        index, first_row = divmod(index, _INDEX_BASE)
        shard_index, segment_index = divmod(index, _INDEX_BASE)
        segment = self._manifest.read_shard(shard_index)[segment_index]
        return _format_location(segment, first_row, row_count)

    def create_probe(self, index: int) -> Probe:
        """Indices select only the seed, so that a process reads one batch for all its probes."""
        self._function.prepare()
        batch = self._probe_batch = self._probe_batch or self._read_probe_batch(index < 0)

        def call_function() -> object:
            if batch is None:
                return []
            # The function may modify a list of records.
            rows = batch.rows[:]
            return self._function.apply(rows, batch.segment.path, batch.first_row + index % 2)

        return Probe(
            call_function, lambda result: load_format(self._plan).encode_sample(result, index)
        )

    def _read_probe_batch(self, is_fallback: bool) -> _InputBatch | None:
        """The first rows cost least. The fallback is a whole batch from the middle."""
        attempt = Attempt(self._plan, "00000000", 0, range(0), lambda _: None)
        row_count, shard_index = (
            (sys.maxsize, self._plan.output.shard_count // 2)
            if is_fallback
            else (_PROBE_ROW_COUNT, 0)
        )
        return next(self._read_first_batches(row_count, attempt, shard_index), None)

    def preview(self, count: int) -> Mapping[str, object]:
        from rootlast_worker.tasks.transform.preview import summarize_results

        tracker = IndexTracker()
        attempt = Attempt(self._plan, "00000000", 0, range(0), tracker.set_current_index)
        with tracker.attach_index_to_errors(), describe_indices_with(self._describe_index):
            self._function.prepare()
            batches = list(self._read_first_batches(count, attempt))
            start_time = time.perf_counter()
            summary = summarize_results(self._iter_results(batches, attempt), self._plan.table)
        return {
            "route": "transform",
            "file_count": self._config.inputs.file_count,
            "byte_count": self._config.inputs.byte_count,
            "input_row_count": attempt.input_row_count,
            "seconds": time.perf_counter() - start_time,
            **summary,
        }

    def _read_first_batches(
        self, row_count: int, attempt: Attempt, first_shard_index: int = 0
    ) -> Iterator[_InputBatch]:
        for shard_index in range(first_shard_index, self._plan.output.shard_count):
            for batch in self._iter_batches(shard_index, attempt):
                kept_count = min(row_count, batch.row_count)
                rows = batch.rows[:kept_count]
                index = batch.result_index - batch.row_count + kept_count
                yield batch._replace(result_index=index, rows=rows, row_count=kept_count)
                if not (row_count := row_count - kept_count):
                    return


def _format_location(segment: InputSegment, first_row: int, row_count: int) -> str:
    """Rows count from 1, and exclude a header and blank lines."""
    if row_count == 0:
        return f"the shard that starts with {segment.uri}"
    if segment.format == "binary":
        return segment.uri
    if row_count == 1:
        return f"row {first_row + 1} of {segment.uri}"
    return f"rows {first_row + 1}-{first_row + row_count} of {segment.uri}"
