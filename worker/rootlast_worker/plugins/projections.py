"""The built-in projections: each derives one stored field from a scene's IQ."""

from typing import Annotated, Any, Literal

import numpy as np
import signal_dataset as sds
from numpy.typing import NDArray
from pydantic import Field

from rootlast_worker.plugins.settings import SettingsModel

FieldName = Annotated[str, Field(min_length=1)]

WINDOWS = {"hann": np.hanning, "hamming": np.hamming, "blackman": np.blackman}

# Maps zero power to -200 dB instead of -inf.
POWER_FLOOR = 1e-20


class IqSettings(SettingsModel):
    source: FieldName = Field(default="iq", description="The scene's complex field.")
    name: FieldName = Field(default="iq", description="The field to store.")
    layout: Literal["complex", "planar"] = Field(
        default="complex", description="planar: float32, with a first axis of I and Q."
    )
    normalize: bool = Field(default=False, description="Scale to a mean power of 1.")


class SpectrogramSettings(SettingsModel):
    source: FieldName = Field(default="iq", description="The scene's complex field.")
    name: FieldName = Field(default="spectrogram", description="The field to store.")
    fft_size: int = Field(default=128, ge=2, le=2**20)
    hop: int | None = Field(default=None, ge=1, description="Default: half of fft_size.")
    window: Literal["hann", "hamming", "blackman", "rectangular"] = "hann"


def iq(settings: IqSettings, record: sds.Record) -> dict[str, sds.Field]:
    source = _get_complex_field(record, settings.source)
    data, axes = source.data, source.axes
    if settings.normalize and (power := np.mean(np.abs(data.astype(np.complex128)) ** 2)) > 0:
        data = data / np.sqrt(power)
    data = data.astype(np.complex64, copy=False)
    if settings.layout == "planar":
        data = np.stack((data.real, data.imag))
        axes = (sds.Axis("component", 2, coordinate=sds.Coordinate(values=("I", "Q"))), *axes)
    return {settings.name: sds.Field(data, axes, source.metadata)}


def spectrogram(settings: SpectrogramSettings, record: sds.Record) -> dict[str, sds.Field]:
    """Returns power in dB by frequency and frame. Non-time axes, such as antennas, come first."""
    source = _get_complex_field(record, settings.source)
    time_axis = find_time_axis(source)
    samples = np.moveaxis(source.data, time_axis, -1)
    size, hop = settings.fft_size, settings.hop or settings.fft_size // 2
    if samples.shape[-1] < size:
        raise ValueError(
            f"the spectrogram's fft_size is {size}, expected at most {samples.shape[-1]}, "
            f"the sample count of {settings.source!r}"
        )
    power = compute_power_db(samples, size, hop, settings.window)
    sample_rate = find_sample_rate(source, record)
    rate, units = (sample_rate, ("Hz", "s")) if sample_rate else (1, ("cycles/sample", "samples"))
    frequencies = sds.Coordinate(start=-(size // 2) * rate / size, step=rate / size, unit=units[0])
    centres = sds.Coordinate(start=size / 2 / rate, step=hop / rate, unit=units[1])
    axes = (
        *source.axes[:time_axis],
        *source.axes[time_axis + 1 :],
        sds.Axis("frequency", size, "frequency", coordinate=frequencies),
        sds.Axis("frame", power.shape[-1], "time", coordinate=centres),
    )
    return {settings.name: sds.Field(power, axes, {"unit": "dB", "window": settings.window})}


def compute_power_db(
    samples: NDArray[Any], size: int, hop: int, window: str
) -> NDArray[np.float32]:
    """Computes the STFT of the last axis, lowest frequency first. Unit white noise is 0 dB."""
    # A symmetric window of `size + 1` points without its last point is periodic.
    taper = np.ones(size) if window == "rectangular" else WINDOWS[window](size + 1)[:-1]
    frames = np.lib.stride_tricks.sliding_window_view(samples, size, axis=-1)[..., ::hop, :]
    spectra = np.fft.fft(frames * (taper / np.linalg.norm(taper)))
    decibels = 10 * np.log10(spectra.real**2 + spectra.imag**2 + POWER_FLOOR)
    return np.fft.fftshift(decibels.astype(np.float32), axes=-1).swapaxes(-1, -2)


def find_time_axis(field: sds.Field) -> int:
    """Returns the axis whose name or role is "time", or else the longest axis."""
    time_axes = (index for index, axis in enumerate(field.axes) if "time" in (axis.role, axis.name))
    return next(time_axes, int(np.argmax(field.data.shape)))


def find_sample_rate(field: sds.Field, record: sds.Record) -> float | None:
    """Uses `sample_rate_hz` in the field's or record's metadata, or else the time axis's step."""
    for metadata in (field.metadata, record.metadata):
        if isinstance(rate := metadata.get("sample_rate_hz"), int | float) and rate > 0:
            return rate
    coordinate = field.axes[find_time_axis(field)].coordinate
    if coordinate and coordinate.unit == "s" and coordinate.step:
        return 1 / coordinate.step
    return None


def _get_complex_field(record: sds.Record, name: str) -> sds.Field:
    complex_names = [key for key, field in record.fields.items() if np.iscomplexobj(field.data)]
    if name not in complex_names:
        raise ValueError(
            f"the scene has no complex field {name!r} to project: set the projection's `source` "
            f"(complex fields: {', '.join(complex_names) or 'none'})"
        )
    return record[name]
