"""`preview` and `replay`: run user code in this process without storing anything."""

import pdb
import sys
import time
from collections.abc import Mapping

import msgspec

from rootlast_worker.attempt import Attempt
from rootlast_worker.contract.plan import Model, Plan, PositiveInt
from rootlast_worker.errors import IndexTracker, UserError, summarize_error
from rootlast_worker.loading.plugins import PluginLoader
from rootlast_worker.loading.staging import parse_plan
from rootlast_worker.tasks import Task, create_task


class PreviewRequest(Model):
    plan: dict[str, object]
    count: PositiveInt


class ReplayRequest(Model):
    plan: dict[str, object]
    work_id: str
    index: int | None = None
    pdb: bool = False


def create_local_task(plan: Plan) -> Task:
    """Skips the build check, since this machine need not have the run's image."""
    code = plan.code
    return create_task(plan, PluginLoader(code.files, code.sources, {}, code.project))


def preview_run(document: Mapping[str, object]) -> Mapping[str, object]:
    request = msgspec.convert(document, PreviewRequest)
    return create_local_task(parse_plan(request.plan)).preview(request.count)


def replay_shard(document: Mapping[str, object]) -> Mapping[str, object]:
    request = msgspec.convert(document, ReplayRequest)
    plan = parse_plan(request.plan)
    indices = _select_indices(plan, request)
    tracker = IndexTracker()
    attempt = Attempt(plan, request.work_id, 0, indices, tracker.set_current_index)
    with tracker.attach_index_to_errors():
        try:
            task = create_local_task(plan)
            start_time = time.perf_counter()
            record_count = task.write(attempt)
        except Exception as error:
            if request.pdb:
                print(summarize_error(error), file=sys.stderr)
                pdb.post_mortem(error.__traceback__)
            raise
    return {
        "work_id": request.work_id,
        "samples": len(indices) if attempt.input_row_count is None else attempt.input_row_count,
        "record_count": record_count,
        "seconds": time.perf_counter() - start_time,
    }


def _select_indices(plan: Plan, request: ReplayRequest) -> range:
    indices = plan.output.get_indices(request.work_id)
    if not indices:
        raise UserError(f"The run has no work ID {request.work_id}.")
    if request.index is None:
        return indices
    if request.index not in indices:
        raise UserError(
            f"index is {request.index}, expected {indices[0]} to {indices[-1]} "
            f"for work ID {request.work_id}."
        )
    return range(request.index, request.index + 1)
