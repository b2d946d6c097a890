"""Runs a batch under PySpark: the driver validates the code, and each task runs a supervisor."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from rootlast_worker.contract.plan import Plan
from rootlast_worker.contract.receipt import WorkError
from rootlast_worker.loading.staging import Generations, load_plan, read_generations
from rootlast_worker.runners.batch import limit_process_count, run_batch
from rootlast_worker.runners.conversion import iter_conversion_targets
from rootlast_worker.runners.work_order import shuffle_task_indices, shuffle_work_ids
from rootlast_worker.runtime.child import BatchContext
from rootlast_worker.runtime.output_log import output_log
from rootlast_worker.runtime.pending_work import WorkItem, iter_pending_work
from rootlast_worker.runtime.supervisor import Supervisor
from rootlast_worker.tasks import parse_task_config

# A Spark task has about 80 ms of overhead. This count limits it to about 1.3 s per core for any
# shard count, and limits the last task to a sixteenth of a core's work.
TASKS_PER_CORE = 16
# A straggling task gets one concurrent copy, which skips the shards that have receipts. The copies
# are limited to the last tenth of the tasks, and to those that take three times the median.
SPECULATION_DEFAULTS = {
    "spark.speculation": "true",
    "spark.speculation.quantile": "0.9",
    "spark.speculation.multiplier": "3",
    "spark.speculation.minTaskRuntime": "5s",
}
# Dataproc Serverless's default.
DEFAULT_CORES_PER_EXECUTOR = "4"
# For each Python process. The output goes to Cloud Logging, which bills by volume.
MAX_OUTPUT_BYTES = 1 << 20


@dataclass(frozen=True)
class TaskArguments:
    """The data sent to each Spark task, which reads and verifies the plan itself."""

    plan_uri: str
    plan_sha256: str
    generations: tuple[tuple[str, int], ...]
    task_count: int


def main() -> None:
    plan_uri, plan_sha256 = sys.argv[1:]
    output_log.max_bytes = MAX_OUTPUT_BYTES
    plan_generation = read_generations([plan_uri])
    plan = load_plan(plan_uri, plan_sha256, plan_generation)

    def execute_batch(generations: Generations) -> WorkError | None:
        with contextlib.closing(Supervisor(BatchContext(plan, generations, 1))) as supervisor:
            if (error := supervisor.load()) is not None:
                print(error["traceback"], file=sys.stderr)
                return error
        return _distribute_work(plan, plan_uri, plan_sha256, {**plan_generation, **generations})

    run_batch(plan, execute_batch, lambda uri: print(f"rootlast: wrote {uri}"))


def _distribute_work(
    plan: Plan, plan_uri: str, plan_sha256: str, generations: Generations
) -> WorkError | None:
    # The Dataproc runtime provides PySpark, so it is absent while the image is built.
    from pyspark import SparkConf, SparkContext

    conf = SparkConf()
    for name, value in SPECULATION_DEFAULTS.items():
        conf.setIfMissing(name, value)
    # A speculative task would repeat billed model requests and exceed `inference.concurrency`.
    if parse_task_config(plan).max_processes:
        conf.set("spark.speculation", "false")
    with SparkContext(appName=f"rootlast-{plan.run_key}", conf=conf) as context:
        # Dynamic allocation starts with few executors, so size the job for the maximum.
        max_executor_count = int(conf.get("spark.dynamicAllocation.maxExecutors", "0"))
        max_core_count = max_executor_count * int(
            conf.get("spark.executor.cores", DEFAULT_CORES_PER_EXECUTOR)
        )
        # A run-wide limit is divided among the tasks, so a queued task's share would be unused.
        tasks_per_core = 1 if parse_task_config(plan).max_processes else TASKS_PER_CORE
        max_task_count = tasks_per_core * max(max_core_count, context.defaultParallelism)
        task_count = limit_process_count(plan, max_task_count)
        print(f"rootlast: {plan.work_count} shards in {task_count} tasks", flush=True)
        arguments = TaskArguments(plan_uri, plan_sha256, tuple(generations.items()), task_count)
        # The driver must not construct a transform's class, so an executor runs the check.
        core_count = min(task_count, context.defaultParallelism)
        startup_tasks = context.parallelize(range(core_count), core_count)
        if error := startup_tasks.map(functools.partial(run_startup_task, arguments)).collect()[0]:
            return cast(WorkError, error)
        context.parallelize(shuffle_task_indices(task_count), task_count).foreach(
            functools.partial(run_task, arguments)
        )
        for schema_version in iter_conversion_targets(plan):
            # This pass covers the whole run, however few work IDs the batch has.
            conversion_task_count = min(plan.output.shard_count, max_task_count)
            print(f"rootlast: converting shards to schema version {schema_version}", flush=True)
            task_indices = shuffle_task_indices(conversion_task_count)
            context.parallelize(task_indices, conversion_task_count).foreach(
                functools.partial(
                    run_conversion_task, arguments, schema_version, conversion_task_count
                )
            )
    return None


def run_startup_task(arguments: TaskArguments, task_index: int) -> WorkError | None:
    """Task 0 checks repeatability. The others import the code meanwhile."""
    supervisor = _get_supervisor(arguments)
    return supervisor.load() or (supervisor.check_repeatability() if task_index == 0 else None)


def run_task(arguments: TaskArguments, task_index: int) -> None:
    """Takes every `task_count`-th work ID, which spreads adjacent slow shards over the tasks."""
    supervisor = _get_supervisor(arguments)
    plan = supervisor.context.plan
    work_ids = shuffle_work_ids(plan.iter_work_ids(task_index, arguments.task_count), task_index)
    _run_supervisor(supervisor, iter_pending_work(plan, work_ids))


def run_conversion_task(
    arguments: TaskArguments, schema_version: int, task_count: int, task_index: int
) -> None:
    supervisor = _get_supervisor(arguments)
    plan = supervisor.context.plan
    work_ids = shuffle_work_ids(plan.iter_run_work_ids(task_index, task_count), task_index)
    _run_supervisor(supervisor, iter_pending_work(plan, work_ids, schema_version))


def _run_supervisor(supervisor: Supervisor, pending: Iterator[WorkItem]) -> None:
    try:
        supervisor.run(pending, lambda uri: print(f"rootlast: wrote {uri}", file=sys.stderr))
    except BaseException:
        # The child may be mid-attempt, and its response would be read as the next attempt's.
        supervisor.close()
        raise


@functools.cache
def _get_supervisor(arguments: TaskArguments) -> Supervisor:
    """Cached because Spark reuses its Python processes: the child and its imports span tasks."""
    output_log.max_bytes = MAX_OUTPUT_BYTES
    generations = dict(arguments.generations)
    plan = load_plan(arguments.plan_uri, arguments.plan_sha256, generations)
    return Supervisor(BatchContext(plan, generations, arguments.task_count))
