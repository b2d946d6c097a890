"""The results of a transform whose output is a Signal Dataset."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

from signal_dataset import Record

from rootlast_worker.attempt import Attempt
from rootlast_worker.errors import UserError
from rootlast_worker.formats.signal_dataset import write_records
from rootlast_worker.formats.table.chunks import IndexedResults


def write_record_results(results: IndexedResults, attempt: Attempt) -> int:
    records = iter_records(results)
    first = next(records, None)
    # The format has no empty shard, so the attempt has no object.
    if first is None:
        return 0
    return write_records(itertools.chain([first], records), attempt)


def iter_records(results: IndexedResults) -> Iterator[Record]:
    for _, result in results:
        is_sequence = isinstance(result, Iterable) and not isinstance(result, Record | Mapping)
        for item in result if is_sequence else [result]:  # type: ignore[attr-defined]
            if not isinstance(item, Record):
                raise UserError(
                    f"The function returned {type(result).__name__}, expected a "
                    "signal_dataset.Record or an iterable of them. To return rows, set "
                    "storage.backend to delta or files."
                )
            yield item
