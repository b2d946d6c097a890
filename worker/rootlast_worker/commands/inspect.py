"""`inspect`: describes this worker, loads the requested plugins and validates their settings."""

import functools
import importlib.metadata
import json
import platform
import re
import traceback
from collections.abc import Mapping
from pathlib import Path

import msgspec

from rootlast_worker import __version__
from rootlast_worker.commands.project import ProjectInspector
from rootlast_worker.commands.trial_call import BoundPlugin, call_plugins
from rootlast_worker.contract import CONTRACT_VERSIONS, OBSERVATION_CONTRACT_VERSION
from rootlast_worker.contract.plan import (
    CodeFile,
    Model,
    PluginChoice,
    PluginKind,
    Project,
    TableConfig,
)
from rootlast_worker.errors import PluginError, summarize_error
from rootlast_worker.loading.local_paths import is_installed_directory
from rootlast_worker.loading.plugins import PLUGIN_PARAMETERS, Plugin, PluginLoader
from rootlast_worker.loading.settings import SettingsError
from rootlast_worker.loading.source_hash import get_worker_build, list_worker_files
from rootlast_worker.paths import CODE_DIRECTORY_PREFIX


class PluginUse(PluginChoice):
    kind: PluginKind


class Request(Model):
    files: list[CodeFile]
    plugins: list[PluginUse]
    """When empty, every installed plugin is loaded and described."""
    table: TableConfig | None = None
    project: Project = msgspec.field(default_factory=Project)
    trace_sample: bool = False
    """Whether the plugins may be called, to find the data files that they read."""


def inspect_plugins(document: Mapping[str, object]) -> dict[str, object]:
    request = msgspec.convert(document, Request)
    packages = _list_packages()
    plugins = PluginLoader(request.files, {}, {}, request.project, in_place=True)
    inspector = None
    if request.project.directory is not None:
        inspector = ProjectInspector(plugins.tree.directory, request.project.ignored_paths)
    bound_plugins: list[BoundPlugin] = []
    known_keys = [(kind, name) for kind in PLUGIN_PARAMETERS for name in plugins.list_names(kind)]
    loaded = {} if request.plugins else {key: plugins.load(*key) for key in known_keys}
    problems: list[Mapping[str, object]] = []
    for plugin_index, use in enumerate(request.plugins):
        try:
            plugin = loaded[use.kind, use.name] = plugins.load(use.kind, use.name)
            settings = plugin.settings.build(use.settings)
            bound_plugins.append(BoundPlugin(use.kind, plugin.function, settings))
        except SettingsError as error:
            problems += [
                {"plugin": plugin_index, "code": "invalid_setting", **problem}
                for problem in error.problems
            ]
        except (Exception, SystemExit) as error:
            problems.append(
                {"plugin": plugin_index, "path": None, **_describe_load_error(use.name, error)}
            )
    files = [file for plugin in loaded.values() for file in plugin.source_files]
    project = None
    if inspector is not None and plugins.has_user_code:
        settings_text = "".join(use.settings for use in request.plugins)
        trial = None
        if request.trace_sample and plugins.entry_files and not problems:
            trial = functools.partial(call_plugins, bound_plugins, plugins)
        project, project_paths = inspector.describe_project(
            list(plugins.entry_files.values()), trial, settings_text
        )
        files += project_paths
    return {
        "description": {
            "version": 1,
            "worker_version": __version__,
            "worker_build": get_worker_build(),
            "contract_versions": list(CONTRACT_VERSIONS),
            "observation_contract_versions": [OBSERVATION_CONTRACT_VERSION],
            "python_version": platform.python_version(),
            "packages": packages,
            "plugins": [
                _describe_plugin(*key, loaded.get(key)) for key in sorted({*known_keys, *loaded})
            ],
        },
        "problems": problems,
        "table_problems": _list_table_problems(request.table) if request.table else [],
        "project": project,
        "source_files": sorted({str(file) for file in [*list_worker_files(), *files]}),
    }


def _list_table_problems(table: TableConfig) -> list[dict[str, str]]:
    # pyarrow is installed only for table backends.
    from rootlast_worker.formats.table.schema import list_declaration_errors

    return [
        {"column": error.column, "cause": error.cause, "fix": error.fix}
        for error in list_declaration_errors(table)
    ]


def _list_packages() -> dict[str, str]:
    """For a distribution that is on `sys.path` twice, reports the first, which is imported."""
    all_metadata = [distribution.metadata for distribution in importlib.metadata.distributions()]
    return {
        re.sub(r"[-_.]+", "-", metadata["Name"]).lower(): metadata["Version"]
        for metadata in reversed(all_metadata)
        if "Name" in metadata
    }


def _describe_plugin(kind: PluginKind, name: str, plugin: Plugin | None) -> dict[str, object]:
    schema = plugin.settings.get_schema() if plugin else None
    return {
        "kind": kind,
        "name": name,
        # A default may be infinite, which JSON cannot represent.
        "schema": json.loads(json.dumps(schema), parse_constant=lambda _: None),
        "source_sha256": plugin.source_sha256 if plugin else None,
    }


def _describe_load_error(name: str, error: BaseException) -> dict[str, str]:
    if isinstance(error, PluginError):
        return {"code": "load_failed", "cause": error.cause, "fix": error.fix}
    locations = [
        f" ({Path(frame.filename).name}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if CODE_DIRECTORY_PREFIX in frame.filename
        or (
            frame.filename.startswith("/")
            and not is_installed_directory(Path(frame.filename).parent)
        )
    ]
    fix = "Correct the plugin's code."
    if isinstance(error, ModuleNotFoundError):
        fix = (
            f"List the library that provides {error.name} in the file that `requirements` names. "
            "If it is a local module, put it beside the importing file, or on PYTHONPATH."
        )
    return {
        "code": "import_failed" if isinstance(error, ImportError) else "load_failed",
        "cause": f"{name} failed to load: {summarize_error(error)}{''.join(locations[-1:])}",
        "fix": fix,
    }
