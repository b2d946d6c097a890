import datetime as dt
import itertools
import math
import random
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.tables import write_column, write_table

from rootlast_worker.errors import UserError
from rootlast_worker.formats.table.type_text import format_type

DATE = dt.date(2024, 1, 2)
NAIVE = dt.datetime(2024, 1, 2, 17, 45)
ZONED = NAIVE.replace(tzinfo=dt.timezone(dt.timedelta(hours=2)))
STAMP = pd.Timestamp(NAIVE).as_unit("ns")
NANOSECONDS = STAMP + pd.Timedelta(50, "ns")
LAYOUTS = {
    "one shard": lambda first, second: ([[first, second]], None),
    "two shards": lambda first, second: ([[first], [second]], None),
    "reversed shards": lambda first, second: ([[first], [second]], [1, 0]),
}


def to_python(value):
    """Returns the plain Python value that a reader must give for `value`."""
    if value is pd.NaT or value is pd.NA:
        return None
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [to_python(item) for item in value]
    if isinstance(value, dict):
        return {key: to_python(item) for key, item in value.items()}
    return value


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("first", "second", "expected_type"),
    [
        (DATE, pd.NaT, "date"),
        (STAMP, pd.NaT, "timestamp[us]"),
        (STAMP, NANOSECONDS, "timestamp[ns]"),
        (NANOSECONDS.tz_localize("Asia/Tokyo"), ZONED, "timestamp[ns, UTC]"),
        (ZONED, ZONED.astimezone(dt.UTC), "timestamp[us, UTC]"),
        (max(np.float16(0.75), 0), 0, "float64"),
        (np.float16(0.1), np.float32(0.1), "float32"),
        (None, 1, "int64"),
        (None, pd.NA, "string"),
        (0, 0.5, "float64"),
        (np.int8(-1), np.uint8(255), "int16"),
        (Decimal("9.5"), Decimal("120.25"), "decimal(38, 2)"),
        (Decimal("1E+5"), 2**64 - 1, "decimal(38, 0)"),
        ([], [1], "list<int64>"),
        ([], [], "list<string>"),
        (1, 2**64 - 1, "uint64"),
        (-1, 2**64 - 1, "decimal(20, 0)"),
        (np.eye(2, 3, dtype="f4"), np.ones((3, 1), ">f4").T, "list<list<float32>>"),
        (
            np.ones((2, 0, 2), "i2"),
            np.arange(8, dtype="i2").reshape(2, 2, 2),
            "list<list<list<int16>>>",
        ),
        (np.array(["a", "b"]), ("c", None), "list<string>"),
        (np.ma.array([1, 2], mask=[0, 1]), [3], "list<int64>"),
        (np.datetime64("2024-01-02"), DATE, "date"),
        (np.datetime64("2024-01-02T17:45"), NAIVE, "timestamp[us]"),
        (np.datetime64(3, "10ms"), np.datetime64("NaT", "s"), "timestamp[us]"),
        ([{"a": 1}], [{"a": 0.5}, None], "list<struct<a: float64>>"),
    ],
)
def test_values_read_back_equal(tmp_path, layout, first, second, expected_type):
    shards, order = LAYOUTS[layout](first, second)
    column = write_column(tmp_path, *shards, order=order)
    assert format_type(column.type) == expected_type
    assert column.to_pylist() == to_python([first, second])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("first", "second", "types"),
    [
        (DATE, NAIVE, ("date", "timestamp[us]")),
        (NAIVE, ZONED, ("timestamp[us]", "timestamp[us, UTC]")),
        (2**53 + 1, 0.5, ("int64", "float64")),
        (True, 1, ("bool", "int64")),
        ("a", b"a", ("string", "binary")),
        (Decimal("0.1"), 0.1, ("decimal(38, 1)", "float64")),
        (dt.datetime(1, 1, 1), NANOSECONDS, ("timestamp[us]", "timestamp[ns]")),
        ([1], {"a": 1}, ("list", "struct")),
    ],
)
def test_conflict_names_both_types_and_both_indices(tmp_path, layout, first, second, types):
    shards, order = LAYOUTS[layout](first, second)
    message = f"The column x at index 1 is {types[1]}, but at index 0 it is {types[0]}:"
    with pytest.raises(UserError, match=re.escape(message)):
        write_column(tmp_path, *shards, order=order)


@pytest.mark.parametrize(
    "value",
    [
        *(2**64, -(2**63) - 1, 1j, np.ones(2, "c8"), {1, 2}, "\udc80", object(), Decimal("NaN")),
        *(Decimal(10**40), dt.timedelta(1), dt.time(1), np.datetime64(1, "ps"), {1: 2}),
        *(np.datetime64(2**60, "s"), np.datetime64(2**40, "D")),
    ],
    ids=ascii,
)
def test_unsupported_value_is_rejected_with_its_column_and_index(tmp_path, value):
    with pytest.raises(UserError, match=r"The column x\[\]\S* at index 40 "):
        write_column(tmp_path, [[None]] * 40 + [[None, value], []])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_missing_values_of_pandas_records_are_null(tmp_path, layout):
    frame = pd.DataFrame({"text": ["a", None], "at": [STAMP, None], "level": [0.5, math.nan]})
    shards, order = LAYOUTS[layout](*frame.to_dict("records"))
    row = write_table(tmp_path, *shards, order=order).to_pylist()[1]
    assert (row["text"], row["at"]) == (None, None)
    assert math.isnan(row["level"])


