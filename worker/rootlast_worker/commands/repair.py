"""`repair`: regenerates shards into a local directory, for comparison with published checksums."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from rootlast_worker.attempt import Attempt, Repair
from rootlast_worker.commands.dry_run import create_local_task
from rootlast_worker.contract.plan import Model
from rootlast_worker.errors import IndexTracker, describe_error
from rootlast_worker.loading.staging import parse_plan


class RepairRequest(Model):
    plan: dict[str, object]
    work_ids: list[str]
    directory: str
    schema_entry: str | None


def repair_shards(document: Mapping[str, object]) -> Mapping[str, object]:
    """Returns the error message of each work ID that raised. The others are still regenerated."""
    request = msgspec.convert(document, RepairRequest)
    plan = parse_plan(request.plan)
    task = create_local_task(plan)
    errors = {}
    for work_id in request.work_ids:
        directory = Path(request.directory, work_id)
        directory.mkdir()
        tracker = IndexTracker()
        indices = plan.output.get_indices(work_id)
        attempt = Attempt(plan, work_id, 0, indices, tracker.set_current_index)
        attempt.upload_directory, attempt.repair = directory, Repair(request.schema_entry)
        try:
            with tracker.attach_index_to_errors():
                task.write(attempt)
        except Exception as error:
            errors[work_id] = describe_error(error)["message"]
    return {"errors": errors}
