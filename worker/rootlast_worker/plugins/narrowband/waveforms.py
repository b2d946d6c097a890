"""Baseband waveforms. Frequencies are in cycles per sample, and the caller sets the power."""

import math

import numpy as np
from numpy.typing import NDArray

from rootlast_worker.plugins.narrowband.settings import Channel, Modulation

Signal = NDArray[np.complex128]
RealArray = NDArray[np.float64]

AM_DEPTH = 0.9
FADING_PATH_COUNT = 16


def _create_psk_constellation(order: int) -> Signal:
    return np.exp(2j * np.pi * np.arange(order) / order)


def _create_qam_constellation(side: int) -> Signal:
    levels = np.arange(1 - side, side, 2)
    return (levels[:, None] + 1j * levels).ravel()


CONSTELLATIONS = {
    "bpsk": _create_psk_constellation(2),
    "qpsk": _create_psk_constellation(4),
    "8psk": _create_psk_constellation(8),
    "16qam": _create_qam_constellation(4),
    "64qam": _create_qam_constellation(8),
}
FSK_TONES = {"2fsk": 2, "4fsk": 4}


def modulate_baseband(
    modulation: Modulation, size: int, bandwidth: float, rolloff: float, rng: np.random.Generator
) -> tuple[Signal, float | None]:
    """Returns `size` samples of a random message, and the symbol rate if it is digital."""
    if modulation in CONSTELLATIONS:
        symbol_count = max(2, round(size * bandwidth / (1 + rolloff)))
        points = CONSTELLATIONS[modulation]
        symbols = points[rng.integers(len(points), size=symbol_count)]
        return _shape_pulses(symbols, size, rolloff), symbol_count / size
    if modulation in FSK_TONES:
        # The tones are one symbol rate apart (modulation index 1), and together span the bandwidth.
        order = FSK_TONES[modulation]
        rate = bandwidth / order
        shifts = (rng.integers(order, size=int(size * rate) + 1) - (order - 1) / 2) * rate
        return _modulate_frequency(shifts[(np.arange(size) * rate).astype(np.intp)]), rate
    if modulation == "am":
        message = _generate_message(size, bandwidth / 2, rng)
        return (1 + AM_DEPTH / np.abs(message).max() * message).astype(np.complex128), None
    # A Gaussian frequency deviation is within 2.75 standard deviations over 99% of the time.
    return _modulate_frequency(
        _generate_message(size, bandwidth / 8, rng) * (bandwidth / 2 / 2.75)
    ), None


def _shape_pulses(symbols: Signal, size: int, rolloff: float) -> Signal:
    """Applies a root-raised-cosine filter by FFT, so the cost is independent of the symbol rate."""
    symbol_count = len(symbols)
    edge = min(int(symbol_count * (1 + rolloff) / 2), (size - 1) // 2)
    bins = np.arange(-edge, edge + 1)
    rolloff_position = np.clip((np.abs(bins) / symbol_count - (1 - rolloff) / 2) / rolloff, 0, 1)
    spectrum = np.zeros(size, np.complex128)
    spectrum[bins] = np.fft.fft(symbols)[bins % symbol_count] * np.cos(np.pi / 2 * rolloff_position)
    return np.fft.ifft(spectrum)


def _generate_message(size: int, max_frequency: float, rng: np.random.Generator) -> RealArray:
    """Returns unit-power low-pass noise without DC, as a model of audio."""
    bins = max(1, int(size * max_frequency))
    spectrum = np.concatenate(([0], generate_noise(bins, rng)))
    message = np.fft.irfft(spectrum, size)
    message /= np.sqrt(message @ message / size)
    return message


def _modulate_frequency(frequencies: RealArray) -> Signal:
    """Returns a constant-envelope, continuous-phase signal with the given frequencies."""
    return np.asarray(np.exp(2j * np.pi * np.cumsum(frequencies)), np.complex128)


def generate_noise(size: int, rng: np.random.Generator) -> Signal:
    """Returns complex white Gaussian noise of unit power."""
    return (rng.standard_normal(2 * size) * math.sqrt(0.5)).view(np.complex128)


def generate_carrier(
    size: int, frequency: float, channel: Channel, sample_rate_hz: float, rng: np.random.Generator
) -> Signal:
    """Returns the carrier: one path, or a sum of Doppler-shifted paths (Clarke's model)."""
    gains = np.exp(2j * np.pi * rng.random(1))
    shifts = np.zeros(1)
    if channel.fading != "none":
        direct = 10 ** (channel.rician_k_db / 20) if channel.fading == "rician" else 0.0
        scattered = generate_noise(FADING_PATH_COUNT, rng) / np.sqrt(FADING_PATH_COUNT)
        arrival_cosines = np.cos(2 * np.pi * rng.random(FADING_PATH_COUNT))
        gains = np.concatenate((gains * direct, scattered))
        shifts = np.concatenate((shifts, arrival_cosines * channel.doppler_hz / sample_rate_hz))
    # e^(a+b) = e^a e^b, so two tables of √size exponentials replace one of `size`.
    side = int(np.sqrt(size)) + 1
    steps = 2j * np.pi * np.outer(frequency + shifts, np.arange(side))
    received: Signal = (np.exp(steps * side).T * gains) @ np.exp(steps)
    return received.ravel()[:size]
