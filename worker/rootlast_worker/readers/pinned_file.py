"""Opens an input file only if it has the content that was pinned at submission."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import google_crc32c
import pyarrow as pa

from rootlast_worker import storage
from rootlast_worker.errors import StorageError
from rootlast_worker.readers.options import InputError, InputFormat

# A file up to this size is read into memory, with one request.
_MAX_BUFFERED_BYTES = 4 << 20
# A larger local file is checksummed only if its generation has changed.
_MAX_CHECKSUMMED_BYTES = 64 << 20
# Readers request large blocks, which the client fetches without reading ahead.
_MIN_REQUEST_BYTES = 64 << 10
_FIX = (
    "Restore the file, or use the current files: a Delta table takes them when its config is run "
    "again, and any other output needs a new run.run_id and storage.path, or `--fresh`."
)


class InputSegment(NamedTuple):
    """One of `part_count` consecutive row ranges of a file."""

    path: str
    """Relative to its entry of `transform.input`."""
    format: InputFormat
    size: int
    crc32c: int
    uri: str
    generation: str
    part: int
    part_count: int


class PinnedFile:
    """Call `check_unchanged` again after reading, since a local file can change while open."""

    def __init__(self, segment: InputSegment) -> None:
        self.segment = segment
        self._content: bytes | None = None
        self._blob: Any = None
        if segment.size <= _MAX_BUFFERED_BYTES and segment.format != "signal_dataset":
            self._content = self._read_content()
        else:
            self.check_unchanged()

    @property
    def live_generation(self) -> int | None:
        """None for a local file. It differs from the pin after an upload of the same content."""
        return None if self._blob is None else int(self._blob.generation)

    def open(self) -> pa.NativeFile:
        if self._content is not None:
            return pa.BufferReader(self._content)
        if self._blob is None:
            return pa.OSFile(self.segment.uri)
        reader = self._blob.open("rb", chunk_size=_MIN_REQUEST_BYTES, raw_download=True)
        return pa.PythonFile(cast(BinaryIO, reader), mode="r")

    def check_unchanged(self) -> None:
        if self._content is not None:
            return
        uri = self.segment.uri
        if not storage.is_local(uri):
            self._blob = self._call_storage(lambda: storage.get_blob(uri))
            self._compare(self._blob.size, lambda: storage.parse_crc32c(self._blob.crc32c))
            return
        stats = self._call_storage(lambda: os.stat(uri))
        generation = f"{stats.st_mtime_ns}-{stats.st_ino}-{stats.st_size}"
        if generation != self.segment.generation or stats.st_size <= _MAX_CHECKSUMMED_BYTES:
            fingerprint = (generation, stats.st_ctime_ns)
            self._compare(stats.st_size, lambda: _compute_crc32c(uri, fingerprint))

    def _read_content(self) -> bytes:
        # One more byte detects a larger file without loading it.
        content: bytes = self._call_storage(
            lambda: storage.read_prefix(self.segment.uri, self.segment.size + 1)
        )
        self._compare(len(content), lambda: google_crc32c.value(content))
        return content

    def _compare(self, size: int, get_crc32c: Callable[[], int]) -> None:
        if size != self.segment.size or get_crc32c() != self.segment.crc32c:
            raise InputError(
                "The file has changed since the run was submitted: expected "
                f"{self.segment.size} bytes with the CRC32C {self.segment.crc32c:08x}. {_FIX}"
            )

    def _call_storage(self, request: Callable[[], Any]) -> Any:
        try:
            return request()
        except FileNotFoundError as error:
            raise InputError(
                f"The file has been deleted since the run was submitted. {_FIX}"
            ) from error
        except StorageError as error:
            # A `StorageError` would be reported with the remedy for a failed write.
            raise InputError(str(error)) from error


@functools.lru_cache(maxsize=64)
def _compute_crc32c(path: str, _fingerprint: object) -> int:
    """Cached, so that a process reads a file once for all of its parts."""
    return storage.compute_crc32c(Path(path))
