"""Formats metadata values and annotation rows as short strings."""

import json

import numpy as np
import signal_dataset as sds

MAX_TEXT_LENGTH = 500


def format_value(value: object) -> str:
    if isinstance(value, float):
        return np.format_float_positional(value, 7, fractional=False, trim="-")[:MAX_TEXT_LENGTH]
    text = value if isinstance(value, str) else json.dumps(value, default=dict, ensure_ascii=False)
    return truncate_text(text, MAX_TEXT_LENGTH)


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_caption(row: sds.AnnotationRecord) -> str:
    if row.status is not sds.AnnotationStatus.SUCCESS:
        return f"({row.status.value}: {row.detail_status or 'no reason given'})"
    return format_value(row.values.get("caption", row.values))
