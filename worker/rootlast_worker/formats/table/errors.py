"""Errors that name a column and a sample index."""

import bisect
import contextlib
import json
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import pyarrow as pa

from rootlast_worker.errors import UserError

GetIndex = Callable[[int], int]
"""Maps a position in an array to the index of the sample that returned its value."""

CONVERSION_ERRORS = (
    pa.ArrowInvalid,
    pa.ArrowNotImplementedError,
    pa.ArrowTypeError,
    OverflowError,
    TypeError,
    ValueError,
)


_index_describer: ContextVar[Callable[[int], str]] = ContextVar("index_describer")


def encode_reused_index(shard_index: int) -> int:
    """A reused shard's profile has no sample indices. A negative index identifies the shard."""
    return ~shard_index


def describe_index(index: int) -> str:
    if index < 0:
        return f"the reused shard {~index:08d}"
    return _index_describer.get("index {}".format)(index)


@contextlib.contextmanager
def describe_indices_with(describe: Callable[[int], str]) -> Iterator[None]:
    """For a task whose indices identify something other than samples."""
    token = _index_describer.set(describe)
    try:
        yield
    finally:
        _index_describer.reset(token)


class ColumnError(UserError):
    def __init__(self, path: str, index: int, cause: str) -> None:
        super().__init__(f"The column {path} at {describe_index(index)} {cause}")
        self.index = index


class TypeConflictError(ColumnError):
    """Two values of a column have types that cannot be unified."""


def join_path(parent: str, name: str) -> str:
    """Quoting distinguishes the column "a.b" from the field b of the column a."""
    return (f"{parent}." if parent else "") + quote_name(name)


def quote_name(name: str) -> str:
    return name if name.isidentifier() else json.dumps(name)


def find_invalid_position(length: int, convert_prefix: Callable[[int], object]) -> int:
    """Returns the position of the first value that makes `convert_prefix(count)` raise."""

    def is_invalid(position: int) -> bool:
        try:
            convert_prefix(position + 1)
        except CONVERSION_ERRORS:
            return True
        return False

    return bisect.bisect_left(range(length - 1), True, key=is_invalid)
