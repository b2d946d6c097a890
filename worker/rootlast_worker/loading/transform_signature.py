"""Reads how a transform expects to be called. `inspect` imports this without pyarrow."""

import inspect
import re
import sys
import types
import typing
from collections.abc import Callable
from typing import Literal, NamedTuple

from rootlast_worker.errors import PluginError

BatchType = Literal["table", "record_batch", "pandas", "polars"]

_FIX = (
    "Define a function with the parameters (settings, batch), or a class with "
    "__init__(self, settings) and __call__(self, batch). `rng` may follow `batch`."
)
_BATCH_TYPES: dict[BatchType, str] = {
    "pandas": r"(?:pandas|pd)\.(?:\w+\.)*DataFrame",
    "polars": r"(?:polars|pl)\.(?:\w+\.)*DataFrame",
    "record_batch": r"(?:\w+\.)*RecordBatch",
}


class TransformSignature(NamedTuple):
    is_class: bool
    accepts_rng: bool
    batch_type: BatchType


def inspect_transform(name: str, plugin: object) -> TransformSignature:
    """Raises `PluginError` for an incompatible signature. It does not construct a class."""
    is_class = inspect.isclass(plugin)
    function = plugin
    if inspect.isclass(plugin):
        methods = (vars(base).get("__call__") for base in plugin.__mro__)
        function = next(filter(None, methods), None)
    if not callable(plugin) or not callable(function):
        raise PluginError(f"{name} is not a function, or a class with __call__", _FIX)
    signature = inspect.signature(function)
    accepts_rng = "rng" in signature.parameters
    try:
        if is_class:
            inspect.signature(plugin).bind("settings")
        # The first argument is `settings` or `self`.
        signature.bind("first", "batch", **({"rng": None} if accepts_rng else {}))
    except TypeError as error:
        raise PluginError(f"{name} has an incompatible signature: {error}", _FIX) from error
    batch_parameter = list(signature.parameters.values())[:2][-1]
    annotation = _format_annotation(batch_parameter.annotation, function)
    matches = (key for key, pattern in _BATCH_TYPES.items() if re.fullmatch(pattern, annotation))
    batch_type = next(matches, None)
    if batch_type is None and annotation.endswith("Frame"):
        raise PluginError(
            f"{name} annotates its batch as {annotation}",
            "Use pyarrow.Table, pandas.DataFrame or polars.DataFrame.",
        )
    return TransformSignature(is_class, accepts_rng, batch_type or "table")


def _format_annotation(annotation: object, function: Callable[..., object]) -> str:
    if isinstance(annotation, str):
        namespace = types.SimpleNamespace(__annotations__={"batch": annotation})
        module = sys.modules[inspect.unwrap(function).__module__]
        try:
            annotation = typing.get_type_hints(namespace, vars(module))["batch"]
        except NameError:
            # The name is imported only under TYPE_CHECKING.
            return str(annotation)
    if isinstance(annotation, type):
        return f"{annotation.__module__}.{annotation.__qualname__}"
    return ""
