"""Digests of a sample's values, and of the random number generators that it advanced."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from rootlast_worker.runtime.generator_search import GeneratorSearch

_Encode = Callable[[object], Iterable[tuple[str, bytes]]]


class Probe(NamedTuple):
    """One call of the user's code that the repeatability check can repeat."""

    call: Callable[[], object]
    encode: _Encode
    """Encodes a result that is not a mapping or a sequence, such as a frame."""


class SampleDigests(NamedTuple):
    values: dict[str, str]
    """By column, field or label."""
    generators: dict[str, str]
    """The new state of each generator that the sample changed, by the variable that holds it."""


def hash_values(named_values: Iterable[tuple[str, bytes]]) -> dict[str, str]:
    digests: dict[str, Any] = {}
    for name, data in named_values:
        digests.setdefault(name, hashlib.sha256()).update(data)
    return {name: digest.hexdigest() for name, digest in digests.items()}


def compute_digests(probe: Probe, search: GeneratorSearch) -> SampleDigests:
    values: dict[str, str] = {}
    changes = search.record_changes(
        lambda: values.update(hash_values(_iter_values(probe.call(), "", probe.encode)))
    )
    return SampleDigests(values, changes)


def _iter_values(value: object, name: str, encode: _Encode) -> Iterator[tuple[str, bytes]]:
    """Separates the columns, so that an unseeded one does not hide the state behind another."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _iter_values(item, f"{name}.{key}" if name else str(key), encode)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield name, value.tobytes()
    elif isinstance(value, list | tuple | Iterator | np.ndarray):
        for item in value:
            yield from _iter_values(item, name, encode)
    elif name == "":
        yield from encode(value)
    elif type(value).__repr__ is not object.__repr__:
        yield name, f"{value!r},".encode(errors="replace")
