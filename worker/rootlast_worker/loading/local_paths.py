"""Distinguishes the user's files from installed ones, and names them relative to the config."""

import functools
import os
import sysconfig
from pathlib import Path

from rootlast_worker.paths import PACKAGE_DIRECTORY, TEMPORARY_PREFIX

_LIBRARY_DIRECTORY_NAMES = ("site-packages", "dist-packages")
_RUNTIME_DIRECTORIES = (PACKAGE_DIRECTORY, Path(sysconfig.get_path("stdlib")))


@functools.cache
def is_installed_directory(directory: Path) -> bool:
    """Whether `directory` is part of Python, the worker, a library or rootlast's own state."""
    if (
        directory in _RUNTIME_DIRECTORIES
        or directory.name in (*_LIBRARY_DIRECTORY_NAMES, ".rootlast")
        or directory.suffix in (".dist-info", ".egg-info")
        or directory.name.startswith(TEMPORARY_PREFIX)
        or os.path.isfile(directory / "pyvenv.cfg")
    ):
        return True
    return directory.parent != directory and is_installed_directory(directory.parent)


def get_project_path(path: Path, config_directory: Path) -> str:
    """Returns `path` relative to `config_directory`, also if it has that directory's real path."""
    real_directory = config_directory.resolve()
    is_real = path.is_relative_to(real_directory) and not path.is_relative_to(config_directory)
    return os.path.relpath(path, real_directory if is_real else config_directory)
