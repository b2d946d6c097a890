"""The supervisor's handle on a child process: starts it, sends requests and reports its exit."""

import contextlib
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, cast

from rootlast_worker.contract.receipt import ErrorKind, WorkError, create_work_error
from rootlast_worker.errors import format_user_stacks
from rootlast_worker.runtime import child
from rootlast_worker.runtime.child import AttemptResult
from rootlast_worker.runtime.cleanup import cleanup_on_exit
from rootlast_worker.runtime.environment import WORKER_ENVIRONMENT
from rootlast_worker.runtime.generator_monitor import Chunk
from rootlast_worker.runtime.output_log import output_log
from rootlast_worker.runtime.pending_work import WorkItem
from rootlast_worker.runtime.sample_digests import SampleDigests
from rootlast_worker.runtime.trace import TraceFile

# The output retained per attempt: a receipt's 8000 characters, at up to four bytes each.
_MAX_OUTPUT_BYTES = 32_000
# EOF does not signal the child's exit, because its own children can hold the socket open.
_POLL_INTERVAL_S = 0.5
# Time for the child to dump its stacks after SIGTERM.
_TERMINATION_GRACE_S = 2.0
# Imports can be slow on a cold machine, however short `retry.shard_timeout` is.
_MIN_LOAD_TIMEOUT_S = 600.0


class _ChildUnresponsiveError(Exception):
    """The child exited or timed out before it responded."""

    def __init__(self, kind: ErrorKind, message: str) -> None:
        super().__init__(message)
        self.kind: ErrorKind = kind


