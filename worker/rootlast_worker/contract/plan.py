"""The plan: the staged document that assigns work to one batch."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

PluginKind = Literal["generators", "transforms", "projections", "annotators"]
Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$")]
Seed = Annotated[str, Meta(pattern=r"^\d+$")]
NonNegativeInt = Annotated[int, Meta(ge=0)]
PositiveInt = Annotated[int, Meta(gt=0)]


class Model(Struct):
    """Not a pydantic model, because importing pydantic takes as long as NumPy and pyarrow."""


class PluginChoice(Model):
    name: str
    settings: str
    """JSON text, so that the plugin receives each number literal unchanged."""


class TaskConfig(Model):
    """Each task subclasses this with its own fields, and validates them."""

    route: str
    """The task type: a key of `tasks.TASKS`."""

    @property
    def max_processes(self) -> int | None:
        """The maximum number of concurrent processes in a batch. None means no limit."""
        return None


class Output(Model):
    format: str
    uri: str
    num_samples: NonNegativeInt
    shard_size: PositiveInt

    @property
    def shard_count(self) -> int:
        return -(-self.num_samples // self.shard_size)

    def get_indices(self, work_id: str) -> range:
        first = int(work_id) * self.shard_size
        return range(first, min(first + self.shard_size, self.num_samples))


class TableConfig(Model, forbid_unknown_fields=True):
    declared_types: dict[str, str] = field(name="schema")
    type_system: Literal["parquet", "delta"]


class CodeFile(Model, omit_defaults=True):
    role: Literal["module", "project", "package", "requirements"]
    name: str
    sha256: Sha256
    uri: str
    path: str | None = None
    """A module's path relative to the config, if that is not `name`."""


class Project(Struct, frozen=True):
    directory: str | None = None
    """The config's directory, if it is on this machine."""
    directory_name: str = ""
    import_paths: list[str] = field(default_factory=list)
    """Relative to the config."""
    ignored_paths: list[str] = field(default_factory=list)
    """Directories whose files are never inputs."""


_NO_PROJECT = Project()


class Code(Model, omit_defaults=True):
    hash: Sha256
    image: str | None
    files: list[CodeFile]
    sources: dict[str, Sha256]
    worker_version: str | None
    worker_build: str | None
    project: Project = _NO_PROJECT
    source_hash: Sha256 | None = None


class Plan(Model, forbid_unknown_fields=True, omit_defaults=True):
    version: Literal[1, 2]
    run_id: str
    run_key: str
    batch: PositiveInt
    work: list[tuple[NonNegativeInt, NonNegativeInt]]
    tries: PositiveInt
    tries_left: dict[str, PositiveInt]
    timeout_s: Annotated[float, Meta(gt=0)]
    output: Output
    receipts_uri: str
    end_uri: str
    scratch_uri: str
    code: Code
    task: dict[str, Any]
    """`tasks.parse_task_config` converts it to the task's `TaskConfig`."""
    table: TableConfig | None = None

    def __post_init__(self) -> None:
        if self.version == 1 and self.table is not None:
            raise ValueError("table is not allowed in version 1")

    @property
    def work_count(self) -> int:
        return sum(last - first + 1 for first, last in self.work)

    def iter_work_ids(self, offset: int = 0, step: int = 1) -> Iterator[str]:
        work_indices = chain.from_iterable(range(first, last + 1) for first, last in self.work)
        return (f"{number:08d}" for number in islice(work_indices, offset, None, step))

    def iter_run_work_ids(self, offset: int = 0, step: int = 1) -> Iterator[str]:
        """Includes the work IDs of other batches."""
        return (f"{number:08d}" for number in range(offset, self.output.shard_count, step))
