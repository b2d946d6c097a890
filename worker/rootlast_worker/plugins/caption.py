"""`caption.declared.v1`: a caption that states only what a record's metadata declares.

The template text is part of the plugin's name: different text needs a new name.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args

import signal_dataset as sds
from pydantic import Field

from rootlast_worker.plugins.settings import SettingsModel

Quantity = Literal[
    "frequency_offset_hz", "occupied_bandwidth_hz", "sinr_db", "snr_db", "time_interval_s"
]

INSTRUCTION = (
    "Write a caption of one or two sentences for a radio recording. Use every fact below and "
    "nothing else: keep each number and unit, and do not guess at the modulation, source or "
    "purpose. Reply with the caption alone, as plain text."
)
SI_PREFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n"))


class Settings(SettingsModel):
    quantities: list[Quantity] = Field(default=list(get_args(Quantity)), min_length=1)


def annotate(settings: Settings, metadata: sds.RecordMetadata) -> dict[str, Any]:
    """Returns the caption, its evidence, and the prompt for a model-written caption."""
    declared = get_declared_quantities(metadata.metadata)
    evidence = {name: value for name, value in declared.items() if name in settings.quantities}
    if not evidence:
        return {}
    phrases = [FORMATTERS[name](value) for name, value in evidence.items()]
    phrase_list = (
        phrases[0] if len(phrases) == 1 else f"{', '.join(phrases[:-1])} and {phrases[-1]}"
    )
    return {
        "caption": f"A signal with {phrase_list}.",
        "evidence": evidence,
        "model_prompt": "\n".join(
            [INSTRUCTION, "", "The signal has:", *(f"- {phrase}" for phrase in phrases)]
        ),
    }


def get_declared_quantities(labels: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the numeric quantities. Strings are excluded, so no dataset text enters a prompt."""
    return {name: labels[name] for name in FORMATTERS if _is_usable(name, labels.get(name))}


def format_with_unit(value: float, unit: str) -> str:
    """Formats four significant digits with an SI prefix, as in `12.35 kHz`."""
    rounded = float(f"{value:.4g}") + 0.0
    scale, prefix = next((pair for pair in SI_PREFIXES if abs(rounded) >= pair[0]), (1.0, ""))
    return f"{rounded / scale:.4g} {prefix}{unit}"


def _is_usable(name: str, value: object) -> bool:
    if name == "time_interval_s":
        return isinstance(value, tuple) and len(value) == 2 and all(map(is_number, value))
    return is_number(value)


def is_number(value: object) -> bool:
    """Excludes booleans, and JSON integers that overflow a float."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300


def _format_offset(hertz: float) -> str:
    if hertz == 0:
        return "its carrier at the centre frequency"
    side = "above" if hertz > 0 else "below"
    return f"its carrier {format_with_unit(abs(hertz), 'Hz')} {side} the centre frequency"


FORMATTERS: dict[str, Callable[[Any], str]] = {
    "frequency_offset_hz": _format_offset,
    "occupied_bandwidth_hz": lambda hertz: (
        f"an occupied bandwidth of {format_with_unit(hertz, 'Hz')}"
    ),
    "time_interval_s": lambda interval: (
        f"activity from {format_with_unit(interval[0], 's')} "
        f"to {format_with_unit(interval[1], 's')}"
    ),
    "snr_db": lambda decibels: f"an SNR of {decibels:z.1f} dB",
    "sinr_db": lambda decibels: f"an SINR of {decibels:z.1f} dB",
}
