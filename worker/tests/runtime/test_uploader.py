"""Tests that a shard is uploaded while the next one is generated."""

import threading
import time

import msgspec
import pytest
from support.runs import StagedRun
from support.servers import UploadServer, create_error_response

from rootlast_worker import storage
from rootlast_worker.contract.plan import Plan
from rootlast_worker.errors import StorageError
from rootlast_worker.runtime import uploader
from rootlast_worker.runtime.child import AttemptResult

SOURCE = """
    def generate(settings, index, rng):
        if _is_repeatability_check():
            return record(index)
        with open(settings["log"], "a") as log:
            print(index, file=log)
        if index == settings["crash"]:
            os._exit(3)
        return record(index)
"""


def create_bucket_run(directory, crash=None, **options):
    run = StagedRun(
        directory, SOURCE, settings={"log": str(directory / "log"), "crash": crash}, **options
    )
    run.plan["output"]["uri"] = "gs://bucket/set"
    return run


def list_started_indices(run):
    return [int(index) for index in (run.directory / "log").read_text().split()]


def test_slow_upload_overlaps_the_next_shard_and_survives_its_crash(tmp_path):
    run = create_bucket_run(tmp_path, crash=1, samples=4)
    observations = []

    def block_until_next_shard_crashes(name):
        deadline = time.monotonic() + 60
        while 1 not in list_started_indices(run) and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(0.1)
        observations.append((list_started_indices(run), run.read_receipts()))

    with UploadServer(block_until_next_shard_crashes) as bucket:
        run.run_pool(environment={"STORAGE_EMULATOR_HOST": bucket.url})
    # No third shard started, and no receipt was written before its objects.
    assert observations[0] == ([0, 1], [])
    assert run.list_succeeded_shards() == [0, 2, 3]
    object_paths = [
        item["path"] for receipt in run.read_receipts("success") for item in receipt["objects"]
    ]
    assert sorted(bucket.names) == sorted(f"set/{path}" for path in object_paths)
    assert [path.name for path in (tmp_path / "scratch").iterdir()] == ["observations"]


@pytest.mark.parametrize(
    ("rejected_index", "expected_order"), [(0, [0, 1, 0, 2]), (2, [0, 1, 2, 2])]
)
def test_shard_is_retried_after_a_failed_upload(tmp_path, rejected_index, expected_order):
    run = create_bucket_run(tmp_path, samples=3, tries=2)
    responses = iter([None] * rejected_index + [create_error_response(400)])

    def reject_once(name):
        return next(responses, None) if "/data/" in name else None

    with UploadServer(reject_once) as bucket:
        run.run_pool(environment={"STORAGE_EMULATOR_HOST": bucket.url})
    assert list_started_indices(run) == expected_order
    assert run.list_succeeded_shards() == [0, 1, 2]
    assert {work: item["kind"] for work, item in run.read_errors().items()} == {
        rejected_index: "storage"
    }


def test_persistent_upload_failure_stops_after_the_attempt_limit(tmp_path):
    run = create_bucket_run(tmp_path, samples=50, tries=3)
    with UploadServer(lambda name: create_error_response(400)) as bucket:
        run.run_pool(exit_code=78, environment={"STORAGE_EMULATOR_HOST": bucket.url})
    assert sorted(list_started_indices(run)) == [0, 0, 0, 1, 1, 1]
    assert len(run.read_receipts("failure")) == 6


def test_generated_shard_is_uploaded_when_the_next_listing_fails(tmp_path):
    run = create_bucket_run(tmp_path, samples=4)
    (tmp_path / "receipts").mkdir()
    (tmp_path / "receipts/00000002").write_text("a file in place of the directory")
    with UploadServer(lambda name: None) as bucket:
        run.run_pool(exit_code=78, environment={"STORAGE_EMULATOR_HOST": bucket.url})
    assert run.list_succeeded_shards() == list_started_indices(run) == [0, 1]


def test_blocked_write_times_out(tmp_path, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(storage, "create_object", lambda uri, data: released.wait(60))
    monkeypatch.setattr(uploader, "MIN_UPLOAD_TIMEOUT_S", 0)
    plan = msgspec.convert(StagedRun(tmp_path, timeout_s=0.1).plan, Plan)
    uploads = []
    with pytest.raises(StorageError, match=r"in 0\.1 s"), uploader.open_uploader(plan) as item:
        item.submit(
            "00000000", 1, AttemptResult({"status": "success"}), lambda *args: uploads.append(args)
        )
    assert uploads == []
    released.set()
