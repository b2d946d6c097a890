"""Creates a thumbnail of a record with any fields."""

import base64
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import signal_dataset as sds
from numpy.typing import NDArray

from rootlast_worker.plugins.projections import compute_power_db, find_sample_rate, find_time_axis

Interval = tuple[float, float]

SIDE_PIXELS = 128
MAX_CURVE_POINTS = 2000
MAX_IQ_SAMPLES = 2**20
MIN_IQ_SAMPLES = 16
# The minimum dynamic range. Without it, normalization would make pure noise look like signal.
MIN_RANGE_DB = 25


@dataclass(frozen=True)
class Thumbnail:
    kind: Literal["spectrogram", "image", "curve"]
    field: str
    # Pixel bytes with the top row first, or the values of a curve.
    data: NDArray[Any]
    time_s: Interval | None = None
    frequency_hz: Interval | None = None

    def to_spectrogram_json(self) -> dict[str, Any] | None:
        if self.kind != "spectrogram":
            return None
        return {
            "field": self.field,
            "width": self.data.shape[1],
            "height": self.data.shape[0],
            "pixels": base64.b64encode(self.data.tobytes()).decode(),
            "time_s": self.time_s,
            "frequency_hz": self.frequency_hz,
        }


def create_thumbnail(record: sds.Record) -> Thumbnail:
    """Uses the first available: a spectrogram of the IQ, a stored one, or the largest field."""
    fields = sorted(record.fields.items(), key=lambda item: -item[1].data.size)
    for name, field in fields:
        if (samples := _extract_iq(field)) is not None:
            return _create_iq_thumbnail(name, samples, find_sample_rate(field, record))
    for name, field in fields:
        if field.data.ndim >= 2 and field.data.size and field.axes[-2].name == "frequency":
            plane = _to_grayscale(_take_first_slice(field.data, 2), 0)[::-1]
            extents = _get_axis_extent(field.axes[-1], "s"), _get_axis_extent(field.axes[-2], "Hz")
            return Thumbnail("spectrogram", name, plane, *extents)
    name, field = fields[0]
    data = field.data.squeeze()
    if data.ndim >= 2 and data.size:
        longest_last = np.moveaxis(data, sorted(np.argsort(data.shape)[-2:]), (-2, -1))
        return Thumbnail(
            "image", name, _to_grayscale(_take_first_slice(longest_last, 2), 0, black_percentile=0)
        )
    return Thumbnail("curve", name, data.ravel()[:MAX_CURVE_POINTS].real.astype(float))


def _extract_iq(field: sds.Field) -> NDArray[Any] | None:
    if field.data.size == 0:
        return None
    data = np.moveaxis(field.data, find_time_axis(field), -1)[..., :MAX_IQ_SAMPLES]
    if data.shape[-1] < MIN_IQ_SAMPLES:
        return None
    if np.iscomplexobj(data):
        return _take_first_slice(data, 1)
    if field.axes[0].name == "component" and data.ndim >= 2 and len(data) == 2:
        samples: NDArray[Any] = _take_first_slice(data[0], 1) + 1j * _take_first_slice(data[1], 1)
        return samples
    return None


def _create_iq_thumbnail(name: str, samples: NDArray[Any], rate: float | None) -> Thumbnail:
    size = min(SIDE_PIXELS, 2 * int(np.sqrt(len(samples))))
    hop = min(size, max(1, len(samples) // SIDE_PIXELS))
    # Padding centres each frame on its time, so that the thumbnail spans the whole record.
    padded = np.pad(np.nan_to_num(samples, posinf=0, neginf=0), size // 2)
    pixels = _to_grayscale(compute_power_db(padded, size, hop, "hann"), MIN_RANGE_DB)[::-1]
    if rate is None:
        return Thumbnail("spectrogram", name, pixels)
    return Thumbnail("spectrogram", name, pixels, (0, len(samples) / rate), (-rate / 2, rate / 2))


def _to_grayscale(
    plane: NDArray[Any], min_range: float, black_percentile: float = 30
) -> NDArray[np.uint8]:
    """Downsamples to about SIDE_PIXELS per axis, with `black_percentile` mapped to 0."""
    values = np.nan_to_num(plane.real.astype(float), posinf=0, neginf=0)
    for axis, length in enumerate(values.shape):
        # Max pooling keeps a short burst visible in a long record.
        values = np.maximum.reduceat(values, range(0, length, max(1, length // SIDE_PIXELS)), axis)
    low = np.percentile(values, black_percentile)
    scaled = (values - low) / (max(values.max() - low, min_range) or 1)
    levels: NDArray[np.uint8] = np.rint(255 * scaled.clip(0, 1)).astype(np.uint8)
    return levels


def _take_first_slice(data: NDArray[Any], dimension_count: int) -> NDArray[Any]:
    return np.asarray(data[(0,) * (data.ndim - dimension_count)])


def _get_axis_extent(axis: sds.Axis, unit: str) -> Interval | None:
    coordinate = axis.coordinate
    if (
        coordinate is None
        or coordinate.unit != unit
        or coordinate.start is None
        or not coordinate.step
    ):
        return None
    return coordinate.start - coordinate.step / 2, coordinate.start + coordinate.step * (
        axis.length - 0.5
    )
