"""The annotate task's part of the plan."""

from rootlast_worker.contract.plan import Model, PluginChoice, TaskConfig


class Inference(Model):
    model: str
    concurrency: int
    timeout_s: float
    api_key_secret: str | None
    project: str | None
    location: str


class AnnotateConfig(TaskConfig):
    name: str
    snapshot_id: str
    annotator: PluginChoice
    max_failed_fraction: float
    inference: Inference | None

    @property
    def max_processes(self) -> int | None:
        """Each process needs at least one of the run's concurrent requests."""
        return self.inference.concurrency if self.inference else None
