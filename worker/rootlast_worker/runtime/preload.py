"""Imports the modules that a pool's children need, so that they share one import by forking."""

import gc
import importlib

_TABLE_MODULES = ["rootlast_worker.formats.table"]
_RECORD_MODULES = [
    "array_record.python.array_record_module",
    "rootlast_worker.formats.signal_dataset",
    "rootlast_worker.loading.typed_settings",
]


def import_worker_modules(*, has_table: bool, has_statistics: bool = False) -> None:
    for name in [
        "rootlast_worker.runners.pool",
        *(_TABLE_MODULES if has_table else _RECORD_MODULES),
        *(["pyarrow.compute"] if has_statistics else []),
    ]:
        importlib.import_module(name)
    # Imported objects live until exit, and a collection would copy their pages in each child.
    gc.freeze()
