import numpy as np
import pytest
import signal_dataset as sds
from scipy import signal

from rootlast_worker.plugins.projections import IqSettings, SpectrogramSettings, iq, spectrogram

NOISE = np.random.default_rng(0).standard_normal(2048).astype(np.float32).view(np.complex64)


def create_scene(data=NOISE, axes=("time",), **metadata):
    field = sds.Field(data, tuple(map(sds.Axis, axes, data.shape)))
    return sds.Record("scene", {"iq": field}, metadata=metadata)


def get_axis_values(axis):
    return axis.coordinate.start + axis.coordinate.step * np.arange(axis.length)


def test_iq_is_unchanged_by_default():
    assert np.array_equal(iq(IqSettings(), create_scene())["iq"].data, NOISE)


def test_iq_planar_and_normalized():
    fields = iq(IqSettings(name="x", layout="planar", normalize=True), create_scene(NOISE * 7))
    sds.validate(sds.Record("r", fields))
    real, imaginary = fields["x"].data
    assert real + 1j * imaginary == pytest.approx(NOISE / np.sqrt(np.mean(abs(NOISE) ** 2)), 1e-4)


@pytest.mark.parametrize("window", ["hann", "hamming", "blackman", "rectangular"])
@pytest.mark.parametrize("size", [64, 33])
def test_spectrogram_agrees_with_scipy(window, size):
    settings = SpectrogramSettings(fft_size=size, hop=20, window=window)
    field = spectrogram(settings, create_scene(sample_rate_hz=8000))["spectrogram"]
    frequencies, times, density = signal.spectrogram(
        NOISE.astype(complex), 8000, window, size, size - 20, detrend=False, return_onesided=False
    )
    assert field.data == pytest.approx(10 * np.log10(np.fft.fftshift(density, 0) * 8000), abs=1e-3)
    assert get_axis_values(field.axes[0]) == pytest.approx(np.fft.fftshift(frequencies))
    assert get_axis_values(field.axes[1]) == pytest.approx(times)


def test_spectrogram_is_per_antenna_and_finite_for_zero_input():
    pair = np.stack([NOISE, np.zeros_like(NOISE)], axis=1)
    fields = spectrogram(SpectrogramSettings(), create_scene(pair, ("time", "antenna")))
    sds.validate(sds.Record("r", fields))
    assert [axis.name for axis in fields["spectrogram"].axes] == ["antenna", "frequency", "frame"]
    single_antenna = spectrogram(SpectrogramSettings(), create_scene())["spectrogram"].data
    assert np.array_equal(
        fields["spectrogram"].data, [single_antenna, np.full_like(single_antenna, -200)]
    )


def test_invalid_scene_error_names_the_setting():
    with pytest.raises(ValueError, match=r"no complex field 'rx'.*complex fields: iq"):
        iq(IqSettings(source="rx"), create_scene())
    with pytest.raises(ValueError, match="fft_size is 2048, expected at most 1024"):
        spectrogram(SpectrogramSettings(fft_size=2048), create_scene())
