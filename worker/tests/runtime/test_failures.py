import resource
import subprocess
import sys
from pathlib import Path

import pytest
from support.runs import StagedRun

from rootlast_worker.errors import StorageError, StorageWriteError, get_error_code

FAILING_SOURCE = """
    def generate(settings, index, rng):
        print("generating", index)
        if index == 1:
            raise ValueError("no such signal")
        if index == 3:
            os.write(2, b"native output \\xff")
            ctypes.string_at(0)
        if index == 5:
            os.kill(os.getpid(), signal.SIGKILL)
        if index == 7:
            np.empty(2**60, dtype=np.uint8)
        if index == 9:
            sys.exit(3)
        if index == 11:
            return {"a": 1}
        if index == 13:
            print("x" * 1_000_000, "the end")
            raise ValueError("📡" * 20_000)
        if index == 15:
            if os.fork() == 0:
                time.sleep(600)
            os._exit(4)
        return record(index)
"""
VALID_SOURCE = "def generate(settings, index, rng): return record(index, rng.random(50_000))"


def disable_core_dumps():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@pytest.fixture(scope="module")
def failed_run(tmp_path_factory):
    run = StagedRun(tmp_path_factory.mktemp("failed"), FAILING_SOURCE, samples=20, shard_size=2)
    run.run_pool(2, preexec_fn=disable_core_dumps)
    return run


def test_failing_shards_do_not_stop_the_others(failed_run):
    assert failed_run.list_succeeded_shards() == [8, 9]
    assert [error["index"] for error in failed_run.read_errors().values()] == list(range(1, 16, 2))
    assert failed_run.read_end_marker()["error"] is None
    assert [path.name for path in (failed_run.directory / "scratch").iterdir()] == ["observations"]


def test_exception_reports_user_frames_and_the_attempts_output(failed_run):
    error = failed_run.read_errors()[0]
    assert (error["kind"], error["message"]) == ("exception", "ValueError: no such signal")
    assert error["traceback"].splitlines()[1].startswith('  File "gen.py", line ')
    assert error["output"] == "generating 0\ngenerating 1\n"


def test_crash_reports_the_signal_the_stack_and_the_output_tail(failed_run):
    error = failed_run.read_errors()[1]
    assert error["kind"] == "crash"
    assert "Segmentation fault" in error["message"]
    assert error["traceback"].split("last):\n")[-1].startswith('  File "gen.py"')
    assert error["output"] == "generating 2\ngenerating 3\nnative output \ufffd"


@pytest.mark.parametrize(
    ("work_index", "kind", "expected_text"),
    [
        (2, "crash", "killed by signal 9"),
        (3, "memory", "Out of memory"),
        (4, "exception", "SystemExit: 3"),
        (5, "exception", "returned dict, expected a signal_dataset.Record"),
        (7, "crash", "exited with code 4"),
    ],
)
def test_failure_has_the_expected_kind_and_message(failed_run, work_index, kind, expected_text):
    error = failed_run.read_errors()[work_index]
    assert error["kind"] == kind
    assert expected_text in error["message"]


def test_truncation_keeps_the_message_head_and_the_output_tail(failed_run):
    error = failed_run.read_errors()[6]
    assert error["message"] == "ValueError: " + "📡" * 994
    assert error["output"].endswith("xx the end\n")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_generator_output_does_not_accumulate_in_the_supervisor(tmp_path):
    source = """
        def generate(settings, index, rng):
            for _ in range(200 * index):
                os.write(1, bytes(2**20))
            status = Path(f"/proc/{os.getppid()}/status").read_text()
            return record(index, [int(status.partition("VmHWM:")[2].split()[0])])
    """
    run = StagedRun(tmp_path, source, samples=2, shard_size=2)
    with run.start(stderr=subprocess.DEVNULL) as pool:
        assert pool.wait(120) == 0
    before_kib, after_kib = (item["x"].data[0] for item in run.publish().iter_records())
    assert after_kib - before_kib < 20 * 1024


def test_storage_error_is_classified_by_type_and_not_by_message():
    assert get_error_code(StorageWriteError("any text")) == "storage_write_failed"
    assert get_error_code(StorageError("Could not write gs://bucket/object")) == "other"


