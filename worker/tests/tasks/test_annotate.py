"""Tests the annotate task, with the real clients calling fake servers on loopback."""

import hashlib
import itertools
import json
import os
import tempfile
import threading
from pathlib import Path

import pytest
import signal_dataset as sds
from support import runs
from support.datasets import create_labelled_records, publish_dataset
from support.servers import (
    BucketServer,
    ModelServer,
    SecretServer,
    create_blocked_response,
    create_error_response,
    create_text_response,
)

from rootlast_worker.attempt import Attempt
from rootlast_worker.errors import StorageError, UserError, describe_error
from rootlast_worker.loading.plugins import PluginLoader
from rootlast_worker.loading.staging import parse_plan
from rootlast_worker.tasks import create_task
from rootlast_worker.tasks.annotate import gemini

KEY = "test-key-0123456789"
SECRET = "projects/p/secrets/gemini/versions/1"
INFERENCE = {
    "model": "m",
    "concurrency": 4,
    "timeout_s": 60,
    "api_key_secret": SECRET,
    "project": None,
    "location": "global",
}


class AnnotationRun:
    def __init__(self, directory, count=8, shard_size=8):
        self.directory, self.count, self.shard_size = directory, count, shard_size
        self.uri = str(directory / "dataset")
        self.dataset = publish_dataset(self.uri, create_labelled_records(count), shard_size)
        self.attempt_numbers = itertools.count(1)

    def start(self, source=None, settings=None, snapshot_id="s1", inference=None):
        self.staged = runs.StagedRun(
            self.directory, source, samples=self.count, shard_size=self.shard_size
        )
        self.staged.plan["output"] |= {"format": "annotation_set", "uri": self.uri}
        self.staged.plan["task"] = {
            "route": "annotate",
            "name": "notes",
            "snapshot_id": snapshot_id,
            "annotator": runs.create_plugin_choice(
                "gen.py:annotate" if source else "caption.declared.v1", settings
            ),
            "max_failed_fraction": 1,
            "inference": None if inference is None else INFERENCE | inference,
        }
        self.plan = parse_plan(self.staged.plan | {"run_key": "r-1"})
        self.task = create_task(self.plan, PluginLoader(self.plan.code.files, {}, {}))
        return self

    def write(self, work_id="00000000", dry_run=False):
        indices, number = self.plan.output.get_indices(work_id), next(self.attempt_numbers)
        directory = None if dry_run else Path(tempfile.mkdtemp())
        attempt = Attempt(
            self.plan, work_id, number, indices, lambda _: None, upload_directory=directory
        )
        self.last_attempt = attempt
        assert self.task.write(attempt) == len(indices)
        if directory:
            runs.upload_objects(attempt)
        return attempt

    def publish_rows(self, *attempts):
        """Publishes the attempts' rows with the library, and reads them back."""
        shards = []
        for attempt in attempts or [self.write()]:
            (stored_object,) = attempt.objects
            ids = tuple(f"r{n}" for n in attempt.indices)
            statuses = ("success",) * len(ids)
            location = (f"{self.uri}/{stored_object['path']}", stored_object["size"], None)
            identity = ("notes", "r-1", "s1", attempt.work_id, attempt.indices[0], ids)
            shards.append(sds.PublishedAnnotationShard(*identity, *location, statuses, statuses))
        sds.annotation.publish_shards(self.dataset, "notes", "r-1", shards)
        return list(sds.open(self.uri).annotations["notes"])

    def read_files(self):
        return {path: path.read_bytes() for path in self.directory.rglob("*") if path.is_file()}


@pytest.fixture
def run(tmp_path):
    return AnnotationRun(tmp_path)


