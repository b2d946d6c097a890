"""Create-only objects, named by gs:// URI or absolute path."""

import base64
import contextlib
import functools
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import google_crc32c

from rootlast_worker.errors import StorageError, StorageWriteError

if TYPE_CHECKING:
    from signal_dataset.storage import GCSObjectStore

_CONTENT_TYPE = "application/octet-stream"


def is_local(uri: str) -> bool:
    return not uri.startswith("gs://")


@functools.cache
def _get_bucket_store() -> "GCSObjectStore":
    from signal_dataset.storage import GCSObjectStore

    return GCSObjectStore()


@functools.cache
def _get_bucket_client() -> Any:
    """`GCSObjectStore` reads only whole objects into memory."""
    from google.cloud.storage import Client

    return Client()


def _get_bucket(uri: str) -> Any:
    return _get_bucket_client().bucket(uri.split("/")[2])


def _get_object_name(uri: str) -> str:
    return uri.split("/", 3)[3]


@contextlib.contextmanager
def _wrap_errors(operation: str, uri: str, passthrough_type: type[OSError]) -> Iterator[None]:
    try:
        yield
    except passthrough_type:
        raise
    # Google's clients raise their own exception types for credential and checksum errors.
    except Exception as error:
        is_bucket_missing = isinstance(error, FileNotFoundError) and not is_local(uri)
        cause = "no such bucket" if is_bucket_missing else getattr(error, "strerror", None) or error
        error_type = StorageWriteError if operation == "write" else StorageError
        raise error_type(f"Could not {operation} {uri}: {cause}") from error


@contextlib.contextmanager
def _ignore_existing(uri: str) -> Iterator[None]:
    with contextlib.suppress(FileExistsError), _wrap_errors("write", uri, FileExistsError):
        try:
            yield
        except PermissionError as error:
            # Workers have no delete permission, so GCS can report an existing object as a 403.
            if "storage.objects.delete" not in str(error.__cause__):
                raise


def read_object(uri: str, generation: int | None = None) -> bytes:
    """Raises FileNotFoundError if the object, or that generation of it, does not exist."""
    with _wrap_errors("read", uri, FileNotFoundError):
        if not is_local(uri):
            return _get_bucket_store().read(uri, generation=generation)
        if generation not in (None, get_generation(uri)):
            raise FileNotFoundError(uri)
        return Path(uri).read_bytes()


def download_object(uri: str, target: Path) -> None:
    """Streams the object to `target`. Raises FileNotFoundError if it does not exist."""
    with _wrap_errors("read", uri, FileNotFoundError):
        if is_local(uri):
            shutil.copyfile(uri, target)
            return
        # The caller compares the checksum with a receipt's.
        get_blob(uri).download_to_filename(target, checksum=None)


def get_blob(uri: str) -> Any:
    """Returns the live object's metadata. Its reads are pinned to that generation."""
    with _wrap_errors("read", uri, FileNotFoundError):
        if not (blob := _get_bucket(uri).get_blob(_get_object_name(uri))):
            raise FileNotFoundError(uri)
        return blob


def parse_crc32c(text: str) -> int:
    return int.from_bytes(base64.b64decode(text))


def read_prefix(uri: str, byte_count: int) -> bytes:
    """Reads at most `byte_count` stored bytes. Raises FileNotFoundError for a missing object."""
    with _wrap_errors("read", uri, FileNotFoundError):
        if is_local(uri):
            with open(uri, "rb") as file:
                return file.read(byte_count)
        from google.api_core.exceptions import NotFound, RequestRangeNotSatisfiable

        blob = _get_bucket(uri).blob(_get_object_name(uri))
        try:
            return bytes(
                blob.download_as_bytes(end=byte_count - 1, raw_download=True, checksum=None)
            )
        except NotFound as error:
            raise FileNotFoundError(uri) from error
        except RequestRangeNotSatisfiable:
            # No range of an empty object is satisfiable.
            return b""


def get_generation(uri: str) -> int:
    with _wrap_errors("read", uri, FileNotFoundError):
        return os.stat(uri).st_mtime_ns if is_local(uri) else _get_bucket_store().generation(uri)


def list_directory(uri: str) -> list[str]:
    """Returns the sorted object URIs in a directory that has no subdirectories."""
    with contextlib.suppress(FileNotFoundError), _wrap_errors("list", uri, FileNotFoundError):
        if is_local(uri):
            return sorted(f"{uri}/{name}" for name in os.listdir(uri))
        return _get_bucket_store().list(f"{uri}/")
    return []


@contextlib.contextmanager
def open_file(uri: str) -> Iterator[BinaryIO]:
    """Opens the object for random access. Errors in the `with` block are reported with `uri`."""
    with _wrap_errors("read", uri, FileNotFoundError):
        if is_local(uri):
            with open(uri, "rb") as file:
                yield file
            return
        with get_blob(uri).open("rb", chunk_size=64 << 10, raw_download=True) as file:
            yield file


def create_object(uri: str, data: bytes) -> None:
    """Does nothing if the object exists, which a retry of the same write can cause."""
    with _ignore_existing(uri):
        if not is_local(uri):
            _get_bucket_store().create(uri, data, content_type=_CONTENT_TYPE)
            return
        # `tempfile` would create the file with mode 0600, which other users cannot read.
        temporary_file = Path(tempfile.gettempdir(), secrets.token_hex())
        try:
            temporary_file.write_bytes(data)
            _link_or_copy(temporary_file, Path(uri))
        finally:
            temporary_file.unlink(missing_ok=True)


def create_file(uri: str, source: Path) -> None:
    """Like `create_object`, but from a file. `source` must not be modified afterwards."""
    with _ignore_existing(uri):
        if is_local(uri):
            _link_or_copy(source, Path(uri))
        else:
            _get_bucket_store().create_file(uri, source, content_type=_CONTENT_TYPE)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(f"{error.filename} is a file") from error
    try:
        _fsync_file(source)
        os.link(source, target)
    except OSError:
        # `target` is on another file system. A partial copy is harmless, because no receipt lists
        # it. Local receipts are always linked: temporary files are in their staging directory.
        with source.open("rb") as reader, target.open("xb") as writer:
            try:
                shutil.copyfileobj(reader, writer)
                writer.flush()
                os.fsync(writer.fileno())
            except OSError:
                target.unlink()
                raise


def _fsync_file(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        os.fsync(file.fileno())


def compute_crc32c(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 18):
            checksum = google_crc32c.extend(checksum, chunk)
    return checksum
