"""The function of the text benchmark. rootlast and every peer call the same one."""

import os
import re
import time

import pyarrow as pa

_WORD = re.compile(r"[a-z']+")
_STRAGGLER_ID = 100_000
_STRAGGLER_DELAY_S = 60


def count_words(settings: object, batch: pa.Table) -> pa.Table:
    # The size of this file is the number of rows that have been started.
    if progress_path := os.environ.get("BENCH_PROGRESS"):
        with open(progress_path, "ab") as progress_file:
            progress_file.write(bytes(len(batch)))
    # The first call for one row is slow, as on a failing machine. This directory marks that call.
    marker = os.environ.get("BENCH_STRAGGLER")
    if marker and not os.path.exists(marker) and _STRAGGLER_ID in batch["id"].to_pylist():
        os.mkdir(marker)
        time.sleep(_STRAGGLER_DELAY_S)
    word_lists = [_WORD.findall(text.lower()) for text in batch["text"].to_pylist()]
    return pa.table(
        {
            "id": batch["id"],
            "text": [" ".join(words) for words in word_lists],
            "word_count": [len(set(words)) for words in word_lists],
        }
    )
