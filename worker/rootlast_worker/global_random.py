"""Seeds the global generators of `random` and `numpy.random` on their first use.

Seeding both takes about 17 µs, which is several times the cost of a small row, and most samples
use neither. Each is replaced by a subclass that applies a pending seed before it is read.
The global generators of Faker and torch are seeded too, once the user's code has imported them.
"""

import contextlib
import functools
import hashlib
import os
import random
import sys
import threading
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from rootlast_worker.import_watcher import ImportWatcher, wrap_staged_imports

SeedKey = tuple[object, ...]

IMPORT_KEY = "import"
_current_key: SeedKey = ()
"""A generator has a pending seed unless this is the very tuple that it applied last."""


def _hash_key(key: SeedKey) -> bytes:
    """Each generator takes its own 128 bits: both use MT19937, and 32-bit seeds collide."""
    return hashlib.sha256(":".join(map(str, key)).encode()).digest()


def _seed_numpy(key: SeedKey) -> None:
    np.random.seed(np.frombuffer(_hash_key(key), "<u4", offset=16))


class _LazyRandom(random.Random):
    key_prefix: SeedKey = ()
    applied_key: SeedKey = ()

    def _apply_pending_seed(self) -> None:
        if self.applied_key is not _current_key:
            self.seed(int.from_bytes(_hash_key(self.key_prefix + _current_key)[:16]))

    def __reduce__(self) -> Any:
        """A copy is an ordinary generator, independent of the pending seed."""
        return random.Random, (), self.getstate()

    def seed(self, a: Any = None, version: int = 2) -> None:
        super().seed(a, version)
        self.applied_key = _current_key

    def setstate(self, state: tuple[Any, ...]) -> None:
        super().setstate(state)
        self.applied_key = _current_key

    def getstate(self) -> tuple[Any, ...]:
        self._apply_pending_seed()
        return super().getstate()

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        # The base class may return a buffered variate, without a draw.
        self._apply_pending_seed()
        return super().gauss(mu, sigma)

    def random(self) -> float:
        if self.applied_key is not _current_key:
            self._apply_pending_seed()
        return super().random()

    def getrandbits(self, k: int, /) -> int:
        if self.applied_key is not _current_key:
            self._apply_pending_seed()
        return super().getrandbits(k)


class _SeedingLock:
    """NumPy acquires a bit generator's lock before every draw."""

    def __init__(self) -> None:
        self.applied_key = _current_key
        self._lock = threading.RLock()

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        is_acquired = self._lock.acquire(blocking, timeout)
        if is_acquired and self.applied_key is not _current_key:
            self.applied_key = _current_key
            _seed_numpy(_current_key)
        return is_acquired

    def release(self, *_exception: object) -> None:
        self._lock.release()

    __enter__ = acquire
    __exit__ = release


_numpy_lock = _SeedingLock()
_BASE_STATE: Any = np.random.MT19937.state


class MT19937(np.random.MT19937):
    """Has the name of its base class, because NumPy stores that name in a state and checks it."""

    lock: Any = _numpy_lock

    @property
    def state(self) -> Any:
        with _numpy_lock:
            return _BASE_STATE.__get__(self)

    @state.setter
    def state(self, value: Any) -> None:
        _numpy_lock.applied_key = _current_key
        _BASE_STATE.__set__(self, value)

    def random_raw(self, size: Any = None, output: Any = True) -> Any:
        with _numpy_lock:
            return super().random_raw(size, output)

    def _legacy_seeding(self, seed: Any) -> None:
        _numpy_lock.applied_key = _current_key
        super()._legacy_seeding(seed)

    def __reduce__(self) -> Any:
        """A copy is an ordinary generator, independent of the pending seed."""
        copy = np.random.MT19937(0)
        copy.state = self.state
        return copy.__reduce__()


_python_random = _LazyRandom()
_bit_generator = MT19937()
_get_bit_generator = np.random.get_bit_generator  # type: ignore[attr-defined]
_numpy_random_state = np.random.random.__self__  # type: ignore[attr-defined]

# This module is imported before user code, so `from random import choice` gets the replacement.
for _name in random.__all__:
    if isinstance(getattr(getattr(random, _name), "__self__", None), random.Random):
        setattr(random, _name, getattr(_python_random, _name))
os.register_at_fork(after_in_child=_python_random.seed)
np.random.set_bit_generator(_bit_generator)  # type: ignore[attr-defined]

_library_seeders: list[Callable[[SeedKey], None]] = []
_state_accessors: list[tuple[Callable[[], Any], Callable[[Any], object]]] = [
    (random.getstate, random.setstate),
    (functools.partial(np.random.get_state, legacy=False), np.random.set_state),
]


def _register_faker(module: Any) -> None:
    # Faker's classes hold references to this object, so it cannot be replaced.
    module.random.__class__ = _LazyRandom
    module.random.key_prefix = ("faker",)
    _state_accessors.append((module.random.getstate, module.random.setstate))


def _register_torch(torch: Any) -> None:
    def seed_torch(key: SeedKey) -> None:
        # torch uses 32 bits of a seed. Hashed indices would collide, and consecutive ones do not.
        prefix, offset = (key[:-1], key[-1]) if isinstance(key[-1], int) else (key, 0)
        seed = int.from_bytes(_hash_key(("torch", *prefix))[:7]) + offset
        if torch.cuda.is_initialized():
            torch.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)

    _library_seeders.append(seed_torch)
    _state_accessors.append((torch.get_rng_state, torch.set_rng_state))
    # The import may be inside a sample.
    if _current_key:
        seed_torch(_current_key)


@contextlib.contextmanager
def _isolate_late_import(module: ModuleType) -> Iterator[None]:
    """An import inside a sample must neither use that sample's seed nor advance its generators."""
    if (key := _current_key) == (IMPORT_KEY,):
        yield
        return
    states = [(set_state, get_state()) for get_state, set_state in _state_accessors]
    seed_globals(IMPORT_KEY, module.__name__)
    try:
        yield
    finally:
        seed_globals(*key)
        for set_state, state in states:
            set_state(state)


ImportWatcher({"faker.generator": _register_faker, "torch": _register_torch}).install()
wrap_staged_imports(_isolate_late_import)


def is_global_generator(value: object) -> bool:
    """Whether `seed_globals` seeds `value`."""
    torch_generator = getattr(sys.modules.get("torch"), "default_generator", _bit_generator)
    generators = (_get_bit_generator(), _numpy_random_state, torch_generator)
    return type(value) is _LazyRandom or id(value) in map(id, generators)


def seed_globals(*key: object) -> None:
    global _current_key
    _current_key = key
    if _library_seeders:
        for seed_library in _library_seeders:
            seed_library(key)
    if _get_bit_generator() is not _bit_generator:
        # User code has installed its own bit generator.
        _seed_numpy(key)
