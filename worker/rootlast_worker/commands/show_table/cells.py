"""Formats an Arrow value as short text, without converting all of a large value to Python."""

import json
from collections.abc import Iterable

import pyarrow as pa

from rootlast_worker.display import truncate_text

MAX_CELL_LENGTH = 200
_MAX_UTF8_BYTES_PER_CHARACTER = 4


def format_cell(value: pa.Scalar) -> str | None:
    """Returns None for a null."""
    if not value.is_valid:
        return None
    if isinstance(value, pa.ExtensionScalar | pa.DictionaryScalar):
        return format_cell(value.value)
    if isinstance(value, pa.ListScalar):
        text = f"[{_join_items(_format_nested(item) for item in value.values)}]"
    elif isinstance(value, pa.StructScalar):
        fields = (f"{field.name}: {_format_nested(value[i])}" for i, field in enumerate(value.type))
        text = f"{{{_join_items(fields)}}}"
    elif isinstance(value, pa.StringScalar):
        text = _get_prefix(value).decode(errors="replace")
    elif isinstance(value, pa.BinaryScalar):
        text = f"0x{_get_prefix(value).hex()}"
    elif isinstance(value, pa.DurationScalar):
        text = f"{value.value} {value.type.unit}"
    else:
        # Python's types would round nanoseconds, and add digits to a float32.
        text = value.cast(pa.string()).as_py()
    return truncate_text(text, MAX_CELL_LENGTH)


def _get_prefix(value: pa.BinaryScalar) -> bytes:
    return bytes(value.as_buffer()[: (MAX_CELL_LENGTH + 1) * _MAX_UTF8_BYTES_PER_CHARACTER])


def _format_nested(value: pa.Scalar) -> str:
    text = format_cell(value)
    if text is None or isinstance(value, pa.StringScalar):
        return json.dumps(text, ensure_ascii=False)
    return text


def _join_items(items: Iterable[str]) -> str:
    """Stops consuming `items` once the text is long enough to be truncated."""
    text = ""
    for item in items:
        text += f", {item}" if text else item
        if len(text) > MAX_CELL_LENGTH:
            break
    return text
