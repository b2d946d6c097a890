"""Writes one shard's rows as a Parquet file that has the run's unified schema."""

import contextlib
import functools
import json
import reprlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import pyarrow as pa

from rootlast_worker import storage
from rootlast_worker.attempt import Attempt
from rootlast_worker.contract.plan import TableConfig
from rootlast_worker.contract.receipt import TableReceipt
from rootlast_worker.formats.table.arrays import convert_array, create_struct, split_struct
from rootlast_worker.formats.table.chunks import Chunk, IndexedResults, iter_chunks
from rootlast_worker.formats.table.errors import (
    CONVERSION_ERRORS,
    ColumnError,
    find_invalid_position,
    join_path,
)
from rootlast_worker.formats.table.parquet_file import (
    ParquetFile,
    RowGroup,
    read_written_schema,
    rewrite_files,
)
from rootlast_worker.formats.table.profile import Profile, has_lost_nan, merge_profiles
from rootlast_worker.formats.table.schema import SchemaRules
from rootlast_worker.formats.table.schema_log import SchemaLog, decode_entry_profile
from rootlast_worker.formats.table.type_text import format_type

_FILE_NAME = "part.parquet"
_ROW_GROUP_BYTES = 16 << 20
# Accounts for the Arrow objects of a chunk, which outweigh the values of a very small frame.
_MIN_CHUNK_BYTES = 16 << 10


def write_results(results: IndexedResults, attempt: Attempt) -> int:
    """Writes the attempt's file and `attempt.table`, and returns the row count.

    Row groups are written with the schema known so far. If it changes, the rest go to a new segment
    file, and the segments are rewritten as one at the end.
    """
    log = _get_log(attempt)
    uses_log = not attempt.dry_run and not attempt.repair
    known_profile = log.read_latest().profile if uses_log else Profile()
    published_schema = None
    if attempt.repair and (entry_text := attempt.repair.schema_entry):
        published_schema = log.rules.resolve_schema(decode_entry_profile(json.loads(entry_text)))
    segments: list[ParquetFile] = []
    profile, digest = Profile(), None
    with tempfile.TemporaryDirectory() as directory, _report_error_index(attempt):
        try:
            for chunks, profile, inferred in _iter_row_groups(results, known_profile, log.rules):  # noqa: B007
                schema = published_schema or inferred
                if not segments or segments[-1].schema != schema:
                    if segments:
                        segments[-1].close()
                    path = Path(directory, str(len(segments)))
                    segments.append(ParquetFile(path, schema, has_statistics=log.rules.is_delta))
                segments[-1].write_row_group(chunks)
                chunks.clear()
        finally:
            if segments:
                segments[-1].close()
        if uses_log:
            _, schema_version, _, schema, _ = log.register_profile(profile)
            digest = log.store_shard_profile(profile)
        else:
            schema_version, schema = 0, published_schema or log.rules.resolve_schema(profile)
        file = segments[0] if segments else None
        if file and (len(segments) > 1 or file.schema != schema):
            paths, target = [segment.path for segment in segments], Path(directory, _FILE_NAME)
            file = rewrite_files(paths, target, schema, has_statistics=log.rules.is_delta)
        if file and attempt.repair:
            # The published file may be a conversion, whose pages end at other rows.
            copy = Path(shutil.copy(file.path, Path(directory, "copy")))
            converted = rewrite_files(
                [copy], Path(directory, "converted"), schema, has_statistics=False
            )
            attempt.add_object(converted.path.name, converted.path)
        return _add_file(file, schema_version, digest, attempt)


