"""The statistics of one file, as the `stats` of a Delta Lake `add` action."""

import datetime as dt
import itertools
import json
import math
import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from rootlast_worker.formats.table import compute as pc
from rootlast_worker.formats.table.arrays import split_struct

_MAX_COLUMNS = 32
_MAX_STRING_LENGTH = 32
_SURROGATES = range(0xD800, 0xE000)
_EPOCH = dt.datetime(1970, 1, 1)

FieldPath = tuple[str, ...]


class FileStatistics:
    """Readers skip a file by its bounds, so a bound that could exclude a value is omitted."""

    def __init__(self) -> None:
        self._row_count = 0
        self._null_counts: dict[FieldPath, int] = {}
        self._bounds: dict[FieldPath, tuple[pa.DataType, Any, Any]] = {}

    def add_rows(self, rows: pa.StructArray) -> None:
        self._row_count += len(rows)
        for path, array in itertools.islice(_iter_leaves(rows, ()), _MAX_COLUMNS):
            self._null_counts[path] = self._null_counts.get(path, 0) + array.null_count
            if bounds := _compute_bounds(array):
                _, low, high = self._bounds.get(path, (None, *bounds))
                self._bounds[path] = array.type, min(low, bounds[0]), max(high, bounds[1])

    def encode(self) -> str:
        document: dict[str, Any] = {"numRecords": self._row_count}
        document |= {"minValues": {}, "maxValues": {}, "nullCount": {}}
        for path, null_count in self._null_counts.items():
            _set_nested(document["nullCount"], path, null_count)
        for path, (data_type, low, high) in self._bounds.items():
            if bounds := _encode_bounds(data_type, low, high):
                _set_nested(document["minValues"], path, bounds[0])
                _set_nested(document["maxValues"], path, bounds[1])
        return json.dumps(document, separators=(",", ":"), allow_nan=False)


def _iter_leaves(array: pa.Array, path: FieldPath) -> Iterator[tuple[FieldPath, pa.Array]]:
    if not pa.types.is_struct(array.type):
        yield path, array
        return
    for name, child in split_struct(array).items():
        yield from _iter_leaves(child, (*path, name))


def _compute_bounds(array: pa.Array) -> tuple[Any, Any] | None:
    """Decimals have no bounds, since some readers parse them as floats."""
    types, data_type = pa.types, array.type
    if array.null_count == len(array):
        return None
    if types.is_floating(data_type):
        # Spark orders NaN above every number.
        if pc.any(pc.is_nan(array)).as_py():
            return -math.inf, math.inf
    elif types.is_temporal(data_type):
        array = array.view(pa.int32() if types.is_date(data_type) else pa.int64())
    elif not (types.is_integer(data_type) or types.is_string(data_type)):
        return None
    bounds = pc.min_max(array).as_py()
    return bounds["min"], bounds["max"]


def _encode_bounds(data_type: pa.DataType, low: Any, high: Any) -> tuple[object, object] | None:
    if pa.types.is_string(data_type):
        upper_bound = _truncate_upper_bound(high)
        return None if upper_bound is None else (low[:_MAX_STRING_LENGTH], upper_bound)
    if not pa.types.is_temporal(data_type):
        return (low, high) if math.isfinite(low) and math.isfinite(high) else None
    try:
        return _format_time(data_type, low, 0), _format_time(data_type, high, 999)
    except OverflowError:
        return None


def _format_time(data_type: pa.DataType, count: int, rounding_us: int) -> str:
    """Timestamp statistics have milliseconds, so an upper bound is rounded up."""
    if pa.types.is_date(data_type):
        return (_EPOCH + dt.timedelta(days=count)).date().isoformat()
    time = _EPOCH + dt.timedelta(microseconds=count + rounding_us)
    return time.isoformat(timespec="milliseconds") + ("Z" if data_type.tz else "")


def _truncate_upper_bound(text: str) -> str | None:
    if len(text) <= _MAX_STRING_LENGTH:
        return text
    if not (prefix := text[:_MAX_STRING_LENGTH].rstrip(chr(sys.maxunicode))):
        return None
    code_point = ord(prefix[-1]) + 1
    return prefix[:-1] + chr(_SURROGATES.stop if code_point in _SURROGATES else code_point)


def _set_nested(document: dict[str, Any], path: FieldPath, value: object) -> None:
    for name in path[:-1]:
        document = document.setdefault(name, {})
    document[path[-1]] = value
