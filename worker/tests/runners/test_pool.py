import json
import os
import select
import signal
import subprocess
import time

import google_crc32c
import pytest
import signal_dataset
from support.runs import ENVIRONMENT, WORKER, StagedRun, create_plugin_choice

RANDOM_SOURCE = """
    AT_IMPORT = random.random() + np.random.random()

    def generate(settings, index, rng):
        print("a user's print")
        first_in_a_set = next(iter({f"name{n}" for n in range(50)}))
        values = [rng.random(), random.random(), np.random.random(), AT_IMPORT]
        threads = os.environ["OPENBLAS_NUM_THREADS"]
        return record(index, values, first=first_in_a_set, threads=threads)
"""


@pytest.fixture(scope="module")
def random_run(tmp_path_factory):
    run = StagedRun(tmp_path_factory.mktemp("random"), RANDOM_SOURCE, samples=23, shard_size=2)
    stdout, stderr = run.run_pool(3, environment={"OPENBLAS_NUM_THREADS": "8"})
    return run, stdout, stderr, run.publish()


def encode_records(dataset):
    return [signal_dataset.encode(record) for record in dataset.iter_records()]


def test_the_library_reads_the_shards_in_index_order(random_run):
    dataset = random_run[3]
    assert [record.id for record in dataset.iter_records()] == [str(n) for n in range(23)]
    assert dataset[0].metadata["threads"] == "1"


def test_receipts_list_each_objects_size_and_checksum(random_run):
    run = random_run[0]
    assert [receipt["record_count"] for receipt in run.read_receipts()] == [2] * 11 + [1]
    for receipt in run.read_receipts():
        assert receipt["attempt"] // 10**9 == 1
        for stored_object in receipt["objects"]:
            data = (run.output / stored_object["path"]).read_bytes()
            assert (stored_object["size"], stored_object["crc32c"]) == (
                len(data),
                google_crc32c.value(data),
            )


def test_stdout_lists_only_the_receipts_and_then_the_end_marker(random_run):
    run, stdout, stderr, _ = random_run
    assert sorted(stdout[:-1]) == sorted(map(str, run.directory.glob("receipts/*/*")))
    assert stdout[-1] == run.plan["end_uri"]
    assert run.read_end_marker() == {"version": 1, "error": None}
    # The repeatability check generates six samples.
    assert stderr == ["a user's print"] * (23 + 6)
    assert os.listdir(run.directory / "scratch") == ["observations"]


def test_records_are_the_same_at_any_shard_size_and_parallelism(random_run, tmp_path):
    other_run = StagedRun(tmp_path, RANDOM_SOURCE, samples=23, shard_size=10)
    other_run.run_pool(1)
    assert encode_records(other_run.publish()) == encode_records(random_run[3])


def test_random_values_differ_across_samples_sources_and_seeds(random_run, tmp_path):
    other_run = StagedRun(tmp_path, RANDOM_SOURCE, samples=23, shard_size=23)
    other_run.plan["task"]["seed"] = str(2**64 + 7)
    other_run.run_pool()
    records = [*random_run[3].iter_records(), *other_run.publish().iter_records()]
    assert len({value for record in records for value in record["x"].data[:3]}) == 2 * 23 * 3


def test_projections_share_one_scene_and_produce_one_record(tmp_path):
    source = """
        def generate(settings, index, rng):
            print("scene", index)
            return record(index, [rng.random()])

        def scaled(settings, scene):
            return {settings["name"]: Field(scene["x"].data * settings["by"], scene["x"].axes)}
    """
    run = StagedRun(tmp_path, source, samples=3, shard_size=3)
    run.plan["task"]["projections"] = [
        create_plugin_choice("gen.py:scaled", {"name": "one", "by": 1}),
        create_plugin_choice("gen.py:scaled", {"name": "two", "by": 2}),
    ]
    _, stderr = run.run_pool()
    records = list(run.publish().iter_records())
    assert stderr.count("scene 2") == 1
    for record in records:
        assert set(record) == {"one", "two"}
        assert record["two"].data == 2 * record["one"].data


