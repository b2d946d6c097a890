import base64

import numpy as np
import pytest
import signal_dataset as sds
from matplotlib.image import imread
from support.datasets import create_field, create_labelled_records, publish_dataset
from support.servers import BucketServer

from rootlast_worker.commands.show import show_dataset
from rootlast_worker.errors import UserError
from rootlast_worker.plugins import projections

# A quarter of the sample rate above the centre, for the second half of the record.
TONE = (np.exp(0.5j * np.pi * np.arange(4096)) * (np.arange(4096) >= 2048)).astype(np.complex64)
SCENE = sds.Record("tone", {"iq": create_field(TONE, "time")}, metadata={"sample_rate_hz": 8000})


def call_show(root, count=9, png=None):
    return show_dataset({"uri": str(root), "count": count, "png": png and str(png)})


def index_by_name(entries):
    return {item["name"]: item["text"] for item in entries}


def test_a_dataset_is_read_through_a_symbolic_link(tmp_path):
    publish_dataset(tmp_path / "real", create_labelled_records(3), shard_size=2)
    (tmp_path / "link").symlink_to(tmp_path / "real")
    assert call_show(tmp_path / "link")["record_count"] == 3


def test_bucket_and_local_summaries_are_equal(tmp_path, monkeypatch):
    publish_dataset(str(tmp_path / "set"), create_labelled_records(103), 7)
    with BucketServer(tmp_path) as bucket:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", bucket.url)
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        remote = call_show("gs://bucket/set", count=0)
    assert remote == call_show(tmp_path / "set", count=0) | {"uri": "gs://bucket/set"}
    assert remote["surveyed"] == 103


def test_summary_with_every_kind_of_annotation_row(tmp_path):
    dataset = publish_dataset(tmp_path, create_labelled_records(3), shard_size=2)
    status = sds.AnnotationStatus
    rows = [
        sds.AnnotationRecord("r0", 0, status.SUCCESS, {"caption": "A tone."}),
        sds.AnnotationRecord("r1", 1, status.SUCCESS, {"score": {"value": 1}}),
        sds.AnnotationRecord("r2", 2, status.FAILED, detail_status="empty"),
    ]
    sds.publish_annotations(dataset, "notes", rows)
    response = call_show(tmp_path)
    assert (response["record_count"], response["annotation_sets"]) == (3, ["notes"])
    assert response["fields"] == [
        {"name": "iq", "dtype": "complex64", "shape": [16], "axes": ["time"]}
    ]
    assert index_by_name(response["labels"]) == {"snr_db": "0 to 2, median 1"}
    assert [index_by_name(sample["captions"])["notes"] for sample in response["samples"]] == [
        "A tone.",
        '{"score": {"value": 1}}',
        "(failed: empty)",
    ]


@pytest.mark.parametrize(
    "fields",
    [
        SCENE.fields,
        projections.iq(projections.IqSettings(layout="planar"), SCENE),
        projections.spectrogram(projections.SpectrogramSettings(), SCENE),
    ],
)
def test_tone_appears_at_its_time_and_frequency(tmp_path, fields):
    publish_dataset(tmp_path, [sds.Record("tone", fields, metadata=SCENE.metadata)])
    spectrogram = call_show(tmp_path)["samples"][0]["spectrogram"]
    width, height = spectrogram["width"], spectrogram["height"]
    pixels = np.frombuffer(base64.b64decode(spectrogram["pixels"]), np.uint8).reshape(height, width)
    low, high = spectrogram["frequency_hz"]
    row = pixels[:, width * 3 // 4].argmax()
    assert high - (row + 0.5) / height * (high - low) == pytest.approx(2000, abs=70)
    assert spectrogram["time_s"] == pytest.approx((0, 0.512), abs=0.01)
    assert (pixels[row, width // 4], pixels[row, width * 3 // 4]) == (0, 255)


def test_sheet_renders_unusual_fields_and_markup_characters(tmp_path):
    text = "$\\frac{$ \x1b[2J\x00 雷达 " + "x" * 5000
    fields = [
        SCENE["iq"],
        create_field(np.full(64, np.nan, np.complex64), "time"),
        create_field(np.arange(60, dtype=np.uint8).reshape(4, 5, 3), "y", "x", "colour"),
        create_field(np.array([True, False]), "flag"),
        create_field(np.zeros((0, 3), np.float32), "row", "column"),
        create_field(np.zeros(1, np.complex64), "time"),
    ]
    labels = {"modulation": text, "snr_db": text, "count": 10**400, "sinr_db": 10**400}
    publish_dataset(
        tmp_path / "d",
        [sds.Record(text, {text: item}, metadata=labels) for item in fields],
        9,
        text,
    )
    response = call_show(tmp_path / "d", png=tmp_path / "new directory" / "sheet.png")
    has_spectrogram = [sample["spectrogram"] is not None for sample in response["samples"]]
    assert has_spectrogram == [True, True, False, False, False, False]
    assert response["fields"][0]["shape"] == [None]
    assert index_by_name(response["samples"][0]["labels"])["modulation"] == text[:499] + "…"
    assert imread(response["png"]).std() > 0.05


def test_invalid_requests_have_specific_errors(tmp_path):
    with pytest.raises(UserError, match="no published dataset at"):
        call_show(tmp_path)
    publish_dataset(tmp_path, create_labelled_records(1))
    with pytest.raises(UserError, match="at most 64 samples"):
        call_show(tmp_path, 65)
    with pytest.raises(UserError, match=r"Could not write .*root\.json/x\.png"):
        call_show(tmp_path, 0, tmp_path / "root.json" / "x.png")
    (tmp_path / "root.json").write_text("{}")
    with pytest.raises(UserError, match="not a readable Signal Dataset"):
        call_show(tmp_path)
