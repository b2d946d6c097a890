"""Describes the user's project: its local modules, and the data files that its code reads."""

import contextlib
import fnmatch
import multiprocessing
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from rootlast_worker.contract.plan import Model
from rootlast_worker.loading.discovery import LocalModules, find_local_modules
from rootlast_worker.loading.file_reads import ReadObserver
from rootlast_worker.loading.imports import add_import_paths
from rootlast_worker.loading.local_paths import get_project_path

_TRIAL_TIMEOUT_S = 10


class ModulesRequest(Model):
    script: str


def list_modules(document: Mapping[str, object]) -> dict[str, object]:
    """`modules`: finds the local modules of a script without executing it."""
    script = Path(msgspec.convert(document, ModulesRequest).script)
    add_import_paths([script.parent, script.resolve().parent])
    return _describe_modules(find_local_modules([script], [], follow_main=True), script.parent)


def _describe_modules(modules: LocalModules, directory: Path) -> dict[str, object]:
    return {
        "modules": sorted({get_project_path(path, directory) for path in modules.files}),
        "import_paths": sorted(
            {get_project_path(path, directory) for path in modules.import_roots}
        ),
    }


class ProjectInspector:
    """Create it before the plugins are loaded, so that it sees their imports and reads."""

    def __init__(self, directory: Path, ignored_paths: Sequence[str]) -> None:
        self._directory = directory
        self._initial_module_names = set(sys.modules)
        self._read_names: set[str] = set()
        self._on_read: Callable[[str], None] = self._read_names.add
        self._observer = ReadObserver(
            directory, ignored_paths, {}, lambda name: self._on_read(name)
        )
        self._observer.install()

    def describe_project(
        self, entry_files: Sequence[Path], trial: Callable[[], None] | None, settings: str
    ) -> tuple[dict[str, object], list[Path]]:
        """Returns the description, and the paths that it depends on.

        `trial` is called if the code or `settings` appears to name a data file.
        """
        read_names = self._read_names - self._observer.output_paths
        self._on_read = lambda _: None
        new_names = [
            name
            for name, module in list(sys.modules.items())
            if name not in self._initial_module_names and hasattr(module, "__dict__")
        ]
        modules = find_local_modules(entry_files, new_names if entry_files else [])
        code_files = {*entry_files, *modules.files}
        paths = [*code_files, *modules.candidate_paths]
        if trial is not None:
            directories = {self._directory, *(path.parent for path in code_files)}
            texts = [*modules.string_literals, *re.findall(r'"([^"]*)"', settings)]
            paths += directories
            if self._has_named_entry(directories, texts):
                read_names |= self._trace_reads(trial)
        read_names -= {get_project_path(path, self._directory) for path in code_files}
        paths += [self._directory / name for name in read_names]
        description = _describe_modules(modules, self._directory)
        return {**description, "data_files": sorted(read_names)}, paths

    def _has_named_entry(self, directories: Iterable[Path], texts: Sequence[str]) -> bool:
        prefix = f"{self._directory}/"
        patterns = {os.path.normpath(text.removeprefix(prefix)).partition("/")[0] for text in texts}
        names = [name for directory in directories for name in os.listdir(directory)]
        return any(fnmatch.filter(names, pattern) for pattern in patterns if len(pattern) < 256)

    def _trace_reads(self, trial: Callable[[], None]) -> set[str]:
        """Uses a child process, because `trial` may crash, or exceed the timeout."""
        receiver, sender = multiprocessing.Pipe(duplex=False)

        def run_trial() -> None:
            self._on_read = self._read_names.add
            with contextlib.suppress(BaseException):
                trial()
            sender.send(self._read_names - self._observer.output_paths)

        process = multiprocessing.get_context("fork").Process(target=run_trial)
        process.start()
        sender.close()
        try:
            return set(receiver.recv()) if receiver.poll(_TRIAL_TIMEOUT_S) else set()
        except EOFError:
            return set()
        finally:
            process.kill()
