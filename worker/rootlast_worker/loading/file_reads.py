"""Observes which of the user's files the code reads, through Python's audit events."""

import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import FrameType
from typing import Any

from rootlast_worker.loading.local_paths import get_project_path, is_installed_directory
from rootlast_worker.paths import PACKAGE_DIRECTORY

_EVENTS = frozenset(["open", "os.listdir", "os.scandir", "os.rename", "sqlite3.connect"])
_OUTPUT_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_IMPORT_SYSTEM = ("<frozen importlib", os.path.dirname(importlib.__file__))
# A task's inputs and the staged files are pinned by the plan.
_WORKER_READERS = (str(PACKAGE_DIRECTORY / "readers"), str(PACKAGE_DIRECTORY / "storage.py"))


class ReadObserver:
    """Calls `on_read` with each path, relative to the config. A listed directory's ends with `/`.

    `originals` maps each directory of the staged tree to the user's directory.
    """

    def __init__(
        self,
        config_directory: Path,
        ignored_paths: Iterable[str],
        originals: Mapping[Path, Path],
        on_read: Callable[[str], None],
    ) -> None:
        self.output_paths: set[str] = set()
        """Files that the code creates or appends to, such as logs. They are not inputs."""
        self.updatable_paths: set[str] = set()
        """Files that the code opened for both reading and writing."""
        self._directory, self._originals, self._on_read = config_directory, originals, on_read
        self._roots = {config_directory, config_directory.resolve()}
        self._ignored = {
            path
            for text in ignored_paths
            for path in (Path(text), Path(text).resolve())
            if not any(root.is_relative_to(path) for root in self._roots)
        }
        self._active_threads: set[int] = set()

    def install(self) -> None:
        def handle_event(event: str, arguments: tuple[Any, ...]) -> None:
            # `on_read` opens files too.
            if event in _EVENTS and (thread := threading.get_ident()) not in self._active_threads:
                self._active_threads.add(thread)
                try:
                    self._record_event(event, arguments)
                finally:
                    self._active_threads.remove(thread)

        sys.addaudithook(handle_event)

    def _record_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        target = arguments[1 if event == "os.rename" else 0] or "."
        if not isinstance(target, str | bytes | os.PathLike):
            return
        text = os.fsdecode(target)
        if "/site-packages/" in text or (path := self._find_user_path(text)) is None:
            return
        name = get_project_path(path, self._directory)
        if event == "os.rename" or (event == "open" and arguments[2] & _OUTPUT_FLAGS):
            self.output_paths.add(name)
        elif event in ("os.listdir", "os.scandir"):
            # The config's directory also holds the output and unrelated files.
            is_data_directory = not any(root.is_relative_to(path) for root in self._roots)
            if is_data_directory and os.path.isdir(path) and not _is_called_by(_IMPORT_SYSTEM):
                self._on_read(f"{name}/")
        elif os.path.isfile(path) and not _is_called_by(_WORKER_READERS, whole_stack=True):
            if event != "open" or arguments[2] & os.O_RDWR:
                self.updatable_paths.add(name)
            self._on_read(name)

    def _find_user_path(self, text: str) -> Path | None:
        """Returns None for a staged copy, and for a path that is not an input."""
        path = Path(os.path.abspath(text))
        if path.parent.name == "__pycache__":
            try:
                path = Path(importlib.util.source_from_cache(str(path)))
            except ValueError:
                return None
        if path in self._originals:
            return self._originals[path]
        for entry in (path, *path.parents):
            if entry.parent in self._originals:
                is_staged = not entry.is_symlink() or entry.readlink() in self._originals
                if is_staged:
                    return None
                path = self._originals[entry.parent] / path.relative_to(entry.parent)
                break
        else:
            if self._roots.isdisjoint(path.parents):
                return None
        is_ignored = not self._ignored.isdisjoint((path, *path.parents))
        return None if is_ignored or is_installed_directory(path.parent) else path


def _is_called_by(prefixes: str | tuple[str, ...], *, whole_stack: bool = False) -> bool:
    """Tests the file of the frame that raised the audit event, or of any of its callers."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if (file := frame.f_code.co_filename).startswith(prefixes):
            return True
        if file != __file__ and not whole_stack:
            break
        frame = frame.f_back
    return False
