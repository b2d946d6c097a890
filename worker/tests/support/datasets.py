"""Publishes datasets with the signal-dataset library, as another producer would."""

import numpy as np
import signal_dataset as sds
from support.runs import StagedRun, create_plugin_choice


def create_field(data, *axes):
    return sds.Field(data, tuple(map(sds.Axis, axes, data.shape)))


def create_labelled_records(count):
    """Record n has an SNR of n dB, so a caption identifies its record."""
    iq = create_field(np.ones(16, np.complex64), "time")
    return [sds.Record(f"r{n}", {"iq": iq}, metadata={"snr_db": n}) for n in range(count)]


def publish_dataset(root, records, shard_size=1000, dataset_id="external"):
    starts = range(0, len(records), shard_size)
    shards = [
        sds.write_shard(
            records[start : start + shard_size], str(root), work_id=f"{start:08d}", attempt=0
        )
        for start in starts
    ]
    work_ids = [shard.work_id for shard in shards]
    sds.publish(
        str(root), shards, dataset_id=dataset_id, snapshot_id="s1", expected_work_ids=work_ids
    )
    return sds.open(str(root))


def create_annotation_run(directory, source):
    uri = str(directory / "dataset")
    dataset = publish_dataset(uri, create_labelled_records(8), 4)
    run = StagedRun(directory, source, samples=8, shard_size=4)
    run.plan["output"] |= {"format": "annotation_set", "uri": uri}
    run.plan["task"] = {
        "route": "annotate",
        "name": "notes",
        "snapshot_id": dataset.snapshot_id,
        "annotator": create_plugin_choice("gen.py:annotate"),
        "max_failed_fraction": 1,
        "inference": None,
    }
    return run
