"""Uploads finished attempts in the background: first the objects, then the receipt."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from rootlast_worker import storage
from rootlast_worker.contract.plan import Plan
from rootlast_worker.contract.receipt import Outcome, encode_receipt
from rootlast_worker.errors import StorageWriteError, describe_error, get_error_code
from rootlast_worker.paths import TEMPORARY_PREFIX
from rootlast_worker.runtime.child import AttemptResult
from rootlast_worker.runtime.cleanup import cleanup_on_exit

# One thread coordinates an attempt's upload, while the others write its objects in parallel.
_THREAD_COUNT = 3
# Storage can be temporarily slow, however short `retry.shard_timeout` is.
MIN_UPLOAD_TIMEOUT_S = 60.0

OnUploaded = Callable[[str, AttemptResult], None]
"""Receives the receipt's URI and the result, which is a failure if an upload failed."""


class ShardUploader:
    """Uploads at most one attempt at a time, which bounds the disk usage of pending shards."""

    def __init__(self, plan: Plan, parent_directory: str) -> None:
        self._plan = plan
        self.upload_directory = Path(tempfile.mkdtemp(dir=parent_directory))
        """The directory in which the next attempt writes its files."""
        self._active_directory = Path(tempfile.mkdtemp(dir=parent_directory))
        self._executor = ThreadPoolExecutor(_THREAD_COUNT)
        self._upload: Future[None] | None = None

    def submit(
        self, work_id: str, attempt_number: int, result: AttemptResult, on_uploaded: OnUploaded
    ) -> None:
        self.wait()
        directory = self.upload_directory
        self.upload_directory, self._active_directory = self._active_directory, directory

        def upload_attempt() -> None:
            final_result = self._upload_objects(result, directory)
            uri = f"{self._plan.receipts_uri}/{work_id}/{attempt_number}.json"
            receipt = encode_receipt(self._plan, work_id, attempt_number, final_result.outcome)
            storage.create_object(uri, receipt)
            on_uploaded(uri, final_result)

        self._upload = self._executor.submit(upload_attempt)

    def wait(self) -> None:
        """Waits for the current upload. Raises if its receipt could not be written."""
        upload, self._upload = self._upload, None
        timeout_s = max(self._plan.timeout_s, MIN_UPLOAD_TIMEOUT_S)
        try:
            if upload:
                upload.result(timeout_s)
        except TimeoutError:
            message = f"Could not write a shard to {self._plan.output.uri} in {timeout_s:g} s"
            raise StorageWriteError(message) from None

    def close(self) -> None:
        try:
            self.wait()
        finally:
            # A blocked write cannot be cancelled, so do not wait for its thread.
            self._executor.shutdown(wait=False)

    def _upload_objects(self, result: AttemptResult, directory: Path) -> AttemptResult:
        def upload_object(index: int, path: str) -> None:
            file = directory / str(index)
            storage.create_file(f"{self._plan.output.uri}/{path}", file)
            file.unlink()

        futures = [
            self._executor.submit(upload_object, index, stored_object["path"])
            for index, stored_object in enumerate(result.outcome.get("objects", []))
        ]
        errors = [error for future in futures if (error := future.exception())]
        if not errors:
            return result
        failure: Outcome = {"status": "failure", "error": describe_error(errors[0])}
        if "counters" in result.outcome:
            failure["counters"] = result.outcome["counters"]
        return AttemptResult(failure, get_error_code(errors[0]))


@contextlib.contextmanager
def open_uploader(plan: Plan) -> Iterator[ShardUploader]:
    """Keeps pending files outside the child's directory, so that they survive its crash."""
    directory = tempfile.mkdtemp(prefix=TEMPORARY_PREFIX)
    with cleanup_on_exit(directory), contextlib.closing(ShardUploader(plan, directory)) as uploader:
        yield uploader
