"""One attempt at one work ID: the interface between the runtime and a task."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rootlast_worker import storage
from rootlast_worker.contract.plan import Plan
from rootlast_worker.contract.receipt import Position, StoredObject, TableOutcome


@dataclass(frozen=True)
class Repair:
    schema_entry: str | None
    """The entry of the schema log that the table was published with, as JSON."""


@dataclass
class Attempt:
    plan: Plan
    work_id: str
    number: int
    indices: range
    """The sample indices to generate. A replay of one index narrows the range."""
    set_current_index: Callable[[Position], None]
    """Call with each index before generating it, then with None. Errors report the index."""
    process_count: int = 1
    """The maximum number of concurrent processes in the batch, for dividing a run-wide limit."""
    upload_directory: Path | None = None
    """Holds the files awaiting upload, each named by its index in `objects`."""
    objects: list[StoredObject] = field(default_factory=list)
    counters: Counter[str] = field(default_factory=Counter)
    """Written to the receipt, even if the attempt raises."""
    table: TableOutcome | None = None
    repair: Repair | None = None
    """Set if the attempt must reproduce published files. It does not change the schema log."""
    input_row_count: int | None = None
    """Set by a task that reads input files, for which `indices` has no meaning."""
    select_items: Callable[[Iterable[Any]], Iterable[Any]] = iter
    """Pass the inputs of the plugin's calls through this, lazily. It may select only a slice."""

    @property
    def dry_run(self) -> bool:
        """True in a replay or preview: `add_object` keeps no file, and the task must write none."""
        return self.upload_directory is None

    def add_object(self, path: str, source: Path) -> None:
        """Queues `source` for upload to `path` under the output, and lists it in the receipt."""
        size, crc32c = source.stat().st_size, storage.compute_crc32c(source)
        if self.upload_directory:
            shutil.move(source, self.upload_directory / str(len(self.objects)))
        self.objects.append({"path": path, "size": size, "crc32c": crc32c})
