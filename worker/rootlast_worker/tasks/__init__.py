"""The task registry. A task's module is imported only when a plan selects it."""

import pkgutil
from collections.abc import Iterable, Mapping
from typing import ClassVar, Protocol, cast

from rootlast_worker.attempt import Attempt
from rootlast_worker.contract.plan import Plan, TaskConfig
from rootlast_worker.errors import UserError
from rootlast_worker.loading.plugins import PluginLoader
from rootlast_worker.loading.staging import convert_plan_part
from rootlast_worker.runtime.sample_digests import Probe

TASKS = {
    "generate": "rootlast_worker.tasks.generate:GenerateTask",
    "transform": "rootlast_worker.tasks.transform:TransformTask",
    "annotate": "rootlast_worker.tasks.annotate:AnnotateTask",
}


class Task(Protocol):
    """Constructed once per process, and used for many attempts.

    The driver constructs one before any shard. Any exception but `StorageError` from that call
    fails the run without another batch.
    """

    config_type: ClassVar[type[TaskConfig]]

    def __init__(self, plan: Plan, config: TaskConfig, plugins: PluginLoader) -> None: ...

    def write(self, attempt: Attempt) -> int:
        """Processes `attempt.indices`, calls `attempt.add_object`, and returns the record count."""

    def iter_results(self, attempt: Attempt) -> Iterable[object]:
        """Makes the plugin calls of `write` for `attempt.select_items`, and stores nothing."""

    def create_probe(self, index: int) -> Probe:
        """Returns a plugin call for `index`, which counts from the end if it is negative."""

    def preview(self, count: int) -> Mapping[str, object]:
        """Processes `count` samples without storing them, and returns the command's response."""


def load_task_class(plan: Plan) -> type[Task]:
    if (task_type := plan.task.get("route")) not in TASKS:
        raise UserError(f"The plan's task.route is {task_type!r}, expected one of {list(TASKS)}.")
    return cast(type[Task], pkgutil.resolve_name(TASKS[task_type]))


def parse_task_config(plan: Plan) -> TaskConfig:
    return convert_plan_part(plan.task, load_task_class(plan).config_type, "plan's task")


def create_task(plan: Plan, plugins: PluginLoader) -> Task:
    return load_task_class(plan)(plan, parse_task_config(plan), plugins)
