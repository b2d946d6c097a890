"""Orders a batch's work so that concurrent tasks write to distant work IDs.

In ascending order, all executors would write receipts to one moving range of object names, which
Cloud Storage cannot split across servers, and to the same few Firestore block documents.
"""

import random
from collections.abc import Iterable


def shuffle_task_indices(task_count: int) -> list[int]:
    """Spark starts tasks in partition order, so this is the order in which they run."""
    return random.Random(task_count).sample(range(task_count), task_count)


def shuffle_work_ids(work_ids: Iterable[str], task_index: int) -> list[str]:
    """Seeded by `task_index`, so a retried task has the same order."""
    shuffled = list(work_ids)
    random.Random(task_index).shuffle(shuffled)
    return shuffled
