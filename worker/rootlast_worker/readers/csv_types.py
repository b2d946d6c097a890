"""Infers a CSV column's type from all of its cells. A column that would lose anything is text."""

import pyarrow as pa
import pyarrow.compute as pc

from rootlast_worker.formats.table.type_text import format_type
from rootlast_worker.readers.options import InputError

# A leading zero or plus sign marks an identifier, such as 007 or a telephone number.
_INTEGER = r"-?(?:0|[1-9]\d{0,17})"
# float64 holds 15 digits, and its own values print with up to 17. pandas writes a lone 0 as 0.0.
_FLOAT = (
    r"-?(?:(?:0|[1-9]\d{0,14})(?:POINT\d{1,21})?|\dPOINT\d{1,18}[eE][+-]?\d{1,2}|\d[eE][+-]\d\d)"
)
_PATTERNS = {
    "integer": _INTEGER,
    "point": _FLOAT.replace("POINT", r"\."),
    "comma": _FLOAT.replace("POINT", ","),
    "boolean": r"(?i:true|false)",
    # In a semicolon-separated file, 1.234 and 1,234 may each have a thousands separator.
    "ambiguous": r"-?\d{1,3}(?:[.,]\d{3})?",
}
_MAX_FLOAT_DIGITS = 17


class ColumnType:
    """Observes every cell of a column, and then converts them."""

    def __init__(self, name: str, declared_type: pa.DataType | None, delimiter: str) -> None:
        self._name, self._declared_type = name, declared_type
        self._candidates = set(_PATTERNS) - (set() if delimiter == ";" else {"comma", "ambiguous"})
        self.is_empty = True

    def observe(self, cells: pa.ChunkedArray) -> None:
        if not self._candidates and not self.is_empty:
            return
        values = _trim_cells(cells).drop_null()
        self.is_empty &= not len(values)
        self._candidates = {
            candidate
            for candidate in self._candidates
            if _all_match(values[:1], candidate) and _all_match(values, candidate)
        }
        if "integer" not in self._candidates and self._candidates & {"point", "comma"}:
            digits = pc.replace_substring_regex(values, r"[eE].*|[-.,]", "")
            digit_count = pc.max(pc.binary_length(pc.ascii_trim(digits, "0"))).as_py()
            # NumPy's savetxt writes float64 values with 19 digits and an exponent.
            has_exponents = pc.all(pc.match_substring(values, "e", ignore_case=True)).as_py()
            if (digit_count or 0) > _MAX_FLOAT_DIGITS and not has_exponents:
                self._candidates -= {"point", "comma"}

    def convert(self, cells: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        data_type = self._declared_type or self._infer_type()
        if pa.types.is_string(data_type):
            return cells
        if pa.types.is_null(data_type):
            return pa.nulls(len(cells))
        values = _trim_cells(cells)
        if "comma" in self._candidates and (self._declared_type or pa.types.is_floating(data_type)):
            values = pc.replace_substring(values, ",", ".")
        try:
            return values.cast(data_type)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"transform.column_types.{self._name} is {format_type(data_type)}, but the column "
                f"has another type: {error}"
            ) from error

    def _infer_type(self) -> pa.DataType:
        if self.is_empty:
            return pa.null()
        if "integer" in self._candidates:
            return pa.int64()
        if self._candidates & {"point", "comma"} and "ambiguous" not in self._candidates:
            return pa.float64()
        return pa.bool_() if "boolean" in self._candidates else pa.string()


def _trim_cells(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Removes surrounding spaces, and replaces each empty cell with null."""
    trimmed = pc.ascii_trim_whitespace(cells)
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def _all_match(values: pa.ChunkedArray, candidate: str) -> bool:
    matches = pc.match_substring_regex(values, f"^(?:{_PATTERNS[candidate]})$")
    return bool(pc.all(matches, min_count=0).as_py())
