"""Finds the local modules that the user's code imports, also inside its functions."""

import ast
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path

from rootlast_worker.loading.local_paths import is_installed_directory
from rootlast_worker.paths import FILE_DIRECTORY_PREFIX

_DYNAMIC_IMPORT_FUNCTIONS = ("import_module", "__import__")


@dataclass
class LocalModules:
    files: set[Path] = field(default_factory=set)
    import_roots: set[Path] = field(default_factory=set)
    candidate_paths: set[Path] = field(default_factory=set)
    """Creating a file at one of these paths could change which module an import finds."""
    string_literals: set[str] = field(default_factory=set)


def find_local_modules(
    entry_files: Sequence[Path], imported_names: Iterable[str], *, follow_main: bool = False
) -> LocalModules:
    """Follows the import statements of `entry_files` and of the modules in `imported_names`.

    Names are resolved against `sys.path`, and no module is executed. `follow_main` includes the
    entry files' `if __name__ == "__main__"` blocks.
    """
    finder = _ModuleFinder()
    for name in imported_names:
        if isinstance(file := vars(sys.modules[name]).get("__file__"), str):
            finder.add_module(name, Path(os.path.abspath(file)))
    for path in entry_files:
        finder.pending.append((path, follow_main))
    while finder.pending:
        finder.scan_file(*finder.pending.pop())
    finder.result.files -= set(entry_files)
    return finder.result


class _ModuleFinder:
    def __init__(self) -> None:
        self.result = LocalModules()
        self.pending: list[tuple[Path, bool]] = []
        self._search_path = [Path(os.path.abspath(entry)) for entry in sys.path]
        # `pip install --target` creates a directory that only its metadata identifies.
        self._library_roots = {
            root
            for root in self._search_path
            if is_installed_directory(root) or any(root.glob("*.dist-info"))
        }

    def add_module(self, name: str | None, path: Path) -> None:
        """`name` is None for a module that a relative import names."""
        if is_installed_directory(path.parent) or not path.is_file():
            return
        if name is not None and not name.startswith(FILE_DIRECTORY_PREFIX):
            parts = name.split(".")
            location = path.parent if path.name.startswith("__init__.") else path
            if location.name.partition(".")[0] == parts[-1] and len(parts) <= len(location.parents):
                if (root := location.parents[len(parts) - 1]) in self._library_roots:
                    return
                self.result.import_roots.add(root)
            elif self._library_roots.intersection(path.parents):
                return
        if path not in self.result.files:
            self.result.files.add(path)
            self.pending.append((path, False))

    def scan_file(self, path: Path, follow_main: bool) -> None:
        try:
            tree = ast.parse(path.read_bytes())
        except (SyntaxError, ValueError):
            # A native module, or an error that the import itself reports.
            return
        for node in _walk_executed_nodes(tree, follow_main):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.result.string_literals.add(node.value)
            for name, level in _list_imports(node):
                if level == 0:
                    self._follow_import(name.split("."), self._search_path, is_absolute=True)
                elif level <= len(path.parents):
                    parts = [part for part in name.split(".") if part]
                    self._follow_import(parts, [path.parents[level - 1]], is_absolute=False)

    def _follow_import(self, parts: list[str], roots: list[Path], *, is_absolute: bool) -> None:
        if is_absolute and parts[0] in sys.stdlib_module_names:
            return
        for index, part in enumerate(parts):
            self.result.candidate_paths.update(
                root / name
                for root in roots
                if root not in self._library_roots
                for name in (f"{part}.py", f"{part}/__init__.py")
            )
            spec = PathFinder.find_spec(part, [str(root) for root in roots])
            if spec is None and is_absolute and index == 0 and part not in sys.modules:
                # An editable install can use its own finder.
                spec = importlib.util.find_spec(part)
            if spec is None:
                return
            if spec.origin is None:
                # A namespace package's own list of locations is recomputed from `sys.path`.
                roots = [root / part for root in roots if root not in self._library_roots]
                continue
            path = Path(os.path.abspath(spec.origin))
            self.add_module(".".join(parts[: index + 1]) if is_absolute else None, path)
            if path not in self.result.files or spec.submodule_search_locations is None:
                return
            roots = [path.parent]


def _walk_executed_nodes(tree: ast.AST, follow_main: bool) -> Iterator[ast.AST]:
    skipped_tests = {"TYPE_CHECKING", "typing.TYPE_CHECKING"}
    if not follow_main:
        skipped_tests.add("__name__ == '__main__'")
    pending = [tree]
    while pending:
        yield (node := pending.pop())
        is_skipped = isinstance(node, ast.If) and ast.unparse(node.test) in skipped_tests
        pending.extend(node.orelse if is_skipped else ast.iter_child_nodes(node))  # type: ignore[attr-defined]


def _list_imports(node: ast.AST) -> list[tuple[str, int]]:
    """Returns each dotted name that `node` may import, with its count of leading dots."""
    match node:
        case ast.Import(names=aliases):
            return [(alias.name, 0) for alias in aliases]
        case ast.ImportFrom(module=module, names=aliases, level=level):
            return [(f"{module or ''}.{alias.name}", level) for alias in aliases]
        case ast.Call(
            func=ast.Name(id=function) | ast.Attribute(attr=function),
            args=[ast.Constant(value=str(name)), *_],
        ) if function in _DYNAMIC_IMPORT_FUNCTIONS and name.strip("."):
            return [(name, len(name) - len(name.lstrip(".")))]
    return []
