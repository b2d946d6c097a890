"""Pins the unstaged files that a local run reads, so that all its shards see the same content."""

import hashlib
import os
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rootlast_worker.contract.plan import Plan
from rootlast_worker.errors import UserError
from rootlast_worker.loading.file_reads import ReadObserver
from rootlast_worker.loading.project_tree import ProjectTree
from rootlast_worker.runtime.observations import create_observation, read_observation

# The first files may stay open between attempts, so each attempt checks them again.
_MAX_RECHECKED_FILES = 256


class _FileVersion(NamedTuple):
    stamp: tuple[int, int, int] | None
    sha256: str | None


def _get_stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _hash_path(path: Path) -> str | None:
    """Equals `hashPath` in shared/adapters/local/project-files.ts."""
    try:
        if path.is_dir():
            names = [name for name in os.listdir(os.fsencode(path)) if name != b"__pycache__"]
            visible_names = sorted(name for name in names if not name.startswith(b"."))
            return hashlib.sha256(b"/".join(visible_names)).hexdigest()
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


class DataFilePins:
    """A file is pinned by the first successful attempt that reads it, before its receipt."""

    def __init__(self, plan: Plan, tree: ProjectTree) -> None:
        self._plan = plan
        self._versions: dict[str, _FileVersion] = {}
        self._read_names: set[str] = set()
        self._pinned_names: set[str] = set()
        self._changed_names: set[str] = set()
        self._directory = tree.originals[tree.directory]
        ignored_paths = [*plan.code.project.ignored_paths, plan.output.uri]
        self._observer = ReadObserver(
            self._directory, ignored_paths, tree.originals, self._record_read
        )
        self._observer.install()

    def _record_read(self, name: str) -> None:
        self._read_names.add(name)
        path = Path(os.path.normpath(self._directory / name))
        stamp, previous = _get_stamp(path), self._versions.get(name)
        if (previous and previous.stamp == stamp) or name in self._observer.output_paths:
            return
        version = _FileVersion(stamp, _hash_path(path))
        if previous and previous.sha256 != version.sha256:
            self._changed_names.add(name)
        elif version.sha256 is not None:
            self._versions[name] = version

    def commit(self) -> None:
        """Raises if a file has changed since this process, or any other in the run, read it."""
        for name in {*self._read_names, *list(islice(self._versions, _MAX_RECHECKED_FILES))}:
            self._record_read(name)
        own_names = self._observer.output_paths | (
            self._observer.updatable_paths & self._changed_names
        )
        own_names |= {f"{os.path.dirname(name)}/" for name in own_names}
        names, self._read_names = self._read_names, set()
        for name in (names & self._versions.keys()) - self._pinned_names - own_names:
            if name not in self._changed_names and not self._pin_file(name):
                self._changed_names.add(name)
        if changed_names := self._changed_names - own_names:
            raise UserError(
                f"{min(changed_names)} has changed since the run first read it. Restore it, or "
                "accept the change with --new-code. A file in `run.include` is copied at "
                "submission, and may be edited during a run."
            )

    def _pin_file(self, name: str) -> bool:
        """Returns whether the run's pin equals the content that this process read."""
        key = f"file-{hashlib.sha256(os.fsencode(name)).hexdigest()[:32]}"
        sha256 = self._versions[name].sha256
        create_observation(self._plan, key, {"path": name, "sha256": sha256})
        is_equal: bool = read_observation(self._plan, key)["sha256"] == sha256
        self._pinned_names.add(name)
        return is_equal
