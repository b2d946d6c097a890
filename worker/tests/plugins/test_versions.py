"""Pins the output of each declared version of each built-in plugin.

If a test here fails, the plugin's output has changed: increment its entry in plugins/versions.py
and add a digest for the new version. Never edit the digest of an existing version.
"""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import signal_dataset as sds
from support.runs import call_command

import rootlast_worker
from rootlast_worker.plugins import caption, narrowband, projections
from rootlast_worker.plugins.versions import VERSIONS, get_version_sha256

NARROWBAND_SETTINGS = [
    {},
    {"scene": {"samples": 1009, "sample_rate_hz": 8000}, "label": {"interferers": False}},
    {"channel": {"fading": "rayleigh", "carrier_offset_hz": [-500, 500]}},
    {"channel": {"fading": "rician"}, "placement": {"frequency_hz": [-1e5, 1e5]}},
]


def generate_narrowband_outputs():
    for blocks in NARROWBAND_SETTINGS:
        for index in range(16):
            rng = np.random.default_rng(index)
            yield sds.encode(narrowband.generate(narrowband.Settings(**blocks), index, rng))


def generate_projection_outputs(project, all_settings):
    data = np.random.default_rng(0).integers(-99, 99, 512).astype(np.float32).view(np.complex64)
    fields = {"iq": sds.Field(data, (sds.Axis("time", len(data)),))}
    for metadata in ({}, {"sample_rate_hz": 8000}):
        for settings in all_settings:
            projected = project(settings, sds.Record("scene", fields, metadata=metadata))
            for name, field in projected.items():
                # Rounded, because CPUs differ in the low bits of an FFT or a logarithm.
                rounded = np.round(field.data, 1) + 0.0
                yield sds.encode(
                    sds.Record("r", {name: sds.Field(rounded, field.axes, field.metadata)})
                )


def generate_iq_outputs():
    options = [{}, {"layout": "planar", "normalize": True}]
    return generate_projection_outputs(
        projections.iq, [projections.IqSettings(**item) for item in options]
    )


def generate_spectrogram_outputs():
    windows = ["hamming", "blackman", "rectangular"]
    options = [{}, *({"fft_size": 33, "hop": 50, "window": window} for window in windows)]
    all_settings = [projections.SpectrogramSettings(**item) for item in options]
    return generate_projection_outputs(projections.spectrogram, all_settings)


def generate_caption_outputs():
    for value in (0, -123_456.7, 1.5e-7, 0.02, 999_960, 2.5e9):
        labels = dict.fromkeys(["frequency_offset_hz", "occupied_bandwidth_hz", "sinr_db"], value)
        labels |= {"snr_db": 12.34, "time_interval_s": (0, value)}
        for settings in (caption.Settings(), caption.Settings(quantities=["snr_db"])):
            row = caption.annotate(settings, sds.RecordMetadata("r", {}, metadata=labels))
            yield json.dumps(row).encode()


# For each plugin: its sample outputs, and their SHA-256 by version.
GOLDEN_OUTPUTS = {
    "rootlast_worker.plugins.narrowband:generate": (
        generate_narrowband_outputs,
        {1: "045f57d928935170b21c806fdd31bca020ad248eae49cab691f9727e9a82c865"},
    ),
    "rootlast_worker.plugins.projections:iq": (
        generate_iq_outputs,
        {1: "78782d74bc78e5f7286f02eb3ec0c8c112cd020ee19e62f1f5540d314a1b0de2"},
    ),
    "rootlast_worker.plugins.projections:spectrogram": (
        generate_spectrogram_outputs,
        {1: "41c95f78214ba74553faeabe75d56781a38efb18c04ded872f14ed06376c4531"},
    ),
    "rootlast_worker.plugins.caption:annotate": (
        generate_caption_outputs,
        {1: "160f9f0b4ef63270a4718b7d81856b2001b27ec5c0915a214d4532065a1c43dd"},
    ),
}


@pytest.mark.parametrize("plugin", VERSIONS)
def test_output_matches_the_declared_version(plugin):
    generate_outputs, digests = GOLDEN_OUTPUTS[plugin]
    assert hashlib.sha256(b"".join(generate_outputs())).hexdigest() == digests[VERSIONS[plugin]]


def test_built_ins_report_the_version_1_digest_after_a_comment_is_edited(tmp_path):
    package = Path(rootlast_worker.__file__).parent
    shutil.copytree(package, tmp_path / package.name)
    shutil.copy(package.parent / "pyproject.toml", tmp_path)
    for path in (tmp_path / package.name / "plugins").rglob("*.py"):
        path.write_text(path.read_text("utf-8") + "# A new comment.\n", "utf-8")
    response = call_command("inspect", {"files": [], "plugins": []}, PYTHONPATH=str(tmp_path))
    assert {plugin["source_sha256"] for plugin in response["description"]["plugins"]} == {
        "3178613c4d32ceff4dc6a30decb4360f72e9532e6431b00b4adced3a86004789"
    }


def test_new_version_changes_only_its_own_digest(monkeypatch):
    original_digests = {plugin: get_version_sha256(plugin) for plugin in VERSIONS}
    plugin = next(iter(VERSIONS))
    monkeypatch.setitem(VERSIONS, plugin, VERSIONS[plugin] + 1)
    assert [key for key in VERSIONS if get_version_sha256(key) != original_digests[key]] == [plugin]