def test_work_is_skipped_only_for_a_success_of_the_same_batch(tmp_path):
    run = StagedRun(tmp_path, RANDOM_SOURCE, samples=9, batch=2, work=[[0, 2], [7, 7]], tries=2)
    for work_id, attempt, status in [
        (0, 2 * 10**9, "success"),
        (1, 10**9, "success"),
        (2, 2 * 10**9, "failure"),
        (2, 2 * 10**9 + 1, "failure"),
    ]:
        path = tmp_path / "receipts" / f"{work_id:08d}" / f"{attempt}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"status": status}))
    (tmp_path / "receipts/00000001/2000000000.json").write_text('{"status": "succ')
    stdout, _ = run.run_pool()
    assert [line.split("/")[-2] for line in stdout[:-1]] == ["00000001", "00000007"]


def test_memory_does_not_grow_with_the_shard(tmp_path):
    source = """
        import resource

        def generate(settings, index, rng):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            return record(index, rng.random(16_384), peak=peak)
    """
    run = StagedRun(tmp_path, source, samples=800, shard_size=800)
    run.run_pool()
    metadata = run.publish().record_metadata
    # The shard is 100 MiB, more than the process's baseline memory. Sample 64 is the first one
    # generated after a write.
    assert metadata[799].metadata["peak"] < 1.25 * metadata[64].metadata["peak"]
    for path in run.output.glob("objects/data/*/*"):
        path.unlink()


BLOCKED_SOURCE = """
    def generate(settings, index, rng):
        # Stays open until both this process and its subprocess have exited.
        fifo = os.open(settings["fifo"], os.O_WRONLY)
        subprocess.Popen(["sleep", "600"], pass_fds=[fifo])
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.write(fifo, b".")
        ctypes.PyDLL(None).sleep(600)  # Blocks in native code while holding the GIL.
"""


@pytest.mark.parametrize(
    "stop",
    [
        subprocess.Popen.kill,
        lambda pool: pool.stdin.close(),
        lambda pool: os.killpg(pool.pid, signal.SIGINT),
    ],
    ids=["kill -9", "stdin closes", "Ctrl-C"],
)
def test_a_stopped_pool_leaves_no_process_file_or_receipt(tmp_path, stop):
    os.mkfifo(tmp_path / "fifo")
    run = StagedRun(tmp_path, BLOCKED_SOURCE, settings={"fifo": str(tmp_path / "fifo")})
    run.mark_repeatable()
    with run.start(2, process_group=0) as pool, open(tmp_path / "fifo", "rb", 0) as fifo:
        assert fifo.read(1) + fifo.read(1) == b".."
        assert any((tmp_path / "scratch").rglob("*.arrayrecord"))
        stop(pool)
        assert pool.wait(60) != 0
        assert select.select([fifo], [], [], 60)[0] and fifo.read(1) == b""
    deadline = time.monotonic() + 60
    while len(os.listdir(tmp_path / "scratch")) > 1 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert os.listdir(tmp_path / "scratch") == ["observations"]
    assert run.read_receipts() == []


def test_generator_can_start_subprocesses(tmp_path):
    source = """
        import multiprocessing

        def square(value):
            return value * value

        def generate(settings, index, rng):
            if index == 2:
                os.abort()
            with multiprocessing.get_context(["fork", "spawn"][index]).Pool(1) as pool:
                return record(index, pool.map(square, [index + 2]))
    """
    run = StagedRun(tmp_path, source, samples=3)
    run.run_pool()
    assert [item["x"].data[0] for item in run.publish().iter_records()] == [4, 9]
    assert run.read_errors()[2]["traceback"].count("most recent call") == 1


def test_standby_worker_runs_the_pool_that_stdin_names(tmp_path):
    run = StagedRun(tmp_path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen([*WORKER, "standby"], env=ENVIRONMENT, text=True, **pipes) as process:
        print(json.dumps(["pool", *run.stage()]), file=process.stdin, flush=True)
        assert process.wait() == 0
    assert run.read_end_marker()["error"] is None
    assert run.list_succeeded_shards() != []


def test_standby_worker_exits_when_stdin_closes():
    assert (
        subprocess.run([*WORKER, "standby", "--table"], env=ENVIRONMENT, input=b"").returncode == 0
    )
