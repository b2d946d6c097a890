"""Calls a run's plugins once, so that `inspect` sees the data files that they read."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from rootlast_worker.contract.plan import PluginKind
from rootlast_worker.loading.plugins import PluginLoader
from rootlast_worker.seeding import seed_sample


class BoundPlugin(NamedTuple):
    kind: PluginKind
    function: Callable[..., Any]
    settings: object


def call_plugins(plugins: Sequence[BoundPlugin], loader: PluginLoader) -> None:
    """The input of an annotator or a transform is in a bucket, so they get a placeholder."""

    @functools.cache
    def generate_scene() -> Any:
        generator = next((plugin for plugin in plugins if plugin.kind == "generators"), None)
        if generator is None:
            builtin = loader.load("generators", "narrowband")
            generator = BoundPlugin("generators", builtin.function, builtin.settings.build("{}"))
        split = _select_declared(generator.function, split="train")
        return generator.function(generator.settings, 0, seed_sample(0, 0), **split)

    for kind, function, settings in plugins:
        if kind == "generators":
            result = generate_scene()
        elif kind == "projections":
            result = function(settings, generate_scene())
        elif kind == "annotators":
            from signal_dataset import RecordMetadata

            result = function(settings, RecordMetadata.from_record(generate_scene()))
        else:
            import pyarrow as pa

            is_class = isinstance(function, type)
            transform = function(settings) if is_class else functools.partial(function, settings)
            result = transform(pa.table({}), **_select_declared(transform, rng=seed_sample(0, 0)))
        if isinstance(result, Iterator):
            next(result, None)


def _select_declared(function: Callable[..., object], **arguments: object) -> dict[str, object]:
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in arguments.items() if name in parameters}
