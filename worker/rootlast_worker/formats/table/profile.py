"""What a column's values require of its type.

Profiles merge by set union, and a type is a function of a profile. So the type does not depend on
how the values are split into shards, or on the order of the shards.
"""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from rootlast_worker.formats.table import compute as pc
from rootlast_worker.formats.table.arrays import (
    is_all_nan,
    map_element_index,
    split_list,
    split_struct,
)
from rootlast_worker.formats.table.errors import (
    ColumnError,
    GetIndex,
    encode_reused_index,
    join_path,
)
from rootlast_worker.formats.table.type_text import MAX_DECIMAL_DIGITS, SCALAR_TYPES, format_type

MAX_EXACT_FLOAT_INTEGER = 2**53
_MAX_INT64 = 2**63 - 1


@dataclass(frozen=True)
class Profile:
    types: dict[str, int] = field(default_factory=dict)
    """The index of one sample for each scalar type, and for "list", "struct" and "NaN"."""
    traits: dict[str, int] = field(default_factory=dict)
    """The index of one sample for each property of a value that excludes some wider type."""
    fields: dict[str, "Profile"] = field(default_factory=dict)
    """A struct's fields, in order of first appearance."""
    element: "Profile | None" = None
    first_index: int = 0
    """For a field, the lowest index of a sample that has it."""


def decode_profile(document: dict[str, Any]) -> Profile:
    fields = {name: decode_profile(child) for name, child in document["fields"].items()}
    element = document["element"] and decode_profile(document["element"])
    return Profile(document["types"], document["traits"], fields, element, document["first_index"])


def encode_shard_profile(profile: Profile) -> dict[str, object]:
    """Omits sample indices, so that similar shards have equal documents at any shard index."""
    return {
        "types": sorted(profile.types),
        "traits": sorted(profile.traits),
        "fields": {name: encode_shard_profile(child) for name, child in profile.fields.items()},
        "element": profile.element and encode_shard_profile(profile.element),
    }


def decode_shard_profile(document: dict[str, Any], shard_index: int, first_index: int) -> Profile:
    """`first_index` is the lowest sample index of the shard. It determines the column order."""

    def decode_child(child: dict[str, Any]) -> Profile:
        return decode_shard_profile(child, shard_index, first_index)

    index = encode_reused_index(shard_index)
    return Profile(
        dict.fromkeys(document["types"], index),
        dict.fromkeys(document["traits"], index),
        {name: decode_child(child) for name, child in document["fields"].items()},
        document["element"] and decode_child(document["element"]),
        first_index,
    )


def has_lost_nan(profile: Profile, stored_type: pa.DataType, target: pa.DataType) -> bool:
    """Whether a NaN was stored as null, among another type's values, and is a value in `target`."""
    if pa.types.is_floating(target):
        return "NaN" in profile.types and not pa.types.is_floating(stored_type)
    if profile.element and pa.types.is_list(stored_type) and pa.types.is_list(target):
        return has_lost_nan(profile.element, stored_type.value_type, target.value_type)
    if pa.types.is_struct(stored_type) and pa.types.is_struct(target):
        return any(
            has_lost_nan(child, stored_type.field(name).type, target.field(name).type)
            for name, child in profile.fields.items()
        )
    return False


def merge_profiles(old: Profile, new: Profile) -> Profile:
    """Returns a profile equal to `old` if `new` adds no requirement."""
    fields = dict(old.fields)
    for name, child in new.fields.items():
        previous = fields.get(name)
        # Fields that first appear in the same sample keep that sample's order.
        if previous and child.first_index < previous.first_index:
            del fields[name]
        fields[name] = merge_profiles(previous, child) if previous else child
    return Profile(
        new.types | old.types,
        new.traits | old.traits,
        dict(sorted(fields.items(), key=lambda item: item[1].first_index)),
        merge_profiles(old.element, new.element)
        if old.element and new.element
        else old.element or new.element,
        min(old.first_index, new.first_index),
    )


def set_first_index(profile: Profile, first_index: int) -> Profile:
    return dataclasses.replace(profile, first_index=first_index)


