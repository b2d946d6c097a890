import subprocess
import sys

import pytest
from support.runs import ENVIRONMENT, StagedRun
from support.tables import create_table_run, read_run

pytestmark = pytest.mark.spark

SOURCE = """
    def generate(settings, index, rng):
        if index == 5:
            os.kill(os.getpid(), signal.SIGKILL)
        # Kills Spark's Python worker once, after its task has finished a shard.
        if index == 40 and not os.path.exists(settings["once"]):
            Path(settings["once"]).touch()
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)
        return record(index, [rng.random()], pid=os.getpid())
"""


def submit_driver(run):
    return subprocess.run(
        [sys.executable, "-c", "from rootlast_worker.spark import main; main()", *run.stage()],
        capture_output=True,
        text=True,
        cwd=run.directory,
        env=ENVIRONMENT
        | {
            "PYSPARK_PYTHON": sys.executable,
            "PYSPARK_SUBMIT_ARGS": "--master local[2,4] -c spark.ui.enabled=false pyspark-shell",
            "SPARK_LOCAL_HOSTNAME": "localhost",
            "SPARK_LOCAL_IP": "127.0.0.1",
        },
    )


def test_killed_shards_and_tasks_do_not_affect_other_shards(tmp_path):
    run = StagedRun(
        tmp_path, SOURCE, samples=100, tries=2, settings={"once": str(tmp_path / "once")}
    )
    completed = submit_driver(run)
    assert completed.returncode == 0, completed.stderr
    assert "100 shards in 32 tasks" in completed.stdout
    assert (tmp_path / "once").exists()
    assert run.list_succeeded_shards() == [
        work_index for work_index in range(100) if work_index != 5
    ]
    assert [receipt["error"]["index"] for receipt in run.read_receipts("failure")] == [5, 5]
    assert run.read_end_marker()["error"] is None
    # A child process is reused across tasks: one per core, plus one for each that was killed.
    assert len({record.metadata["pid"] for record in run.publish().iter_records()}) <= 5


def test_executors_cap_their_output_and_stop_at_carried_state(tmp_path):
    source = """
        noise = random.Random(7)

        def generate(settings, index, rng):
            if index >= 2:
                print("x" * 3_000_000)
            return record(index, [noise.random() if index == 5 else 0.0])
    """
    run = StagedRun(tmp_path, source, samples=6)
    completed = submit_driver(run)
    assert completed.returncode != 0
    assert "`noise` in gen.py" in run.read_end_marker()["error"]["message"]
    assert 5 not in run.list_succeeded_shards()
    assert 1 <= completed.stderr.count("omits the rest") <= 2
    assert len(completed.stderr) < 2_200_000


def test_driver_reports_invalid_settings_before_spark_starts(tmp_path):
    run = StagedRun(tmp_path, settings={"scene": {"samples": "many"}})
    completed = submit_driver(run)
    assert completed.returncode != 0
    assert "scene.samples" in run.read_end_marker()["error"]["message"]
    assert "scene.samples" in completed.stderr.splitlines()[-1]
    assert run.read_receipts() == []


def test_driver_converts_the_shards_of_an_earlier_batch(tmp_path):
    source = """
        def generate(settings, index, rng):
            return {"x": index if index < 3 else 0.5, "pid": os.getpid()}
    """
    run = create_table_run(tmp_path, source, work=[[0, 2]])
    run.run_pool()
    first_pids = read_run(run)["pid"].to_pylist()
    run.plan |= {"batch": 2, "work": [[3, 3]], "end_uri": str(tmp_path / "end-2")}
    completed = submit_driver(run)
    assert completed.returncode == 0, completed.stderr
    columns = read_run(run).to_pydict()
    assert (columns["x"], columns["pid"][:3]) == ([0, 1, 2, 0.5], first_pids)
