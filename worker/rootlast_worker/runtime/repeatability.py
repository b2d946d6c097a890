"""Checks, before any shard is stored, that no seeded state carries from one sample to the next.

Every process would start from the same state, so each value would be published once per process.
One process generates two samples twice, and another generates them in reverse order. If a value
differs, new processes repeat the first one's calls: seeded state gives them the same sequence, and
unseeded values do not.
"""

import contextlib
from collections.abc import Callable, Sequence

from rootlast_worker.contract.plan import Plan
from rootlast_worker.contract.receipt import WorkError, create_work_error
from rootlast_worker.errors import StorageError, describe_error
from rootlast_worker.runtime.child_process import ChildProcess
from rootlast_worker.runtime.observations import create_observation, read_observation
from rootlast_worker.runtime.sample_digests import SampleDigests

_OBSERVATION_NAME = "repeatability"
_INDICES = [0, 1]
# For code that raises or returns nothing at `_INDICES`, which must not let it run unchecked.
_FALLBACK_INDICES = [-2, -1]
# An unseeded column with two values repeats a sequence of four by chance once in 16 processes.
_MAX_CONFIRMATIONS = 4

_Key = tuple[str, str]
"""A field of `SampleDigests`, and a name in it."""
_Sequences = dict[_Key, list[str | None]]
_RestartChild = Callable[[], ChildProcess]


def generate_reversed_samples(child: ChildProcess, plan: Plan) -> list[SampleDigests] | None:
    """Lets a pool's second process do its part of the check. `child` has generated no sample."""
    with contextlib.suppress(StorageError):
        if read_observation(plan, _OBSERVATION_NAME) is None:
            return child.compute_digests(_INDICES[::-1])
    return None


def check_repeatability(
    child: ChildProcess,
    restart_child: _RestartChild,
    plan: Plan,
    get_reversed_samples: Callable[[], list[SampleDigests] | None],
) -> WorkError | None:
    """`child` has generated no sample. An error in a sample is left for its shard to report."""
    try:
        if read_observation(plan, _OBSERVATION_NAME) is not None:
            return None
        samples = child.compute_digests((indices := _INDICES) * 2)
        if samples is None or (samples and not any(sample.values for sample in samples)):
            samples = restart_child().compute_digests((indices := _FALLBACK_INDICES) * 2)
        if not samples:
            return None
        reversed_samples = (
            (get_reversed_samples() if indices is _INDICES else None)
            or restart_child().compute_digests(indices[::-1])
            or samples[::-1]
        )
        differing = _find_differences(samples, reversed_samples[::-1][:2])
        if seeded_keys := _find_seeded_keys(differing, indices * 2, restart_child):
            return create_work_error(
                "exception", describe_carried_state(_describe_keys(seeded_keys))
            )
        create_observation(plan, _OBSERVATION_NAME, {"repeatable": not differing})
    except StorageError as error:
        return describe_error(error)
    return None


def _to_sequences(samples: Sequence[SampleDigests]) -> _Sequences:
    return {
        (field, name): [getattr(other, field).get(name) for other in samples]
        for sample in samples
        for field in SampleDigests._fields
        for name in getattr(sample, field)
    }


def _find_differences(
    samples: Sequence[SampleDigests], other_samples: Sequence[SampleDigests]
) -> _Sequences:
    """`samples` are two rounds of two. `other_samples` are one round from another process."""

    def is_different(key: _Key, sequence: list[str | None]) -> bool:
        field, name = key
        first_round, second_round = sequence[:2], sequence[2:]
        if field == "values":
            other_round = [sample.values.get(name) for sample in other_samples]
            return not first_round == second_round == other_round
        # None means unchanged. A generator that is reseeded ends both rounds in the same state.
        first_state = first_round[1] or first_round[0]
        return (second_round[1] or second_round[0] or first_state) != first_state

    sequences = _to_sequences(samples)
    return {key: sequence for key, sequence in sequences.items() if is_different(key, sequence)}


def _find_seeded_keys(
    sequences: _Sequences, indices: Sequence[int], restart_child: _RestartChild
) -> list[_Key]:
    keys = sorted(sequences)
    for _ in range(_MAX_CONFIRMATIONS):
        if not keys:
            break
        repeated = _to_sequences(restart_child().compute_digests(indices) or [])
        keys = [key for key in keys if repeated.get(key) == sequences[key]]
        # The states of generators are never equal by chance.
        if any(field == "generators" for field, _ in keys):
            break
    return keys


def _describe_keys(keys: Sequence[_Key]) -> str:
    if variables := [name for field, name in keys if field == "generators"]:
        return describe_generator(variables[0])
    names = ", ".join(f"`{name}`" for _, name in keys[:5] if name) or "the sample"
    return (
        f"The value of {names} depends on state, such as a counter, or a cached random value, that"
    )


def describe_generator(variable: str) -> str:
    return f"{variable} holds a seeded random number generator whose state"


def describe_carried_state(cause: str) -> str:
    return (
        f"{cause} carries from one sample to the next, so every worker process would publish the "
        "same values. Draw from the `rng` parameter or from `np.random`, or reseed the state from "
        "`rng` or the index in every call. Then resume with --new-code."
    )
