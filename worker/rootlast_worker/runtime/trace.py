"""A file from which the supervisor reads a child's state after a crash or timeout."""

import functools
import mmap
import os
import sys

from rootlast_worker.contract.receipt import Position

_INDEX_BYTES = 8
_LOCATION_BYTES = 1200
_HEADER_BYTES = _INDEX_BYTES + _LOCATION_BYTES
_MAX_STACK_BYTES = 1 << 20


class TraceFile:
    """Contains the current position, followed by the stacks that faulthandler dumps.

    The first integer is a sample index plus 1, or the negated length of the location after it.
    """

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def initialize(self) -> None:
        os.write(self.descriptor, bytes(_HEADER_BYTES))

    @functools.cached_property
    def _index_view(self) -> memoryview:
        """Memory-mapped, because a system call per sample costs as much as a small row."""
        return memoryview(mmap.mmap(self.descriptor, _INDEX_BYTES)).cast("q")

    def set_current_index(self, index: Position) -> None:
        if type(index) is int:
            self._index_view[0] = index + 1
        else:
            location = str(index or "").encode(errors="replace")[:_LOCATION_BYTES]
            self._index_view[0] = -os.pwrite(self.descriptor, location, _INDEX_BYTES)

    def read_index(self) -> Position:
        header = os.pread(self.descriptor, _HEADER_BYTES, 0)
        encoded_index = int.from_bytes(header[:_INDEX_BYTES], sys.byteorder, signed=True)
        if encoded_index < 0:
            return header[_INDEX_BYTES : _INDEX_BYTES - encoded_index].decode(errors="ignore")
        return encoded_index - 1 if encoded_index else None

    def read_stacks(self) -> str:
        return os.pread(self.descriptor, _MAX_STACK_BYTES, _HEADER_BYTES).decode(errors="replace")
