"""Calls the user's function or class with a batch of the type that it declares."""

import functools
import hashlib
import importlib
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import pyarrow as pa

from rootlast_worker.loading.transform_signature import inspect_transform
from rootlast_worker.seeding import seed_globals


class BatchFunction:
    def __init__(self, name: str, bound: Callable[..., object], seed: int) -> None:
        """`bound` is the plugin with its settings as the first argument."""
        self._bound, self._seed = bound, seed
        self._signature = inspect_transform(name, cast("functools.partial[object]", bound).func)

    @functools.cached_property
    def _function(self) -> Callable[..., object]:
        if not self._signature.is_class:
            return self._bound
        # Random values that the constructor draws must be equal in every process.
        seed_globals(self._seed, "constructor")
        return cast(Callable[..., object], self._bound())

    def prepare(self) -> None:
        """Constructs the class, once. The driver never calls this."""
        _ = self._function

    def apply(self, batch: Any, path: str, first_row: int) -> object:
        """The random state depends only on the seed, the file's relative `path` and `first_row`."""
        function = self._function
        if isinstance(batch, pa.Table):
            batch = _CONVERTERS[self._signature.batch_type](batch)
        seed_globals(self._seed, path, first_row)
        if not self._signature.accepts_rng:
            return function(batch)
        path_words = np.frombuffer(hashlib.sha256(path.encode()).digest(), "<u4").tolist()
        sequence = np.random.SeedSequence(self._seed, spawn_key=(*path_words, first_row))
        return function(batch, rng=np.random.default_rng(sequence))


def _convert_to_pandas(table: pa.Table) -> Any:
    """A column that has nulls gets a nullable dtype: float64 would round its integers."""
    pandas = importlib.import_module("pandas")
    # A stored index would otherwise be restored for some batches' row ranges only.
    frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True, use_threads=False)
    for index, column in enumerate(table.columns):
        is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        if is_number and column.null_count:
            frame.isetitem(index, pandas.arrays.ArrowExtensionArray(column))
    return frame


_CONVERTERS: dict[str, Callable[[pa.Table], object]] = {
    "table": lambda table: table,
    "record_batch": lambda table: table.combine_chunks().to_batches()[0],
    "pandas": _convert_to_pandas,
    "polars": lambda table: importlib.import_module("polars").from_arrow(table),
}
