"""Linear chirps in noise. The type of each function's first parameter defines its settings."""

from typing import Any

import numpy as np
import signal_dataset as sds
from pydantic import BaseModel, Field

SAMPLE_RATE_HZ = 1_000_000


class Chirp(BaseModel):
    samples: int = Field(default=2048, ge=16)
    snr_db: float = 10


class Settings(BaseModel):
    """A generator's settings are top-level keys of the config: here, `chirp`."""

    chirp: Chirp = Chirp()


def generate(settings: Settings, index: int, rng: np.random.Generator) -> sds.Record:
    size = settings.chirp.samples
    start_hz, end_hz = rng.uniform(-0.4, 0.4, 2) * SAMPLE_RATE_HZ
    phase = 2 * np.pi * np.cumsum(np.linspace(start_hz, end_hz, size)) / SAMPLE_RATE_HZ
    noise = (rng.standard_normal(size) + 1j * rng.standard_normal(size)) / np.sqrt(2)
    iq = 10 ** (settings.chirp.snr_db / 20) * np.exp(1j * phase) + noise
    return sds.Record(
        f"chirp-{index}",
        {"iq": sds.Field(iq.astype(np.complex64), (sds.Axis("time", size),))},
        metadata={
            "sample_rate_hz": SAMPLE_RATE_HZ,
            "snr_db": settings.chirp.snr_db,
            "sweep_hz": round(end_hz - start_hz),
        },
    )


class EnvelopeSettings(BaseModel):
    every: int = Field(default=16, ge=1)


def project(settings: EnvelopeSettings, record: sds.Record) -> dict[str, sds.Field]:
    envelope = np.abs(record["iq"].data[:: settings.every])
    return {"envelope": sds.Field(envelope, (sds.Axis("step", len(envelope)),))}


class SweepSettings(BaseModel):
    """This annotator has no settings."""


def annotate(settings: SweepSettings, metadata: sds.RecordMetadata) -> dict[str, Any]:
    sweep_hz = metadata.metadata.get("sweep_hz")
    if not isinstance(sweep_hz, int):
        return {}
    direction = "rises" if sweep_hz > 0 else "falls"
    caption = f"A chirp that {direction} by {abs(sweep_hz) / 1000:.0f} kHz."
    # With `inference` in the config, the model's response to `model_prompt` becomes the caption.
    return {"caption": caption, "model_prompt": f"Say this in other words: {caption}"}
