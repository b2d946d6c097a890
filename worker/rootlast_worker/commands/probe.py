"""`probe`: hashes one built-in record, to check that an image generates the expected output."""

import hashlib
import json
from collections.abc import Mapping

import numpy as np
import signal_dataset
from signal_dataset import Field, Record

from rootlast_worker.contract.plan import PluginChoice
from rootlast_worker.formats.signal_dataset import require_record
from rootlast_worker.loading.plugins import PluginLoader
from rootlast_worker.seeding import seed_sample

# CPUs differ in the low bits of a sine or an FFT, so values are quantized before hashing.
_STEPS_PER_RMS = 4
_SAMPLE_COUNT = 256
_LABEL_DIGITS = 3


def probe_environment(_request: Mapping[str, object]) -> dict[str, str]:
    choice = PluginChoice(name="narrowband", settings="{}")
    generate = PluginLoader([], {}, {}).bind("generators", choice)
    record = require_record(generate(0, seed_sample(0, 0)))
    labels = json.loads(
        json.dumps(record.metadata, default=dict),
        parse_float=lambda text: float(f"{float(text):.{_LABEL_DIGITS}g}"),
    )
    fields = {name: _quantize_field(field) for name, field in record.items()}
    encoded = signal_dataset.encode(Record(record.id, fields, record.scene_id, labels))
    return {"sha256": hashlib.sha256(encoded).hexdigest()}


def _quantize_field(field: Field) -> Field:
    values = field.data.ravel()
    values = values[:: max(1, values.size // _SAMPLE_COUNT)]
    step = np.sqrt(np.mean(np.abs(values) ** 2)) / _STEPS_PER_RMS
    levels = np.rint(np.concatenate([values.real, values.imag]) / step).astype(np.int8)
    return Field(levels, (signal_dataset.Axis("level", levels.size),))
