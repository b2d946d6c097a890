"""Generates noise records. Environment variables set their CPU time and the failing indices."""

import os
import time

import numpy as np
import signal_dataset as sds

CPU_SECONDS = float(os.environ.get("BENCH_CPU_SECONDS", "0"))
FAILING_INDICES = set(map(int, os.environ.get("BENCH_FAILING", "").split()))


def generate(settings: dict[str, object], index: int, rng: np.random.Generator) -> sds.Record:
    if index in FAILING_INDICES:
        raise RuntimeError(f"Injected failure: index {index} is in BENCH_FAILING.")
    cpu_deadline = time.process_time() + CPU_SECONDS
    iq = rng.standard_normal(2 * 4096, np.float32).view(np.complex64)
    while time.process_time() < cpu_deadline:
        pass
    field = sds.Field(iq, (sds.Axis("time", len(iq)),))
    return sds.Record(f"noise-{index}", {"iq": field}, metadata={"snr_db": 0})
