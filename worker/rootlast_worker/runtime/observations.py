"""Create-only facts about one version of a run's code, which the control plane reads."""

import json
from collections.abc import Mapping
from typing import Any

from rootlast_worker import storage
from rootlast_worker.contract.plan import Plan


def _get_observation_uri(plan: Plan, name: str) -> str:
    return f"{plan.scratch_uri}/observations/{plan.code.hash}/{name}.json"


def read_observation(plan: Plan, name: str) -> Any:
    """Returns None if there is none."""
    try:
        return json.loads(storage.read_object(_get_observation_uri(plan, name)))
    except FileNotFoundError:
        return None


def create_observation(plan: Plan, name: str, fields: Mapping[str, object]) -> None:
    """Does nothing if another process has created it."""
    storage.create_object(
        _get_observation_uri(plan, name), json.dumps({"version": 1, **fields}).encode()
    )
