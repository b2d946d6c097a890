"""The transform task's part of the plan."""

from rootlast_worker.contract.plan import (
    Model,
    NonNegativeInt,
    PluginChoice,
    PositiveInt,
    Seed,
    Sha256,
    TaskConfig,
)
from rootlast_worker.readers.options import ReaderOptions


class PinnedInputs(Model):
    manifest_sha256: Sha256
    content_sha256: Sha256
    file_count: NonNegativeInt
    byte_count: NonNegativeInt


class TransformConfig(TaskConfig):
    seed: Seed
    function: PluginChoice
    reader: ReaderOptions
    shard_bytes: PositiveInt | None
    sources: list[str]
    inputs: PinnedInputs
