"""Tables: Parquet files that share one schema and hold exactly the values returned.

This module is the `Format` of a generator. Other tasks call `writer.write_results`.
"""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from rootlast_worker.attempt import Attempt
from rootlast_worker.formats.table.arrays import split_struct
from rootlast_worker.formats.table.chunks import iter_chunks
from rootlast_worker.formats.table.type_text import format_type
from rootlast_worker.formats.table.writer import write_results


def write_samples(samples: Iterable[object], attempt: Attempt) -> int:
    return write_results(zip(attempt.indices, samples, strict=True), attempt)


def encode_sample(sample: object, index: int) -> Iterable[tuple[str, bytes]]:
    for chunk in iter_chunks([(index, sample)]):
        for name, column in split_struct(chunk.rows).items():
            batch = pa.record_batch([column], [name])
            yield name, bytes(batch.schema.serialize()) + bytes(batch.serialize())


def get_field_types(sample: object, files: Sequence[bytes]) -> dict[str, str]:
    schemas = (pq.read_schema(pa.BufferReader(file)) for file in files)
    return {field.name: format_type(field.type) for schema in schemas for field in schema}


def estimate_size(file: bytes, scale: float) -> int:
    # A Parquet file ends with its footer's length and four magic bytes.
    footer_size = int.from_bytes(file[-8:-4], "little") + 8
    return round((len(file) - footer_size) * scale) + footer_size
