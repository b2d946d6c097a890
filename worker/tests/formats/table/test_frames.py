import datetime as dt
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.tables import write_table

from rootlast_worker.errors import UserError
from rootlast_worker.formats.table.type_text import format_type

COLUMNS = {
    "id": [1, 2],
    "text": ["a", None],
    "at": [dt.datetime(2024, 1, 2, tzinfo=dt.UTC), None],
    "vector": [[0.5], []],
    "point": [{"x": 1}, None],
}


@pytest.mark.parametrize("create_frame", [pa.table, pa.record_batch, pd.DataFrame, pl.DataFrame])
def test_frames_and_rows_give_the_same_table(tmp_path, create_frame):
    rows, frame = pa.table(COLUMNS).to_pylist(), create_frame(COLUMNS)
    table = write_table(tmp_path / "frames", [frame, iter([rows[0], frame[1:], frame[:0]])])
    assert table == write_table(tmp_path / "rows", [rows, rows])


def test_layouts_that_some_readers_do_not_support_are_replaced(tmp_path):
    frame = pa.table(
        {
            "category": pa.array(["a", None], pa.large_string()).dictionary_encode(),
            "vector": pa.array([[1, 2], None], pa.list_(pa.float32(), 2)),
            "half": np.array([0.75, 1], np.float16),
            "at": pa.array([1000, None], pa.timestamp("ns", "Asia/Tokyo")),
            "map": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
        }
    )
    table = write_table(tmp_path, [frame, frame[1:]])
    assert list(map(format_type, table.schema.types)) == [
        "string",
        "list<float32>",
        "float32",
        "timestamp[us, UTC]",
        "list<struct<key: string, value: int8>>",
    ]
    expected = frame.drop("map").to_pylist()
    assert table.drop("map").to_pylist() == [*expected, expected[1]]
    assert table["map"].to_pylist() == [[{"key": "a", "value": 1}], [], []]


def test_pandas_frame_keeps_its_named_index_nan_and_exact_objects(tmp_path):
    frame = pd.DataFrame(
        {
            "key": pd.Categorical(["a", "b"]),
            "level": [0.5, math.nan],
            "count": pd.array([2**60 + 1, None], "Int64"),
            "mixed": pd.array([np.float16(0.75), 0], object),
        }
    )
    columns = write_table(tmp_path, [frame.set_index("key")]).to_pydict()
    assert math.isnan(columns.pop("level")[1])
    assert columns == {"key": ["a", "b"], "count": [2**60 + 1, None], "mixed": [0.75, 0]}


def test_frame_that_shares_a_reused_array_is_copied(tmp_path):
    def reuse_array():
        values = np.zeros(2)
        for n in range(2):
            values[:] = n
            yield pa.table({"x": values, "y": pa.FixedSizeListArray.from_arrays(values, 1)})

    table = write_table(tmp_path, [reuse_array()])
    assert table.to_pydict() == {"x": [0, 0, 1, 1], "y": [[0], [0], [1], [1]]}


def test_type_can_widen_after_a_row_group_is_written(tmp_path):
    values = np.arange(3_000_000)
    column = write_table(tmp_path, [pa.table({"x": values}), {"x": 0.5, "y": "late"}])["x"]
    assert np.array_equal(column.to_numpy(), np.append(values, 0.5))


@pytest.mark.parametrize(
    ("frame", "expected_text"),
    [
        (pa.table([[1], [2]], ["x", "x"]), "x at index 1 appears twice"),
        (pd.DataFrame([[1]]), "at index 1 has a name of type int"),
        (pd.DataFrame({"x": [1j]}), "x at index 1 has the dtype complex128"),
        (pd.DataFrame({"x": pd.period_range("2024", periods=1)}), "x at index 1 has the Arrow"),
        (pl.DataFrame({"x": [object()]}), "x at index 1 has the dtype Object"),
        (pl.DataFrame({"x": pl.Series([1], dtype=pl.Int128)}), "x at index 1 has the dtype Int128"),
    ],
)
def test_unsupported_frame_is_rejected(tmp_path, frame, expected_text):
    with pytest.raises(UserError, match=expected_text):
        write_table(tmp_path, [[], frame])
