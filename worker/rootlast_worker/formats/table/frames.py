"""Converts Arrow tables and data frames to chunks, without creating Python rows."""

import functools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from rootlast_worker.formats.table.arrays import create_struct, get_canonical_type
from rootlast_worker.formats.table.errors import CONVERSION_ERRORS, ColumnError, join_path
from rootlast_worker.formats.table.profile import (
    Profile,
    check_names,
    profile_array,
    set_first_index,
)
from rootlast_worker.formats.table.values import Column, build_column, copy_value


def is_frame(value: object) -> bool:
    return isinstance(value, pa.Table | pa.RecordBatch) or any(
        _is_library_frame(value, library) for library in ("pandas", "polars")
    )


def _is_library_frame(value: object, library: str) -> bool:
    """Does not import the library: code that returns its frames has done so."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, module.DataFrame)


def iter_frame_chunks(frame: Any, index: int, max_bytes: int) -> Iterator[Column]:
    """Yields copies, since a frame can share memory with an array that user code reuses."""
    if not len(frame):
        return
    profiles: dict[str, Profile] = {}
    if _is_library_frame(frame, "pandas"):
        frame, profiles = _convert_pandas(frame, index)
    elif _is_library_frame(frame, "polars"):
        frame = _convert_polars(frame, index)
    names = frame.schema.names
    check_names(names, "", index)
    row_count = max(1, max_bytes * len(frame) // max(frame.nbytes, 1))
    for offset in range(0, len(frame), row_count):
        rows = frame.slice(offset, row_count)
        children, fields = {}, {}
        for name, column in zip(names, rows.columns, strict=True):
            path = join_path("", name)
            children[name] = array = _copy_column(column, path, index)
            profile = profiles.get(name) or profile_array(array, path, lambda _: index)
            fields[name] = set_first_index(profile, index)
        yield Column(create_struct(children, len(rows)), Profile({"struct": index}, fields=fields))


def _copy_column(column: pa.Array | pa.ChunkedArray, path: str, index: int) -> pa.Array:
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    data_type = get_canonical_type(column.type)
    try:
        if not column.type.equals(data_type, check_metadata=True):
            chunks = [chunk.cast(data_type) for chunk in chunks]
        return pa.concat_arrays(chunks)
    except CONVERSION_ERRORS as error:
        cause = f"is {column.type}, which cannot be stored exactly: {error}."
        raise ColumnError(path, index, cause) from error


def _convert_pandas(frame: Any, index: int) -> tuple[pa.Table, dict[str, Profile]]:
    """Also returns the profiles of object columns, whose values can have several types."""
    # An unnamed integer index only numbers the rows. Any other index is data.
    if frame.index.names != [None] or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(allow_duplicates=True)
    check_names(list(frame.columns), "", index)
    columns, profiles = {}, {}
    for name, series in frame.items():
        path, is_numpy = join_path("", name), isinstance(series.dtype, np.dtype)
        if is_numpy and series.dtype.kind == "O":
            values = list(map(copy_value, series.to_numpy()))
            columns[name], profiles[name] = build_column(values, path, lambda _: index)
            continue
        try:
            # From a Series, Arrow would replace each NaN of a float column with null.
            columns[name] = pa.array(series.to_numpy() if is_numpy else series)
        except CONVERSION_ERRORS as error:
            cause = f"has the dtype {series.dtype}, which cannot be stored: {error}."
            raise ColumnError(path, index, cause) from error
    return pa.table(columns), profiles


def _convert_polars(frame: Any, index: int) -> pa.Table:
    columns = {}
    for name, dtype in frame.schema.items():
        create_error = functools.partial(
            ColumnError,
            join_path("", name),
            index,
            f"has the dtype {dtype}, which Arrow does not have.",
        )
        # polars would export the addresses of the objects.
        if dtype.is_object():
            raise create_error()
        try:
            columns[name] = frame[name].to_arrow()
        except CONVERSION_ERRORS as error:
            raise create_error() from error
    return pa.table(columns)
