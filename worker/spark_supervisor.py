"""Runs `spark-submit` for a local job, and kills all its processes when stdin closes.

The only argument is a JSON request. The job's output goes to stderr, and the path of each new
receipt to stdout. It runs in the Spark environment, so it cannot import `rootlast_worker`.
"""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

POLL_INTERVAL_S = 0.2
MAX_SCAN_TIME_FRACTION = 0.05


class ReceiptScanner:
    def __init__(self, directory: str | None) -> None:
        self._directory = directory
        self._reported_paths = self._list_paths()
        self._next_scan_time = 0.0

    def _list_paths(self) -> set[Path]:
        return set(Path(self._directory).glob("*/*.json")) if self._directory else set()

    def report_new_receipts(self) -> None:
        start_time = time.monotonic()
        if start_time < self._next_scan_time:
            return
        for path in self._list_paths() - self._reported_paths:
            # A file that does not parse may be incomplete. The listing after the batch reads it.
            with contextlib.suppress(OSError, ValueError):
                json.loads(path.read_bytes())
                print(path, flush=True)
                self._reported_paths.add(path)
        self._next_scan_time = start_time + (time.monotonic() - start_time) / MAX_SCAN_TIME_FRACTION


def list_job_processes() -> set[psutil.Process]:
    """Lists the descendants, and the orphans that remain in this process's session."""
    processes = set(psutil.Process().children(recursive=True))
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if pid != os.getpid() and os.getsid(pid) == os.getpid():
                processes.add(psutil.Process(pid))
    return processes


def kill_job_processes() -> None:
    """Suspends all first, so that no task outlives its subprocess and then writes a receipt.

    Repeats the listing, because a process can fork before it is suspended.
    """
    suspended_processes: set[psutil.Process] = set()
    while processes := list_job_processes() - suspended_processes:
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.suspend()
        suspended_processes |= processes
    for process in suspended_processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def unpack_archive(path: str, directory: str) -> None:
    if path.endswith((".zip", ".jar")):
        shutil.unpack_archive(path, directory, "zip")
    else:
        shutil.unpack_archive(path, directory)


def main() -> int:
    request = json.loads(sys.argv[1])
    # In its own session, this process survives a SIGKILL to the command's process group.
    os.setsid()
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    print(f"[rootlast: the working directory is {Path.cwd()}]", file=sys.stderr, flush=True)
    for archive in request["archives"]:
        unpack_archive(archive["path"], archive["name"])
    scanner = ReceiptScanner(request["receipts_directory"])
    try:
        job = subprocess.Popen(request["command"], stdin=subprocess.DEVNULL, stdout=sys.stderr)
        while job.poll() is None:
            # Nothing is written to stdin, so it is readable only once it is closed.
            if select.select([sys.stdin], [], [], POLL_INTERVAL_S)[0]:
                return 128 + signal.SIGHUP
            scanner.report_new_receipts()
        return job.returncode if job.returncode >= 0 else 128 - job.returncode
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        kill_job_processes()
        shutil.rmtree(request["scratch_directory"], ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main())
