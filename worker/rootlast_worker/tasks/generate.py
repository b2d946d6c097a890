"""The generate task: calls the generator for each index and streams the results to a format."""

import dataclasses
import functools
import inspect
import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from rootlast_worker.attempt import Attempt
from rootlast_worker.contract.plan import Plan, PluginChoice, Seed, TaskConfig
from rootlast_worker.errors import IndexTracker
from rootlast_worker.formats import load_format
from rootlast_worker.loading.plugins import PluginLoader
from rootlast_worker.runtime.sample_digests import Probe, hash_values
from rootlast_worker.seeding import (
    derive_split_seed,
    iter_rngs,
    may_read_argument,
    seed_globals,
    seed_sample,
)


def _bind_split(generator: Callable[..., object], split: str | None) -> Callable[..., object]:
    """Passes `split` if the generator declares it. Without splits, its default value applies."""
    parameter = inspect.signature(generator).parameters.get("split")
    if parameter is None or (split is None and parameter.default is not parameter.empty):
        return generator
    return functools.partial(generator, split=split)


class GenerateConfig(TaskConfig, omit_defaults=True):
    seed: Seed
    generator: PluginChoice
    projections: list[PluginChoice]
    split: str | None = None


class GenerateTask:
    config_type = GenerateConfig

    def __init__(self, plan: Plan, config: GenerateConfig, plugins: PluginLoader) -> None:
        self._plan = plan
        self._seed = derive_split_seed(int(config.seed), config.split)
        self._format = load_format(plan)
        self._generator = _bind_split(plugins.bind("generators", config.generator), config.split)
        self._projections = [
            (choice.name, plugins.bind("projections", choice)) for choice in config.projections
        ]

    def write(self, attempt: Attempt) -> int:
        return self._format.write_samples(self.iter_results(attempt), attempt)

    def iter_results(self, attempt: Attempt) -> Iterator[object]:
        set_current_index = attempt.set_current_index
        generate_sample = self._generate_sample if self._projections else self._generator
        # Creating `rng` costs as much as a small row. In a replay, the debugger may read it.
        needs_rng = attempt.dry_run or may_read_argument(self._generator, 1)
        seed, indices = self._seed, attempt.indices
        rngs = iter_rngs(seed, indices) if needs_rng else itertools.repeat(None)
        for index, rng in attempt.select_items(zip(indices, rngs, strict=False)):
            set_current_index(index)
            seed_globals(seed, index)
            yield generate_sample(index, rng)
        set_current_index(None)

    def _seed_and_generate(self, index: int) -> object:
        return self._generate_sample(index, seed_sample(self._seed, index))

    def _generate_sample(self, index: int, rng: np.random.Generator | None) -> object:
        sample = self._generator(index, rng)
        if not self._projections:
            return sample
        from rootlast_worker.formats.signal_dataset import project_record

        return project_record(sample, self._projections)

    def create_probe(self, index: int) -> Probe:
        index %= self._plan.output.num_samples
        return Probe(
            functools.partial(self._seed_and_generate, index),
            lambda sample: self._format.encode_sample(sample, index),
        )

    def preview(self, count: int) -> Mapping[str, object]:
        output = self._plan.output
        count = min(count, output.num_samples)
        # Spread the indices over the run, since a sample's cost may depend on its index.
        indices = range(0, output.num_samples, output.num_samples // count)[:count]
        tracker = IndexTracker()
        with tracker.attach_index_to_errors():
            # These calls warm up imports and caches before the timed write.
            first_hashes = [self._hash_sample(index, tracker) for index in indices]
            self.write(
                _PreviewAttempt(self._plan, "00000000", 0, indices[:1], tracker.set_current_index)
            )
            attempt = _PreviewAttempt(self._plan, "00000000", 0, indices, tracker.set_current_index)
            start_time = time.perf_counter()
            self.write(attempt)
            seconds = (time.perf_counter() - start_time) / count
            # Reverse order detects state that one sample leaves for the next.
            second_hashes = [self._hash_sample(index, tracker) for index in reversed(indices)][::-1]
            field_types = (
                self._format.get_field_types(self._seed_and_generate(index), attempt.files)
                for index in indices
            )
            fields = next(filter(None, field_types), {})
        full_shard_count, remainder = divmod(output.num_samples, output.shard_size)
        return {
            "route": "generate",
            "samples": count,
            "seconds_per_sample": seconds,
            "core_hours": seconds * output.num_samples / 3600,
            "total_bytes": sum(
                shard_count * self._format.estimate_size(file, sample_count / count)
                for shard_count, sample_count in (
                    (full_shard_count, output.shard_size),
                    (int(remainder > 0), remainder),
                )
                for file in attempt.files
            ),
            "unrepeatable_indices": [
                index
                for index, a, b in zip(indices, first_hashes, second_hashes, strict=True)
                if a != b
            ],
            "fields": fields,
        }

    def _hash_sample(self, index: int, tracker: IndexTracker) -> dict[str, str]:
        tracker.set_current_index(index)
        return hash_values(self._format.encode_sample(self._seed_and_generate(index), index))


@dataclasses.dataclass
class _PreviewAttempt(Attempt):
    files: list[bytes] = dataclasses.field(default_factory=list)

    def add_object(self, path: str, source: Path) -> None:
        self.files.append(source.read_bytes())