def test_empty_dicts_are_stored(tmp_path):
    assert write_column(tmp_path / "a", [{}], [{"n": 1}]).to_pylist() == [{"n": None}, {"n": 1}]
    assert write_column(tmp_path / "b", [{}, None]).to_pylist() == [{"_empty": None}, None]


def test_reused_values_are_copied(tmp_path):
    def reuse_values():
        row = {"bytes": bytearray(1), "pair": ([0],), "array": np.zeros((1, 1))}
        for n in range(2):
            row["bytes"][0] = row["pair"][0][0] = row["array"][0, 0] = n
            yield row

    assert write_table(tmp_path, [reuse_values()]).to_pylist() == [
        {"bytes": bytes([n]), "pair": [[n]], "array": [[n]]} for n in range(2)
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_names_that_differ_only_in_case_are_rejected(tmp_path, layout):
    shards, order = LAYOUTS[layout]({"t": 1}, {"T": 1})
    with pytest.raises(UserError, match=r"T at index 1 has the name of t \(index 0\)"):
        write_table(tmp_path, *shards, order=order)


@pytest.mark.parametrize("result", [None, "text", {}, [[{"a": 1}]]])
def test_result_that_is_not_a_row_is_rejected(tmp_path, result):
    with pytest.raises(UserError, match="expected a row or a frame"):
        write_table(tmp_path, [result])


def test_schema_does_not_depend_on_the_order_of_shards(tmp_path):
    shards = [[{"z": 1, "b": None}], [{"a": {"y": 1}, "b": 1}], [{"c": 1, "a": {"x": 1}, "z": 0.5}]]
    for order in itertools.permutations(range(3)):
        table = write_table(tmp_path / str(order), *shards, order=order)
        assert format_type(pa.struct(table.schema)) == (
            "struct<z: float64, b: int64, a: struct<y: int64, x: int64>, c: int64>"
        )


def create_random_value(rng, kinds, depth=0):
    kind = rng.choice(kinds[depth])
    if kind == "list":
        return [create_random_value(rng, kinds, depth + 1) for _ in range(rng.randrange(3))]
    if kind == "dict":
        return {key: create_random_value(rng, kinds, depth + 1) for key in "ab"}
    return SCALARS[kind](rng)


SCALARS = {
    "none": lambda rng: rng.choice([None, pd.NaT, pd.NA]),
    "int": lambda rng: rng.randrange(-100, 100),
    "large": lambda rng: 2 ** rng.choice([31, 53, 63, 64]) + rng.randrange(-2, 2),
    "float": lambda rng: rng.choice([rng.random(), math.inf, 1e300, -0.0]),
    "numpy": lambda rng: np.dtype(rng.choice("bBhIqQef")).type(rng.random() * 127),
    "decimal": lambda rng: Decimal(rng.randrange(-(10**9), 10**9)).scaleb(rng.randrange(-22, 12)),
    "bool": lambda rng: rng.choice([True, np.False_]),
    "text": lambda rng: rng.choice(["", "a\0", "📡", np.str_("1")]),
    "bytes": lambda rng: rng.choice([bytes, bytearray])(rng.randbytes(2)),
    "date": lambda rng: dt.date.fromordinal(rng.randrange(1, 3_000_000)),
    "naive": lambda rng: NAIVE.replace(year=rng.choice([1, 2000, 2001]), microsecond=1),
    "stamp": lambda rng: STAMP + pd.Timedelta(rng.choice([50, 1000]), "ns"),
    "zoned": lambda rng: NAIVE.replace(tzinfo=dt.timezone(dt.timedelta(hours=rng.randrange(9)))),
    "array": lambda rng: np.full([2] * rng.randrange(1, 3), rng.random() * 99, rng.choice("Bqef")),
}
RELATED_KINDS = [["int", "large", "float", "numpy", "decimal"], ["date", "naive", "stamp", "zoned"]]


@pytest.mark.parametrize("type_system", ["parquet", "delta"])
def test_any_value_reads_back_equal_or_is_rejected_with_its_column_and_index(tmp_path, type_system):
    stored_count = 0
    for seed in range(200):
        rng = random.Random(seed)
        containers = [
            [rng.choice(["list", "dict"])] * 3 + ["none"] for _ in range(rng.randrange(3))
        ]
        kinds = [*containers, ["none", *rng.choices(rng.choice([*RELATED_KINDS, [*SCALARS]]), k=2)]]
        values = [create_random_value(rng, kinds) for _ in range(6)]
        layouts = [
            ([values], None),
            ([values[:1], values[1:3], values[3:]], rng.sample(range(3), 3)),
        ]
        column_types = set()
        for shards, order in layouts:
            directory = tmp_path / f"{seed}-{len(shards)}"
            try:
                column = write_column(directory, *shards, order=order, type_system=type_system)
            except UserError as error:
                assert re.match(r"The column x\S* at index [0-5] ", str(error)), seed
                column_types.add(None)
            else:
                assert column.to_pylist() == to_python(values), seed
                column_types.add(column.type)
        assert len(column_types) == 1, seed
        stored_count += None not in column_types
    assert 100 < stored_count < 190
