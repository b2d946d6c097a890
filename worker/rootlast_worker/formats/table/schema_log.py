"""The run's unified schema: a create-only log at `<scratch_uri>/schemas/<n>.json`.

Each entry has the merged profile of the shards so far, and the schema that follows from it. An
entry can add to the profile and keep the schema, so `schema_version` is the number of the entry
that last changed the schema.

In a run that reuses shards, the control plane writes the first entry. It has the columns of the
reused files, which may be wider than the profiles of those shards require.
"""

import dataclasses
import functools
import hashlib
import json
from typing import Any, NamedTuple

import pyarrow as pa

from rootlast_worker import storage
from rootlast_worker.formats.table.profile import (
    Profile,
    decode_profile,
    decode_shard_profile,
    encode_shard_profile,
    merge_profiles,
)
from rootlast_worker.formats.table.schema import SchemaRules, format_delta_schema
from rootlast_worker.formats.table.type_text import format_type


class SchemaEntry(NamedTuple):
    number: int
    schema_version: int
    profile: Profile
    schema: pa.Schema
    """Follows from `profile`."""
    columns: list[dict[str, str]]
    """The names and types in the files of `schema_version`."""


class SchemaLog:
    def __init__(self, scratch_uri: str, rules: SchemaRules) -> None:
        self.rules = rules
        self._uri, self._profiles_uri = f"{scratch_uri}/schemas", f"{scratch_uri}/profiles"
        self._latest = SchemaEntry(0, 0, Profile(), pa.schema([]), [])
        self._stored_digests: set[str] = set()

    def read_latest(self) -> SchemaEntry:
        while True:
            number = self._latest.number + 1
            try:
                document = json.loads(storage.read_object(f"{self._uri}/{number}.json"))
            except FileNotFoundError:
                return self._latest
            profile = decode_entry_profile(document)
            schema = self.rules.resolve_schema(profile)
            self._latest = SchemaEntry(
                number, document["schema_version"], profile, schema, document["columns"]
            )

    def register_profile(self, profile: Profile) -> SchemaEntry:
        """Returns an entry that covers `profile`. Retries after losing a race."""
        while True:
            latest = self.read_latest()
            merged = merge_profiles(latest.profile, profile)
            is_covered = latest.number and merged == latest.profile
            schema = latest.schema if is_covered else self.rules.resolve_schema(merged)
            columns = [{"name": field.name, "type": format_type(field.type)} for field in schema]
            is_unchanged = latest.number and columns == latest.columns
            if is_covered and is_unchanged:
                return latest
            number = latest.number + 1
            document = {
                "version": 1,
                "columns": columns,
                "delta_schema": format_delta_schema(schema) if self.rules.is_delta else None,
                "schema_version": latest.schema_version if is_unchanged else number,
                "profile": dataclasses.asdict(merged),
            }
            storage.create_object(f"{self._uri}/{number}.json", json.dumps(document).encode())

    def store_shard_profile(self, profile: Profile) -> str:
        """Returns the digest that names the stored profile. Most shards of a run share one."""
        content = json.dumps(encode_shard_profile(profile), separators=(",", ":")).encode()
        digest = hashlib.sha256(content).hexdigest()[:12]
        if digest not in self._stored_digests:
            storage.create_object(f"{self._profiles_uri}/{digest}.json", content)
            self._stored_digests.add(digest)
        return digest

    def read_shard_profile(self, digest: str) -> Profile:
        document = json.loads(storage.read_object(f"{self._profiles_uri}/{digest}.json"))
        return decode_shard_profile(document, 0, 0)


def decode_entry_profile(document: dict[str, Any]) -> Profile:
    if "profile" in document:
        return decode_profile(document["profile"])
    profiles = (
        decode_shard_profile(
            json.loads(shard["profile"]), shard["shard_index"], int(shard["first_index"])
        )
        for shard in document["reused_shards"]
    )
    return functools.reduce(merge_profiles, profiles, Profile())
