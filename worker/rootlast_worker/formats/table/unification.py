"""Selects the type that holds every value of a profile exactly."""

from typing import NoReturn

import pyarrow as pa

from rootlast_worker.formats.table.errors import TypeConflictError, describe_index, join_path
from rootlast_worker.formats.table.profile import Profile
from rootlast_worker.formats.table.type_text import MAX_DECIMAL_DIGITS, SCALAR_TYPES

_MAX_INTEGER_DIGITS = 20

Observation = tuple[str, int]
"""A type's text, and the index of a sample that has it."""


def unify_types(profile: Profile, path: str) -> pa.DataType:
    observations = sorted(profile.types.items(), key=lambda item: item[1])
    # NaN is a value among integers and floats. Among other types it marks a missing value.
    if not any(name.startswith(("int", "uint", "float")) for name in profile.types):
        observations = [item for item in observations if item[0] != "NaN"] or observations
    if not observations:
        return pa.null()
    first = observations[0]
    family = _get_family(first[0])
    for other in observations:
        if _get_family(other[0]) != family:
            _raise_conflict(path, first, other, "no type holds both")
    if family == "struct":
        return pa.struct(
            [
                (name, unify_types(child, join_path(path, name)))
                for name, child in profile.fields.items()
            ]
        )
    if family == "list":
        return pa.list_(unify_types(profile.element or Profile(), f"{path}[]"))
    if family == "number":
        return _unify_numbers(observations, profile.traits, path)
    nanoseconds = next((item for item in observations if "[ns" in item[0]), None)
    if nanoseconds and (index := profile.traits.get("beyond_nanoseconds")) is not None:
        cause = "nanoseconds reach only 292 years either side of zero, which is 1970 for timestamps"
        _raise_conflict(path, nanoseconds, (family, index), cause)
    return SCALAR_TYPES[(nanoseconds or first)[0]]


def _get_family(name: str) -> str:
    is_number = name.startswith(("int", "uint", "float", "decimal", "NaN"))
    return "number" if is_number else name.replace("[ns", "[us")


def _unify_numbers(
    observations: list[Observation], traits: dict[str, int], path: str
) -> pa.DataType:
    integers, floats, decimals = (
        [item for item in observations if item[0].startswith(prefixes)]
        for prefixes in (("int", "uint"), ("float", "NaN"), "decimal")
    )
    if decimals and floats:
        _raise_conflict(path, decimals[0], floats[0], "no type holds both exactly")
    if decimals:
        return _unify_decimals(decimals, integers, traits, path)
    if not floats:
        return _unify_integers([SCALAR_TYPES[name] for name, _ in integers], traits)
    if (index := traits.get("beyond_float64")) is not None:
        name = "uint64" if traits.get("above_int64") == index else "int64"
        _raise_conflict(path, floats[0], (name, index), "float64 cannot hold integers past 2**53")
    names = {name for name, _ in observations} - {"NaN"}
    return pa.float32() if names == {"float32"} else pa.float64()


def _unify_integers(data_types: list[pa.DataType], traits: dict[str, int]) -> pa.DataType:
    signed_bits, unsigned_bits = (
        max((item.bit_width for item in data_types if has_sign(item)), default=0)
        for has_sign in (pa.types.is_signed_integer, pa.types.is_unsigned_integer)
    )
    if not signed_bits:
        return SCALAR_TYPES[f"uint{unsigned_bits}"]
    if "above_int64" not in traits:
        return SCALAR_TYPES[f"int{min(64, max(signed_bits, 2 * unsigned_bits))}"]
    return pa.decimal128(_MAX_INTEGER_DIGITS, 0) if "negative" in traits else pa.uint64()


def _unify_decimals(
    decimals: list[Observation], integers: list[Observation], traits: dict[str, int], path: str
) -> pa.DataType:
    """Always uses the maximum precision, so that a larger value does not change the schema."""
    scale, finest = max((int(item[0].partition(",")[2][:-1]), item) for item in decimals)
    widths = [(0, finest), *((_MAX_INTEGER_DIGITS, item) for item in integers)] + [
        (int(trait.removeprefix("digits:")), ("decimal", index))
        for trait, index in traits.items()
        if trait.startswith("digits:")
    ]
    digit_count, widest = max(widths)
    if digit_count + scale > MAX_DECIMAL_DIGITS:
        cause = (
            f"{digit_count} digits before the point and {scale} after it exceed the limit of "
            f"{MAX_DECIMAL_DIGITS}"
        )
        _raise_conflict(path, finest, widest, cause)
    return pa.decimal128(MAX_DECIMAL_DIGITS, scale)


def _raise_conflict(path: str, first: Observation, second: Observation, cause: str) -> NoReturn:
    (old_type, old_index), (new_type, new_index) = sorted((first, second), key=lambda item: item[1])
    raise TypeConflictError(
        path,
        new_index,
        f"is {new_type}, but at {describe_index(old_index)} it is {old_type}: {cause}. "
        "Return one type in every row. If a finished shard has the wrong type, restart with "
        "`rootlast run --fresh`, or with a new run.run_id and storage.path.",
    )
