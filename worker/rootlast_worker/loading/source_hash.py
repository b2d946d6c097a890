"""Hashes of installed source code."""

import functools
import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

from rootlast_worker.paths import PACKAGE_DIRECTORY


def list_worker_files() -> list[Path]:
    return _list_code_files(PACKAGE_DIRECTORY)


@functools.cache
def get_worker_build() -> str:
    return hash_files(list_worker_files())


def list_plugin_files(module_name: str) -> list[Path]:
    """Lists the files of the package that contains the module, since it may import any of them."""
    parts = module_name.split(".")
    for end in range(1, len(parts) + 1):
        # A namespace package has no `__file__`, and is shared with other distributions.
        if file := getattr(sys.modules[".".join(parts[:end])], "__file__", None):
            path = Path(file)
            return _list_code_files(path.parent) if path.name.startswith("__init__.") else [path]
    return []


def _list_code_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.suffix in (".py", ".so"))


def hash_files(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.name.encode() + b"\0" + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()
