"""Converts what user code returns to chunks: struct arrays of consecutive rows."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from rootlast_worker.errors import UserError
from rootlast_worker.formats.table.errors import GetIndex, describe_index
from rootlast_worker.formats.table.frames import is_frame, iter_frame_chunks
from rootlast_worker.formats.table.profile import Profile
from rootlast_worker.formats.table.values import IMMUTABLE_TYPES, build_struct, copy_value

_CHUNK_BYTES = 4 << 20
# The first chunks are small, since the size of a row is unknown.
_FIRST_CHUNK_ROWS = 16
_CHUNK_GROWTH_FACTOR = 16
_MAX_CHUNK_ROWS = 4096

IndexedResults = Iterable[tuple[int, object]]
"""Each sample's index, with a row, a frame, or an iterable of those."""


class Chunk(NamedTuple):
    rows: pa.StructArray
    profile: Profile
    get_index: GetIndex


def iter_chunks(results: IndexedResults) -> Iterator[Chunk]:
    rows: list[dict[Any, Any]] = []
    indices: list[int] = []
    row_limit = _FIRST_CHUNK_ROWS

    def flush_rows() -> Iterator[Chunk]:
        nonlocal rows, indices, row_limit
        if rows:
            chunk = Chunk(*build_struct(rows, "", indices.__getitem__), indices.__getitem__)
            fitting_count = _CHUNK_BYTES * len(rows) // max(chunk.rows.nbytes, 1)
            row_limit = min(_MAX_CHUNK_ROWS, _CHUNK_GROWTH_FACTOR * row_limit, fitting_count or 1)
            rows, indices = [], []
            yield chunk

    for index, result in results:
        # The usual result of a generator, for which the general loop would double the cost.
        if type(result) is dict and result:
            for value in result.values():
                if type(value) not in IMMUTABLE_TYPES:
                    rows.append(copy_value(result))
                    break
            else:
                rows.append(result.copy())
            indices.append(index)
            if len(rows) >= row_limit:
                yield from flush_rows()
            continue
        item: Any
        for item in _iter_items(result):
            if (
                type(item) is dict or (isinstance(item, Mapping) and not _is_record(item))
            ) and item:
                rows.append(copy_value(item))
            elif is_frame(item):
                yield from flush_rows()
                yield from _split_frame(item, index)
                continue
            else:
                raise UserError(
                    f"The result at {describe_index(index)} is {type(item).__name__}, expected a "
                    "row or a frame: a dict with at least one key, an Arrow table or record batch, "
                    "a pandas or polars DataFrame, or an iterable of those."
                )
            indices.append(index)
            if len(rows) >= row_limit:
                yield from flush_rows()
    yield from flush_rows()


def _is_record(value: object) -> bool:
    """Does not import the library: code that returns its records has done so."""
    module = sys.modules.get("signal_dataset")
    return module is not None and isinstance(value, module.Record)


def _split_frame(frame: object, index: int) -> Iterator[Chunk]:
    for rows, profile in iter_frame_chunks(frame, index, _CHUNK_BYTES):
        yield Chunk(rows, profile, lambda _: index)


def _iter_items(result: object) -> Iterable[object]:
    if isinstance(result, Mapping | str | bytes) or is_frame(result):
        return (result,)
    return result if isinstance(result, Iterable) else (result,)
