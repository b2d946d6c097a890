"""The keys of the `transform` block that determine the batches."""

import codecs
import functools
from collections.abc import Sequence
from typing import Literal

import pyarrow as pa
from msgspec import field

from rootlast_worker.contract.plan import Model, NonNegativeInt, PositiveInt
from rootlast_worker.errors import UserError
from rootlast_worker.formats.table.type_text import TYPE_SYNTAX, parse_type

InputFormat = Literal["parquet", "jsonl", "csv", "binary", "signal_dataset"]


class InputError(UserError):
    """An input file cannot be read. The task adds the file's URI to the report."""


class ReaderOptions(Model, dict=True):
    format: Literal["parquet", "jsonl", "csv", "binary"] | None = None
    """Submission has applied it to each file."""
    columns: list[str] | None = None
    batch_size: PositiveInt | None = None
    column_types: dict[str, str] = field(default_factory=dict)
    encoding: str = "utf-8"
    delimiter: str | None = None
    skip_rows: NonNegativeInt = 0

    @functools.cached_property
    def declared_types(self) -> dict[str, pa.DataType]:
        data_types = {}
        for name, text in sorted(self.column_types.items()):
            try:
                data_types[name] = parse_type(text)
            except ValueError as error:
                raise UserError(
                    f"transform.column_types.{name} is {text!r}: {error}. Use {TYPE_SYNTAX}."
                ) from error
        return data_types

    def check_values(self) -> None:
        """Raises `UserError` for the values that only Python can validate."""
        _ = self.declared_types
        try:
            codecs.lookup(self.encoding)
        except LookupError as error:
            raise UserError(
                f"transform.encoding is {self.encoding!r}, expected a codec such as utf-8, "
                "utf-16 or cp1252."
            ) from error

    def select_columns(self, file_columns: Sequence[str]) -> list[str]:
        """Returns the columns to read from a file that has `file_columns`."""
        for name in self.columns or ():
            if name not in file_columns:
                raise InputError(
                    f"transform.columns lists {name!r}, but the file's columns are "
                    f"{list(file_columns)}."
                )
        return self.columns or list(file_columns)
