"""A test generator that logs each sample index, and blocks or crashes as `faults` specifies."""

import os
import signal
import time
import traceback
from pathlib import Path

import numpy as np
import signal_dataset as sds


def generate(settings, index, rng):
    # The samples of the repeatability check are not stored, so they get no fault and no log line.
    if not any(frame.name == "_run_probes" for frame in traceback.extract_stack()):
        inject_faults(settings["faults"], index)
    values = rng.standard_normal(8).astype(np.float32)
    return sds.Record(f"sample-{index}", {"values": sds.Field(values, (sds.Axis("step", 8),))})


def inject_faults(faults, index):
    directory = Path(faults["directory"])

    def log_index(name):
        with (directory / name).open("a") as file:
            file.write(f"{index}\n")

    log_index("started")
    if index == faults.get("crash_at"):
        os.kill(os.getpid(), signal.SIGKILL)
    if index in faults.get("block_at", []) and (directory / "block").exists():
        log_index("blocked")
        while directory.exists() and not (directory / "release").exists():
            time.sleep(0.05)
