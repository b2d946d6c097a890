"""The settings of the `narrowband` generator."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, conlist, model_validator

from rootlast_worker.plugins.settings import SettingsModel

Modulation = Literal["bpsk", "qpsk", "8psk", "16qam", "64qam", "2fsk", "4fsk", "am", "fm"]

MIN_BURST_SAMPLES = 16
MIN_BANDWIDTH_BINS = 2


def _to_pair(value: object) -> tuple[object, ...]:
    if not isinstance(value, list | tuple):
        return (value, value)
    if len(value) != 2:
        raise ValueError(f"got {len(value)} values, expected one number, or a range as [low, high]")
    return tuple(value)


def _check_order(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError(f"a range is [low, high]: write [{pair[1]:g}, {pair[0]:g}]")
    return pair


def _accept_scalar_or_pair(number: Any) -> BeforeValidator:
    """Accepts one number as a fixed range, both in validation and in the JSON Schema."""
    pair = conlist(number, min_length=2, max_length=2)
    return BeforeValidator(_to_pair, json_schema_input_type=number | pair)


_Positive = Annotated[float, Field(gt=0)]
_Fraction = Annotated[float, Field(gt=0, le=1)]
_Decibel = Annotated[float, Field(ge=-60, le=100)]
_Count = Annotated[int, Field(ge=0, le=32)]
_ORDERED = AfterValidator(_check_order)

# Each emitter samples its own value uniformly from a range.
Range = tuple[float, float]
Frequencies = Annotated[Range, _accept_scalar_or_pair(float), _ORDERED]
Bandwidths = Annotated[tuple[_Positive, _Positive], _accept_scalar_or_pair(_Positive), _ORDERED]
Fractions = Annotated[tuple[_Fraction, _Fraction], _accept_scalar_or_pair(_Fraction), _ORDERED]
Decibels = Annotated[tuple[_Decibel, _Decibel], _accept_scalar_or_pair(_Decibel), _ORDERED]
Counts = Annotated[tuple[_Count, _Count], _accept_scalar_or_pair(_Count), _ORDERED]


class Scene(SettingsModel):
    sample_rate_hz: float = Field(default=1_000_000.0, ge=1, le=1e12)
    samples: int = Field(default=4096, ge=64, le=2**24, description="IQ samples in each record.")


class Emitter(SettingsModel):
    modulations: list[Modulation] = Field(default=list(get_args(Modulation)), min_length=1)
    bandwidth_hz: Bandwidths | None = Field(
        default=None, description="Nominal bandwidth. Default: 4% to 16% of the sample rate."
    )
    rolloff: Fractions = Field(
        default=(0.2, 0.5), description="Roll-off factor of the PSK and QAM pulse."
    )
    interferers: Counts = Field(default=(0, 2), description="Emitters besides the labelled one.")


class Channel(SettingsModel):
    snr_db: Decibels = Field(
        default=(5.0, 30.0), description="Within the emitter's band and burst."
    )
    interferer_snr_db: Decibels = (0.0, 20.0)
    carrier_offset_hz: Frequencies = Field(
        default=(0.0, 0.0), description="Added to the placement."
    )
    fading: Literal["none", "rayleigh", "rician"] = "none"
    doppler_hz: float = Field(
        default=100.0, ge=0, description="The largest shift of a fading path."
    )
    rician_k_db: _Decibel = 6.0


class Placement(SettingsModel):
    frequency_hz: Frequencies | None = Field(
        default=None, description="Offset from the record's centre. Default: any alias-free offset."
    )
    duration_fraction: Fractions = Field(
        default=(0.4, 1.0), description="Burst duration as a fraction of the record."
    )


class Label(SettingsModel):
    occupied_power_fraction: float = Field(default=0.99, ge=0.5, le=0.9999)
    interferers: bool = Field(default=True, description="Whether interferers are listed too.")


class Settings(SettingsModel):
    scene: Scene = Scene()
    emitter: Emitter = Emitter()
    channel: Channel = Channel()
    placement: Placement = Placement()
    label: Label = Label()

    @property
    def bandwidths_hz(self) -> Range:
        rate = self.scene.sample_rate_hz
        return self.emitter.bandwidth_hz or (0.04 * rate, 0.16 * rate)

    def get_max_offset_hz(self, bandwidth_hz: float) -> float:
        """Returns the largest offset from the centre at which an emitter does not alias."""
        drift = max(map(abs, self.channel.carrier_offset_hz))
        doppler = 0.0 if self.channel.fading == "none" else self.channel.doppler_hz
        return (self.scene.sample_rate_hz - bandwidth_hz) / 2 - drift - doppler

    @model_validator(mode="after")
    def _check_scene_limits(self) -> Self:
        rate, samples = self.scene.sample_rate_hz, self.scene.samples
        narrowest, widest = self.bandwidths_hz
        errors = []
        offset_hz = max(map(abs, self.placement.frequency_hz or (0,)))
        excess_hz = offset_hz - self.get_max_offset_hz(widest)
        if excess_hz > 0:
            errors.append(
                f"emitters would reach {rate / 2 + excess_hz:,.0f} Hz from the centre, past the "
                f"{rate / 2:,.0f} Hz that is sampled: raise scene.sample_rate_hz, or lower "
                "emitter.bandwidth_hz, placement.frequency_hz, channel.carrier_offset_hz or "
                "channel.doppler_hz"
            )
        if narrowest < (min_bandwidth_hz := MIN_BANDWIDTH_BINS * rate / samples):
            errors.append(
                f"emitter.bandwidth_hz of {narrowest:g} is below the {min_bandwidth_hz:g} Hz that "
                f"{samples} samples resolve: raise it or scene.samples"
            )
        if self.placement.duration_fraction[0] * samples < MIN_BURST_SAMPLES:
            errors.append(
                f"placement.duration_fraction is {self.placement.duration_fraction[0]:g} of "
                f"{samples} samples, but a burst needs {MIN_BURST_SAMPLES} samples: raise it "
                "or scene.samples"
            )
        if errors:
            raise ValueError("; ".join(errors))
        return self
