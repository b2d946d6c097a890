"""The child process, which runs user code for its supervisor, one attempt at a time."""

import contextlib
import faulthandler
import functools
import gc
import itertools
import os
import signal
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, cast

from rootlast_worker.attempt import Attempt
from rootlast_worker.contract.plan import Plan
from rootlast_worker.contract.receipt import Counters, Outcome
from rootlast_worker.errors import ErrorCode, describe_error, get_error_code
from rootlast_worker.loading.plugins import PluginLoader
from rootlast_worker.loading.staging import Generations, check_build
from rootlast_worker.runtime.data_files import DataFilePins
from rootlast_worker.runtime.generator_monitor import Chunk, ChunksByVariable, GeneratorMonitor
from rootlast_worker.runtime.generator_search import GeneratorSearch
from rootlast_worker.runtime.pending_work import WorkItem
from rootlast_worker.runtime.sample_digests import compute_digests
from rootlast_worker.runtime.trace import TraceFile
from rootlast_worker.tasks import Task, create_task


@dataclass(frozen=True)
class BatchContext:
    """The state shared by all processes of one batch."""

    plan: Plan
    generations: Generations
    process_count: int


class AttemptResult(NamedTuple):
    outcome: Outcome
    error_code: ErrorCode = "other"
    changed_chunks: ChunksByVariable | None = None


def serve_requests() -> NoReturn:
    """Expects the supervisor's socket as stdin, its pipe as stdout and the trace file as stderr.

    Responds to the `BatchContext` with None or a load error, then to each attempt request with an
    `AttemptResult`, to a list of sample indices with their digests, and to a list of chunks with
    the generator states that each changes.
    """
    connection, trace = Connection(os.dup(0)), TraceFile(os.dup(2))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(1, 2)
    sys.stdout = sys.stderr = os.fdopen(1, "w", 1, "utf-8", "backslashreplace", closefd=False)
    faulthandler.enable(trace.descriptor)
    faulthandler.register(signal.SIGTERM, trace.descriptor, chain=True)
    # A generator's own process pool stops its workers with SIGTERM, which needs no stack dump.
    os.register_at_fork(after_in_child=lambda: faulthandler.unregister(signal.SIGTERM))
    # The OOM killer should select this process, not the supervisor that reports the failure.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")

    context, tempfile.tempdir = connection.recv()
    plan = context.plan
    try:
        check_build(plan)
        code = plan.code
        plugins = PluginLoader(code.files, code.sources, context.generations, code.project)
        pins = DataFilePins(plan, plugins.tree) if plugins.tree.originals else None
        task = create_task(plan, plugins)
    except BaseException as error:
        _send_response(connection, describe_error(error))
        os._exit(1)
    search = GeneratorSearch(plugins.plugin_objects, plugins.plugin_packages)
    monitor = GeneratorMonitor(search)
    # Imported objects live until exit, so garbage collection need not scan them.
    gc.freeze()
    _send_response(connection, None)
    while True:
        if isinstance(request := connection.recv(), list):
            response = _run_probes(task, plan, search, request) if plugins.has_user_code else []
            monitor.reset()
            _send_response(connection, response)
            continue
        item, attempt_number, upload_directory = request
        attempt = Attempt(
            plan,
            item.id,
            attempt_number,
            plan.output.get_indices(item.id),
            trace.set_current_index,
            context.process_count,
            upload_directory,
        )
        if plugins.has_user_code:
            attempt.select_items = functools.partial(monitor.monitor_items, item.id)
        _send_response(connection, _run_attempt(task, attempt, item, trace, pins, monitor))


def _run_probes(
    task: Task, plan: Plan, search: GeneratorSearch, probes: list[Any]
) -> list[object] | None:
    """Returns None if a sample raises."""
    try:
        if isinstance(probes[0], Chunk):
            actions = [functools.partial(_repeat_chunk, task, plan, chunk) for chunk in probes]
            return list(map(search.record_changes, actions))
        return [compute_digests(task.create_probe(index), search) for index in probes]
    except BaseException:
        return None


def _repeat_chunk(task: Task, plan: Plan, chunk: Chunk) -> None:
    attempt = Attempt(
        plan, chunk.work_id, 0, plan.output.get_indices(chunk.work_id), lambda _: None
    )
    attempt.select_items = lambda items: itertools.islice(items, chunk.start, chunk.stop)
    for result in task.iter_results(attempt):
        # A function that yields its rows runs only as they are consumed.
        if isinstance(result, Iterator):
            deque(result, maxlen=0)


def _run_attempt(
    task: Task,
    attempt: Attempt,
    item: WorkItem,
    trace: TraceFile,
    pins: DataFilePins | None,
    monitor: GeneratorMonitor,
) -> AttemptResult:
    outcome: Outcome
    error_code: ErrorCode = "other"
    changed_chunks = None
    try:
        outcome = _convert_earlier_attempt(attempt, item) or {
            "status": "success",
            "record_count": task.write(attempt),
        }
        if pins:
            pins.commit()
        outcome["objects"] = attempt.objects
        if attempt.table:
            outcome["table"] = attempt.table
        changed_chunks = monitor.commit()
    except BaseException as error:
        monitor.reset()
        outcome = {"status": "failure", "error": describe_error(error, trace.read_index())}
        error_code = get_error_code(error)
    trace.set_current_index(None)
    if attempt.counters:
        outcome["counters"] = cast(Counters, dict(attempt.counters))
    return AttemptResult(outcome, error_code, changed_chunks)


def _convert_earlier_attempt(attempt: Attempt, item: WorkItem) -> Outcome | None:
    for receipt in item.table_receipts:
        # pyarrow is installed only for table backends.
        from rootlast_worker.formats.table.writer import convert_shard

        if (record_count := convert_shard(receipt, attempt)) is not None:
            return {"status": "success", "record_count": record_count, "code": receipt.code}
    return None


def _send_response(connection: Connection, message: object) -> None:
    sys.stdout.flush()
    connection.send(message)