def profile_array(array: pa.Array, path: str, get_index: GetIndex) -> Profile:
    """`array` must have a canonical type."""
    data_type = array.type
    if pa.types.is_null(data_type):
        return Profile()
    index = get_index(_find_true(array.is_valid()) if array.null_count else 0)
    if pa.types.is_struct(data_type):
        check_names([field.name for field in data_type], path, index)
        fields = {
            name: set_first_index(profile_array(child, join_path(path, name), get_index), index)
            for name, child in split_struct(array).items()
        }
        return Profile({"struct": index}, fields=fields)
    if pa.types.is_list(data_type):
        offsets, elements = split_list(array)
        element = profile_array(elements, f"{path}[]", map_element_index(offsets, get_index))
        return Profile({"list": index}, element=element)
    if is_all_nan(array):
        return Profile({"NaN": index})
    if pa.types.is_decimal(data_type):
        return _profile_decimals(array, index, get_index)
    if format_type(data_type) not in SCALAR_TYPES:
        raise ColumnError(
            path, index, f"has the Arrow type {data_type}, which not every reader supports."
        )
    if pa.types.is_timestamp(data_type) or pa.types.is_duration(data_type):
        return _profile_times(array, index, get_index)
    traits = {}
    if pa.types.is_integer(data_type):
        low, high = _get_bounds(array)
        for trait, value, is_present in (
            ("negative", low, low < 0),
            ("above_int64", high, high > _MAX_INT64),
            ("beyond_float64", low, low < -MAX_EXACT_FLOAT_INTEGER),
            ("beyond_float64", high, high > MAX_EXACT_FLOAT_INTEGER),
        ):
            if is_present:
                traits[trait] = get_index(_find_value(array, value))
    elif data_type == pa.float64() and len(array) and (first := array[0].as_py()) != first:
        index = get_index(_find_true(pc.invert(pc.is_nan(array))))
    return Profile({format_type(data_type): index}, traits)


def check_names(names: list[Any], parent_path: str, index: int) -> None:
    unique_names = set()
    for name in names:
        if not isinstance(name, str):
            cause = f"has a name of type {type(name).__name__}, expected str."
        elif not name or "\0" in name or name.encode(errors="replace").decode() != name:
            cause = "has an invalid name, expected Unicode text that is not empty and has no NUL."
        elif name in unique_names:
            cause = "appears twice, expected unique names."
        else:
            unique_names.add(name)
            continue
        raise ColumnError(join_path(parent_path, str(name)), index, cause)


def _profile_decimals(array: pa.Array, index: int, get_index: GetIndex) -> Profile:
    extreme = max(_get_bounds(array), key=lambda value: value.copy_abs() if value else 0)
    traits = {}
    if extreme:
        traits[f"digits:{max(0, extreme.adjusted() + 1)}"] = get_index(_find_value(array, extreme))
    return Profile({f"decimal({MAX_DECIMAL_DIGITS}, {max(0, array.type.scale)})": index}, traits)


def _profile_times(array: pa.Array, index: int, get_index: GetIndex) -> Profile:
    """Requires nanoseconds only where microseconds lose digits: Spark 3.5 cannot read them."""
    name, counts = format_type(array.type), array.view(pa.int64())
    if array.type.unit == "ns":
        has_nanoseconds = pc.not_equal(pc.multiply(pc.divide(counts, 1000), 1000), counts)
        if pc.any(has_nanoseconds).as_py():
            return Profile({name: get_index(_find_true(has_nanoseconds))})
        return Profile({name.replace("[ns", "[us"): index})
    extreme = max(_get_bounds(counts), key=abs)
    if abs(extreme) > _MAX_INT64 // 1000:
        index = get_index(_find_value(counts, extreme))
        return Profile({name: index}, {"beyond_nanoseconds": index})
    return Profile({name: index})


def _get_bounds(array: pa.Array) -> tuple[Any, Any]:
    if pa.types.is_integer(array.type) and len(array) and not array.null_count:
        values = array.to_numpy()
        return int(values.min()), int(values.max())
    bounds = pc.min_max(array).as_py()
    return bounds["min"] or 0, bounds["max"] or 0


def _find_value(array: pa.Array, value: object) -> int:
    return _find_true(pc.equal(array, pa.scalar(value, array.type)))


def _find_true(mask: pa.Array) -> int:
    return max(0, int(pc.index(mask, True).as_py()))
