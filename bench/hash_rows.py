"""Prints the row count and a digest of the Parquet files in a directory.

Ignores the order of rows and files, and equivalent Arrow layouts. Omits the values of a `vector`
column, whose last digits depend on the padding of its batch.
"""

import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_CHUNK_SIZE = 100_000


def iter_buffers(array: pa.Array) -> Iterator[bytes]:
    yield array.is_null().to_numpy(zero_copy_only=False).tobytes()
    array = array.drop_null()
    if pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from iter_buffers(child)
    elif pa.types.is_nested(array.type):
        yield from iter_buffers(pc.list_value_length(array).cast(pa.int64()))
        yield from iter_buffers(array.flatten())
    elif array.type in (pa.string(), pa.large_string()):
        for offset in range(0, len(array), _CHUNK_SIZE):
            yield "\0".join(array[offset : offset + _CHUNK_SIZE].to_pylist()).encode()
    else:
        yield array.to_numpy(zero_copy_only=False).tobytes()


if __name__ == "__main__":
    table = pq.read_table(sorted(Path(sys.argv[1]).glob("*.parquet")))
    # Sorting concatenates each column, and a `string` array holds at most 2 GiB.
    fields = [f.with_type(pa.large_string()) if f.type == pa.string() else f for f in table.schema]
    table = table.cast(pa.schema(fields)).sort_by("id")
    digest = hashlib.sha256(repr(table.column_names).encode())
    for name in table.column_names:
        for buffer in iter_buffers(table[name].combine_chunks()) if name != "vector" else ():
            digest.update(buffer)
    print(len(table), digest.hexdigest())
