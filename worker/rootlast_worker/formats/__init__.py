"""The registry of formats that a generator can write. Each module is imported on first use."""

import importlib
from collections.abc import Iterable, Sequence
from typing import Protocol, cast

from rootlast_worker.attempt import Attempt
from rootlast_worker.contract.plan import Plan
from rootlast_worker.errors import UserError

FORMATS = {
    "signal_dataset": "rootlast_worker.formats.signal_dataset",
    "files": "rootlast_worker.formats.table",
    "delta": "rootlast_worker.formats.table",
}
_VERSION_1_FORMATS = {
    "signal_dataset": FORMATS["signal_dataset"],
    "files": "rootlast_worker.formats.files",
}


class Format(Protocol):
    def write_samples(self, samples: Iterable[object], attempt: Attempt) -> int:
        """Streams `samples` into the attempt's objects, and returns the record count."""

    def encode_sample(self, sample: object, index: int) -> Iterable[tuple[str, bytes]]:
        """Yields bytes that are equal for equal samples, each with a column's name or with ""."""

    def get_field_types(self, sample: object, files: Sequence[bytes]) -> dict[str, str]:
        """Returns the type of each field or column, from a sample or from its written files."""

    def estimate_size(self, file: bytes, scale: float) -> int:
        """Estimates the size of `file` if it had `scale` times as many samples."""


def load_format(plan: Plan) -> Format:
    name, formats = plan.output.format, _VERSION_1_FORMATS if plan.version == 1 else FORMATS
    if name not in formats:
        raise UserError(f"The plan's output.format is {name!r}, expected one of {list(formats)}.")
    return cast(Format, importlib.import_module(formats[name]))
