"""The worker's exception types, and their conversion to the `WorkError` of a receipt."""

import contextlib
import errno
import os
import re
import tempfile
import traceback
from collections.abc import Iterator
from itertools import takewhile
from typing import Literal

from rootlast_worker.contract.receipt import Position, WorkError, create_work_error
from rootlast_worker.paths import (
    ANCESTOR_DIRECTORY_NAME,
    CODE_DIRECTORY_PREFIX,
    FILE_DIRECTORY_PREFIX,
    PACKAGE_DIRECTORY,
    TEMPORARY_PREFIX,
)

ErrorCode = Literal["storage_write_failed", "other"]
_CODE_DIRECTORY = re.compile(
    rf'(?<=File ")[^"]*/{CODE_DIRECTORY_PREFIX}[^/]+/'
    rf"(?:{ANCESTOR_DIRECTORY_NAME}/)*{FILE_DIRECTORY_PREFIX}\d+/"
)
# Native writers raise their own exception types, with only the errno's text in the message.
_NO_SPACE_MESSAGES = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class UserError(Exception):
    """An error that its message explains fully. It is reported without a traceback."""


class PluginError(UserError):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause, self.fix = cause, fix


class StorageError(OSError):
    """A storage request failed. The message includes the URI."""


class StorageWriteError(StorageError):
    """An object could not be written."""


class _SampleError(Exception):
    def __init__(self, cause: BaseException, index: Position) -> None:
        self.cause, self.index = cause, index


class IndexTracker:
    """Tracks the current sample index in commands that run without a supervisor."""

    def __init__(self) -> None:
        self._index: Position = None

    def set_current_index(self, index: Position) -> None:
        self._index = index

    @contextlib.contextmanager
    def attach_index_to_errors(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise _SampleError(error, self._index) from error


def describe_error(error: BaseException, index: Position = None) -> WorkError:
    if isinstance(error, _SampleError):
        return describe_error(error.cause, error.index)
    if isinstance(error, UserError):
        return create_work_error("exception", str(error), index=index)
    if isinstance(error, StorageError):
        return create_work_error("storage", str(error))
    traceback_text = _format_user_traceback(error)
    if isinstance(error, MemoryError):
        return create_work_error(
            "memory", f"Out of memory. {summarize_error(error)}", traceback_text, index
        )
    if cause := _find_no_space_message(error):
        path = getattr(error, "filename", None) or tempfile.tempdir or tempfile.gettempdir()
        # Report the directory that the user configured, not its temporary subdirectories.
        directory = str(path).partition(f"/{TEMPORARY_PREFIX}")[0]
        return create_work_error(
            "storage", f"Could not write to {directory}: {cause}", traceback_text, index
        )
    return create_work_error("exception", summarize_error(error), traceback_text, index)


def get_error_code(error: BaseException) -> ErrorCode:
    """The code that runners branch on. Version 1 receipts have no field for it."""
    if isinstance(error, StorageWriteError) or _find_no_space_message(error):
        return "storage_write_failed"
    return "other"


def _find_no_space_message(error: BaseException) -> str | None:
    if isinstance(error, UserError | StorageError):
        return None
    return next((message for message in _NO_SPACE_MESSAGES if message in str(error)), None)


def _format_user_traceback(error: BaseException) -> str:
    """Omits the worker's frames above the plugin call, which are the same for every error."""
    report = traceback.TracebackException.from_exception(error)
    runtime_depths = [
        depth for depth, frame in enumerate(report.stack) if _is_runtime_file(frame.filename)
    ]
    if runtime_depths and runtime_depths[-1] + 1 < len(report.stack):
        del report.stack[: runtime_depths[-1] + 1]
    return _strip_code_directory("".join(report.format()))


def _is_runtime_file(file: str) -> bool:
    return file.startswith(str(PACKAGE_DIRECTORY)) and "/rootlast_worker/plugins/" not in file


def format_user_stacks(dump: str) -> str:
    """Trims a faulthandler dump and puts the innermost frame last, since status shows the tail."""

    def trim_stack(stack: re.Match[str]) -> str:
        frames = stack[1].splitlines(keepends=True)
        user_frames = list(
            takewhile(lambda frame: not _is_runtime_file(frame.partition('"')[2]), frames)
        )
        return f"last):\n{''.join(reversed(user_frames or frames))}"

    # Python 3.14 appends the C stack, which would push the user's frames out of the tail.
    dump = re.sub(r".*C stack trace.*\n(?:  .*\n)*", "", dump)
    return _strip_code_directory(re.sub(r"first\):\n((?:  .*\n)*)", trim_stack, dump))


def summarize_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _strip_code_directory(text: str) -> str:
    """Removes the temporary code directory from file paths, leaving the user's file names."""
    return _CODE_DIRECTORY.sub("", text)
