"""Determines from the stored receipts which of a batch's work IDs are pending."""

import json
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from typing import NamedTuple

import msgspec

from rootlast_worker import storage
from rootlast_worker.contract.plan import Plan
from rootlast_worker.contract.receipt import ATTEMPTS_PER_BATCH, TableReceipt


class WorkItem(NamedTuple):
    id: str
    attempts_left: int
    table_receipts: tuple[TableReceipt, ...] = ()
    """Earlier successes, newest schema first. An intact one is converted, not regenerated."""


def iter_pending_work(
    plan: Plan, work_ids: Iterable[str], schema_version: int | None = None
) -> Iterator[WorkItem]:
    """Prefetches the receipts of the next work ID, so that no core waits for a listing.

    With `schema_version`, yields the work IDs that have succeeded, but only with an older schema.
    """
    with ThreadPoolExecutor(1) as executor:
        futures = (
            executor.submit(_read_work_item, plan, work_id, schema_version) for work_id in work_ids
        )
        for future, _ in pairwise(chain(futures, [None])):
            if future and (item := future.result()).attempts_left > 0:
                yield item


def _read_work_item(plan: Plan, work_id: str, schema_version: int | None) -> WorkItem:
    """Counts only this batch's receipts: an earlier batch's success may have been invalidated."""
    statuses, table_receipts = [], []
    for uri in storage.list_directory(f"{plan.receipts_uri}/{work_id}"):
        if not (match := re.search(r"/(\d+)\.json$", uri)):
            continue
        is_current = int(match[1]) // ATTEMPTS_PER_BATCH == plan.batch
        content = storage.read_object(uri) if is_current or plan.table else b""
        if is_current:
            statuses.append(_parse_status(content))
        if plan.table and (receipt := _parse_table_receipt(content, plan, work_id)):
            table_receipts.append(receipt)
    table_receipts.sort(key=lambda receipt: (receipt.schema_version, receipt.attempt), reverse=True)
    if schema_version is None:
        is_pending = "success" not in statuses
    else:
        is_pending = bool(table_receipts) and table_receipts[0].schema_version < schema_version
    attempts_left = plan.tries_left.get(work_id, plan.tries) - statuses.count("failure")
    return WorkItem(work_id, attempts_left if is_pending else 0, tuple(table_receipts))


def _parse_status(receipt: bytes) -> object:
    """Returns None for a corrupt receipt, which the control plane also ignores."""
    try:
        return json.loads(receipt)["status"]
    except (ValueError, TypeError, KeyError):
        return None


def _parse_table_receipt(content: bytes, plan: Plan, work_id: str) -> TableReceipt | None:
    try:
        receipt = msgspec.json.decode(content, type=TableReceipt)
    except msgspec.DecodeError:
        return None
    return receipt if (receipt.run_key, receipt.work_id) == (plan.run_key, work_id) else None
