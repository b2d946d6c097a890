"""The generators of the table benchmarks. rootlast and every peer call the same functions."""

import datetime as dt

import numpy as np
import pyarrow as pa

FRAME_ROWS = 50_000
LABELS = ["cat", "dog", "bird", "fish"]
START_TIME = dt.datetime(2024, 1, 1)


def generate_row(settings: object, index: int, rng: object) -> dict[str, object]:
    """Ignores `rng`, so that the peers need not create one."""
    return {
        "id": index,
        "x": index * 2654435761 % 2**32 / 2**32,
        "count": index * 7 % 100,
        "label": LABELS[index % 4],
        "text": f"sample {index}",
    }


def generate_random_row(
    settings: object, index: int, rng: np.random.Generator
) -> dict[str, object]:
    return {"id": index, "x": rng.random(), "y": rng.normal(), "label": LABELS[rng.integers(4)]}


def generate_nested_row(settings: object, index: int, rng: object) -> dict[str, object]:
    return {
        "id": index,
        "time": START_TIME + dt.timedelta(seconds=index),
        "tags": LABELS[: 1 + index % 4],
        "user": {"name": f"user {index % 1000}", "score": index % 89 / 8},
        "note": None if index % 3 else f"note {index}",
    }


def generate_frame(settings: object, index: int, rng: np.random.Generator) -> object:
    return pa.table(
        {
            "id": np.arange(index * FRAME_ROWS, (index + 1) * FRAME_ROWS),
            "x": rng.random(FRAME_ROWS),
            "y": rng.normal(size=FRAME_ROWS),
            "count": rng.integers(100, size=FRAME_ROWS),
        }
    )


def generate_mixed_frame(settings: object, index: int, rng: np.random.Generator) -> object:
    offsets = np.arange(0, 4 * FRAME_ROWS + 1, 4, np.int32)
    return pa.table(
        {
            "id": np.arange(index * FRAME_ROWS, (index + 1) * FRAME_ROWS),
            "label": pa.array(LABELS).take(rng.integers(4, size=FRAME_ROWS)),
            "price": pa.array(
                rng.gamma(2, 10, FRAME_ROWS).round(2), mask=rng.random(FRAME_ROWS) < 0.1
            ),
            "position": pa.ListArray.from_arrays(offsets, rng.random(4 * FRAME_ROWS, np.float32)),
        }
    )
