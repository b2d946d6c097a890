"""Recreates the user's directory layout from the staged files."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rootlast_worker.contract.plan import Project
from rootlast_worker.paths import ANCESTOR_DIRECTORY_NAME, FILE_DIRECTORY_PREFIX

# An ancestor of the config's directory can be as large as /tmp, and each link takes a system call.
_MAX_ANCESTOR_LINKS = 200


@dataclass(frozen=True)
class ProjectTree:
    directory: Path
    """Corresponds to the config's directory."""
    originals: Mapping[Path, Path] = field(default_factory=dict)
    """The user's directory for each directory of the tree. Empty unless the run is local."""

    def resolve_path(self, relative_path: str) -> Path:
        return Path(os.path.normpath(self.directory / relative_path))


def write_project_tree(root: Path, contents: Mapping[str, bytes], project: Project) -> ProjectTree:
    """Writes `contents`, whose keys are relative to the config's directory, under `root`.

    In a local run, every other entry of the user's directories appears as a symbolic link, so that
    code finds its data files relative to `__file__`.
    """
    depth = max(Path(path).parts.count("..") for path in [".", *contents, *project.import_paths])
    if project.directory is not None:
        depth = max(depth, len(Path(project.directory).parents))
    directory = root.joinpath(*[ANCESTOR_DIRECTORY_NAME] * (depth + 1), f"{FILE_DIRECTORY_PREFIX}0")
    directory.mkdir(parents=True)
    tree = ProjectTree(directory)
    paths = [tree.resolve_path(relative_path) for relative_path in contents]
    for path, data in zip(paths, contents.values(), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    if project.directory_name:
        # If the config's directory is a package, it is imported by its own name.
        with contextlib.suppress(FileExistsError):
            (directory.parent / project.directory_name).symlink_to(directory)
    if project.directory is None:
        return tree

    parents = {parent for path in [directory / "_", *paths] for parent in path.parents}
    originals = {
        parent: Path(os.path.normpath(Path(project.directory, os.path.relpath(parent, directory))))
        for parent in parents
        if root in parent.parents
    }
    for parent, original in originals.items():
        _link_entries(original, parent, is_ancestor=parent in directory.parents)
    return ProjectTree(directory, originals)


def _link_entries(original: Path, directory: Path, *, is_ancestor: bool) -> None:
    try:
        names = os.listdir(original)
    except OSError:
        return
    if is_ancestor and len(names) > _MAX_ANCESTOR_LINKS:
        return
    for name in set(names) - {"__pycache__"}:
        with contextlib.suppress(FileExistsError):
            os.symlink(original / name, directory / name)
