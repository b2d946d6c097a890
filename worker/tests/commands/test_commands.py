import json
import re
import subprocess
from pathlib import Path

import pytest
from support.runs import (
    ENVIRONMENT,
    WORKER,
    StagedRun,
    call_command,
    create_plugin_choice,
    describe_code_file,
)

RAISES_AT_6 = """
    def generate(settings, index, rng):
        secret = index * 7
        if index == 6:
            raise ValueError("six")
        return record(index)
"""


def test_preview_estimates_the_total_size_and_stores_nothing(tmp_path):
    run = StagedRun(tmp_path, samples=250, shard_size=100)
    response = call_command("preview", {"plan": run.plan, "count": 5})
    assert list(tmp_path.iterdir()) == []
    assert (response["samples"], response["unrepeatable_indices"]) == (5, [])
    assert response["fields"] == {"iq": "complex64[4096]"}
    assert response["core_hours"] == pytest.approx(response["seconds_per_sample"] * 250 / 3600)
    run.run_pool()
    stored_bytes = sum(path.stat().st_size for path in run.output.rglob("*.arrayrecord"))
    assert response["total_bytes"] == pytest.approx(stored_bytes, rel=0.05)


def test_preview_reports_nondeterministic_samples(tmp_path):
    source = """
        def generate(settings, index, rng):
            return record(index, [(np.random.default_rng() if index == 2 else rng).random()])
    """
    response = call_command(
        "preview", {"plan": StagedRun(tmp_path, source, samples=4).plan, "count": 100}
    )
    assert (response["samples"], response["unrepeatable_indices"]) == (4, [2])


def test_preview_reports_the_index_that_raises(tmp_path):
    plan = StagedRun(tmp_path, RAISES_AT_6, samples=8).plan
    error = call_command("preview", {"plan": plan, "count": 8})["error"]
    assert (error["message"], error["index"]) == ("ValueError: six", 6)


def test_replay_runs_a_shard_or_one_sample_and_writes_nothing(tmp_path):
    plan = StagedRun(tmp_path, RAISES_AT_6, samples=8, shard_size=4).plan
    plan["code"]["worker_build"] = "another-build"

    def run_replay(index):
        return call_command(
            "replay", {"plan": plan, "work_id": "00000001", "index": index, "pdb": False}
        )

    assert run_replay(None)["error"]["index"] == 6
    assert run_replay(5)["record_count"] == 1
    assert "index is 2, expected 4 to 7" in run_replay(2)["error"]["message"]
    assert [path.name for path in tmp_path.iterdir()] == ["gen.py"]


def test_replay_opens_the_debugger_in_the_frame_that_raised(tmp_path):
    request = {
        "plan": StagedRun(tmp_path, RAISES_AT_6, samples=8).plan,
        "work_id": "00000006",
        "pdb": True,
    }
    (tmp_path / "request.json").write_text(json.dumps(request))
    completed = subprocess.run(
        [*WORKER, "replay", tmp_path / "request.json"],
        input="p ('secret', secret)\nquit\n",
        capture_output=True,
        text=True,
        env=ENVIRONMENT,
    )
    assert "('secret', 42)" in completed.stderr
    assert json.loads(completed.stdout)["error"]["message"] == "ValueError: six"


def test_probe_hash_is_independent_of_cpu_features():
    older_cpu_environment = {
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4",
        "OPENBLAS_CORETYPE": "Nehalem",
    }
    assert (
        call_command("probe", {}, **older_cpu_environment)["sha256"]
        == call_command("probe", {})["sha256"]
    )


def test_documented_plugins_run_unmodified(tmp_path):
    manual = (Path(__file__).parents[3] / "docs/generators.md").read_text()
    for name, source in re.findall(r"`(\w+\.py)`:\n\n```python\n(.*?)```", manual, re.S):
        (tmp_path / name).write_text(source)
    plan = StagedRun(tmp_path).plan
    plan["code"]["files"] = [describe_code_file(path) for path in tmp_path.glob("*.py")]

    plan["task"]["generator"] = create_plugin_choice("tone.py:generate", {"tone": {"noise": 0.2}})
    plan["task"]["projections"] = [
        create_plugin_choice("iq"),
        create_plugin_choice("power.py:project"),
    ]
    response = call_command("preview", {"plan": plan, "count": 2})
    assert response["fields"] == {"iq": "complex64[1024]", "power": "float32[1024]"}

    plan["task"] |= {"generator": create_plugin_choice("dice.py:generate"), "projections": []}
    plan["output"]["format"] = "files"
    assert list(call_command("preview", {"plan": plan, "count": 2})["fields"]) == [
        "game",
        "throw",
        "pips",
    ]


def test_blocked_command_exits_when_its_parent_is_killed(tmp_path):
    source = "def generate(*_): print(os.getppid()); time.sleep(600)"
    (tmp_path / "request").write_text(
        json.dumps({"plan": StagedRun(tmp_path, source).plan, "count": 1})
    )
    shell = ["/bin/sh", "-c", '"$@" & wait', "caller", *WORKER, "preview", tmp_path / "request"]
    with subprocess.Popen(shell, stderr=subprocess.PIPE, env=ENVIRONMENT) as caller:
        assert int(caller.stderr.readline()) == caller.pid
        caller.kill()
        # The command also holds the pipe, so EOF means that it has exited.
        assert caller.communicate(timeout=60) == (None, b"")


def test_command_kills_the_generators_subprocesses_on_exit(tmp_path):
    source = """
        def generate(settings, index, rng):
            if os.fork() == 0:
                time.sleep(600)
            return record(index)
    """
    # The call returns only after every process that holds the command's pipes has exited.
    assert (
        call_command("preview", {"plan": StagedRun(tmp_path, source).plan, "count": 1})["samples"]
        == 1
    )
