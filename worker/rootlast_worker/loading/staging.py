"""Reads the staged plan and code files, and verifies the SHA-256 of each."""

import hashlib
import io
import json
import tempfile
import zipfile
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from rootlast_worker import __version__, storage
from rootlast_worker.contract import CONTRACT_VERSIONS
from rootlast_worker.contract.plan import CodeFile, Plan, Project
from rootlast_worker.errors import UserError
from rootlast_worker.loading.project_tree import ProjectTree, write_project_tree
from rootlast_worker.loading.source_hash import get_worker_build
from rootlast_worker.paths import CODE_DIRECTORY_PREFIX, FILE_DIRECTORY_PREFIX

Generations = Mapping[str, int]
"""The generation of each staged object that the driver read, by URI. Executors read the same."""

_REQUEST_CONCURRENCY = 8
_Result = TypeVar("_Result")


class FetchedCode(NamedTuple):
    tree: ProjectTree
    package_directories: list[Path]


def _create_missing_error(uri: str) -> UserError:
    return UserError(f"{uri} has been deleted or replaced since it was staged.")


def _map_uris(function: Callable[[str], _Result], uris: Collection[str]) -> dict[str, _Result]:
    # A local pool forks after this, which requires that it has started no thread.
    if all(map(storage.is_local, uris)):
        return {uri: function(uri) for uri in uris}
    with ThreadPoolExecutor(_REQUEST_CONCURRENCY) as executor:
        return dict(zip(uris, executor.map(function, uris), strict=True))


def _read_generation(uri: str) -> int:
    try:
        return storage.get_generation(uri)
    except FileNotFoundError as error:
        raise _create_missing_error(uri) from error


def read_generations(uris: Sequence[str]) -> dict[str, int]:
    return _map_uris(_read_generation, uris)


def read_verified(uri: str, sha256: str, generations: Generations) -> bytes:
    try:
        data = storage.read_object(uri, generations.get(uri))
    except FileNotFoundError as error:
        raise _create_missing_error(uri) from error
    if (actual_sha256 := hashlib.sha256(data).hexdigest()) != sha256:
        raise UserError(
            f"{uri} changed after submission: its SHA-256 is {actual_sha256}, expected {sha256}."
        )
    return data


def load_plan(uri: str, sha256: str, generations: Generations) -> Plan:
    return parse_plan(json.loads(read_verified(uri, sha256, generations)))


def parse_plan(document: Mapping[str, object]) -> Plan:
    if (version := document.get("version")) not in CONTRACT_VERSIONS:
        raise UserError(
            f"The plan has contract version {version}, and worker {__version__} implements "
            f"versions {list(CONTRACT_VERSIONS)}. Use a worker or image from the same release of "
            "rootlast."
        )
    return convert_plan_part(document, Plan)


def convert_plan_part(document: object, model: type[_Result], name: str = "plan") -> _Result:
    try:
        return msgspec.convert(document, model)
    except msgspec.ValidationError as error:
        raise UserError(f"The {name} is invalid: {error}.") from error


def check_build(plan: Plan) -> None:
    if plan.code.worker_build is not None and plan.code.worker_build != get_worker_build():
        raise UserError(
            f"This worker is build {get_worker_build()}, but the run was submitted for build "
            f"{plan.code.worker_build}. Qualify the image again, or use the submitted one."
        )


def fetch_code(
    files: Sequence[CodeFile], generations: Generations, project: Project
) -> FetchedCode:
    """Verifies and unpacks `files`.

    They are written under the process's temporary directory, which is removed when it exits.
    """
    root = Path(tempfile.mkdtemp(prefix=CODE_DIRECTORY_PREFIX))
    files = [file for file in files if file.role in ("module", "project", "package")]
    sha256_by_uri = {file.uri: file.sha256 for file in files}
    data_by_uri = _map_uris(
        lambda uri: read_verified(uri, sha256_by_uri[uri], generations), sha256_by_uri
    )
    contents, packages = {}, list[Path]()
    for file in files:
        if file.role == "package":
            # Extracted, so that a package can open its data files by path.
            packages.append(root / f"{FILE_DIRECTORY_PREFIX}{len(packages)}")
            _extract_package(file.name, data_by_uri[file.uri], packages[-1])
        else:
            contents[file.path or file.name] = data_by_uri[file.uri]
    return FetchedCode(write_project_tree(root, contents, project), packages)


def _extract_package(name: str, data: bytes, directory: Path) -> None:
    try:
        zipfile.ZipFile(io.BytesIO(data)).extractall(directory)
    except zipfile.BadZipFile as error:
        raise UserError(f"The package {name} is corrupt: {error}") from error
