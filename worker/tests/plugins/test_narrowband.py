"""Compares labels with independent SciPy measurements of the stored IQ."""

import numpy as np
import pytest
import signal_dataset as sds
from pydantic import ValidationError
from scipy import signal

from rootlast_worker.plugins.narrowband import Settings, generate

RATE = 1e6
MODULATIONS = ["bpsk", "qpsk", "8psk", "16qam", "64qam", "2fsk", "4fsk", "am", "fm"]


def generate_scene(seed=0, samples=32768, interferers=0, emitter=(), **blocks):
    emitter = {"interferers": interferers, **dict(emitter)}
    settings = Settings(scene={"samples": samples}, emitter=emitter, **blocks)
    record = generate(settings, seed, np.random.default_rng(seed))
    return record["iq"].data.astype(complex), record.metadata


def generate_clean_baseband(modulation, seed=0, fading="none", **emitter):
    """Generates a full-length, high-SNR emitter and shifts it to baseband using its label."""
    iq, labels = generate_scene(
        seed,
        emitter={"modulations": [modulation], **emitter},
        channel={"snr_db": 70, "fading": fading, "doppler_hz": 2000},
        placement={"duration_fraction": 1},
    )
    return shift_to_baseband(iq, labels), labels


def shift_to_baseband(iq, labels):
    return iq * np.exp(-2j * np.pi * labels["frequency_offset_hz"] * np.arange(len(iq)) / RATE)


def extract_burst(iq, labels):
    start, end = (round(time * RATE) for time in labels["time_interval_s"])
    return shift_to_baseband(iq, labels)[start:end]


def compute_psd(iq):
    frequencies, powers = signal.periodogram(iq, RATE, return_onesided=False, detrend=False)
    return np.fft.fftshift(frequencies), np.fft.fftshift(powers)


def compute_band_power(iq, labels):
    frequencies, powers = compute_psd(extract_burst(iq, labels))
    return powers[abs(frequencies) <= labels["occupied_bandwidth_hz"] / 2].mean()


def to_decibels(ratio):
    return 10 * np.log10(ratio)


@pytest.mark.parametrize("fraction", [0.9, 0.99])
@pytest.mark.parametrize("modulation", MODULATIONS)
def test_occupied_bandwidth_and_centre(modulation, fraction):
    if modulation == "am":
        fraction = 0.9 + fraction / 10  # Its carrier alone holds 90% of the power.
    iq, labels = generate_scene(
        1,
        emitter={"modulations": [modulation], "bandwidth_hz": 100e3},
        channel={"snr_db": 60, "carrier_offset_hz": 20e3},
        placement={"frequency_hz": -200e3},
        label={"occupied_power_fraction": fraction},
    )
    frequencies, powers = compute_psd(iq)
    quantiles = [(1 - fraction) / 2, (1 + fraction) / 2]
    low, high = np.interp(quantiles, np.cumsum(powers) / powers.sum(), frequencies)
    assert labels["modulation"] == modulation
    assert labels["frequency_offset_hz"] == -180e3
    assert (low + high) / 2 == pytest.approx(-180e3, abs=2e3)
    assert labels["occupied_bandwidth_hz"] == pytest.approx(high - low, rel=0.04)
    assert 55e3 < high - low < 115e3


@pytest.mark.parametrize("fading", ["none", "rayleigh", "rician"])
@pytest.mark.parametrize("modulation", MODULATIONS)
def test_snr(modulation, fading):
    iq, labels = generate_scene(
        MODULATIONS.index(modulation),
        emitter={"modulations": [modulation]},
        channel={"snr_db": [0, 20], "fading": fading, "doppler_hz": 500},
    )
    frequencies, powers = compute_psd(extract_burst(iq, labels))
    noise_floor = powers[abs(frequencies) > 300e3].mean()
    assert to_decibels(compute_band_power(iq, labels) / noise_floor - 1) == pytest.approx(
        labels["snr_db"], abs=0.5
    )
    assert labels["sinr_db"] == labels["snr_db"]


@pytest.mark.parametrize("seed", range(8))
def test_sinr(seed):
    # Two SNRs with one seed differ only in the primary signal, which isolates the background.
    def generate_at_snr(snr_db):
        return generate_scene(
            seed,
            interferers=3,
            channel={"snr_db": snr_db, "interferer_snr_db": [10, 20]},
            placement={"frequency_hz": [-60e3, 60e3]},
        )

    iq, labels = generate_at_snr(20)
    background, _ = generate_at_snr(-60)
    measured = to_decibels(
        compute_band_power(iq - background, labels) / compute_band_power(background, labels)
    )
    assert labels["sinr_db"] == pytest.approx(measured, abs=0.6)
    assert labels["sinr_db"] < labels["snr_db"] - 3
    assert len(labels["interferers"]) == 3