def convert_shard(receipt: TableReceipt, attempt: Attempt) -> int | None:
    """Rewrites the file of an earlier attempt with the latest schema, and returns the row count.

    Returns None if that file is missing or corrupt, or lacks a value that the schema can hold.
    """
    log = _get_log(attempt)
    if log.read_latest().schema_version < receipt.schema_version:
        return None
    # If no shard of the run is computed, this call narrows the schema to that of the reused ones.
    entry = log.register_profile(Profile())
    if not receipt.objects:
        return _add_file(None, entry.schema_version, receipt.profile, attempt)
    with tempfile.TemporaryDirectory() as directory:
        [stored_object], source = receipt.objects, Path(directory, "source")
        try:
            storage.download_object(f"{attempt.plan.output.uri}/{stored_object['path']}", source)
            profile = log.read_shard_profile(receipt.profile) if receipt.profile else Profile()
        except FileNotFoundError:
            return None
        actual = source.stat().st_size, storage.compute_crc32c(source)
        if actual != (stored_object["size"], stored_object["crc32c"]):
            return None
        stored_type = pa.struct(read_written_schema(str(source)))
        if has_lost_nan(profile, stored_type, pa.struct(entry.schema)):
            return None
        target = Path(directory, _FILE_NAME)
        file = rewrite_files([source], target, entry.schema, has_statistics=log.rules.is_delta)
        return _add_file(file, entry.schema_version, receipt.profile, attempt)


def _get_log(attempt: Attempt) -> SchemaLog:
    assert attempt.plan.table is not None
    return _open_log(attempt.plan.scratch_uri, msgspec.json.encode(attempt.plan.table))


@functools.cache
def _open_log(scratch_uri: str, config_json: bytes) -> SchemaLog:
    """Cached, so that a process reads each entry once."""
    return SchemaLog(scratch_uri, SchemaRules(msgspec.json.decode(config_json, type=TableConfig)))


@contextlib.contextmanager
def _report_error_index(attempt: Attempt) -> Iterator[None]:
    """Rows are checked in chunks, so the invalid one may precede the current sample."""
    try:
        yield
    except ColumnError as error:
        attempt.set_current_index(error.index if error.index in attempt.indices else None)
        raise


def _iter_row_groups(
    results: IndexedResults, known_profile: Profile, rules: SchemaRules
) -> Iterable[tuple[RowGroup, Profile, pa.Schema]]:
    """Yields each row group with the shard's profile so far, and a schema for both profiles."""
    chunks: RowGroup = []
    byte_count, profile, schema = 0, Profile(), None
    for chunk in iter_chunks(results):
        rows, chunk_profile = _apply_declared_types(chunk, rules)
        merged = merge_profiles(profile, chunk_profile)
        if schema is None or merged != profile:
            profile, schema = merged, rules.resolve_schema(merge_profiles(known_profile, merged))
        chunks.append(rows)
        byte_count += max(rows.nbytes, _MIN_CHUNK_BYTES)
        if byte_count >= _ROW_GROUP_BYTES:
            yield chunks, profile, schema
            chunks, byte_count = [], 0
    if chunks:
        yield chunks, profile, schema


def _apply_declared_types(chunk: Chunk, rules: SchemaRules) -> tuple[pa.StructArray, Profile]:
    if not rules.declared_types:
        return chunk.rows, chunk.profile
    columns, fields = split_struct(chunk.rows), dict(chunk.profile.fields)
    for name in filter(rules.declared_types.__contains__, fields):
        columns[name] = _convert_column(columns[name], rules.declared_types[name], name, chunk)
        fields[name] = Profile(first_index=fields[name].first_index)
    return create_struct(columns, len(chunk.rows)), Profile(chunk.profile.types, fields=fields)


def _convert_column(array: pa.Array, data_type: pa.DataType, name: str, chunk: Chunk) -> pa.Array:
    try:
        return convert_array(array, data_type)
    except CONVERSION_ERRORS as error:
        position = find_invalid_position(
            len(array), lambda count: convert_array(array[:count], data_type)
        )
        raise ColumnError(
            join_path("", name),
            chunk.get_index(position),
            f"is {format_type(array.type)} ({reprlib.repr(str(array[position]))[1:-1]}), which "
            f"{format_type(data_type)} in storage.schema cannot hold exactly: {error}.",
        ) from error


def _add_file(
    file: ParquetFile | None, schema_version: int, profile_digest: str | None, attempt: Attempt
) -> int:
    attempt.table = {"schema_version": schema_version, "stats": {}}
    if profile_digest:
        attempt.table["profile"] = profile_digest
    if file is None:
        return 0
    path = f"data/{attempt.work_id}/{attempt.number}/{_FILE_NAME}"
    attempt.add_object(path, file.path)
    if file.statistics:
        attempt.table["stats"][path] = file.statistics.encode()
    return file.row_count
