"""Exact conversions between Arrow arrays."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rootlast_worker.formats.table import compute as pc
from rootlast_worker.formats.table.errors import GetIndex

Offsets = NDArray[np.int64]


def compute_offsets(lengths: Any) -> Offsets:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def split_list(array: pa.ListArray) -> tuple[Offsets, pa.Array]:
    return compute_offsets(array.value_lengths().fill_null(0).to_numpy()), array.flatten()


def create_list(offsets: Offsets, elements: pa.Array, mask: pa.Array | None = None) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), elements, mask=mask)


def create_struct(
    fields: dict[str, pa.Array], length: int, mask: pa.Array | None = None
) -> pa.Array:
    if not fields:
        return pa.array([{}] * length, pa.struct([]), mask=mask)
    return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=mask)


def split_struct(array: pa.StructArray) -> dict[str, pa.Array]:
    return {field.name: child for field, child in zip(array.type, array.flatten(), strict=True)}


def map_element_index(offsets: Offsets, get_index: GetIndex) -> GetIndex:
    """Returns the `GetIndex` of the flattened elements of a list array."""
    return lambda position: get_index(
        max(0, int(np.searchsorted(offsets[:-1], position, "right")) - 1)
    )


def is_all_nan(array: pa.Array) -> bool:
    """pandas marks a missing value of any type with a float64 NaN."""
    if array.type != pa.float64() or array.null_count == len(array):
        return False
    first_value = array[0].as_py()
    if first_value is not None and not math.isnan(first_value):
        return False
    return bool(pc.all(pc.is_nan(array)).as_py())


def get_canonical_type(data_type: pa.DataType) -> pa.DataType:
    """Replaces each layout that some reader does not support with an equivalent one."""
    types = pa.types
    if types.is_dictionary(data_type):
        return get_canonical_type(data_type.value_type)
    if types.is_struct(data_type):
        return pa.struct([(field.name, get_canonical_type(field.type)) for field in data_type])
    if types.is_map(data_type):
        entry_type = pa.struct({"key": data_type.key_type, "value": data_type.item_type})
        return pa.list_(get_canonical_type(entry_type))
    if isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.list_(get_canonical_type(data_type.value_type))
    if types.is_timestamp(data_type):
        return pa.timestamp("ns" if data_type.unit == "ns" else "us", data_type.tz and "UTC")
    if types.is_duration(data_type):
        return pa.duration("ns" if data_type.unit == "ns" else "us")
    if types.is_time(data_type):
        return pa.time64("us")
    if types.is_fixed_size_binary(data_type):
        return pa.binary()
    return _CANONICAL_TYPES.get(data_type.id, data_type)


_CANONICAL_TYPES = {
    pa.large_string().id: pa.string(),
    pa.string_view().id: pa.string(),
    pa.large_binary().id: pa.binary(),
    pa.binary_view().id: pa.binary(),
    pa.float16().id: pa.float32(),
    pa.date64().id: pa.date32(),
}


def convert_array(array: pa.Array, target: pa.DataType) -> pa.Array:
    """Returns the same values with the type `target`. Raises ValueError if one would change."""
    if array.type == target:
        return array
    if array.null_count == len(array) or (not pa.types.is_floating(target) and is_all_nan(array)):
        return pa.nulls(len(array), target)
    mask = array.is_null() if array.null_count else None
    if pa.types.is_list(array.type) and pa.types.is_list(target):
        offsets, elements = split_list(array)
        return create_list(offsets, convert_array(elements, target.value_type), mask)
    if pa.types.is_struct(array.type) and pa.types.is_struct(target):
        children, nulls = split_struct(array), pa.nulls(len(array))
        fields = {
            field.name: convert_array(children.pop(field.name, nulls), field.type)
            for field in target
        }
        for name, child in children.items():
            if child.null_count < len(child):
                raise ValueError(f"the type has no field {name!r}")
        return create_struct(fields, len(array), mask)
    return _convert_scalars(array, target)


def _convert_scalars(array: pa.Array, target: pa.DataType) -> pa.Array:
    """Arrow's checked casts are exact, except those that parse, format, round or drop a zone."""
    types, source = pa.types, array.type
    is_exact_number = types.is_integer(source) or types.is_decimal(source)
    if is_exact_number and types.is_decimal(target):
        # A direct cast requires precision for the source's type, not only for its values.
        return array.cast(pa.decimal256(76, target.scale)).cast(target)
    if is_exact_number and types.is_integer(target):
        return array.cast(target)
    if is_exact_number and types.is_floating(target):
        return _convert_scalars(array.cast(pa.int64()).cast(pa.float64()), target)
    if types.is_floating(source) and types.is_integer(target):
        return pc.if_else(pc.is_nan(array), None, array).cast(target)
    if types.is_floating(source) and types.is_decimal(target):
        return _convert_scalars(_convert_scalars(array, pa.int64()), target)
    if types.is_floating(source) and types.is_floating(target):
        result = array.cast(target)
        if not pc.all(pc.or_(pc.equal(result.cast(source), array), pc.is_nan(array))).as_py():
            raise ValueError("it would be rounded")
        return result
    if source.id == target.id and (
        types.is_duration(source) or (types.is_timestamp(source) and source.tz == target.tz)
    ):
        return array.cast(target)
    raise ValueError("the types are incompatible")
