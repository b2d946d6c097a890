"""Retries each work ID until it succeeds or has no attempts left, with a receipt per attempt."""

import secrets
from collections.abc import Callable, Iterator
from functools import partial

from rootlast_worker.contract.receipt import ATTEMPTS_PER_BATCH, WorkError
from rootlast_worker.runtime.carried_state import CarriedStateCheck
from rootlast_worker.runtime.child import AttemptResult, BatchContext
from rootlast_worker.runtime.child_process import ChildProcess
from rootlast_worker.runtime.pending_work import WorkItem
from rootlast_worker.runtime.repeatability import check_repeatability, generate_reversed_samples
from rootlast_worker.runtime.sample_digests import SampleDigests
from rootlast_worker.runtime.uploader import open_uploader


class Supervisor:
    """Runs no user code itself, so a shard's crash or timeout cannot affect the next shard."""

    def __init__(
        self, context: BatchContext, *, may_fork: bool = False, spare_count: int = 0
    ) -> None:
        """Spare children start now, while forking is still safe, and replace the first ones."""
        self.context = context
        self._child = ChildProcess(context, may_fork=may_fork)
        self._spares = [ChildProcess(context, may_fork=may_fork) for _ in range(spare_count)]
        self._state_check = CarriedStateCheck(context)

    def close(self) -> None:
        for child in (self._child, *self._spares):
            child.close()

    def load(self) -> WorkError | None:
        return self._ensure_child().load()

    def generate_reversed_samples(self) -> list[SampleDigests] | None:
        return generate_reversed_samples(self._child, self.context.plan)

    def check_repeatability(
        self, get_reversed_samples: Callable[[], list[SampleDigests] | None] = lambda: None
    ) -> WorkError | None:
        """Without another supervisor's reversed samples, it replaces its child to get them."""
        plan = self.context.plan
        return check_repeatability(self._child, self._restart_child, plan, get_reversed_samples)

    def run(
        self,
        pending: Iterator[WorkItem],
        on_written: Callable[[str], None],
        on_attempts_exhausted: Callable[[AttemptResult], None] = lambda _: None,
        may_store: Callable[[], bool] = lambda: True,
    ) -> None:
        """Uploads each shard while the child generates the next, so that its core stays busy.

        `on_written` receives each receipt's URI, and `on_attempts_exhausted` the result of a
        work ID's last attempt if it failed. `may_store` precedes each upload, and may block.
        """
        plan = self.context.plan
        retries: list[WorkItem] = []

        def handle_upload(item: WorkItem, uri: str, result: AttemptResult) -> None:
            on_written(uri)
            if "error" not in result.outcome:
                return
            if item.attempts_left > 1:
                retries.append(item._replace(attempts_left=item.attempts_left - 1))
            else:
                on_attempts_exhausted(result)

        def get_next_item() -> WorkItem | None:
            if not retries and (item := next(pending, None)):
                return item
            # The current upload may still fail and add a retry.
            uploader.wait()
            return retries.pop() if retries else None

        with open_uploader(plan) as uploader:
            while not self._state_check.has_failed and (item := get_next_item()):
                number = plan.batch * ATTEMPTS_PER_BATCH + secrets.randbelow(ATTEMPTS_PER_BATCH)
                result = self._ensure_child().run_attempt(item, number, uploader.upload_directory)
                if not may_store():
                    break
                if result.changed_chunks:
                    self._state_check.check_chunks(self._ensure_child(), result.changed_chunks)
                # The shard gets no receipt, so `resume --new-code` generates it again.
                if self._state_check.has_failed:
                    break
                uploader.submit(item.id, number, result, partial(handle_upload, item))
                if "error" in result.outcome:
                    uploader.wait()

    def _ensure_child(self) -> ChildProcess:
        return self._child if self._child.is_alive else self._restart_child()

    def _restart_child(self) -> ChildProcess:
        self._child.close()
        self._child = self._spares.pop() if self._spares else ChildProcess(self.context)
        return self._child
