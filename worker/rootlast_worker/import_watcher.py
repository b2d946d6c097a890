"""Import hooks that run code around the execution of a module."""

import importlib.util
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from importlib import machinery
from types import ModuleType
from typing import Any

from rootlast_worker.paths import CODE_DIRECTORY_PREFIX


class ImportWatcher:
    """Calls a function with a library's module as soon as the user's code has imported it."""

    def __init__(self, callbacks: Mapping[str, Callable[[Any], None]]) -> None:
        self._callbacks = dict(callbacks)

    def install(self) -> None:
        for name in self._callbacks.keys() & sys.modules.keys():
            self._callbacks.pop(name)(sys.modules[name])
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> Any:
        if (callback := self._callbacks.pop(name, None)) is None:
            return None
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._callbacks[name] = callback
        if spec is not None and spec.origin is not None:
            _call_after_execution(spec, callback)
        return spec


def _call_after_execution(spec: machinery.ModuleSpec, callback: Callable[[Any], None]) -> None:
    loader: Any = spec.loader
    execute_module = loader.exec_module

    def execute_and_notify(module: ModuleType) -> None:
        execute_module(module)
        if module.__name__ == spec.name:
            callback(module)

    loader.exec_module = execute_and_notify


def wrap_staged_imports(wrapper: Callable[[ModuleType], AbstractContextManager[None]]) -> None:
    """Executes each module of the run's staged code inside `wrapper(module)`."""

    class WrappingLoader(machinery.SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            with wrapper(module):
                super().exec_module(module)

    create_finder = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (WrappingLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )

    def get_finder(entry: str) -> Any:
        if CODE_DIRECTORY_PREFIX not in entry:
            raise ImportError(entry)
        return create_finder(entry)

    sys.path_hooks.insert(0, get_finder)
