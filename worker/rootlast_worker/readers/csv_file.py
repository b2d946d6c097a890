"""Reads CSV in two passes: the first finds each column's type from the whole file."""

import functools
import io
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rootlast_worker.readers.batches import Batch, split_into_batches
from rootlast_worker.readers.csv_layout import TITLE_FIX, CsvLayout, detect_layout
from rootlast_worker.readers.csv_types import ColumnType
from rootlast_worker.readers.options import InputError, ReaderOptions
from rootlast_worker.readers.pinned_file import PinnedFile
from rootlast_worker.readers.text_file import open_text

_BLOCK_CHARACTERS = 1 << 20
_MAX_ROW_CHARACTERS = 64 << 20
# Appended to each block. Inside a quoted cell, it shows that the block ends in the middle of a row.
_SENTINEL = "\x1frootlast-end-of-block\x1f"
_INDEX_COLUMN = "unnamed"


def iter_batches(file: PinnedFile, options: ReaderOptions, batch_size: int) -> Iterator[Batch]:
    with open_text(file, options) as text:
        layout = detect_layout(text.read(_BLOCK_CHARACTERS), options)
    if layout is None:
        return
    column_types = [
        ColumnType(name, options.declared_types.get(name), layout.delimiter)
        for name in layout.names
    ]
    for table in _iter_text_tables(file, options, layout):
        for column_type, cells in zip(column_types, table.columns, strict=True):
            column_type.observe(cells)
    column_indices = _index_columns(layout, column_types)
    indices = {name: column_indices[name] for name in options.select_columns(list(column_indices))}
    tables = (
        pa.table({name: column_types[i].convert(table.column(i)) for name, i in indices.items()})
        for table in _iter_text_tables(file, options, layout)
    )
    yield from split_into_batches(tables, batch_size)


def _index_columns(layout: CsvLayout, column_types: list[ColumnType]) -> dict[str, int]:
    """Omits empty columns that have no name, which a spreadsheet's trailing delimiters cause."""
    indices = {}
    for index, name in enumerate(layout.names):
        if name:
            indices[name] = index
        elif column_types[index].is_empty:
            continue
        elif index == 0 and _INDEX_COLUMN not in layout.names:
            # pandas and R write the row labels without a name.
            indices[_INDEX_COLUMN] = index
        else:
            raise InputError(
                f"The header on line {layout.header_line_count} has no name for column "
                f"{index + 1}, which has values. {TITLE_FIX}"
            )
    return indices


def _iter_text_tables(
    file: PinnedFile, options: ReaderOptions, layout: CsvLayout
) -> Iterator[pa.Table]:
    """Yields the rows that are not blank, with every cell as a string.

    pyarrow's streaming reader would accept a quote that is never closed, and read dozens of blocks
    ahead on a thread.
    """
    with open_text(file, options) as text:
        for _ in range(layout.header_line_count):
            text.readline()
        line_number = layout.header_line_count + 1
        while block := _read_lines(text, _BLOCK_CHARACTERS):
            while (table := _parse_block(block, line_number, layout)) is None:
                more_lines = _read_lines(text, len(block))
                if not more_lines or len(block) > _MAX_ROW_CHARACTERS:
                    raise InputError(
                        f"A quote on or after line {line_number} is not closed before the end of "
                        f"the file, or within {_MAX_ROW_CHARACTERS:,} characters."
                    )
                block += more_lines
            line_number += block.count("\n")
            has_text = (
                pc.not_equal(pc.ascii_trim_whitespace(cells), "") for cells in table.columns
            )
            yield table.filter(functools.reduce(pc.or_, has_text))


def _read_lines(text: io.TextIOWrapper, min_length: int) -> str:
    return text.read(min_length) + text.readline()


def _parse_block(block: str, line_number: int, layout: CsvLayout) -> pa.Table | None:
    """Returns None if the block ends inside a quoted cell."""
    names = list(map(str, range(len(layout.names))))
    invalid_rows: list[Any] = []

    def skip_invalid_row(row: Any) -> str:
        if not invalid_rows and row.text.strip(f"{layout.delimiter} \t\r\n"):
            invalid_rows.append(row)
        return "skip"

    last_row = layout.delimiter * (len(names) - 1) + _SENTINEL
    data = f"{block}\n{last_row}\n".encode()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            invalid_row_handler=skip_invalid_row,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    if invalid_rows and _SENTINEL not in (row := invalid_rows[0]).text:
        row_start = re.search(rf"^{re.escape(row.text)}\r?$", block, re.MULTILINE)
        row_line_number = line_number + block.count("\n", 0, row_start.start() if row_start else 0)
        raise InputError(
            f"Line {row_line_number} has {row.actual_columns} field(s), but the header on line "
            f"{layout.header_line_count} has {row.expected_columns}, separated by "
            f"{layout.delimiter!r}: {row.text[:100]!r}. {TITLE_FIX}"
        )
    is_complete = len(table) and table.column(len(names) - 1)[-1].as_py() == _SENTINEL
    return table.slice(0, len(table) - 1) if is_complete else None
