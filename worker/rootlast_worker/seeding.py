"""Random number generators that depend only on the seed and the sample index."""

import dis
import functools
import hashlib
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator, SeedSequence
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import NDArray

from rootlast_worker.global_random import seed_globals as seed_globals

_FRAME_ACCESSORS = {"locals", "vars", "eval", "exec", "f_locals", "breakpoint"}
_CHUNK_SIZE = 4096
# Below this count, SeedSequence is faster than the fixed cost of the vectorized hash.
_MIN_VECTORIZED_COUNT = 16

# The parameters of SeedSequence's hash, which NumPy's compatibility policy fixes.
_POOL_SIZE = 4
_ENTROPY_HASH = (0x43B0D7E5, 0x931E8875)
_OUTPUT_HASH = (0x8B51F9DD, 0x58F38DED)
_MIX_MULTIPLIERS = (np.uint32(0xCA01F9DD), np.uint32(0x4973F715))

Words = NDArray[np.uint32]


class _PrecomputedSequence(ISpawnableSeedSequence):
    """Acts as `SeedSequence(seed, spawn_key=(index,))`, which it creates on demand."""

    def __init__(self, seed: int, index: int, state: NDArray[np.uint64]) -> None:
        self._seed, self._index = seed, index
        self._state: NDArray[np.uint64] | None = state

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        # The first call is PCG64's.
        state, self._state = self._state, None
        return self._get_sequence().generate_state(n_words, dtype) if state is None else state

    def spawn(self, n_children: int) -> Any:
        return self._get_sequence().spawn(n_children)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._get_sequence(), name)

    def __reduce__(self) -> Any:
        return self._get_sequence().__reduce__()

    def _get_sequence(self) -> SeedSequence:
        if "_sequence" not in vars(self):
            self._sequence = SeedSequence(self._seed, spawn_key=(self._index,))
        return self._sequence


def _hash_words(words: Words, parameters: tuple[int, int], step: int) -> Words:
    initial, multiplier = parameters
    constant = initial * pow(multiplier, step, 2**32) % 2**32
    hashed: Words = (words ^ np.uint32(constant)) * np.uint32(constant * multiplier % 2**32)
    return hashed ^ (hashed >> np.uint32(16))


def _compute_states(seed: int, indices: range) -> NDArray[np.uint64]:
    """Computes the PCG64 seed of every index at once. Each index must fit in one 32-bit word.

    SeedSequence mixes the spawn key into its pool last, so the pool of the bare seed is shared.
    """
    keys = np.arange(indices.start, indices.stop, indices.step).astype(np.uint32)
    first_step = _POOL_SIZE * max(_POOL_SIZE, -(-seed.bit_length() // 32))
    pool = []
    for offset, word in enumerate(SeedSequence(seed).pool * _MIX_MULTIPLIERS[0]):
        mixed = word - _MIX_MULTIPLIERS[1] * _hash_words(keys, _ENTROPY_HASH, first_step + offset)
        pool.append(mixed ^ (mixed >> np.uint32(16)))
    words = [_hash_words(pool[step % _POOL_SIZE], _OUTPUT_HASH, step) for step in range(8)]
    return np.stack(words, axis=1).astype("<u4").view("<u8").astype(np.uint64)


def derive_split_seed(seed: int, split: str | None) -> int:
    """Returns a 128-bit seed that depends only on `seed` and the split's name."""
    if split is None:
        return seed
    return int.from_bytes(hashlib.sha256(f"{seed}/{split}".encode()).digest()[:16])


def iter_rngs(seed: int, indices: range) -> Iterator[Generator]:
    """Yields `_create_rng(seed, index)` for each index, in less time."""
    for first in range(0, len(indices), _CHUNK_SIZE):
        chunk = indices[first : first + _CHUNK_SIZE]
        if len(chunk) < _MIN_VECTORIZED_COUNT or chunk[-1] >= 2**32:
            yield from (_create_rng(seed, index) for index in chunk)
            continue
        for index, state in zip(chunk, _compute_states(seed, chunk), strict=True):
            sequence: Any = _PrecomputedSequence(seed, index, state)
            yield Generator(PCG64(sequence))


def may_read_argument(function: Callable[..., object], position: int) -> bool:
    """Returns False only if the bytecode of `function` cannot reach that positional argument."""
    while isinstance(function, functools.partial):
        position += len(function.args)
        function = function.func
    if not isinstance(function, FunctionType) or position >= function.__code__.co_argcount:
        return True
    code = function.__code__
    name = code.co_varnames[position]
    if name in code.co_cellvars or not _FRAME_ACCESSORS.isdisjoint(code.co_names):
        return True
    # One instruction can load two variables.
    return any(
        name in (item.argval if isinstance(item.argval, tuple) else (item.argval,))
        for item in dis.get_instructions(code)
    )


def seed_sample(seed: int, index: int) -> Generator:
    seed_globals(seed, index)
    return _create_rng(seed, index)


def _create_rng(seed: int, index: int) -> Generator:
    return Generator(PCG64(SeedSequence(seed, spawn_key=(index,))))
