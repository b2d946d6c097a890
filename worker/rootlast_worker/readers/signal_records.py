"""Reads one part of a Signal Dataset's data shard as lists of records."""

from collections.abc import Iterator

import signal_dataset as sds
from signal_dataset import storage

from rootlast_worker.readers.batches import Batch
from rootlast_worker.readers.options import ReaderOptions
from rootlast_worker.readers.parquet import compute_part_start
from rootlast_worker.readers.pinned_file import PinnedFile


def iter_batches(file: PinnedFile, _: ReaderOptions, batch_size: int) -> Iterator[Batch]:
    segment, generation = file.segment, file.live_generation
    options = sds.StorageOptions().reader_options
    shards = storage.ArrayRecordShardStore()
    record_count = shards.count(segment.uri, generation=generation, options=options)
    start, stop = (
        compute_part_start([0, record_count], part, segment.part_count, batch_size)
        for part in (segment.part, segment.part + 1)
    )
    for first_index in range(start, stop, batch_size):
        indices = range(first_index, min(stop, first_index + batch_size))
        encoded = shards.read_many(segment.uri, indices, generation=generation, options=options)
        yield first_index, list(map(sds.decode, encoded))
