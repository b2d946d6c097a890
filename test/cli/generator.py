"""A test generator. A file `<fault>-<index>` or `<fault>-all` in TEST_PROJECT injects a fault."""

import os
import resource
import signal
import time
import traceback
from pathlib import Path

from signal_dataset import Axis, Field, Record

EDITION = 1


def generate(settings, index, rng):
    directory = Path(os.environ["TEST_PROJECT"])

    # The samples of the repeatability check are not stored, so they get no fault and no log line.
    is_check = any(frame.name == "_run_probes" for frame in traceback.extract_stack())

    def has_fault(fault):
        return not is_check and any(
            (directory / f"{fault}-{suffix}").exists() for suffix in (index, "all")
        )

    if not is_check:
        with (directory / "started.log").open("a") as log:
            print(index, os.getpid(), os.getppid(), file=log)
    while has_fault("hold"):
        time.sleep(0.01)
    if has_fault("raise"):
        raise ValueError("injected error")
    if has_fault("kill"):
        os.kill(os.getpid(), signal.SIGKILL)
    length = 500_000 if has_fault("large") else settings.get("length", 2)
    labels = {"edition": EDITION, "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}
    return Record(
        str(index), {"x": Field(rng.random(length), (Axis("n", length),))}, metadata=labels
    )
