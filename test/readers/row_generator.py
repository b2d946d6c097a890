"""A test generator whose `score` is an int in the first shards and a float from sample 8 on."""

import datetime as dt
import time
from pathlib import Path


def generate(settings, index, rng):
    hold_file = Path(settings["directory"], f"hold-{index}")
    while hold_file.exists():
        hold_file.with_name(f"blocked-{index}").touch()
        time.sleep(0.05)
    return {
        "id": index,
        "score": index if index < 8 else index + 0.5,
        "created": dt.datetime(2027, 1, 1 + index, 17, 45),
    }
