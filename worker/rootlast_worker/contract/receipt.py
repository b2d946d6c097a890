"""The receipt and the end marker."""

import json
from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta

from rootlast_worker.contract.plan import Model, Plan

# An attempt number is the batch number times this, plus a random offset below it.
ATTEMPTS_PER_BATCH = 1_000_000_000

Position = int | str | None
"""What an attempt is processing: a sample's index, or the location of input rows."""

ErrorKind = Literal["exception", "timeout", "crash", "memory", "storage"]


class StoredObject(TypedDict):
    path: str
    size: int
    crc32c: int


class WorkError(TypedDict):
    kind: ErrorKind
    message: str
    traceback: str
    index: int | None
    output: str
    location: NotRequired[str]


class Counters(TypedDict, total=False):
    skipped_rows: int
    failed_rows: int
    blocked_rows: int
    cut_off_rows: int
    input_tokens: int
    output_tokens: int


class ReceiptCode(TypedDict):
    hash: str
    image: str | None


class TableOutcome(TypedDict):
    schema_version: int
    """The number of the schema log's entry that the objects were written with."""
    stats: dict[str, str]
    """The Delta Lake statistics of each object, by path. Empty for other type systems."""
    profile: NotRequired[str]
    """The shard's own profile is `<scratch_uri>/profiles/<profile>.json`."""


class Outcome(TypedDict):
    """The receipt fields that describe the result of the attempt."""

    status: Literal["success", "failure"]
    record_count: NotRequired[int]
    objects: NotRequired[list[StoredObject]]
    error: NotRequired[WorkError]
    counters: NotRequired[Counters]
    table: NotRequired[TableOutcome]
    code: NotRequired[ReceiptCode]
    """Defaults to the plan's. A converted shard keeps the code that generated its rows."""


class Receipt(Outcome):
    version: int
    run_key: str
    work_id: str
    attempt: int


class TableReceipt(Model):
    """The fields of a version 2 success receipt that a conversion reads."""

    status: Literal["success"]
    run_key: str
    work_id: str
    attempt: int
    code: ReceiptCode
    objects: Annotated[list[StoredObject], Meta(max_length=1)]
    table: TableOutcome

    @property
    def schema_version(self) -> int:
        return self.table["schema_version"]

    @property
    def profile(self) -> str | None:
        return self.table.get("profile")


class EndMarker(TypedDict):
    version: int
    error: WorkError | None


def create_work_error(
    kind: ErrorKind, message: str, traceback: str = "", index: Position = None, output: str = ""
) -> WorkError:
    """Keeps the start of `message`, and the end of `traceback` and `output`."""
    if isinstance(index, str):
        error = create_work_error(kind, f"In {index}: {message}", traceback, None, output)
        return {**error, "location": index}
    return {
        "kind": kind,
        "message": _slice_utf16(message, slice(2 * 2000)),
        "traceback": _slice_utf16(traceback, slice(-2 * 16_000, None)),
        "index": index,
        "output": _slice_utf16(output, slice(-2 * 8000, None)),
    }


def _slice_utf16(text: str, byte_range: slice) -> str:
    """zod counts UTF-16 code units. A surrogate pair that the slice splits is dropped."""
    return text.encode("utf-16-le", "replace")[byte_range].decode("utf-16-le", "ignore")


def encode_receipt(plan: Plan, work_id: str, attempt_number: int, outcome: Outcome) -> bytes:
    receipt: Receipt = {
        "version": plan.version,
        "run_key": plan.run_key,
        "work_id": work_id,
        "attempt": attempt_number,
        "code": {"hash": plan.code.hash, "image": plan.code.image},
        **outcome,
    }
    return json.dumps(receipt).encode()


def encode_end_marker(error: WorkError | None) -> bytes:
    return json.dumps(EndMarker(version=1, error=error)).encode()
