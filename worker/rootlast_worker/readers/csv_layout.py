"""Finds a CSV file's delimiter and header from its first lines."""

import csv
import io
import itertools
import re
import statistics
from typing import NamedTuple

from rootlast_worker.readers.options import InputError, ReaderOptions

_DELIMITERS = ",;\t|"
_SAMPLE_ROW_COUNT = 20
_NUMBER = re.compile(r"-?[\d.]+$")
TITLE_FIX = (
    "If a title is above the header, set transform.skip_rows to the lines before the header."
)


class CsvLayout(NamedTuple):
    delimiter: str
    names: list[str]
    """A name is empty if its header cell is."""
    header_line_count: int
    """The number of lines up to the end of the header."""


class _Sample(NamedTuple):
    layout: CsvLayout
    has_prose_header: bool
    """Whether a space follows each of the header's delimiters."""
    rows: list[list[str]]
    """The first rows below the header."""

    @property
    def field_counts(self) -> list[int]:
        return list(map(len, self.rows))

    def get_score(self) -> tuple[bool, int, int]:
        name_count = len(self.layout.names)
        return name_count > 1, self.field_counts.count(name_count), name_count


def detect_layout(head: str, options: ReaderOptions) -> CsvLayout | None:
    """Returns None for a file that has no header, and therefore no rows."""
    lines = io.StringIO(head, newline="").readlines()[options.skip_rows :]
    delimiters = options.delimiter or _DELIMITERS
    samples = [_parse_sample(lines, delimiter, options.skip_rows) for delimiter in delimiters]
    # A line such as `;;;` is blank under only its own delimiter.
    if not all(sample.layout.names for sample in samples):
        return None
    best_sample = max(samples, key=_Sample.get_score)
    layout = best_sample.layout
    header = f"The header on line {layout.header_line_count}"
    if _resembles_title(best_sample) and options.column_types.keys().isdisjoint(layout.names):
        raise InputError(
            f"{header}, {layout.names}, resembles a title, and the row below it a header. "
            f"{TITLE_FIX} Otherwise declare one of its columns in transform.column_types."
        )
    for sample in samples if len(layout.names) == 1 else ():
        # The last rows are below any title, however many lines it has.
        if statistics.median_high(sample.field_counts[-3:] or [1]) > 1:
            raise InputError(
                f"{header} has one field, {layout.names[0][:100]!r}, but the rows below it have "
                f"several, separated by {sample.layout.delimiter!r}. {TITLE_FIX} For a file with "
                "one column, set transform.delimiter to a character that it does not contain."
            )
    for index, name in enumerate(layout.names):
        if name and layout.names.index(name) < index:
            raise InputError(f"{header} has the column {name!r} twice. Rename one of them.")
    return layout


def _resembles_title(sample: _Sample) -> bool:
    """Detects `Sales, January` above a header with as many fields, and a column of numbers."""
    if not sample.has_prose_header or len(sample.rows) < 2:
        return False
    first_row, *other_rows = sample.rows
    has_names = all(cell[:1].isalpha() for cell in first_row)
    columns = zip(*other_rows, strict=False)
    return has_names and any(all(map(_NUMBER.match, cells)) for cells in columns)


def _parse_sample(lines: list[str], delimiter: str, skipped_line_count: int) -> _Sample:
    reader = csv.reader(lines, delimiter=delimiter)
    rows = (row for row in reader if "".join(row).strip())
    # The sample is bounded, and the limit is global to the process.
    field_size_limit = csv.field_size_limit(2**31 - 1)
    try:
        cells = next(rows, [])
        names = [cell.strip() for cell in cells]
        layout = CsvLayout(delimiter, names, skipped_line_count + reader.line_num)
        has_prose_header = len(cells) > 1 and all(cell[:1] == " " for cell in cells[1:])
        return _Sample(layout, has_prose_header, list(itertools.islice(rows, _SAMPLE_ROW_COUNT)))
    finally:
        csv.field_size_limit(field_size_limit)
