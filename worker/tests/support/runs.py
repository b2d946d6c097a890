"""Stages a plan as the control plane does, and runs the worker on it in a subprocess."""

import hashlib
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import signal_dataset

WORKER = [sys.executable, "-P", "-m", "rootlast_worker"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "NO_GCE_CHECK": "true"}

PRELUDE = """\
import ctypes, dataclasses, os, random, signal, subprocess, sys, time, traceback
from pathlib import Path
import numpy as np
from signal_dataset import Axis, Field, Record

def _is_repeatability_check():
    return any(frame.name == "_run_probes" for frame in traceback.extract_stack())

def record(index, values=(0.0,), **labels):
    data = np.asarray(values, dtype=np.float64)
    return Record(str(index), {"x": Field(data, (Axis("n", len(data)),))}, metadata=labels)

"""


def describe_code_file(path, role="module"):
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    return {"role": role, "name": path.name, "sha256": sha256, "uri": str(path)}


def write_module(directory, source):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "gen.py").write_text(PRELUDE + textwrap.dedent(source))
    return describe_code_file(directory / "gen.py")


def create_plugin_choice(name, settings=None):
    text = settings if isinstance(settings, str) else json.dumps(settings or {})
    return {"name": name, "settings": text}


def upload_objects(attempt):
    """Moves the files of an in-process attempt to the output, as the uploader would."""
    for index, stored_object in enumerate(attempt.objects):
        os.renames(
            attempt.upload_directory / str(index),
            Path(attempt.plan.output.uri, stored_object["path"]),
        )


def call_command(command, request, **environment):
    """Runs a command other than `pool`, and returns its JSON response."""
    completed = subprocess.run(
        [*WORKER, command],
        input=json.dumps(request),
        capture_output=True,
        text=True,
        env=ENVIRONMENT | environment,
    )
    response = json.loads(completed.stdout)
    assert completed.returncode == int("error" in response), completed.stderr
    return response


class StagedRun:
    """Edit `plan` before `run_pool`. `source` defines `generate`; the default is narrowband."""

    def __init__(self, directory, source=None, *, samples=4, shard_size=1, settings=None, **plan):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.output = directory / "output"
        self.plan = {
            "version": 1,
            "run_id": "test",
            "run_key": "test-0123456789",
            "batch": 1,
            "work": [[0, (samples - 1) // shard_size]],
            "tries": 1,
            "tries_left": {},
            "timeout_s": 120,
            "output": {
                "format": "signal_dataset",
                "uri": str(self.output),
                "num_samples": samples,
                "shard_size": shard_size,
            },
            "receipts_uri": str(directory / "receipts"),
            "end_uri": str(directory / "end.json"),
            "scratch_uri": str(directory / "scratch"),
            "code": {
                "hash": "c" * 64,
                "image": None,
                "files": [write_module(directory, source)] if source else [],
                "sources": {},
                "worker_version": None,
                "worker_build": None,
            },
            "task": {
                "route": "generate",
                "seed": "7",
                "generator": create_plugin_choice(
                    "gen.py:generate" if source else "narrowband", settings
                ),
                "projections": [],
            },
            **plan,
        }

    def mark_repeatable(self):
        """Leaves the result of an earlier batch's check, so that no extra sample is generated."""
        path = Path(self.plan["scratch_uri"], "observations", self.plan["code"]["hash"])
        path.mkdir(parents=True, exist_ok=True)
        (path / "repeatability.json").write_text('{"version": 1, "repeatable": true}')

    def stage(self):
        """Writes the plan, and returns its URI and SHA-256."""
        path = self.directory / "plan.json"
        path.write_text(json.dumps(self.plan))
        return [str(path), hashlib.sha256(path.read_bytes()).hexdigest()]

    def start(self, processes=1, staged=None, environment=None, stderr=subprocess.PIPE, **options):
        return subprocess.Popen(
            [*WORKER, "pool", *(staged or self.stage()), "--processes", str(processes)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            errors="replace",
            env=ENVIRONMENT | (environment or {}),
            **options,
        )

    def run_pool(self, processes=1, *, exit_code=0, **options):
        """Runs the pool to completion, and returns the lines of stdout and of stderr."""
        process = self.start(processes, **options)
        # `communicate` closes stdin, which stops the pool unless a duplicate stays open.
        with os.fdopen(os.dup(process.stdin.fileno())):
            stdout, stderr = process.communicate()
        assert process.returncode == exit_code, stderr
        return stdout.splitlines(), stderr.splitlines()

    def read_receipts(self, status=None):
        paths = sorted((self.directory / "receipts").glob("*/*.json"))
        receipts = [json.loads(path.read_text()) for path in paths]
        return [receipt for receipt in receipts if status in (None, receipt["status"])]

    def read_errors(self):
        return {
            int(receipt["work_id"]): receipt["error"] for receipt in self.read_receipts("failure")
        }

    def list_succeeded_shards(self):
        return [int(receipt["work_id"]) for receipt in self.read_receipts("success")]

    def read_end_marker(self):
        return json.loads((self.directory / "end.json").read_text())

    def publish(self):
        """Publishes the successful attempts with the library, and opens the dataset."""
        shards = []
        for receipt in self.read_receipts("success"):
            data, metadata = receipt["objects"]
            shards.append(
                signal_dataset.PublishedShard(
                    str(self.output / data["path"]),
                    str(self.output / metadata["path"]),
                    receipt["work_id"],
                    receipt["attempt"],
                    receipt["record_count"],
                    data["size"],
                    metadata["size"],
                )
            )
        signal_dataset.publish(str(self.output), shards, dataset_id="test", snapshot_id="first")
        return signal_dataset.open(str(self.output))
