"""A small histogram of a column: of its values' ranges, its most frequent values or its lengths."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rootlast_worker.commands.show_table.cells import format_cell

MAX_BINS = 10

Bins = list[tuple[str | None, int]]


def compute_histogram(column: pa.ChunkedArray) -> dict[str, Any] | None:
    """Returns None if all values are null, or the type has no histogram."""
    if column.null_count == len(column):
        return None
    data_type, types = column.type, pa.types
    is_text = data_type in (pa.string(), pa.large_string())
    non_finite_count = 0
    if types.is_integer(data_type) or types.is_temporal(data_type):
        kind, bins = "ranges", _bin_integers(column)
    elif types.is_floating(data_type) or types.is_decimal(data_type):
        numbers = column.drop_null().cast(pa.float64()).to_numpy()
        finite_numbers = numbers[np.isfinite(numbers)]
        non_finite_count = len(numbers) - len(finite_numbers)
        kind, bins = "ranges", _bin_floats(finite_numbers)
    elif types.is_boolean(data_type) or (is_text and _has_repeated_values(column)):
        kind, bins = "values", _count_values(column)
    elif is_text:
        kind, bins = "lengths", _bin_integers(pc.utf8_length(column))
    elif data_type in (pa.binary(), pa.large_binary()):
        kind, bins = "lengths", _bin_integers(pc.binary_length(column))
    elif isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        if types.is_map(data_type):
            return None
        kind, bins = "lengths", _bin_integers(pc.list_value_length(column))
    else:
        return None
    return {
        "kind": kind,
        "bins": [{"label": label, "count": int(count)} for label, count in bins],
        "non_finite_count": non_finite_count,
    }


def _has_repeated_values(column: pa.ChunkedArray) -> bool:
    value_count = len(column) - column.null_count
    return bool(pc.count_distinct(column).as_py() <= max(MAX_BINS, value_count // 10))


def _count_values(column: pa.ChunkedArray) -> Bins:
    counts = pa.Table.from_struct_array(pc.value_counts(column.drop_null()))
    top = counts.sort_by([("counts", "descending"), ("values", "ascending")]).slice(0, MAX_BINS)
    return list(zip(map(format_cell, top["values"]), top["counts"].to_pylist(), strict=True))


def _bin_integers(column: pa.ChunkedArray) -> Bins:
    """Uses integer arithmetic, since a float64 cannot distinguish neighbouring 64-bit values."""
    values = column.drop_null().combine_chunks()
    if pa.types.is_temporal(values.type):
        values = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
    numbers = values.to_numpy()
    low, high = int(numbers.min()), int(numbers.max())
    width = (high - low) // MAX_BINS + 1
    # The subtraction wraps around, which gives the exact offset of a signed value too.
    offsets = numbers.astype(np.uint64) - np.uint64(low % 2**64)
    counts = np.bincount((offsets // np.uint64(width)).astype(np.int64))
    edges = [(start, min(high, start + width - 1)) for start in range(low, high + 1, width)]
    return _label_bins(edges, counts, lambda edge: format_cell(pa.scalar(edge, column.type)))


def _bin_floats(numbers: np.ndarray) -> Bins:
    if len(numbers) == 0:
        return []
    low, high = float(numbers.min()), float(numbers.max())
    # A weighted mean cannot overflow, as `high - low` can.
    inner_edges = {low * (1 - i / MAX_BINS) + high * (i / MAX_BINS) for i in range(1, MAX_BINS)}
    starts = sorted({low, *(edge for edge in inner_edges if low < edge < high)})
    counts = np.bincount(np.searchsorted(starts, numbers, side="right") - 1)
    edges = list(zip(starts, [*starts[1:], high], strict=True))
    return _label_bins(edges, counts, lambda edge: f"{edge:.6g}")


def _label_bins(
    edges: list[tuple[Any, Any]], counts: np.ndarray, format_edge: Callable[[Any], str | None]
) -> Bins:
    labels = (
        format_edge(start) if start == end else f"{format_edge(start)} to {format_edge(end)}"
        for start, end in edges
    )
    return list(zip(labels, counts, strict=True))
