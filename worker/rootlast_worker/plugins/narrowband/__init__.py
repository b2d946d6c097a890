"""The default generator: modulated bursts in noise, labelled with their measured properties."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import signal_dataset as sds
from numpy.typing import NDArray

from rootlast_worker.plugins.narrowband.settings import Range, Settings
from rootlast_worker.plugins.narrowband.waveforms import (
    RealArray,
    Signal,
    generate_carrier,
    generate_noise,
    modulate_baseband,
)

# CPUs differ in the low bits of a float64 FFT or sine. Rounding to this step, 100 dB below the
# noise, removes those differences from the stored samples.
SAMPLE_STEP = 2.0**-16

Bins = NDArray[np.intp]


@dataclass(frozen=True)
class Burst:
    """One emitter's signal at the receiver."""

    signal: Signal
    span: slice
    #: The FFT bins of its occupied band.
    band: Bins
    snr: float
    labels: dict[str, Any]


def generate(settings: Settings, index: int, rng: np.random.Generator) -> sds.Record:
    size, rate = settings.scene.samples, settings.scene.sample_rate_hz
    primary = _generate_burst(settings, settings.channel.snr_db, rng)
    iq = np.zeros(size, np.complex128)
    interferer_labels = []
    for _ in range(rng.integers(*settings.emitter.interferers, endpoint=True)):
        interferer = _generate_burst(settings, settings.channel.interferer_snr_db, rng)
        iq[interferer.span] += interferer.signal
        interferer_labels.append(interferer.labels)
    interference = (
        _compute_power_spectrum(iq[primary.span], size)[primary.band].mean()
        if interferer_labels
        else 0.0
    )
    iq[primary.span] += primary.signal
    iq += generate_noise(size, rng)

    metadata = {**primary.labels, "sinr_db": _to_decibels(primary.snr / (1 + interference))}
    if settings.label.interferers:
        metadata["interferers"] = interferer_labels
    time = sds.Axis(
        "time", size, "time", coordinate=sds.Coordinate(start=0, step=1 / rate, unit="s")
    )
    field = sds.Field(_quantize_iq(iq), (time,), {"sample_rate_hz": rate})
    return sds.Record(f"narrowband-{index:08d}", {"iq": field}, metadata=metadata)


def _generate_burst(settings: Settings, snr_db: Range, rng: np.random.Generator) -> Burst:
    size, rate = settings.scene.samples, settings.scene.sample_rate_hz
    modulations = settings.emitter.modulations
    modulation = modulations[rng.integers(len(modulations))]
    bandwidth_hz = rng.uniform(*settings.bandwidths_hz)
    max_offset_hz = settings.get_max_offset_hz(bandwidth_hz)
    offset_hz = rng.uniform(*settings.channel.carrier_offset_hz)
    frequency_hz = (
        rng.uniform(*(settings.placement.frequency_hz or (-max_offset_hz, max_offset_hz)))
        + offset_hz
    )
    length = round(size * rng.uniform(*settings.placement.duration_fraction))
    start = int(rng.integers(size - length, endpoint=True))
    rolloff = rng.uniform(*settings.emitter.rolloff)

    baseband, symbol_rate = modulate_baseband(modulation, size, bandwidth_hz / rate, rolloff, rng)
    signal = baseband[:length] * generate_carrier(
        length, frequency_hz / rate, settings.channel, rate, rng
    )

    # The band and gain are measured on the generated signal, including fading, so that the labels
    # are exact for this record and not only on average.
    powers = _compute_power_spectrum(signal, size)
    band = _find_occupied_band(powers, frequency_hz / rate, settings.label.occupied_power_fraction)
    snr = 10 ** (rng.uniform(*snr_db) / 10)
    signal *= math.sqrt(snr / powers[band].mean())
    labels = {
        "modulation": modulation,
        "snr_db": _to_decibels(snr),
        "frequency_offset_hz": round(frequency_hz, 3),
        "carrier_offset_hz": round(offset_hz, 3),
        "occupied_bandwidth_hz": round(len(band) * rate / size, 3),
        "symbol_rate_hz": symbol_rate and round(symbol_rate * rate, 3),
        "time_interval_s": [start / rate, (start + length) / rate],
    }
    return Burst(signal, slice(start, start + length), band, snr, labels)


def _compute_power_spectrum(signal: Signal, bins: int) -> RealArray:
    """Returns the power spectrum, scaled so that the noise has a mean of 1 in every bin."""
    spectrum = np.fft.fft(signal, bins)
    return (spectrum.real**2 + spectrum.imag**2) / len(signal)


def _find_occupied_band(powers: RealArray, frequency: float, fraction: float) -> Bins:
    """Returns the bins that contain `fraction` of the power, with equal power in both tails."""
    size = len(powers)
    # Start opposite the carrier, because a spectral skirt can wrap around the sampled band.
    first = (round(frequency * size) - size // 2) % size
    cumulative_power = np.cumsum(np.concatenate((powers[first:], powers[:first])))
    tail_power = cumulative_power[-1] * (1 - fraction) / 2
    low, high = np.searchsorted(cumulative_power, (tail_power, cumulative_power[-1] - tail_power))
    return np.arange(first + int(low), first + int(high) + 1) % size


def _to_decibels(ratio: float) -> float:
    return round(10 * math.log10(ratio), 3)


def _quantize_iq(iq: Signal) -> NDArray[np.complex64]:
    # Adding zero converts -0.0 to 0.0, so that equal values have equal bytes.
    steps = np.rint(iq.view(np.float64) / SAMPLE_STEP) + 0.0
    return (steps * SAMPLE_STEP).astype(np.float32).view(np.complex64)
