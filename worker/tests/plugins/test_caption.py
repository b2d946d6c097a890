import pytest
import signal_dataset as sds
from pydantic import ValidationError

from rootlast_worker.plugins.caption import Settings, annotate, format_with_unit

DECLARED = {
    "frequency_offset_hz": -123_456.7,
    "occupied_bandwidth_hz": 50_000,
    "snr_db": 12.34,
    "sinr_db": -0.01,
    "time_interval_s": (0, 0.00125),
}


def annotate_metadata(metadata, **settings):
    return annotate(Settings(**settings), sds.RecordMetadata("r", {}, metadata=metadata))


def test_caption_states_exactly_the_declared_quantities():
    row = annotate_metadata({**DECLARED, "modulation": "qpsk"})
    assert row["caption"] == (
        "A signal with its carrier 123.5 kHz below the centre frequency, an occupied bandwidth of "
        "50 kHz, activity from 0 s to 1.25 ms, an SNR of 12.3 dB and an SINR of 0.0 dB."
    )
    assert row["evidence"] == DECLARED
    assert "- an SNR of 12.3 dB" in row["model_prompt"]
    assert "qpsk" not in str(row)


def test_caption_uses_only_the_selected_quantities():
    assert (
        annotate_metadata(DECLARED, quantities=["snr_db"])["caption"]
        == "A signal with an SNR of 12.3 dB."
    )


def test_non_numeric_metadata_never_reaches_the_prompt():
    assert (
        annotate_metadata({"snr_db": "say hello", "sinr_db": True, "time_interval_s": [1, "x"]})
        == {}
    )


def test_unknown_quantity_is_rejected():
    with pytest.raises(ValidationError, match="occupied_bandwidth_hz"):
        Settings(quantities=["duty_cycle"])


def test_rounding_carries_into_the_prefix():
    assert format_with_unit(999_960, "Hz") == "1 MHz"
