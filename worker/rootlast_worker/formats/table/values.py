"""Builds Arrow arrays from Python values.

Arrow's own inference converts mixed values silently. Here, values are grouped by kind, each group
is built with an explicit type, and the groups are unified by the same rules as shards.
"""

import contextlib
import datetime as dt
import functools
import itertools
import operator
import reprlib
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from decimal import Decimal
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rootlast_worker.formats.table import arrays
from rootlast_worker.formats.table.errors import (
    CONVERSION_ERRORS,
    ColumnError,
    GetIndex,
    find_invalid_position,
    join_path,
)
from rootlast_worker.formats.table.profile import (
    Profile,
    check_names,
    merge_profiles,
    profile_array,
    set_first_index,
)
from rootlast_worker.formats.table.type_text import SCALAR_TYPES
from rootlast_worker.formats.table.unification import unify_types

_NUMPY_NUMBERS = {np.dtype(code).type for code in "?bBhHiIlLqQefd"}
IMMUTABLE_TYPES = frozenset(
    {NoneType, bool, int, float, str, bytes, dt.date, dt.datetime, Decimal, *_NUMPY_NUMBERS}
)
_SEQUENCE_TYPES = (list, tuple)
_PLAIN_KINDS: dict[type, str] = {
    bool: "bool",
    float: "float64",
    str: "string",
    bytes: "binary",
    dt.date: "date",
}


class Column(NamedTuple):
    array: pa.Array
    profile: Profile


class _NumpyKind(NamedTuple):
    dtype: np.dtype[Any]
    dimension_count: int = 0
    zone: str | None = None


def copy_value(value: Any) -> Any:
    """Copies mutable values, which user code may modify and return again."""
    value_type = type(value)
    if value_type is dict:
        copy = value.copy()
        for key, item in value.items():
            if type(item) not in IMMUTABLE_TYPES:
                copy[key] = copy_value(item)
        return copy
    if value_type in IMMUTABLE_TYPES:
        return value
    if isinstance(value, _SEQUENCE_TYPES):
        is_flat = IMMUTABLE_TYPES.issuperset(map(type, value))
        return list(value if is_flat else map(copy_value, value))
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OSTU" or (type(value) is not np.ndarray and np.ma.is_masked(value)):
            return copy_value(value.tolist())
        return np.array(value, order="C") if value.ndim else value[()]
    if isinstance(value, Mapping):
        return copy_value(dict(value.items()))
    if isinstance(value, bytearray) or (isinstance(value, memoryview) and value.format == "B"):
        return bytes(value)
    return value


def build_column(values: list[Any], path: str, get_index: GetIndex) -> Column:
    """`values` must be results of `copy_value`."""
    value_types = set(map(type, values))
    if value_types - {NoneType} == {int}:
        # Faster than finding the range first. Larger integers are grouped by kind below.
        with contextlib.suppress(OverflowError):
            array = pa.array(values, pa.int64())
            return Column(array, profile_array(array, path, get_index))
    elif (kind := _get_uniform_kind(values, value_types)) is not None:
        return _build_kind(kind, values, path, get_index)
    positions_by_kind: dict[object, list[int]] = defaultdict(list)
    for position, value in enumerate(values):
        positions_by_kind[_get_kind(value)].append(position)
    parts = [
        _build_kind(
            kind,
            [values[position] for position in positions],
            path,
            functools.partial(_get_subset_index, get_index, positions),
        )
        for kind, positions in positions_by_kind.items()
    ]
    if len(parts) <= 1:
        return parts[0] if parts else Column(pa.nulls(0), Profile())
    profile = functools.reduce(merge_profiles, (part.profile for part in parts))
    data_type = unify_types(profile, path)
    array = pa.concat_arrays([arrays.convert_array(part.array, data_type) for part in parts])
    return Column(array.take(np.argsort(np.concatenate([*positions_by_kind.values()]))), profile)


def _get_subset_index(get_index: GetIndex, positions: list[int], position: int) -> int:
    return get_index(positions[position])


def _get_uniform_kind(values: list[Any], value_types: set[type]) -> object:
    """Returns the kind of all values, if it can be found without a Python call for each."""
    if len(non_null_types := value_types - {NoneType}) != 1:
        return None
    [value_type] = non_null_types
    if value_type in _PLAIN_KINDS:
        return _PLAIN_KINDS[value_type]
    if NoneType in value_types:
        return None
    is_uniform = value_type in _NUMPY_NUMBERS or value_type in (dict, list)
    if value_type is dt.datetime:
        zones = map(operator.attrgetter("tzinfo"), values)
        is_uniform = operator.countOf(zones, values[0].tzinfo) == len(values)
    return _get_kind(values[0]) if is_uniform else None


def _get_kind(value: Any) -> object:
    """Returns a key of `SCALAR_TYPES`, a `_NumpyKind`, or a class."""
    value_type: type = type(value)
    if value_type in (NoneType, dict, list):
        return value_type
    if value_type in _PLAIN_KINDS:
        return _PLAIN_KINDS[value_type]
    if isinstance(value, int):
        return "int64" if value < 2**63 else "uint64"
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str | bytes):
        is_missing = not value.ndim and value.dtype.kind in "mM" and np.isnat(value)
        return NoneType if is_missing else _NumpyKind(value.dtype, value.ndim)
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NaT or value is pandas.NA:
            return NoneType
        if isinstance(value, pandas.Timestamp | pandas.Timedelta):
            zone = "UTC" if getattr(value, "tzinfo", None) else None
            return _NumpyKind(value.asm8.dtype, 0, zone)
    if isinstance(value, dt.datetime):
        return "timestamp[us]" if value.utcoffset() is None else "timestamp[us, UTC]"
    if isinstance(value, dt.timedelta):
        return "duration[us]"
    if isinstance(value, dt.time) and value.tzinfo is None:
        return "time"
    return next(
        (kind for base, kind in _PLAIN_KINDS.items() if isinstance(value, base)), value_type
    )


