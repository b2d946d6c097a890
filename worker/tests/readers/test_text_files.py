import bz2
import csv
import gzip
import io
import json
import lzma
import random

import pyarrow as pa
import pytest
from support.inputs import read_content

from rootlast_worker.readers import csv_file, json_lines
from rootlast_worker.readers.options import InputError

CSV = 'id,price,note\n007,9.5,first\n12,3,"a, ""b"""\n'
JSON_LINES = (
    '{"id": "007", "price": 9.5, "note": "first"}\n{"id": "12", "price": 3, "note": "a, \\"b\\""}\n'
)
ROWS = [{"id": "007", "price": 9.5, "note": "first"}, {"id": "12", "price": 3, "note": 'a, "b"'}]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CSV, {}),
        ("\ufeff" + CSV, {}),
        (CSV.replace("\n", "\r\n"), {}),
        (CSV.replace("\n", "\r"), {}),
        (CSV.rstrip(), {}),
        ("\n" + CSV.replace("\n", "\n\n,,\n \n"), {}),
        (CSV.replace("\n", ",,\n"), {}),
        ('id;price;note\n007;9,5;first\n12;3;"a, ""b"""\n', {}),
        ('id\tprice\tnote\n007\t9.5\tfirst\n12\t3\t"a, ""b"""\n', {}),
        (CSV.replace("id,price,note", "id, price, note"), {}),
        ("Prices\n\n" + CSV, {"skip_rows": 1}),
        (CSV.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_csv_variants_give_the_same_rows(tmp_path, content, options):
    assert read_content(tmp_path / "a.csv", content, **options) == ROWS


@pytest.mark.parametrize(
    "content",
    [JSON_LINES, "\ufeff" + JSON_LINES, JSON_LINES.replace("\n", "\r\n\r\n"), JSON_LINES.rstrip()],
)
def test_json_lines_variants_give_the_same_rows(tmp_path, content):
    assert read_content(tmp_path / "a.jsonl", content) == ROWS


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("lz4", lambda data: pa.compress(data, "lz4", asbytes=True)),
    ],
)
@pytest.mark.parametrize(("name", "text"), [("a.csv", CSV), ("a.jsonl", JSON_LINES)])
def test_compressed_file_is_read_whole_or_rejected(tmp_path, suffix, compress, name, text):
    path, content = tmp_path / f"{name}.{suffix}", compress(text.encode())
    assert read_content(path, content) == ROWS
    with pytest.raises(InputError):
        read_content(path, content[:-12])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "", "-20"], [1, None, -20]),
        (["1", "2.50", "1e-07"], [1.0, 2.5, 1e-7]),
        (["0.30000000000000004"], [0.1 + 0.2]),
        (["True", "false"], [True, False]),
        (["", ""], [None, None]),
        *(
            (cells, cells)
            for cells in (
                ["7", "007"],
                ["+4412345"],
                ["12345678901234567890"],
                ["9007199254740993", "0.5"],
                ["0.12345678901234567891"],
                ["12e34"],
                ["NA", "null", ""],
                ["2024-01-02"],
            )
        ),
    ],
)
def test_csv_column_is_converted_only_without_loss(tmp_path, cells, expected):
    content = "key,value\n" + "".join(f"k,{cell}\n" for cell in cells)
    values = [row["value"] for row in read_content(tmp_path / "a.csv", content)]
    assert list(map(repr, values)) == list(map(repr, expected))


def test_possible_thousands_separator_stays_text(tmp_path):
    rows = read_content(tmp_path / "a.csv", "a;b\n1.234;1,234\n")
    assert rows == [{"a": "1.234", "b": "1,234"}]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "Prices\n" + CSV, {}, "line 1 has one field.*transform.skip_rows"),
        ("a.csv", "Prices\na;b\n1;2\n", {}, "line 1 has one field.*transform.skip_rows"),
        ("a.csv", f"```csv\n{CSV}```\n", {}, "line 1 has one field"),
        ("a.csv", "Prices,,\n" + CSV, {}, "no name for column 2.*transform.skip_rows"),
        ("a.csv", "Sales, January\nname,v\nbob,1\n", {}, "resembles a title.*transform.skip_rows"),
        ("a.csv", CSV + "1,2\n", {}, "Line 4 has 2 field"),
        ("a.csv", CSV + '1,2,"open\n3,4,lost\n', {}, "quote .* is not closed"),
        ("a.csv", "a,a\n1,2\n", {}, "the column 'a' twice"),
        ("a.csv", "a\ncafé\n".encode("cp1252"), {}, "transform.encoding"),
        ("a.csv", CSV, {"columns": ["text"]}, r"lists 'text'.*\['id', 'price', 'note'\]"),
        ("a.csv", CSV, {"column_types": {"note": "int64"}}, "column_types.note is int64"),
        ("a.jsonl", '{"a": 1}\n{"a": "x"}\n', {}, "changed from number to string"),
        ("a.jsonl", '[{"a": 1}]', {}, "Line 1 .* starts an array.* one JSON object on each line"),
        ("a.jsonl", '{"a": 1}\n{"a": ', {}, "Line 2 is not a JSON object"),
        ("a.jsonl", '{"a": 1}\n\n{"a": NaN}', {}, "Line 3 .*JSON has no NaN"),
        ("a.jsonl", '{"a": 1}\n{"a": 18446744073709551615}', {}, "Line 2 has an integer at a"),
        ("a.jsonl", '{"a": {"b": [0.5, 9007199254740993]}}', {}, "integer at a.b"),
    ],
)
def test_invalid_file_is_rejected_with_its_cause(tmp_path, name, content, options, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path / name, content, **options)


def test_declared_types_and_columns_apply(tmp_path):
    options = {"column_types": {"price": "string", "id": "int64"}, "columns": ["price", "id"]}
    rows = read_content(tmp_path / "a.csv", CSV, **options)
    assert list(rows[0].items()) == [("price", "9.5"), ("id", 7)]
    rows = read_content(
        tmp_path / "a.jsonl", '{"a": 18446744073709551615}', column_types={"a": "uint64"}
    )
    assert rows == [{"a": 2**64 - 1}]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_empty_file_has_no_rows(tmp_path, name):
    assert read_content(tmp_path / name, "") == []
    assert read_content(tmp_path / name, "\n\n") == []


def test_json_lines_schema_covers_every_block(tmp_path):
    rows = [{"day": "2024-01-02", "n": 1, "tags": [], "pad": "x" * 1000}] * 1100
    rows.append({"day": "never", "n": 0.5, "tags": ["a"], "late": {"at": "2024-01-02"}})
    content = "".join(json.dumps(row) + "\n" for row in rows)
    assert len(content) > json_lines._BLOCK_CHARACTERS
    expected = [{"pad": None, "late": None, **row} for row in rows]
    assert read_content(tmp_path / "a.jsonl", content) == expected


@pytest.mark.parametrize("seed", range(20))
def test_csv_cells_survive_any_block_boundary(tmp_path, monkeypatch, seed):
    generator = random.Random(seed)
    monkeypatch.setattr(csv_file, "_BLOCK_CHARACTERS", generator.randint(4, 60))
    rows = [
        {name: "x" + "".join(generator.choices('ab ,"\n\ré', k=8)) for name in "ab"}
        for _ in range(30)
    ]
    content = io.StringIO()
    writer = csv.DictWriter(content, "ab")
    writer.writeheader()
    writer.writerows(rows)
    assert read_content(tmp_path / "a.csv", content.getvalue(), batch_size=7) == rows