def test_a_hang_in_native_code_times_out_with_its_stack(tmp_path):
    source = """
        def generate(settings, index, rng):
            if index == 0:
                ctypes.PyDLL(None).sleep(600)
            return record(index)
    """
    run = StagedRun(tmp_path, source, samples=2, timeout_s=2)
    run.run_pool(2)
    error = run.read_errors()[0]
    assert (error["kind"], error["index"]) == ("timeout", 0)
    assert "retry.shard_timeout (2 s)" in error["message"]
    assert 'File "gen.py"' in error["traceback"]
    assert run.list_succeeded_shards() == [1]


def test_invalid_buffered_record_is_reported_with_its_own_index(tmp_path):
    source = """
        def generate(settings, index, rng):
            invalid = Record("1", {"x": Field(np.zeros(2), (Axis("n", 3),))})
            return invalid if index == 1 else record(index)
    """
    run = StagedRun(tmp_path, source, samples=4, shard_size=4)
    run.run_pool(1)
    assert run.read_errors()[0]["index"] == 1


def test_each_attempt_writes_a_receipt_until_success_or_exhaustion(tmp_path):
    source = """
        attempts = []

        def generate(settings, index, rng):
            attempts.append(index)
            assert index == 2 and attempts.count(2) == 2
            return record(index)
    """
    run = StagedRun(tmp_path, source, samples=3, tries=3, tries_left={"00000001": 1})
    run.run_pool()
    assert [int(receipt["work_id"]) for receipt in run.read_receipts("failure")] == [0, 0, 0, 1, 2]
    assert run.list_succeeded_shards() == [2]


def test_unwritable_output_is_reported_with_its_path(tmp_path):
    run = StagedRun(tmp_path, VALID_SOURCE, samples=1)
    run.output.write_text("a file in place of the directory")
    run.run_pool(exit_code=78)
    error = run.read_errors()[0]
    assert error["kind"] == "storage"
    assert error["message"].startswith(f"Could not write {run.output}/objects/data/")


def test_full_disk_is_reported_and_stops_the_pool(tmp_path):
    run = StagedRun(tmp_path, VALID_SOURCE, samples=9, shard_size=8)
    limit = (2**20, 2**20)
    run.run_pool(exit_code=78, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    error = run.read_errors()[0]
    assert error["kind"] == "storage"
    assert error["message"] == f"Could not write to {tmp_path}/scratch: File too large"
    assert len(run.read_receipts()) == 1


def test_unwritable_receipts_exit_as_non_retryable(tmp_path):
    run = StagedRun(tmp_path, VALID_SOURCE)
    (tmp_path / "receipts").write_text("a file in place of the directory")
    stdout, stderr = run.run_pool(exit_code=78)
    assert stdout == []
    assert f"{tmp_path}/receipts" in stderr[-1]


def test_plan_with_a_mismatched_hash_is_rejected(tmp_path):
    run = StagedRun(tmp_path, VALID_SOURCE)
    stdout, stderr = run.run_pool(staged=[run.stage()[0], "0" * 64], exit_code=1)
    assert stdout == []
    assert "changed after submission" in stderr[-1]


def edit_module(run):
    Path(run.plan["code"]["files"][0]["uri"]).write_text("raise SystemExit('imported')")


def set_other_build(run):
    run.plan["code"]["worker_build"] = "b" * 64


def misspell_a_setting(run):
    run.plan["task"]["generator"] = {"name": "narrowband", "settings": '{"scen": {}}'}


@pytest.mark.parametrize(
    ("source", "corrupt_input", "expected_text"),
    [
        (VALID_SOURCE, edit_module, "gen.py changed after submission"),
        (VALID_SOURCE, lambda run: (run.directory / "gen.py").unlink(), "gen.py has been deleted"),
        (VALID_SOURCE, set_other_build, f"submitted for build {'b' * 64}"),
        (VALID_SOURCE, misspell_a_setting, "scen: unknown setting"),
        ("os._exit(5)", lambda run: None, "exited with code 5"),
    ],
)
def test_load_error_ends_the_batch_before_any_shard(tmp_path, source, corrupt_input, expected_text):
    run = StagedRun(tmp_path, source)
    corrupt_input(run)
    stdout, stderr = run.run_pool(exit_code=1)
    assert stdout == [run.plan["end_uri"]]
    assert expected_text in run.read_end_marker()["error"]["message"]
    assert expected_text in stderr[-1]
    assert run.read_receipts() == []