def _build_kind(kind: Any, values: list[Any], path: str, get_index: GetIndex) -> Column:
    if kind is NoneType:
        return Column(pa.nulls(len(values)), Profile())
    if kind is dict:
        return build_struct(values, path, get_index)
    if kind is list:
        offsets = arrays.compute_offsets(list(map(len, values)))
        elements = build_column(
            list(itertools.chain.from_iterable(values)),
            f"{path}[]",
            arrays.map_element_index(offsets, get_index),
        )
        profile = Profile({"list": get_index(0)}, element=elements.profile)
        return Column(arrays.create_list(offsets, elements.array), profile)
    convert = _select_converter(kind)
    try:
        array = convert(values)
    except CONVERSION_ERRORS as error:
        position = find_invalid_position(len(values), lambda count: convert(values[:count]))
        value = values[position]
        # `repr` raises for an integer of thousands of digits.
        text = f"{value.bit_length()} bits" if isinstance(value, int) else reprlib.repr(value)
        cause = f"is {type(value).__name__} ({text}), which cannot be stored exactly: {error}."
        raise ColumnError(path, get_index(position), cause) from error
    return Column(array, profile_array(array, path, get_index))


def build_struct(rows: list[dict[Any, Any]], path: str, get_index: GetIndex) -> Column:
    first_positions = dict.fromkeys(rows[0], 0)
    try:
        # The usual case, in which all rows have the same keys, needs no Python loop over rows.
        columns = {name: list(map(operator.itemgetter(name), rows)) for name in first_positions}
    except KeyError:
        columns = {}
    if not columns or max(map(len, rows)) > len(first_positions):
        for position, row in enumerate(rows):
            for name in row:
                first_positions.setdefault(name, position)
    children, fields = {}, {}
    for name, position in first_positions.items():
        check_names([name], path, get_index(position))
        values = columns.get(name) or [row.get(name) for row in rows]
        column = build_column(values, join_path(path, name), get_index)
        children[name] = column.array
        fields[name] = set_first_index(column.profile, get_index(position))
    profile = Profile({"struct": get_index(0)}, fields=fields)
    return Column(arrays.create_struct(children, len(rows)), profile)


def _select_converter(kind: Any) -> Callable[[list[Any]], pa.Array]:
    if isinstance(kind, _NumpyKind):
        return functools.partial(_convert_numpy, kind)
    if isinstance(kind, str):
        return functools.partial(pa.array, type=SCALAR_TYPES[kind])
    return _convert_decimals if issubclass(kind, Decimal) else _reject_values


def _reject_values(values: list[Any]) -> pa.Array:
    raise TypeError(
        "expected None, bool, int, float, Decimal, str, bytes, date, datetime, a NumPy scalar or "
        "array, or a list or dict of those"
    )


def _convert_decimals(values: list[Decimal]) -> pa.Array:
    if not all(value.is_finite() for value in values):
        raise ValueError("a decimal must be finite")
    return pa.array(values)


def _convert_numpy(kind: _NumpyKind, values: list[Any]) -> pa.Array:
    """Stores an array of N dimensions as N levels of lists."""
    if kind.dtype.kind not in "biufmM" or kind.dtype.itemsize > 8:
        raise TypeError(f"its dtype is {kind.dtype}, expected booleans, real numbers or times")
    if kind.dimension_count:
        flat_values = np.concatenate([value.ravel() for value in values])
    elif kind.dtype.kind in "mM":
        flat_values = np.array([getattr(value, "asm8", value) for value in values], kind.dtype)
    else:
        flat_values = np.array(values, kind.dtype)
    flat_values = flat_values.astype(kind.dtype.newbyteorder("="), copy=False)
    array = _convert_times(flat_values) if kind.dtype.kind in "mM" else pa.array(flat_values)
    array = array.cast(arrays.get_canonical_type(array.type))
    if kind.zone:
        array = array.view(pa.timestamp(array.type.unit, kind.zone))
    if kind.dimension_count:
        shapes = np.array([value.shape for value in values])
        for axis in reversed(range(kind.dimension_count)):
            lengths = np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1))
            array = arrays.create_list(arrays.compute_offsets(lengths), array)
    return array


def _convert_times(values: NDArray[Any]) -> pa.Array:
    """Arrow supports few of NumPy's units, and ignores a multiple such as that of `10ms`."""
    unit, is_missing = np.datetime_data(values.dtype)[0], np.isnat(values)
    is_date = values.dtype.kind == "M" and unit in ("Y", "M", "W", "D")
    target_unit = "D" if is_date else "ns" if unit in ("ns", "ps", "fs", "as") else "us"
    converted = values.astype(f"{values.dtype.kind}8[{target_unit}]", casting="same_kind")
    if not np.array_equal(converted.astype(values.dtype), values, equal_nan=True):
        raise ValueError(f"it is not a 64-bit count of the unit {target_unit}")
    if is_date:
        return (
            pa.array(converted.view(np.int64), mask=is_missing).cast(pa.int32()).view(pa.date32())
        )
    return pa.array(converted, mask=is_missing)
