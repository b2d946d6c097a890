"""Imports the files that a config names, and makes their local modules importable."""

import ast
import importlib
import importlib.machinery
import importlib.util
import os
import pkgutil
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType

from rootlast_worker.paths import FILE_DIRECTORY_PREFIX

_modules: dict[Path, ModuleType] = {}


def add_import_paths(directories: Iterable[Path]) -> None:
    """Inserts `directories` after the standard library, and before the installed packages."""
    # Bytecode would be written into the user's directories.
    sys.dont_write_bytecode = True
    standard_library = Path(sysconfig.get_path("stdlib"))
    standard_paths = (standard_library, standard_library / "lib-dynload")
    index = max(
        (index + 1 for index, entry in enumerate(sys.path) if Path(entry) in standard_paths),
        default=len(sys.path),
    )
    entries = dict.fromkeys(map(str, directories))
    sys.path[index:index] = [entry for entry in entries if entry not in sys.path]


def redirect_imports(originals: Mapping[Path, Path]) -> None:
    """Makes a `sys.path` entry that is one of the user's directories import the staged copy."""
    if not originals:
        return
    copies = {os.path.realpath(original): str(copy) for copy, original in originals.items()}

    def get_finder(entry: str) -> object:
        if (copy := copies.get(os.path.realpath(entry))) is None:
            raise ImportError(entry)
        return pkgutil.get_importer(copy)

    sys.path_hooks.insert(0, get_finder)  # type: ignore[arg-type]
    for entry in list(sys.path_importer_cache):
        if os.path.realpath(entry) in copies:
            del sys.path_importer_cache[entry]


def prepare_entry_files(paths: Iterable[Path], config_directory: Path) -> None:
    """Adds the directories from which the files at `paths` import their local modules."""
    paths = list(paths)
    # A file named faker.py must still be able to import the library of that name.
    shadowing = [
        path.parent
        for path in paths
        if (spec := importlib.machinery.PathFinder.find_spec(path.stem))
        and spec.origin not in (None, str(path))
    ]
    sys.path.extend(map(str, shadowing))
    directories = [parent for path in paths for parent in (path.parent, path.resolve().parent)]
    add_import_paths([*directories, config_directory])


def import_entry_file(path: Path, config_directory: Path, directory_name: str) -> ModuleType:
    if path not in _modules:
        root, parts = _find_package(path, config_directory, directory_name)
        if parts:
            sys.path.append(str(root))
            _modules[path] = importlib.import_module(".".join([*parts, path.stem]))
        else:
            _modules[path] = _import_standalone_file(path)
    return _modules[path]


def _find_package(
    path: Path, config_directory: Path, directory_name: str
) -> tuple[Path, list[str]]:
    """Returns the import root and the name parts of the package that contains `path`.

    There are no parts if the file imports nothing from that package, which is then not staged.
    """
    root, parts = path.parent, list[str]()
    while (root / "__init__.py").is_file() and root != config_directory.parent:
        parts.insert(0, directory_name if root == config_directory else root.name)
        root = root.parent
    if not parts or not all(part.isidentifier() for part in [*parts, path.stem]):
        return root, []
    for node in ast.walk(ast.parse(path.read_bytes(), path)):
        if isinstance(node, ast.ImportFrom):
            names = [parts[0] if node.level else node.module or ""]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if any(name.partition(".")[0] == parts[0] for name in names):
            return root, parts
    return root, []


def _import_standalone_file(path: Path) -> ModuleType:
    # The directory serves as a package, so that relative imports work and a file named signal.py
    # shadows no module. The package is a file on `sys.path`, so a spawned process can import it.
    package = f"{FILE_DIRECTORY_PREFIX}{len(_modules)}"
    directory = tempfile.mkdtemp()
    Path(directory, f"{package}.py").write_text(f"__path__ = [{str(path.parent)!a}]")
    sys.path.append(directory)
    sys.modules.pop(package, None)
    importlib.import_module(package)
    name = f"{package}.{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
