"""Loads plugins, by entry point or as `file.py:function`, and builds their settings."""

import difflib
import functools
import importlib.metadata
import inspect
import os
import sys
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from rootlast_worker.contract.plan import CodeFile, PluginChoice, PluginKind, Project
from rootlast_worker.errors import PluginError
from rootlast_worker.global_random import IMPORT_KEY, seed_globals
from rootlast_worker.loading.imports import (
    add_import_paths,
    import_entry_file,
    prepare_entry_files,
    redirect_imports,
)
from rootlast_worker.loading.project_tree import ProjectTree
from rootlast_worker.loading.settings import SettingsType, get_settings_type
from rootlast_worker.loading.source_hash import hash_files, list_plugin_files
from rootlast_worker.loading.staging import Generations, fetch_code
from rootlast_worker.loading.transform_signature import inspect_transform
from rootlast_worker.paths import PACKAGE_DIRECTORY
from rootlast_worker.plugins.versions import VERSIONS, get_version_sha256

PLUGIN_PARAMETERS: dict[PluginKind, tuple[str, ...]] = {
    "generators": ("settings", "index", "rng"),
    "transforms": ("settings", "batch"),
    "projections": ("settings", "record"),
    "annotators": ("settings", "metadata"),
}


@dataclass(frozen=True)
class Plugin:
    function: Callable[..., object]
    settings: SettingsType
    source_sha256: str | None
    """None for staged code, whose hash is in the plan."""
    source_files: Sequence[Path]
    """The installed files that `source_sha256` covers. Empty for a built-in or staged code."""


