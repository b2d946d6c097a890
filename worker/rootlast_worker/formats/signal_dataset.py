"""Signal Dataset shards: one record for each sample."""

import dataclasses
import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import signal_dataset
from signal_dataset import Field, Record, StorageOptions
from signal_dataset.storage import LocalObjectStore

from rootlast_worker.attempt import Attempt
from rootlast_worker.errors import UserError

# For noise-like samples, zstd level 1 compresses as well as the default and is faster. The writer
# uses one thread, since every core already runs a worker.
_OPTIONS = StorageOptions(writer_options="group_size:1,zstd:1,max_parallelism:1")
# A placeholder: the library prefixes each object path with it, and `_AttemptStore` strips it.
_ROOT = "/output"
# ArrayRecord pads its records to whole blocks, and appends one more block.
_BLOCK_BYTES = 64 * 1024
_PADDING = re.compile(rb"\0{256,}")
_MAX_BUFFER_BYTES = 8 << 20
_MAX_BUFFER_SAMPLES = 256

# The library's warnings would show paths under `_ROOT`. Errors still reach the receipt.
logging.getLogger("signal_dataset").addHandler(logging.NullHandler())


class _AttemptStore(LocalObjectStore):
    """Passes each finished file to the attempt, which computes its checksum before the upload."""

    def __init__(self, attempt: Attempt) -> None:
        super().__init__()
        self._attempt = attempt

    def create_file(self, uri: str, path: Path, *, content_type: str) -> None:
        self._attempt.add_object(uri.removeprefix(f"{_ROOT}/"), path)


def require_record(sample: object) -> Record:
    if not isinstance(sample, Record):
        raise UserError(
            f"The generator returned {type(sample).__name__}, expected a signal_dataset.Record. "
            "To return rows, set storage.backend to files."
        )
    return sample


def project_record(
    sample: object, projections: Sequence[tuple[str, Callable[..., object]]]
) -> Record:
    """Replaces the fields of `sample` with those that the named projections return."""
    scene = require_record(sample)
    fields: dict[str, Field] = {}
    for name, project in projections:
        projected_fields = project(scene)
        if not isinstance(projected_fields, Mapping):
            raise UserError(
                f"{name} returned {type(projected_fields).__name__}, expected a dict of fields."
            )
        if duplicates := sorted(fields.keys() & projected_fields.keys()):
            raise UserError(
                f"{name} returned the field {duplicates[0]}, "
                "which an earlier projection also returned."
            )
        fields.update(projected_fields)
    return dataclasses.replace(scene, fields=fields)


def _buffer_records(samples: Iterable[object], attempt: Attempt) -> Iterator[Record]:
    """Generating and writing in chunks uses the CPU caches better. Records are immutable."""
    buffer: dict[int, Record] = {}
    buffer_bytes = 0
    for index, sample in zip(attempt.indices, samples, strict=True):
        buffer[index] = require_record(sample)
        size = sum(field.data.nbytes for field in buffer[index].fields.values())
        buffer_bytes += max(_MAX_BUFFER_BYTES // _MAX_BUFFER_SAMPLES, size)
        if buffer_bytes >= _MAX_BUFFER_BYTES or index == attempt.indices[-1]:
            for buffered_index in list(buffer):
                attempt.set_current_index(buffered_index)
                yield buffer.pop(buffered_index)
            buffer_bytes = 0


def write_samples(samples: Iterable[object], attempt: Attempt) -> int:
    return write_records(_buffer_records(samples, attempt), attempt)


def write_records(records: Iterable[Record], attempt: Attempt) -> int:
    return signal_dataset.write_shard(
        records,
        _ROOT,
        work_id=attempt.work_id,
        attempt=attempt.number,
        object_store=_AttemptStore(attempt),
        options=_OPTIONS,
        # The Cloud Storage client retries by itself, and a local disk error is not transient.
        retry=1,
    ).record_count


def encode_sample(sample: object, index: int) -> Iterable[tuple[str, bytes]]:
    yield "", signal_dataset.encode(require_record(sample))


def get_field_types(sample: object, files: Sequence[bytes]) -> dict[str, str]:
    return {
        name: f"{field.data.dtype}{list(field.data.shape)}"
        for name, field in require_record(sample).items()
    }


def estimate_size(file: bytes, scale: float) -> int:
    content_size = len(_PADDING.sub(b"", file))
    return (math.ceil(content_size * scale / _BLOCK_BYTES) + 1) * _BLOCK_BYTES
