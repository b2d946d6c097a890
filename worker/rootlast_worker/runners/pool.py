"""Runs a batch on this machine: one supervisor per process, with shared work queues."""

import gc
import itertools
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import TextIO

from rootlast_worker import storage
from rootlast_worker.contract.plan import Plan
from rootlast_worker.contract.receipt import WorkError
from rootlast_worker.errors import StorageWriteError, describe_error
from rootlast_worker.loading.staging import Generations, load_plan
from rootlast_worker.runners.batch import limit_process_count, run_batch
from rootlast_worker.runners.conversion import iter_conversion_targets
from rootlast_worker.runtime.child import AttemptResult, BatchContext
from rootlast_worker.runtime.child_process import can_fork
from rootlast_worker.runtime.cleanup import use_private_temporary_directory
from rootlast_worker.runtime.pending_work import WorkItem, iter_pending_work
from rootlast_worker.runtime.preload import import_worker_modules
from rootlast_worker.runtime.supervisor import Supervisor

EXIT_NON_RETRYABLE = 78


def run_pool(plan_uri: str, plan_sha256: str, process_count: int, uri_stream: TextIO) -> int:
    # Exit immediately on SIGINT: the cleanup processes kill the children and remove their files.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        plan = load_plan(plan_uri, plan_sha256, {})
        pool = _Pool(plan, limit_process_count(plan, process_count), uri_stream)
        with use_private_temporary_directory(_create_temporary_parent(plan)):
            run_batch(plan, pool.execute, pool.print_uri)
    except Exception as error:
        report = describe_error(error)
        print(report["traceback"], " ".join(report["message"].split()), sep="\n", file=sys.stderr)
        return EXIT_NON_RETRYABLE if report["kind"] == "storage" else 1
    return 0


def _create_temporary_parent(plan: Plan) -> str | None:
    """Uses the receipts' file system, so that files are hard-linked and never stored on tmpfs."""
    if not storage.is_local(plan.scratch_uri):
        return None
    try:
        Path(plan.scratch_uri).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageWriteError(f"Could not write {plan.scratch_uri}: {error.strerror}") from error
    return plan.scratch_uri


class _Pool:
    def __init__(self, plan: Plan, process_count: int, uri_stream: TextIO) -> None:
        self._plan, self._process_count, self._uri_stream = plan, process_count, uri_stream
        self._write_error: WorkError | None = None
        self._lock = threading.Lock()

    def print_uri(self, uri: str) -> None:
        with self._lock:
            print(uri, file=self._uri_stream)

    def execute(self, generations: Generations) -> WorkError | None:
        supervisors = self._start_supervisors(
            BatchContext(self._plan, generations, self._process_count)
        )
        threading.Thread(target=_exit_when_stdin_closes, daemon=True).start()
        executor = ThreadPoolExecutor(len(supervisors))
        errors = list(executor.map(Supervisor.load, supervisors))
        error = next(filter(None, errors), None) or self._run_passes(supervisors, executor)
        list(executor.map(Supervisor.close, supervisors))
        return error or self._write_error

    def _run_passes(self, supervisors: list[Supervisor], executor: Executor) -> WorkError | None:
        """The first two processes check repeatability while the others start their shards."""
        reversed_samples = executor.submit(
            supervisors[1].generate_reversed_samples if len(supervisors) > 1 else lambda: None
        )
        check = executor.submit(supervisors[0].check_repeatability, reversed_samples.result)

        def run_supervisor(index: int, queues: list[Iterator[WorkItem]]) -> None:
            if index == 0 and check.result():
                return
            if index == 1:
                reversed_samples.result()
            # A process takes from the other queues once its own is empty.
            pending = itertools.chain(*queues[index:], *queues[:index])
            items = iter(lambda: self._get_next_item(pending), None)
            supervisors[index].run(
                items, self.print_uri, self._on_attempts_exhausted, lambda: not check.result()
            )

        for queues in self._iter_passes():
            # The first two are submitted last, because the check occupies two threads.
            indices = reversed(range(len(supervisors)))
            futures = [executor.submit(run_supervisor, index, queues) for index in indices]
            for future in as_completed(futures):
                future.result()
            if check.result():
                break
        return check.result()

    def _iter_passes(self) -> Iterator[list[Iterator[WorkItem]]]:
        """A queue has consecutive work IDs, so that one process decodes a file's adjacent parts."""
        plan = self._plan
        size = max(1, -(-plan.work_count // self._process_count))
        yield [
            iter_pending_work(plan, itertools.islice(plan.iter_work_ids(start), size))
            for start in range(0, plan.work_count, size)
        ]
        for schema_version in iter_conversion_targets(plan):
            yield [iter_pending_work(plan, plan.iter_run_work_ids(), schema_version)]

    def _start_supervisors(self, context: BatchContext) -> list[Supervisor]:
        """Forks after the worker's imports and before user code's, which may start threads."""
        table = self._plan.table
        is_delta = table is not None and table.type_system == "delta"
        import_worker_modules(has_table=table is not None, has_statistics=is_delta)
        gc.enable()
        # A Cloud Storage client's connections cannot be shared across a fork.
        may_fork = can_fork() and storage.is_local(self._plan.receipts_uri)
        # The repeatability check needs two processes.
        spare_count = int(self._process_count == 1)
        return [
            Supervisor(context, may_fork=may_fork, spare_count=spare_count)
            for _ in range(self._process_count)
        ]

    def _get_next_item(self, pending: Iterator[WorkItem]) -> WorkItem | None:
        """Returns one work ID at a time, so that no process is idle while another has a backlog."""
        with self._lock:
            return next(pending, None) if self._write_error is None else None

    def _on_attempts_exhausted(self, result: AttemptResult) -> None:
        # Stop the batch: every remaining shard would be generated and then fail the same write.
        if result.error_code == "storage_write_failed":
            self._write_error = result.outcome["error"]


def _exit_when_stdin_closes() -> None:
    while os.read(0, 4096):
        pass
    os._exit(1)
