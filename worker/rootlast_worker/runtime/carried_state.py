"""Decides, before a shard's receipt, whether a generator that the shard changed carries state.

The chunks that changed it are repeated. A generator that is reseeded in every sample ends in the
same state. Any other is compared between new processes: only a seeded one is equal in all of them.
One process decides for the whole run, and the others read its observation.
"""

import contextlib
import hashlib
import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any

from rootlast_worker.contract.plan import Plan
from rootlast_worker.contract.receipt import WorkError, create_work_error
from rootlast_worker.runtime.child import BatchContext
from rootlast_worker.runtime.child_process import ChildProcess
from rootlast_worker.runtime.generator_monitor import Chunk, ChunksByVariable
from rootlast_worker.runtime.observations import create_observation, read_observation
from rootlast_worker.runtime.repeatability import describe_carried_state, describe_generator

_ERROR_OBSERVATION_NAME = "carried-state"
# The process that holds the claim may have died. After this timeout, each one decides for itself.
_CLAIM_TIMEOUT_S = 60.0
_MAX_POLL_INTERVAL_S = 1.0


def read_carried_state_error(plan: Plan) -> WorkError | None:
    """Returns the error that stopped a process of this run, under the plan's code."""
    observation = read_observation(plan, _ERROR_OBSERVATION_NAME)
    return observation and create_work_error("exception", observation["message"])


class CarriedStateCheck:
    def __init__(self, context: BatchContext) -> None:
        self._context = context
        self._checked_chunks: ChunksByVariable = {}
        self.has_failed = False

    def check_chunks(self, child: ChildProcess, changed_chunks: ChunksByVariable) -> None:
        """Sets `has_failed` if the shard that `child` has just generated must not be stored."""
        variables_by_chunks: dict[tuple[Chunk, ...], list[str]] = {}
        for variable, chunks in sorted(changed_chunks.items()):
            if self._checked_chunks.get(variable) != chunks:
                variables_by_chunks.setdefault(chunks, []).append(variable)
        for chunks, variables in variables_by_chunks.items():
            if message := self._get_result(child, variables, chunks).get("message"):
                fields = {"message": message}
                create_observation(self._context.plan, _ERROR_OBSERVATION_NAME, fields)
                self.has_failed = True
                return
            self._checked_chunks |= dict.fromkeys(variables, chunks)

    def _get_result(
        self, child: ChildProcess, variables: Sequence[str], chunks: Sequence[Chunk]
    ) -> Mapping[str, Any]:
        plan = self._context.plan
        digest = hashlib.sha256("\n".join(variables).encode(errors="replace")).hexdigest()
        name = f"generators-{digest[:32]}-{len(chunks)}"
        result: Mapping[str, Any] | None = read_observation(plan, name)
        if result is None and not _claim_check(plan, name):
            result = _wait_for_observation(plan, name)
        if result is None:
            result = self._classify_generators(child, variables, chunks)
            create_observation(plan, name, result)
        return result

    def _classify_generators(
        self, child: ChildProcess, variables: Sequence[str], chunks: Sequence[Chunk]
    ) -> dict[str, Any]:
        """An error in a repeated sample is inconclusive, and does not stop the run."""
        changes = child.repeat_chunks([chunk for chunk in chunks for _ in range(2)])
        if changes is None:
            return {}
        pairs = [
            (chunk, chunk) for chunk, again in zip(chunks, changes[1::2], strict=True) if again
        ]
        # If no repetition draws, two chunks may have filled different entries of a cache.
        if len(chunks) == 2 and any(
            all(name not in step for step in changes) for name in variables
        ):
            pairs.append((chunks[0], chunks[1]))
        result = {}
        for first, second in pairs:
            states = self._run_in_new_process(first, second)
            if states and first != second:
                reversed_states = self._run_in_new_process(second, first)
                states = {name: states[name] for name in states.keys() & reversed_states.keys()}
            if not states:
                continue
            if seeded := states.items() & self._run_in_new_process(first, second).items():
                return {"message": describe_carried_state(describe_generator(min(seeded)[0]))}
            result = {"repeatable": False}
            # Each generator that changed is unseeded, which another pair would only confirm.
            if states.keys() >= set(variables):
                break
        return result

    def _run_in_new_process(self, first: Chunk, second: Chunk) -> dict[str, str]:
        """Returns the states that `second` changes after `first`."""
        with contextlib.closing(ChildProcess(self._context)) as child:
            changes = child.repeat_chunks([first, second])
        return changes[1] if changes else {}


def _claim_check(plan: Plan, name: str) -> bool:
    claim_name, owner = f"{name}-claim-{plan.batch}", secrets.token_hex()
    create_observation(plan, claim_name, {"owner": owner})
    return bool(read_observation(plan, claim_name)["owner"] == owner)


def _wait_for_observation(plan: Plan, name: str) -> Any:
    deadline, interval_s = time.monotonic() + _CLAIM_TIMEOUT_S, 0.002
    while (result := read_observation(plan, name)) is None and time.monotonic() < deadline:
        time.sleep(interval_s := min(1.5 * interval_s, _MAX_POLL_INTERVAL_S))
    return result
