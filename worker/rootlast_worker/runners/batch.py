"""The start and end of a batch, shared by the process pool and the Spark driver."""

from collections.abc import Callable

from rootlast_worker import storage
from rootlast_worker.contract.plan import Plan
from rootlast_worker.contract.receipt import WorkError, encode_end_marker
from rootlast_worker.errors import StorageError, UserError, describe_error
from rootlast_worker.loading.staging import Generations, read_generations
from rootlast_worker.runtime.carried_state import read_carried_state_error
from rootlast_worker.tasks import parse_task_config


def limit_process_count(plan: Plan, available_count: int) -> int:
    max_processes = parse_task_config(plan).max_processes
    return max(1, min(available_count, plan.work_count, max_processes or available_count))


def run_batch(
    plan: Plan,
    execute: Callable[[Generations], WorkError | None],
    on_written: Callable[[str], None],
) -> None:
    """Calls `execute`, then writes the end marker.

    An error that `execute` returns is raised. Unless it is a storage error, it is also written to
    the end marker, which fails the run.
    """
    try:
        generations = read_generations([file.uri for file in plan.code.files])
    except UserError as missing:
        error: WorkError | None = describe_error(missing)
    else:
        error = execute(generations) or read_carried_state_error(plan)
    # A storage error can be transient, so it must not fail the run through the end marker.
    if error is not None and error["kind"] == "storage":
        raise StorageError(error["message"])
    storage.create_object(plan.end_uri, encode_end_marker(error))
    on_written(plan.end_uri)
    if error is not None:
        raise UserError(error["message"])
