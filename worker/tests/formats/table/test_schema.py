import datetime as dt
import json
import math
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from support.runs import call_command
from support.tables import write_column, write_shards, write_table

from rootlast_worker.errors import UserError
from rootlast_worker.formats.table.type_text import SCALAR_TYPES, format_type, parse_type


@pytest.mark.parametrize(
    "text", [*SCALAR_TYPES, "decimal(10, 2)", 'list<struct<a: date, "b, c": list<uint8>>>']
)
def test_type_text_round_trips(text):
    assert format_type(parse_type(text)) == text


def test_declared_types_apply_to_some_columns(tmp_path):
    schema = {"id": "int16", "vector": "list<float32>", "cost": "decimal(5,2)", "absent": "bool"}
    row = {"other": 1, "id": 2.0, "vector": [1, 0.5], "cost": 3, "wait": dt.timedelta(1)}
    table = write_table(tmp_path, [row], schema=schema | {"wait": "duration"})
    assert table.to_pylist() == [row | {"absent": None}]
    assert format_type(pa.struct(table.schema)) == (
        "struct<other: int64, id: int16, vector: list<float32>, cost: decimal(5, 2), "
        "wait: duration[us], absent: bool>"
    )


@pytest.mark.parametrize(
    ("declared_type", "valid", "invalid"),
    [
        ("int8", 1, 128),
        ("uint64", 1, -1),
        ("int64", 1.0, 0.5),
        ("int64", 1.0, math.inf),
        ("float32", 0.5, 0.1),
        ("float64", 1, 2**53 + 1),
        ("string", None, 1),
        ("date", None, dt.datetime(2024, 1, 2, 17, 45)),
        ("timestamp[us, UTC]", None, dt.datetime(2024, 1, 2)),
        ("timestamp", np.datetime64(1000, "ns"), np.datetime64(1, "ns")),
        ("decimal(3, 1)", Decimal("1.5"), Decimal("1.55")),
        ("decimal(3, 1)", 1, 100),
        ("struct<a: int64>", {"a": 1}, {"b": 1}),
    ],
)
def test_value_that_the_declared_type_would_change_is_rejected(
    tmp_path, declared_type, valid, invalid
):
    with pytest.raises(UserError, match=r"The column x at index 20 .* in storage\.schema"):
        write_column(tmp_path, [valid] * 20 + [invalid, valid], schema={"x": declared_type})


def test_inspect_reports_each_invalid_declared_type():
    schema = {"a": "int", "b": "list<int64", "c": "timestamp[ns]", "d e": "bool", "f": "uint8"}
    table = {"schema": schema, "type_system": "delta"}
    response = call_command("inspect", {"files": [], "plugins": [], "table": table})
    assert response["description"]["contract_versions"] == [1, 2]
    assert [problem["column"] for problem in response["table_problems"]] == ["a", "b", "c", "d e"]
    assert "'int' is not a type" in response["table_problems"][0]["cause"]


def test_delta_widens_the_types_that_it_does_not_have(tmp_path):
    row = {"a": np.uint8(255), "b": [np.uint32(1)], "c": 2**64 - 1, "d": dt.datetime(2024, 1, 2)}
    assert write_table(tmp_path, [row], type_system="delta").to_pylist() == [row]
    entry = json.loads((tmp_path / "scratch/schemas/1.json").read_text())
    assert [field["type"] for field in json.loads(entry["delta_schema"])["fields"]] == [
        "short",
        {"type": "array", "elementType": "long", "containsNull": True},
        "decimal(20,0)",
        "timestamp_ntz",
    ]


@pytest.mark.parametrize(
    ("row", "expected_text"),
    [
        (
            {"x": np.datetime64(1, "ns")},
            "x at index 0 is timestamp[ns], which Delta Lake does not have",
        ),
        (
            {"x": [dt.timedelta(1)]},
            "x[] at index 0 is duration[us], which Delta Lake does not have",
        ),
        ({"a b": 1}, '"a b" at index 0 has one of'),
    ],
)
def test_delta_rejects_what_it_cannot_store(tmp_path, row, expected_text):
    with pytest.raises(UserError, match=re.escape(expected_text)):
        write_table(tmp_path, [row], type_system="delta")


def read_statistics(directory, rows):
    [attempt] = write_shards(directory, [rows], type_system="delta")
    return json.loads(attempt.table["stats"][attempt.objects[0]["path"]])


def test_delta_statistics_bound_every_value(tmp_path):
    time = dt.datetime(2024, 1, 2, 0, 0, 0, 1500, dt.UTC)
    rows = [
        {"n": 2**60 + 1, "nan": math.nan, "text": "a" * 40, "at": time, "point": {"x": 0.5}},
        {"n": -1, "nan": 1.0, "text": "b" * 31 + "\ud7ffz", "at": None, "point": None},
    ]
    point = {"point": {"x": 0.5}}
    assert read_statistics(tmp_path, rows) == {
        "numRecords": 2,
        "minValues": {"n": -1, "text": "a" * 32, "at": "2024-01-02T00:00:00.001Z"} | point,
        "maxValues": {"n": 2**60 + 1, "text": "b" * 31 + "\ue000", "at": "2024-01-02T00:00:00.002Z"}
        | point,
        "nullCount": {"n": 0, "nan": 0, "text": 0, "at": 1, "point": {"x": 1}},
    }


def test_delta_statistics_cover_the_first_32_columns(tmp_path):
    statistics = read_statistics(tmp_path, [{f"c{n}": n for n in range(40)}])
    assert list(statistics["nullCount"]) == [f"c{n}" for n in range(32)]