class PluginLoader:
    """Loads the plugins available to one run: those in its staged code and those installed."""

    def __init__(
        self,
        files: Sequence[CodeFile],
        sources: Mapping[str, str],
        generations: Generations,
        project: Project | None = None,
        *,
        in_place: bool = False,
    ) -> None:
        """With `in_place`, modules are imported from the user's directories, not from copies."""
        project = project or Project()
        self._sources, self._directory_name = sources, project.directory_name
        self.has_user_code = False
        """Whether a plugin other than a built-in has been loaded."""
        self.plugin_objects: dict[str, object] = {}
        """The settings and instances of the bound plugins, by a description for error messages."""
        self.plugin_packages: set[str] = set()
        """The top-level modules of the entry points that are not built in."""
        if in_place and project.directory is not None:
            packages = [file for file in files if file.role == "package"]
            self._packages = fetch_code(packages, generations, Project()).package_directories
            self.tree = ProjectTree(Path(project.directory))
        else:
            self.tree, self._packages = fetch_code(files, generations, project)
        self.entry_files = {
            file.name: self.tree.resolve_path(file.path or file.name)
            for file in files
            if file.role == "module"
        }
        sys.path[:] = map(os.path.abspath, [*map(str, self._packages), *sys.path])
        if self.entry_files:
            prepare_entry_files(self.entry_files.values(), self.tree.directory)
        add_import_paths(map(self.tree.resolve_path, project.import_paths))
        redirect_imports(self.tree.originals)
        # A relative path must open the staged copy of an included file.
        if any(file.role == "project" and not file.name.endswith(".py") for file in files):
            os.chdir(self.tree.directory)
        elif project.directory is not None and os.path.isdir(project.directory):
            os.chdir(project.directory)

    def bind(self, kind: PluginKind, choice: PluginChoice) -> Callable[..., object]:
        """Returns the plugin's function with its settings bound as the first argument."""
        plugin = self.load(kind, choice.name)
        expected_sha256 = self._sources.get(f"{kind}/{choice.name}")
        if expected_sha256 is not None and expected_sha256 != plugin.source_sha256:
            raise PluginError(
                f"The installed source of {choice.name} has changed since the run was submitted: "
                f"its hash is {plugin.source_sha256}, expected {expected_sha256}",
                "Restore it, or accept the change with --new-code.",
            )
        settings = plugin.settings.build(choice.settings)
        self.plugin_objects[f"The settings object of {choice.name}"] = settings
        return functools.partial(plugin.function, settings)

    def load(self, kind: PluginKind, name: str) -> Plugin:
        # Random values that a module draws at import time must be equal in every process.
        seed_globals(IMPORT_KEY)
        file, _, function_name = name.rpartition(":")
        source_files: list[Path] = []
        source_sha256 = None
        if file.endswith(".py"):
            self.has_user_code = True
            function = self._load_module_function(file, function_name)
        else:
            entry_point = self._find_entry_point(kind, name)
            function = entry_point.load()
            if entry_point.value in VERSIONS:
                source_sha256 = get_version_sha256(entry_point.value)
            else:
                self.has_user_code = True
                self.plugin_packages.add(entry_point.module.partition(".")[0])
                if source_files := self._list_installed_files(entry_point.module):
                    source_sha256 = hash_files(source_files)
        function = _check_signature(kind, name, function)
        return Plugin(function, get_settings_type(name, function), source_sha256, source_files)

    def list_names(self, kind: PluginKind) -> list[str]:
        return sorted({entry_point.name for entry_point in self._select_entry_points(kind)})

    def _select_entry_points(self, kind: PluginKind) -> importlib.metadata.EntryPoints:
        return self._entry_points.select(group=f"rootlast.{kind}")

    @functools.cached_property
    def _entry_points(self) -> importlib.metadata.EntryPoints:
        installed = importlib.metadata.entry_points()
        registered = [
            entry_point
            for kind in PLUGIN_PARAMETERS
            for entry_point in installed.select(group=f"rootlast.{kind}")
        ]
        return importlib.metadata.EntryPoints([*registered, *_read_source_tree_entry_points()])

    def _find_entry_point(self, kind: PluginKind, name: str) -> importlib.metadata.EntryPoint:
        entry_points = list(self._select_entry_points(kind).select(name=name))
        if not entry_points:
            known_names = self.list_names(kind)
            close_matches = difflib.get_close_matches(name, known_names, n=1)
            raise PluginError(
                f"There is no {kind.removesuffix('s')} named {name}",
                f"Did you mean {close_matches[0]}?"
                if close_matches
                else f"Use one of {', '.join(known_names)}, or ./file.py:function, "
                "or add its package.",
            )
        if len(targets := sorted({entry_point.value for entry_point in entry_points})) > 1:
            raise PluginError(
                f"{name} is registered as both {' and '.join(targets)}",
                "Rename one of the entry points.",
            )
        return entry_points[0]

    def _list_installed_files(self, module_name: str) -> list[Path]:
        files = list_plugin_files(module_name)
        is_staged = any(
            directory in file.parents for directory in self._packages for file in files[:1]
        )
        return [] if is_staged else files

    def _load_module_function(self, file: str, function_name: str) -> object:
        if file not in self.entry_files:
            raise PluginError(f"{file} is not among the run's files", "Check the path.")
        module = import_entry_file(
            self.entry_files[file], self.tree.directory, self._directory_name
        )
        if not hasattr(module, function_name):
            function_names = [
                name
                for name, value in inspect.getmembers(module, callable)
                if getattr(value, "__module__", None) == module.__name__
            ]
            fix = (
                f"Use one of its functions: {', '.join(function_names)}."
                if function_names
                else "Define it in that file."
            )
            raise PluginError(f"{file} has no function {function_name}", fix)
        return getattr(module, function_name)


def _read_source_tree_entry_points() -> list[importlib.metadata.EntryPoint]:
    """Reads the built-ins from pyproject.toml, for a worker on PYTHONPATH that is not installed."""
    project = PACKAGE_DIRECTORY.parent / "pyproject.toml"
    if not project.exists():
        return []
    groups = tomllib.loads(project.read_text("utf-8")).get("project", {}).get("entry-points", {})
    return [
        importlib.metadata.EntryPoint(name, value, group)
        for group, entry_points in groups.items()
        for name, value in entry_points.items()
    ]


def _check_signature(kind: PluginKind, name: str, function: object) -> Callable[..., object]:
    if kind == "transforms":
        inspect_transform(name, function)
        return cast(Callable[..., object], function)
    fix = f"Define it as a function with the parameters ({', '.join(PLUGIN_PARAMETERS[kind])})."
    if not callable(function):
        raise PluginError(f"{name} is not a function", fix)
    try:
        signature = inspect.signature(function)
        has_split = kind == "generators" and "split" in signature.parameters
        signature.bind(*PLUGIN_PARAMETERS[kind], **({"split": None} if has_split else {}))
    except TypeError as error:
        raise PluginError(f"{name} has an incompatible signature: {error}", fix) from error
    return function
