import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rootlast_worker.commands.show_table import files, show_table
from rootlast_worker.errors import StorageError, UserError


def show_tables(directory, tables, count=8, **write_options):
    paths = [f"{index}.parquet" for index in range(len(tables))]
    for path, table in zip(paths, tables, strict=True):
        pq.write_table(pa.table(table), directory / path, **write_options)
    return show_table({"uri": str(directory), "paths": paths, "count": count})


def get_bins(profile):
    return {each["label"]: each["count"] for each in profile["histogram"]["bins"]}


@pytest.mark.parametrize("write_statistics", [True, False])
@pytest.mark.parametrize(
    ("values", "data_type", "expected_min", "expected_max", "expected_kind"),
    [
        ([-(2**63), 2**63 - 1], pa.int64(), str(-(2**63)), str(2**63 - 1), "ranges"),
        ([2**64 - 2, 2**64 - 1], pa.uint64(), str(2**64 - 2), str(2**64 - 1), "ranges"),
        ([-128, 127], pa.int8(), "-128", "127", "ranges"),
        ([0.0, 0.1], pa.float32(), "0", "0.1", "ranges"),
        ([-1.7e308, 1.7e308], pa.float64(), "-1.7e+308", "1.7e+308", "ranges"),
        ([Decimal("-9.50"), Decimal("120.25")], pa.decimal128(5, 2), "-9.50", "120.25", "ranges"),
        ([False, True], pa.bool_(), "false", "true", "values"),
        (["a", "é\x1b"], pa.string(), "a", "é\x1b", "values"),
        ([0, 365], pa.date32(), "1970-01-01", "1971-01-01", "ranges"),
        (
            [1, 51],
            pa.timestamp("ns", "UTC"),
            "1970-01-01 00:00:00.000000001Z",
            "1970-01-01 00:00:00.000000051Z",
            "ranges",
        ),
        ([-5, 7], pa.duration("us"), "-5 us", "7 us", "ranges"),
        (
            [datetime.time(1), datetime.time(2)],
            pa.time64("us"),
            "01:00:00.000000",
            "02:00:00.000000",
            "ranges",
        ),
        ([b"", b"\xff"], pa.binary(), None, None, "lengths"),
        ([[], [1, None]], pa.list_(pa.int8()), None, None, "lengths"),
        (["b", "c"], pa.dictionary(pa.int8(), pa.string()), "b", "c", "values"),
    ],
)
def test_each_type_has_an_exact_profile(
    tmp_path, values, data_type, expected_min, expected_max, expected_kind, write_statistics
):
    tables = [{"a.b": pa.array(chunk, data_type)} for chunk in ([None], [], values[::-1])]
    response = show_tables(tmp_path, tables, write_statistics=write_statistics)
    profile = response["columns"][0]["profile"]
    assert (profile["row_count"], profile["null_count"]) == (3, 1)
    assert (profile["min"], profile["max"]) == (expected_min, expected_max)
    assert profile["histogram"]["kind"] == expected_kind
    assert sum(each["count"] for each in profile["histogram"]["bins"]) == 2
    assert len(response["rows"]) == response["row_count"] == response["sampled_row_count"] == 3


def test_histograms_count_ranges_and_non_finite_values(tmp_path):
    table = {"id": range(-50, 50), "score": [np.nan, np.inf, *[0.5] * 98]}
    identifier, score = (each["profile"] for each in show_tables(tmp_path, [table])["columns"])
    assert get_bins(identifier) == {f"{low} to {low + 9}": 10 for low in range(-50, 50, 10)}
    assert get_bins(score) == {"0.5": 98}
    assert score["histogram"]["non_finite_count"] == 2


def test_cells_are_short_text(tmp_path):
    table = {
        "nested": [{"name": 'a"', "points": [[1.5, None]], "raw": b"\x00\xff"}],
        "text": ["é" * 100_000],
        "vector": [np.zeros(100_000)],
        "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
        "missing": [None],
    }
    [[nested, text, vector, mapping, missing]] = show_tables(tmp_path, [table])["rows"]
    assert nested == '{name: "a\\"", points: [[1.5, null]], raw: 0x00ff}'
    assert text == "é" * 199 + "…"
    assert vector == ("[" + "0, " * 100)[:199] + "…"
    assert mapping == '[{key: "k", value: 1}]'
    assert missing is None


def test_a_large_table_is_sampled_and_its_footers_give_exact_ranges(tmp_path):
    identifiers = np.arange(600_000)
    table = {"id": pa.array(identifiers, mask=identifiers == 599_990)}
    response = show_tables(tmp_path, [table], row_group_size=5000)
    profile = response["columns"][0]["profile"]
    assert response["sampled_row_count"] <= files.MAX_SAMPLE_ROWS
    assert (profile["row_count"], profile["null_count"], profile["max"]) == (600_000, 1, "599999")
    assert min(get_bins(profile).values()) > 7000


def test_the_sample_is_bounded_for_large_repeated_values(tmp_path):
    text = pa.DictionaryArray.from_arrays(np.zeros(50_000, np.int32), ["x" * 100_000])
    response = show_tables(tmp_path, [{"text": text}], store_schema=False)
    assert 0 < response["sampled_row_count"] * 100_000 <= files.MAX_SAMPLE_BYTES


def test_only_some_of_many_files_and_columns_are_read(tmp_path):
    response = show_tables(tmp_path, [{"id": [index]} for index in range(300)], count=3)
    assert response["row_count"] is None
    assert response["columns"][0]["profile"]["row_count"] == files.MAX_FOOTERS
    assert response["rows"] == [["0"], ["1"], ["2"]]

    response = show_tables(tmp_path, [{f"c{index}": [index] for index in range(102)}])
    assert [each["profile"] is None for each in response["columns"]] == [False] * 100 + [True] * 2


def test_files_with_different_schemas(tmp_path):
    tables = [{"a": [1], "b": [1]}, {"a": [2.5], "b": ["x"], "c": [True]}]
    response = show_tables(tmp_path, tables)
    a, b, c = response["columns"]
    assert (a["type"], a["profile"]["min"], a["profile"]["max"]) == ("float64", "1", "2.5")
    assert (b["type"], b["profile"]) == ("int64 | string", None)
    assert c["profile"]["null_count"] == 1
    assert response["rows"] == [["1", "1", None], ["2.5", "x", "true"]]


def test_an_empty_table_has_a_schema(tmp_path):
    response = show_tables(tmp_path, [{"id": pa.array([], pa.int8())}])
    assert (response["row_count"], response["rows"]) == (0, [])
    assert response["columns"][0]["type"] == "int8"


def test_a_missing_or_corrupt_file_is_named(tmp_path):
    request = {"uri": str(tmp_path), "paths": ["0.parquet"], "count": 1}
    with pytest.raises(UserError, match=r"0\.parquet is missing"):
        show_table(request)
    (tmp_path / "0.parquet").write_text("not a Parquet file")
    with pytest.raises(StorageError, match=r"Could not read .*0\.parquet"):
        show_table(request)