@pytest.fixture(autouse=True)
def isolate_temporary_files(tmp_path_factory, monkeypatch):
    """These tests load code in-process, with no cleanup process to remove it."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path_factory.mktemp("temporary")))


@pytest.fixture
def secrets(monkeypatch):
    with SecretServer() as server:
        server.secrets[SECRET] = f"{KEY}\n".encode()
        monkeypatch.setenv("SECRET_MANAGER_EMULATOR_HOST", server.url.removeprefix("http://"))
        yield server


@pytest.fixture
def model(monkeypatch, secrets):
    with ModelServer() as server:
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
        monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", server.url)
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        monkeypatch.setattr(gemini, "BACKOFF_S", (0.001,) * 4)
        yield server


def test_offline_rows_match_their_records_and_leave_the_dataset_unchanged(tmp_path):
    run = AnnotationRun(tmp_path, count=7, shard_size=3)
    original_files = run.read_files()
    run.shard_size = 5
    attempts = [run.start().write("00000000"), run.write("00000001")]
    name = hashlib.sha256(b"00000001:2").hexdigest()[:32]
    path = f"annotations/sets/notes/r-1/objects/{name[:2]}/{name}.arrayrecord"
    assert attempts[1].objects[0]["path"] == path
    assert len(run.read_files()) == len(original_files) + 2
    rows = run.publish_rows(*attempts)
    assert [dict(row.values) for row in rows] == [
        {"caption": f"A signal with an SNR of {n}.0 dB.", "evidence": {"snr_db": n}}
        for n in range(7)
    ]
    assert original_files.items() <= run.read_files().items()


def test_record_without_evidence_is_skipped_without_a_request(run, model):
    rows = run.start(settings={"quantities": ["sinr_db"]}, inference={}).publish_rows()
    assert {(row.status, row.detail_status) for row in rows} == {("skipped", "nothing_to_annotate")}
    assert model.requested_indices == []


def test_different_snapshot_is_rejected(run):
    with pytest.raises(UserError, match="now has snapshot s1, and this run is pinned to s0"):
        run.start(snapshot_id="s0")


def test_user_defined_annotator_receives_its_settings(run):
    source = (
        "def annotate(settings, record): return {'n': record.metadata['snr_db'] * settings['by']}"
    )
    assert [row.values["n"] for row in run.start(source, {"by": 2}).publish_rows()] == list(
        range(0, 16, 2)
    )


@pytest.mark.parametrize(
    ("result", "inference", "message"),
    [
        ("'text'", None, "returned str, expected a dict"),
        ("{'model_prompt': 'Hi'}", None, "add an inference block"),
        ("{'a': 1}", {}, "returned model_prompt=None, expected a non-empty string"),
    ],
)
def test_invalid_annotator_result_is_rejected(run, model, result, inference, message):
    run.start(f"def annotate(settings, metadata): return {result}", inference=inference)
    with pytest.raises(UserError, match=message):
        run.write()


def test_metadata_is_read_once_for_each_shard(tmp_path, monkeypatch):
    run = AnnotationRun(tmp_path, count=200, shard_size=100)
    with BucketServer(tmp_path) as bucket:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", bucket.url)
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        run.uri = "gs://bucket/dataset"
        run.start().write("00000000", dry_run=True)
        bucket.reads.clear()
        run.write("00000001", dry_run=True)
    # One request for the size and one for the content.
    assert [Path(name).parts[:3] for name in bucket.reads] == [
        ("dataset", "objects", "metadata")
    ] * 2


def test_unusable_responses_become_failed_rows_with_a_reason(run, model):
    unusable_responses = {
        1: create_blocked_response(),
        2: create_text_response(" \n"),
        3: create_text_response("Half a", "MAX_TOKENS"),
        4: create_text_response("Some", "SAFETY"),
        5: (200, {}),
        6: create_text_response("Unfinished", None),
    }
    model.respond = lambda n: unusable_responses.get(n) or create_text_response(f"About {n}.")
    rows = run.start(inference={}).publish_rows()
    assert [(row.status, row.values.get("caption"), row.detail_status) for row in rows] == [
        ("success", "About 0.", None),
        ("failed", None, "blocked: SAFETY"),
        ("failed", None, "empty"),
        ("failed", None, "cut_off: MAX_TOKENS"),
        ("failed", None, "blocked: SAFETY"),
        ("failed", None, "empty"),
        ("failed", None, "cut_off: no finish reason"),
        ("success", "About 7.", None),
    ]
    causes = {"blocked_rows": 2, "cut_off_rows": 2}
    assert run.last_attempt.counters == {
        "failed_rows": 6,
        **causes,
        "input_tokens": 70,
        "output_tokens": 21,
    }
    for n, request in zip(model.requested_indices, model.requests, strict=True):
        assert rows[n].provenance["model"] == "m"
        sha256 = hashlib.sha256(request["prompt"].encode()).hexdigest()
        assert rows[n].provenance["prompt_sha256"] == sha256
        assert request["headers"]["x-goog-api-key"] == KEY


def test_throttling_server_errors_and_disconnects_are_retried(run, model):
    failures = [
        create_error_response(429),
        create_error_response(499),
        None,
        create_error_response(500),
    ]
    model.respond = lambda n: [*failures, create_text_response(f"About {n}.")][
        model.requested_indices.count(n) - 1
    ]
    rows = run.start(inference={}).publish_rows()
    assert [row.values["caption"] for row in rows] == [f"About {n}." for n in range(8)]
    assert run.last_attempt.counters["input_tokens"] == 80


@pytest.mark.parametrize(("timeout_s", "expected_header"), [(9, "10"), (30.5, "31")])
def test_server_timeout_header_is_at_least_ten_seconds(run, model, timeout_s, expected_header):
    run.start(inference={"timeout_s": timeout_s}).write()
    headers = {request["headers"]["X-Server-Timeout"] for request in model.requests}
    assert headers == {expected_header}


def test_unresponsive_model_times_out(run, model):
    released = threading.Event()
    model.respond = lambda n: released.wait(60) and None
    with pytest.raises(UserError, match=r"failed after 5 attempts: \w+Timeout"):
        run.start(inference={"timeout_s": 0.02}).write()
    released.set()


def test_the_pool_shares_the_concurrency_between_its_processes(tmp_path, model):
    run = AnnotationRun(tmp_path, count=16, shard_size=8).start(inference={"concurrency": 5})
    # Responses block until four requests are open, so each process must use its full share.
    barrier = threading.Barrier(4, timeout=60)
    model.respond = lambda n: (barrier.wait(), create_text_response("Fine."))[1]
    run.staged.run_pool(processes=2, environment=dict(os.environ))
    assert model.max_in_flight == 4
    counters = {"failed_rows": 0, "input_tokens": 80, "output_tokens": 24}
    assert [receipt["counters"] for receipt in run.staged.read_receipts("success")] == [
        counters
    ] * 2


def test_tokens_are_counted_once_when_every_upload_fails(run, model):
    run.start(inference={})
    (directory := Path(run.uri, "annotations")).mkdir(exist_ok=True)
    (directory / "sets").write_text("a file in place of the directory")
    run.staged.plan["tries"] = 3
    run.staged.run_pool(exit_code=78, environment=dict(os.environ))
    token_counts = [
        item["counters"].get("input_tokens", 0) for item in run.staged.read_receipts("failure")
    ]
    assert (len(model.requested_indices), sorted(token_counts)) == (8, [0, 0, 80])


def fail_after_five_responses(run, model):
    model.respond = lambda n: (
        create_blocked_response()
        if n == 1
        else create_text_response(f"First {n}.")
        if n < 5
        else create_error_response(429)
    )
    with pytest.raises(UserError, match=r"after 5 attempts: 429 .* Lower inference\.concurrency"):
        run.start(inference={"concurrency": 1}).write()
    assert model.requested_indices == [0, 1, 2, 3, 4, 5, 5, 5, 5, 5]
    assert run.last_attempt.counters == {"input_tokens": 50, "output_tokens": 15}
    model.requested_indices.clear()
    model.respond = lambda n: create_text_response(f"Second {n}.")


@pytest.mark.parametrize(("receipt", "input_tokens"), [(True, 30), (False, 80)])
def test_retry_requests_only_uncached_responses(run, model, receipt, input_tokens):
    fail_after_five_responses(run, model)
    if receipt:
        (directory := run.directory / "receipts/00000000").mkdir(parents=True)
        (directory / "1.json").write_text(json.dumps({"counters": run.last_attempt.counters}))
    rows = run.start(inference={}).publish_rows()
    assert sorted(model.requested_indices) == [5, 6, 7]
    assert [row.values.get("caption") for row in rows[:6]] == [
        *["First 0.", None, "First 2.", "First 3.", "First 4."],
        "Second 5.",
    ]
    # Together, the receipts count every token once.
    assert run.last_attempt.counters["input_tokens"] == input_tokens
    assert run.last_attempt.counters["failed_rows"] == 1


@pytest.mark.parametrize("change", ["prompt", "corruption"])
def test_stale_or_corrupt_cached_response_is_ignored(run, model, change):
    fail_after_five_responses(run, model)
    if change == "prompt":
        prompt = "f\"SNR of {metadata.metadata['snr_db']}\""
        run.start(f"def annotate(_, metadata): return dict(model_prompt={prompt})", inference={})
    else:
        for path in (run.directory / "scratch").rglob("*.json"):
            path.write_bytes(path.read_bytes()[:40])
    assert [row.values["caption"] for row in run.publish_rows()] == [
        f"Second {n}." for n in range(8)
    ]


def test_invalid_api_key_fails_without_retry_and_is_redacted(run, model, capfd):
    model.respond = lambda n: (
        create_error_response(400, f"API key {KEY} not valid.")
        if n
        else create_text_response(f"Hi {KEY}")
    )
    with pytest.raises(UserError, match=r"API key \[API key\] not valid") as raised:
        run.start(inference={"concurrency": 1}).write()
    assert model.requested_indices == [0, 1]
    assert KEY not in str([describe_error(raised.value), capfd.readouterr(), run.read_files()])


@pytest.mark.parametrize(
    ("payloads", "checksum_offset", "error_type", "message"),
    [
        ({}, 0, UserError, "roles/secretmanager.secretAccessor"),
        ({SECRET: KEY.encode()}, 1, StorageError, "checksum does not match"),
        ({SECRET: f"{KEY}\nmore".encode()}, 0, UserError, "not an API key"),
    ],
)
def test_unusable_secret_is_reported_without_its_payload(
    run, model, secrets, payloads, checksum_offset, error_type, message
):
    secrets.secrets, secrets.checksum_offset = payloads, checksum_offset
    with pytest.raises(error_type, match=message) as raised:
        run.start(inference={})
    assert KEY not in str(describe_error(raised.value))


def test_vertex_uses_default_credentials_without_a_secret(run, model, monkeypatch):
    account = dict.fromkeys(["client_id", "client_secret", "refresh_token", "token"], "fake")
    account |= {"type": "authorized_user", "expiry": "2999-01-01T00:00:00Z"}
    (file := run.directory / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "not-this-one")
    monkeypatch.setenv("GEMINI_API_KEY", "nor-this")
    run.start(inference={"api_key_secret": None, "project": "p", "location": "us-east1"}).write()
    request = model.requests[0]
    assert request["path"].endswith(
        "/projects/p/locations/us-east1/publishers/google/models/m:generateContent"
    )
    assert request["headers"]["Authorization"] == "Bearer fake"
    assert "x-goog-api-key" not in request["headers"]


def test_preview_and_replay_store_nothing(run, model):
    model.respond = lambda n: (
        create_blocked_response() if n == 1 else create_text_response(f"About {n}.")
    )
    original_files = run.read_files()
    assert run.start(inference={}).task.preview(2) == {
        "route": "annotate",
        "rows": [
            {"index": 0, "id": "r0", "status": "success", "text": "About 0."},
            {"index": 1, "id": "r1", "status": "failed", "text": "(failed: blocked: SAFETY)"},
        ],
        "input_tokens": 20,
        "output_tokens": 6,
    }
    run.write(dry_run=True)
    assert run.read_files() == original_files
