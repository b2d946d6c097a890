"""Finds the random number generators that the user's code can reach, and reads their states."""

import functools
import gc
import hashlib
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from rootlast_worker.global_random import is_global_generator
from rootlast_worker.loading.local_paths import is_installed_directory
from rootlast_worker.paths import CODE_DIRECTORY_PREFIX

# Bounds the search, since a module may hold a large model or table.
_MAX_VISITED_OBJECTS = 20_000
_MAX_REFERENCES = 200_000
_MAX_CONTAINER_SIZE = 1000
_CONTAINER_TYPES = frozenset({dict, list, tuple, set, frozenset, deque})
_LEAF_TYPES = frozenset({str, bytes, int, float, bool, type(None), np.ndarray, ModuleType})


class GeneratorState(NamedTuple):
    variable: str
    """Names the variable from which the generator is reachable, for error messages."""
    generator: object
    """Keeps the generator alive, so that no other object gets its `id`."""
    digest: str


GeneratorStates = dict[int, GeneratorState]
"""By the `id` of the generator."""


class GeneratorSearch:
    """Searches breadth-first from the global variables of the user's modules, and the plugins."""

    def __init__(self, plugins: Mapping[str, object], packages: Iterable[str]) -> None:
        """`plugins` may grow later. `packages` are the top-level modules of installed plugins."""
        self._plugins, self._packages = plugins, frozenset(packages)
        self._module_count = 0
        self._user_modules: dict[str, ModuleType] = {}

    def read_states(self) -> GeneratorStates:
        states: GeneratorStates = {}
        visited: dict[int, object] = {}
        reference_count = 0
        pending = deque((variable, [value]) for variable, value in self._iter_roots())
        while pending and len(visited) < _MAX_VISITED_OBJECTS and reference_count < _MAX_REFERENCES:
            variable, values = pending.popleft()
            reference_count += len(values)
            if _LEAF_TYPES.issuperset(map(type, values)):
                continue
            for value in values:
                value_type: type = type(value)
                if value_type in _LEAF_TYPES or id(value) in visited:
                    continue
                visited[id(value)] = value
                if (read_state := _get_state_reader(value_type)) is None:
                    if children := self._list_children(value):
                        pending.append((variable, children))
                elif not is_global_generator(value):
                    digest = hashlib.sha256(pickle.dumps(read_state(value))).hexdigest()
                    states[id(value)] = GeneratorState(variable, value, digest)
        return states

    def record_changes(self, action: Callable[[], object]) -> dict[str, str]:
        """Returns the new state of each existing generator that `action` changes, by variable."""
        before = self.read_states()
        action()
        changes: dict[str, str] = {}
        for key, (variable, _, digest) in self.read_states().items():
            if key in before and before[key].digest != digest:
                changes[variable] = changes.get(variable, "") + digest
        return changes

    def _iter_roots(self) -> Iterator[tuple[str, object]]:
        if self._module_count != len(sys.modules):
            self._module_count = len(sys.modules)
            self._user_modules = dict(filter(self._is_user_module, list(sys.modules.items())))
        for module in self._user_modules.values():
            file_name = Path(str(module.__file__)).name
            for name, value in list(vars(module).items()):
                if not name.startswith("__"):
                    yield f"`{name}` in {file_name}", value
        yield from self._plugins.items()

    def _is_user_module(self, item: tuple[str, ModuleType]) -> bool:
        name, module = item
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        return isinstance(file, str) and (
            name.partition(".")[0] in self._packages
            or CODE_DIRECTORY_PREFIX in file
            or _is_user_directory(file.rpartition("/")[0])
        )

    def _list_children(self, value: Any) -> list[object]:
        """Does not enter modules, or the classes and functions of libraries."""
        value_type = type(value)
        if value_type in _CONTAINER_TYPES:
            return gc.get_referents(value) if len(value) <= _MAX_CONTAINER_SIZE else []
        if issubclass(value_type, ModuleType):
            return []
        is_definition = value_type is FunctionType or issubclass(value_type, type)
        if is_definition and getattr(value, "__module__", None) not in self._user_modules:
            return []
        if value_type is FunctionType:
            return [value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__]
        return gc.get_referents(value)[: 2 * _MAX_CONTAINER_SIZE]


@functools.cache
def _is_user_directory(directory: str) -> bool:
    return not is_installed_directory(Path(directory))


@functools.lru_cache(maxsize=4096)
def _get_state_reader(value_type: type) -> Callable[[Any], object] | None:
    """Takes a type, because `isinstance` would make a lazy proxy import its target."""
    if issubclass(value_type, random.Random) and not issubclass(value_type, random.SystemRandom):
        return lambda value: value.getstate()
    # This state includes a buffered normal variate, which the bit generator's does not.
    if issubclass(value_type, np.random.RandomState):
        return lambda value: value.get_state(legacy=False)
    # `spawn` changes only the seed sequence.
    if issubclass(value_type, np.random.SeedSequence):
        return lambda value: value.state
    if issubclass(value_type, np.random.BitGenerator):
        return lambda value: (value.state, _count_spawned_children(value.seed_seq))
    if value_type is getattr(sys.modules.get("torch"), "Generator", None):
        return lambda value: bytes(value.get_state().numpy())
    return None


def _count_spawned_children(sequence: object) -> int:
    return sequence.n_children_spawned if isinstance(sequence, np.random.SeedSequence) else 0