@pytest.mark.parametrize("modulation", MODULATIONS)
def test_time_interval(modulation):
    iq, labels = generate_scene(
        2, 4096, emitter={"modulations": [modulation]}, channel={"snr_db": 70}
    )
    active_indices = np.flatnonzero(abs(iq) > 6)
    assert labels["time_interval_s"] == pytest.approx(
        (active_indices[0] / RATE, (active_indices[-1] + 1) / RATE)
    )


@pytest.mark.parametrize(
    ("modulation", "points", "rings"),
    [("bpsk", 2, 1), ("qpsk", 4, 1), ("8psk", 8, 1), ("16qam", 16, 3), ("64qam", 64, 9)],
)
def test_a_matched_filter_recovers_the_constellation(modulation, points, rings):
    iq, labels = generate_clean_baseband(modulation, bandwidth_hz=156_250, rolloff=0.25)
    assert labels["symbol_rate_hz"] == RATE / 8
    offsets = abs(np.fft.fftfreq(len(iq))) * 8
    raised_cosine = np.cos(np.pi * np.clip(offsets - 0.375, 0, 0.25) / 0.5) ** 2
    symbols = np.fft.ifft(np.fft.fft(iq) * np.sqrt(raised_cosine))[::8]
    symbols /= abs(symbols).max()

    def count_clusters(values):
        count = 0
        while len(values):
            values, count = values[abs(values - values[0]) > 0.01], count + 1
        return count

    assert (count_clusters(symbols), count_clusters(abs(symbols))) == (points, rings)


@pytest.mark.parametrize(("modulation", "tones"), [("2fsk", [-1, 1]), ("4fsk", [-3, -1, 1, 3])])
def test_fsk_frequencies_match_its_tones(modulation, tones):
    iq, labels = generate_clean_baseband(modulation)
    half_steps = np.angle(iq[1:] / iq[:-1]) / np.pi * RATE / labels["symbol_rate_hz"]
    assert sorted(set(np.round(half_steps, 1))) == tones


def test_am_varies_only_the_envelope_and_fm_only_the_phase():
    am, fm = generate_clean_baseband("am")[0], generate_clean_baseband("fm")[0]
    assert np.std(abs(am)) / np.mean(abs(am)) > 0.15
    assert np.std(np.angle(am / am.mean())) < 0.01
    assert np.std(abs(fm)) / np.mean(abs(fm)) < 0.01
    assert np.std(np.angle(fm)) > 1


@pytest.mark.parametrize(("fading", "spread"), [("rayleigh", 0.97), ("rician", 0.6)])
def test_fading_power_variation_matches_theory(fading, spread):
    powers = [abs(generate_clean_baseband("fm", seed, fading)[0]) ** 2 for seed in range(8)]
    assert np.mean([item.std() / item.mean() for item in powers]) == pytest.approx(spread, abs=0.12)


@pytest.mark.parametrize(
    "blocks",
    [
        {},
        {"scene": {"samples": 64, "sample_rate_hz": 8000}},
        {"scene": {"samples": 1009}, "emitter": {"bandwidth_hz": 1e6, "rolloff": [0.01, 1]}},
        {"channel": {"snr_db": [-60, 100], "fading": "rayleigh", "doppler_hz": 0}},
    ],
)
def test_records_are_valid_and_repeatable(blocks):
    settings = Settings(**blocks)
    for index in range(30):
        first, second = (generate(settings, index, np.random.default_rng(index)) for _ in range(2))
        assert sds.encode(first) == sds.encode(second)
        assert first["iq"].data.dtype == np.complex64
        assert first["iq"].data.shape == (settings.scene.samples,)
        assert np.isfinite(first["iq"].data).all()


def test_omitting_interferer_labels_does_not_change_the_signal():
    iq, labels = generate_scene(interferers=2, label={"interferers": False})
    assert "interferers" not in labels
    assert np.array_equal(iq, generate_scene(interferers=2)[0])


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({"scene": {"world": "sionna://builtin/munich"}}, "scene.world"),
        ({"emitter": {"modulations": ["ofdm"]}}, "'bpsk', 'qpsk'"),
        ({"channel": {"snr_db": [30, 5]}}, r"write \[5, 30\]"),
        ({"channel": {"snr_db": [1, 2, 3]}}, "one number, or a range"),
        ({"placement": {"frequency_hz": 450e3}}, "530,000 Hz from the centre"),
        ({"emitter": {"bandwidth_hz": 100}}, "4096 samples resolve"),
        ({"placement": {"duration_fraction": 0.001}}, "a burst needs 16 samples"),
    ],
)
def test_invalid_settings_are_rejected(blocks, message):
    with pytest.raises(ValidationError, match=message):
        Settings(**blocks)
