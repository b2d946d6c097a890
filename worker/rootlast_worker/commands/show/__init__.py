"""`show`: summarizes a published dataset and renders its first samples."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

from pydantic import BaseModel, Field
from signal_dataset import Dataset, RecordMetadata

from rootlast_worker.commands.show.summary import describe_fields, describe_labels, format_metadata
from rootlast_worker.commands.show.thumbnail import Thumbnail, create_thumbnail
from rootlast_worker.display import format_caption
from rootlast_worker.errors import UserError
from rootlast_worker.readers.signal_dataset import open_dataset
from rootlast_worker.storage import is_local

MAX_SUMMARY_RECORDS = 1000
READ_THREAD_COUNT = 8
MAX_SAMPLES = 64
# Records can be large, so few are loaded at a time and only their thumbnails are kept.
MAX_CONCURRENT_RECORDS = 4


class Request(BaseModel):
    uri: str
    count: int = Field(ge=0)
    png: str | None = None


def show_dataset(document: dict[str, Any]) -> dict[str, Any]:
    request = Request.model_validate(document)
    if request.count > MAX_SAMPLES:
        raise UserError(f"count is {request.count}, expected at most {MAX_SAMPLES} samples")
    dataset = open_dataset(request.uri)
    # Read before the threads start, or each would fetch and parse the same manifest and shard.
    dataset.record_metadata.__getitems__(range(min(1, len(dataset))))
    with ThreadPoolExecutor(MAX_CONCURRENT_RECORDS) as executor:
        rendered = executor.map(
            partial(_render_sample, dataset), range(min(request.count, len(dataset)))
        )
        summary_records = _read_summary_records(dataset)
        rendered_samples = list(rendered)
    samples = [
        sample | {"captions": _list_captions(dataset, index)}
        for index, (sample, _) in enumerate(rendered_samples)
    ]
    response = {
        "uri": request.uri,
        "dataset_id": dataset.id,
        "snapshot_id": dataset.snapshot_id,
        "record_count": len(dataset),
        "metadata": format_metadata(dataset.metadata),
        "surveyed": len(summary_records),
        "fields": describe_fields(summary_records),
        "labels": describe_labels(summary_records),
        "annotation_sets": list(dataset.annotations),
        "samples": samples,
        "png": request.png,
    }
    if request.png is not None:
        from rootlast_worker.commands.show.sheet import draw_sheet

        thumbnails = [thumbnail for _, thumbnail in rendered_samples]
        draw_sheet(
            response, thumbnails, [record.metadata for record in summary_records], request.png
        )
    return response


def _read_summary_records(dataset: Dataset) -> list[RecordMetadata]:
    """Reads chunks in parallel, since each shard in a bucket needs two requests."""
    indices = range(min(MAX_SUMMARY_RECORDS, len(dataset)))
    read = dataset.record_metadata.__getitems__
    # Local reads are CPU-bound, so threads would only contend for the GIL.
    if is_local(dataset.root):
        return read(indices)
    chunk_size = len(indices) // READ_THREAD_COUNT + 1
    with ThreadPoolExecutor(READ_THREAD_COUNT) as executor:
        chunks = executor.map(
            read, (indices[first : first + chunk_size] for first in indices[::chunk_size])
        )
        return list(chain.from_iterable(chunks))


def _render_sample(dataset: Dataset, index: int) -> tuple[dict[str, Any], Thumbnail]:
    record = dataset[index]
    thumbnail = create_thumbnail(record)
    labels, spectrogram = format_metadata(record.metadata), thumbnail.to_spectrogram_json()
    return {
        "index": index,
        "id": record.id,
        "labels": labels,
        "spectrogram": spectrogram,
    }, thumbnail


def _list_captions(dataset: Dataset, index: int) -> list[dict[str, str]]:
    annotation_sets = dataset.annotations.items()
    return [{"name": name, "text": format_caption(rows[index])} for name, rows in annotation_sets]
