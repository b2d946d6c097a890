"""The functions of the growth benchmark."""

import numpy as np
import pyarrow as pa


def generate_row(settings: dict[str, int], index: int, rng: np.random.Generator) -> dict:
    values = (index, index / 2, f"text {index}")
    return {f"c{column}": values[column % 3] for column in range(settings["column_count"])}


def copy_batch(settings: object, batch: pa.Table) -> pa.Table:
    return batch
