"""`pyarrow.compute`, imported on first use: that takes 40 ms, and flat columns do not need it."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(importlib.import_module("pyarrow.compute"), name)
