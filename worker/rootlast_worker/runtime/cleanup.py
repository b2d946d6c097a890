"""A cleanup process that removes a process's files and children, however it exits."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator

from rootlast_worker.paths import TEMPORARY_PREFIX

# `read` returns when the pipe's last writer closes, which also happens on SIGKILL.
_SCRIPT = (
    'read -r _; [ -z "$2" ] || kill -s KILL -- "-$2"; rm -rf "$1" || { sleep 1; rm -rf "$1"; }'
)


@contextlib.contextmanager
def cleanup_on_exit(directory: str, process_group: int | None = None) -> Iterator[None]:
    """Kills `process_group` and removes `directory` when the block exits or this process dies.

    The cleanup process is a shell in its own session: a thread cannot run while native code holds
    the GIL, and only Linux can signal a child when its parent dies.
    """
    with _start_cleanup_process(directory, process_group) as process:
        yield
        # The same steps in this process take a tenth of the time.
        if process_group:
            with contextlib.suppress(OSError):
                os.killpg(process_group, signal.SIGKILL)
        with contextlib.suppress(OSError):
            shutil.rmtree(directory)
            process.kill()


def _start_cleanup_process(directory: str, process_group: int | None) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT, "rootlast-cleanup", directory, str(process_group or "")],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def clean_up_at_exit() -> None:
    """Removes this process's temporary files and kills its children when it exits."""
    tempfile.tempdir = tempfile.mkdtemp(prefix=TEMPORARY_PREFIX)
    # pdb must stay in the terminal's process group, and a group that this process leads may include
    # the rest of a pipeline.
    is_new_group = not os.isatty(0) and os.getpgrp() != os.getpid()
    if is_new_group:
        os.setpgid(0, 0)
    pipe = _start_cleanup_process(tempfile.tempdir, os.getpid() if is_new_group else None).stdin
    assert pipe is not None
    # The callback keeps `pipe` referenced, and keeps a forked child from holding it open.
    os.register_at_fork(after_in_child=pipe.close)


@contextlib.contextmanager
def use_private_temporary_directory(parent: str | None) -> Iterator[None]:
    """Sets `tempfile.tempdir` to a new directory in `parent`, which is removed on exit."""
    previous_tempdir, directory = (
        tempfile.tempdir,
        tempfile.mkdtemp(prefix=TEMPORARY_PREFIX, dir=parent),
    )
    with cleanup_on_exit(directory):
        tempfile.tempdir = directory
        try:
            yield
        finally:
            tempfile.tempdir = previous_tempdir