class ChildProcess:
    def __init__(self, context: child.BatchContext, *, may_fork: bool = False) -> None:
        self._context = context
        self._is_loaded = False
        self._exit_code: int | None = None
        self._output_tail = b""
        self._oom_kill_count = _read_oom_kill_count()
        with contextlib.ExitStack() as resources:
            self._trace = TraceFile(resources.enter_context(tempfile.TemporaryFile()).fileno())
            self._trace.initialize()
            self._directory = tempfile.mkdtemp()
            self._connection, child_connection = multiprocessing.Pipe()
            self._output_pipe, child_output = os.pipe()
            os.set_blocking(self._output_pipe, False)
            resources.callback(self._connection.close)
            resources.callback(os.close, self._output_pipe)
            # The write end stays open, so that the pipe is readable only when it has data.
            resources.callback(os.close, child_output)
            start = _fork_child if may_fork else _spawn_child
            self._pid = start([child_connection.fileno(), child_output, self._trace.descriptor])
            child_connection.close()
            resources.callback(self._reap_child, 0)
            resources.enter_context(cleanup_on_exit(self._directory, self._pid))
            self._resources = resources.pop_all()

    @property
    def is_alive(self) -> bool:
        return self._reap_child(os.WNOHANG) is None

    def close(self) -> None:
        self._resources.close()

    def load(self) -> WorkError | None:
        """Makes the child verify and import the code and build the settings. Idempotent."""
        if self._is_loaded:
            return None
        timeout_s = max(self._context.plan.timeout_s, _MIN_LOAD_TIMEOUT_S)
        try:
            error = cast(
                WorkError | None, self._send_request((self._context, self._directory), timeout_s)
            )
        except _ChildUnresponsiveError as unresponsive:
            error = self._describe_unresponsive(unresponsive)
        self._is_loaded = error is None
        if error is not None:
            error = self._attach_output(error)
            self.close()
        return error

    def run_attempt(
        self, item: WorkItem, attempt_number: int, upload_directory: Path
    ) -> AttemptResult:
        if (error := self.load()) is not None:
            return AttemptResult({"status": "failure", "error": error})
        request = (item, attempt_number, upload_directory)
        try:
            result = cast(AttemptResult, self._send_request(request, self._context.plan.timeout_s))
        except _ChildUnresponsiveError as unresponsive:
            result = AttemptResult(
                {"status": "failure", "error": self._describe_unresponsive(unresponsive)}
            )
        if error := result.outcome.get("error"):
            result.outcome["error"] = self._attach_output(error)
            if error["kind"] != "exception":
                self.close()
        return result

    def compute_digests(self, indices: Sequence[int]) -> list[SampleDigests] | None:
        """Generates the samples without storing them. Returns None if one raises or crashes."""
        return self._run_probes(list(indices), self._context.plan.timeout_s)

    def repeat_chunks(self, chunks: Sequence[Chunk]) -> list[dict[str, str]] | None:
        """Returns the generator states that each chunk changes, or None if one fails."""
        return self._run_probes(list(chunks), len(chunks) * self._context.plan.timeout_s) or None

    def _run_probes(self, probes: list[Any], timeout_s: float) -> list[Any] | None:
        if self.load() is not None:
            return []
        try:
            return cast(list[Any] | None, self._send_request(probes, timeout_s))
        except _ChildUnresponsiveError as unresponsive:
            self.close()
            return [] if unresponsive.kind == "timeout" else None

    def _send_request(self, message: object, timeout_s: float) -> object:
        self._output_tail = b""
        deadline = time.monotonic() + timeout_s
        with contextlib.suppress(EOFError, ConnectionError):
            self._connection.send(message)
            while self.is_alive or self._connection.poll():
                if self._wait_for_response(min(_POLL_INTERVAL_S, deadline - time.monotonic())):
                    return self._connection.recv()
                if time.monotonic() >= deadline:
                    os.kill(self._pid, signal.SIGTERM)
                    self._wait_for_exit()
                    raise _ChildUnresponsiveError(
                        "timeout", f"The attempt exceeded retry.shard_timeout ({timeout_s:g} s)."
                    )
        raise self._create_exit_error(self._wait_for_exit())

    def _wait_for_response(self, timeout_s: float) -> bool:
        has_response = self._connection in wait(
            [self._connection, self._output_pipe], max(timeout_s, 0)
        )
        self._drain_output()
        return has_response

    def _drain_output(self) -> None:
        # The pipe may be empty, or the log's file system full.
        with contextlib.suppress(OSError):
            # One read empties the pipe. A loop would never end if the child printed continuously.
            chunk = os.read(self._output_pipe, 1 << 20)
            self._output_tail = (self._output_tail + chunk)[-_MAX_OUTPUT_BYTES:]
            output_log.write(chunk)

    def _wait_for_exit(self) -> int | None:
        deadline = time.monotonic() + _TERMINATION_GRACE_S
        while self.is_alive and time.monotonic() < deadline:
            time.sleep(0.005)
        self._drain_output()
        return self._exit_code

    def _reap_child(self, flags: int) -> int | None:
        if self._exit_code is None:
            pid, status = os.waitpid(self._pid, flags)
            self._exit_code = os.waitstatus_to_exitcode(status) if pid else None
        return self._exit_code

    def _create_exit_error(self, exit_code: int | None) -> _ChildUnresponsiveError:
        if exit_code is None:
            return _ChildUnresponsiveError(
                "crash", "The worker process closed its connection to the supervisor."
            )
        if exit_code >= 0:
            return _ChildUnresponsiveError(
                "crash", f"The worker process exited with code {exit_code}."
            )
        message = (
            f"The worker process was killed by signal {-exit_code} "
            f"({signal.strsignal(-exit_code)})."
        )
        if -exit_code != signal.SIGKILL:
            return _ChildUnresponsiveError("crash", message)
        if _read_oom_kill_count() != self._oom_kill_count:
            return _ChildUnresponsiveError("memory", f"Out of memory. {message}")
        return _ChildUnresponsiveError(
            "crash", f"{message} The usual cause is insufficient memory."
        )

    def _describe_unresponsive(self, unresponsive: _ChildUnresponsiveError) -> WorkError:
        stacks = format_user_stacks(self._trace.read_stacks())
        return create_work_error(
            unresponsive.kind, str(unresponsive), stacks, self._trace.read_index()
        )

    def _attach_output(self, error: WorkError) -> WorkError:
        output = self._output_tail.decode(errors="replace")
        return {**error, "output": create_work_error(error["kind"], "", output=output)["output"]}


def can_fork() -> bool:
    """Forking is unsafe on macOS, and in a process that has started a thread."""
    return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1


def _fork_child(standard_streams: Sequence[int]) -> int:
    if pid := os.fork():
        os.setpgid(pid, pid)
        return pid
    try:
        for target, source in enumerate(standard_streams):
            os.dup2(source, target)
        # Includes the cleanup processes' pipes, which must close when the parent dies.
        os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
        child.serve_requests()
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(1)


def _spawn_child(standard_streams: Sequence[int]) -> int:
    return os.posix_spawn(
        sys.executable,
        [sys.executable, "-P", "-c", f"import {child.__name__} as child; child.serve_requests()"],
        os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
        file_actions=[
            (os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(standard_streams)
        ],
        setpgroup=0,
        # Python and Spark ignore some signals, and a child would inherit those dispositions.
        setsigdef=[signal.SIGTERM, signal.SIGINT, signal.SIGHUP],
    )


def _read_oom_kill_count() -> list[str]:
    """Returns the `oom_kill` line of /proc/vmstat, or an empty list on other systems."""
    vmstat = Path("/proc/vmstat")
    return re.findall(r"^oom_kill \d+", vmstat.read_text(), re.M) if vmstat.exists() else []
