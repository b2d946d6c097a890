"""Summarizes the fields and labels of a dataset's records."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import signal_dataset as sds

from rootlast_worker.display import format_value, truncate_text
from rootlast_worker.plugins.caption import is_number

MAX_NAMES = 100
MAX_DISTINCT_VALUES = 10


def flatten_metadata(metadata: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Joins nested keys with dots, and replaces a list of objects with its length."""
    for key, value in metadata.items():
        if isinstance(value, Mapping):
            yield from flatten_metadata(value, f"{prefix}{key}.")
        elif isinstance(value, tuple) and all(isinstance(item, Mapping) for item in value):
            yield f"{prefix}{key} (count)", len(value)
        elif value is not None:
            yield prefix + key, value


def format_metadata(metadata: Mapping[str, Any]) -> list[dict[str, str]]:
    pairs = list(flatten_metadata(metadata))[:MAX_NAMES]
    return [{"name": name, "text": format_value(value)} for name, value in pairs]


def describe_fields(records: Sequence[sds.RecordMetadata]) -> list[dict[str, Any]]:
    fields: dict[str, dict[str, Any]] = {}
    for record in records:
        for name, field in record.fields.items():
            if name not in fields:
                dtype, axes = np.dtype(field.dtype).name, [axis.name for axis in field.axes]
                fields[name] = {"name": name, "dtype": dtype, "shape": field.shape, "axes": axes}
            common_shape = fields[name]["shape"]
            fields[name]["shape"] = [
                size if field.shape[axis : axis + 1] == (size,) else None
                for axis, size in enumerate(common_shape)
            ]
    return list(fields.values())[:MAX_NAMES]


def describe_labels(records: Sequence[sds.RecordMetadata]) -> list[dict[str, str]]:
    values_by_name = defaultdict(list)
    for record in records:
        for name, value in flatten_metadata(record.metadata):
            values_by_name[name].append(value)
    return [
        {"name": name, "text": _describe_distribution(values_by_name[name])}
        for name in list(values_by_name)[:MAX_NAMES]
    ]


def _describe_distribution(values: list[Any]) -> str:
    if all(map(is_number, values)):
        low, median, high = min(values), statistics.median_low(values), max(values)
        if low == high:
            return format_value(low)
        return f"{format_value(low)} to {format_value(high)}, median {format_value(median)}"
    counts = Counter(map(format_value, values))
    if len(counts) > MAX_DISTINCT_VALUES:
        return f"{len(counts)} values, such as {truncate_text(format_value(values[0]), 60)}"
    return ", ".join(f"{truncate_text(text, 40)} ({count})" for text, count in counts.most_common())
