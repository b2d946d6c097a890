"""Simulates 500 cores that run a batch's tasks, and measures how concentrated their writes are."""

import heapq
import random
import statistics
from collections import Counter
from itertools import pairwise

import pytest

from rootlast_worker.runners.spark import TASKS_PER_CORE
from rootlast_worker.runners.work_order import shuffle_task_indices, shuffle_work_ids

WRITER_COUNT = 500
WORK_IDS_PER_BLOCK = 250
NAME_RANGE_COUNT = 20


def list_tasks(work_count, *, is_shuffled):
    task_count = min(work_count, WRITER_COUNT * TASKS_PER_CORE)
    work_ids = [f"{index:08d}" for index in range(work_count)]
    if not is_shuffled:
        return [work_ids[index::task_count] for index in range(task_count)]
    return [
        shuffle_work_ids(work_ids[index::task_count], index)
        for index in shuffle_task_indices(task_count)
    ]


def simulate_writes(tasks):
    """Returns the work indices in write order. A shard's duration varies by 10%."""
    rng = random.Random(0)
    idle_times = [0.0] * WRITER_COUNT
    writes = []
    for work_ids in tasks:
        now = heapq.heappop(idle_times)
        for work_id in work_ids:
            now += rng.uniform(0.9, 1.1)
            writes.append((now, int(work_id)))
        heapq.heappush(idle_times, now)
    return [index for _, index in sorted(writes)]


def measure_concentration(writes):
    """Returns the median share of 500 consecutive writes in the busiest block, and name range."""
    bounds = range(0, len(writes) + 1, WRITER_COUNT)
    windows = [writes[start:end] for start, end in pairwise(bounds)]
    return tuple(
        statistics.median(
            max(Counter(index // range_size for index in window).values()) for window in windows
        )
        for range_size in (WORK_IDS_PER_BLOCK, len(writes) // NAME_RANGE_COUNT)
    )


@pytest.mark.parametrize("work_count", [5_000, 100_000])
def test_shuffling_spreads_writes_over_blocks_and_name_ranges(work_count):
    ascending, shuffled = (
        simulate_writes(list_tasks(work_count, is_shuffled=is_shuffled))
        for is_shuffled in (False, True)
    )
    assert sorted(shuffled) == list(range(work_count))
    assert min(measure_concentration(ascending)) > 100
    # A uniform distribution puts 25 writes in each name range.
    assert max(measure_concentration(shuffled)) < 40
