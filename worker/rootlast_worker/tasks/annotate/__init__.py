"""The annotate task: derives one row from the metadata of each record of a published dataset."""

import functools
import hashlib
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import signal_dataset as sds
from signal_dataset.annotation.codec import SafeTensorsAnnotationCodec

from rootlast_worker.attempt import Attempt
from rootlast_worker.contract.plan import Plan
from rootlast_worker.display import format_caption
from rootlast_worker.errors import UserError
from rootlast_worker.loading.plugins import PluginLoader
from rootlast_worker.readers.signal_dataset import open_dataset
from rootlast_worker.runtime.observations import create_observation
from rootlast_worker.runtime.sample_digests import Probe
from rootlast_worker.seeding import seed_globals
from rootlast_worker.tasks.annotate.config import AnnotateConfig
from rootlast_worker.tasks.annotate.response_cache import ModelResponse, ResponseCache, count_tokens

if TYPE_CHECKING:
    from rootlast_worker.tasks.annotate.gemini import Gemini

PROMPT_KEY = "model_prompt"
COUNTED_FAILURE_CAUSES = ("blocked", "cut_off")

Rows = dict[int, sds.AnnotationRecord]


class AnnotateTask:
    config_type = AnnotateConfig

    def __init__(self, plan: Plan, config: AnnotateConfig, plugins: PluginLoader) -> None:
        self._plan, self._config = plan, config
        self._annotate = plugins.bind("annotators", config.annotator)
        self._dataset = open_dataset(plan.output.uri)
        if self._dataset.snapshot_id != config.snapshot_id:
            raise UserError(
                f"{plan.output.uri} now has snapshot {self._dataset.snapshot_id}, and this run "
                f"is pinned to {config.snapshot_id}. Annotate the new dataset under another run_id."
            )
        self._has_recorded_inference = False
        self._api_key = None
        if config.inference and config.inference.api_key_secret:
            from rootlast_worker.tasks.annotate.api_key import read_api_key

            self._api_key = read_api_key(config.inference.api_key_secret)

    @functools.cached_property
    def _model(self) -> "Gemini | None":
        """Created lazily: the client takes a second to import, and the driver sends no requests."""
        if self._config.inference is None:
            return None
        from rootlast_worker.tasks.annotate.gemini import Gemini

        return Gemini(self._config.inference, self._api_key)

    def write(self, attempt: Attempt) -> int:
        rows, prompts = self._run_annotator(attempt)
        cache = None
        if self._model:
            if not attempt.dry_run and not self._has_recorded_inference:
                create_observation(self._plan, "inference", {"repeatable": False})
                self._has_recorded_inference = True
            cache = ResponseCache(attempt)
            responses = cache.find_responses(prompts, self._model.name)
            uncached_prompts = {
                index: text for index, text in prompts.items() if index not in responses
            }
            responses |= self._model.request_all(uncached_prompts, attempt.process_count, cache.add)
            rows |= {
                index: _apply_response(rows[index], response)
                for index, response in responses.items()
            }
        self._write_rows(rows.values(), attempt)
        attempt.counters.update(cache.count_unreported_tokens() if cache else {}, failed_rows=0)
        for row in rows.values():
            attempt.counters.update(_list_counter_names(row))
        return len(rows)

    def iter_results(self, attempt: Attempt) -> Iterable[object]:
        return self._run_annotator(attempt)[0].values()

    def create_probe(self, index: int) -> Probe:
        index %= len(self._dataset)
        record = self._dataset.record_metadata[index]
        return Probe(functools.partial(self._annotate_record, index, record), lambda _: [])

    def _annotate_record(self, index: int, record: sds.RecordMetadata) -> object:
        seed_globals("annotate", self._config.name, index)
        return self._annotate(record)

    def preview(self, count: int) -> Mapping[str, object]:
        indices = range(min(count, len(self._dataset)))
        attempt = Attempt(self._plan, "00000000", 0, indices, lambda _: None)
        rows, prompts = self._run_annotator(attempt)
        responses = self._model.request_all(prompts, 1, lambda _: None) if self._model else {}
        rows |= {
            index: _apply_response(rows[index], response) for index, response in responses.items()
        }
        preview_rows = [
            {
                "index": index,
                "id": row.source_record_id,
                "status": row.status,
                "text": format_caption(row),
            }
            for index, row in rows.items()
        ]
        return {"route": "annotate", "rows": preview_rows, **count_tokens(responses.values())}

    def _run_annotator(self, attempt: Attempt) -> tuple[Rows, dict[int, str]]:
        """Computes all rows and prompts first, so that an annotator error costs no tokens."""
        name = self._config.annotator.name
        rows: Rows = {}
        prompts: dict[int, str] = {}
        records = self._dataset.record_metadata.__getitems__(attempt.indices)
        for index, record in attempt.select_items(zip(attempt.indices, records, strict=True)):
            attempt.set_current_index(index)
            result = self._annotate_record(index, record)
            if not isinstance(result, Mapping):
                raise UserError(f"{name} returned {type(result).__name__}, expected a dict.")
            values = dict(result)
            prompt = values.pop(PROMPT_KEY, None)
            if self._model and result:
                if not isinstance(prompt, str) or not prompt.strip():
                    raise UserError(
                        f"{name} returned {PROMPT_KEY}={prompt!r}, expected a non-empty string. "
                        "Return a prompt, or remove the inference block."
                    )
                prompts[index] = prompt
            elif result and not values:
                raise UserError(f"{name} returned only a prompt: add an inference block.")
            status = sds.AnnotationStatus.SUCCESS if result else sds.AnnotationStatus.SKIPPED
            detail = None if result else "nothing_to_annotate"
            rows[index] = sds.AnnotationRecord(
                record.id, index, status, values, {}, {"annotator": name}, detail
            )
        attempt.set_current_index(None)
        return rows, prompts

    def _write_rows(self, rows: Iterable[sds.AnnotationRecord], attempt: Attempt) -> None:
        """Names the object by attempt. The library's writer would never replace a corrupt one."""
        name = hashlib.sha256(f"{attempt.work_id}:{attempt.number}".encode()).hexdigest()[:32]
        prefix = f"annotations/sets/{self._config.name}/{attempt.plan.run_key}/objects"
        encoded = map(SafeTensorsAnnotationCodec().encode, rows)
        with tempfile.TemporaryDirectory() as directory:
            file = Path(directory, "rows.arrayrecord")
            options = self._dataset.storage_options.writer_options
            self._dataset.shard_store.write(file, encoded, options=options)
            attempt.add_object(f"{prefix}/{name[:2]}/{name}.arrayrecord", file)


def _list_counter_names(row: sds.AnnotationRecord) -> list[str]:
    if row.status is sds.AnnotationStatus.SUCCESS:
        return []
    cause = (row.detail_status or "").partition(":")[0]
    return [
        f"{row.status.value}_rows",
        *([f"{cause}_rows"] if cause in COUNTED_FAILURE_CAUSES else []),
    ]


def _apply_response(row: sds.AnnotationRecord, response: ModelResponse) -> sds.AnnotationRecord:
    """Always drops the annotator's caption, so that it cannot be mistaken for the model's."""
    values = {key: value for key, value in row.values.items() if key != "caption"}
    provenance = {**row.provenance, **response.model_dump(exclude={"text", "failure"})}
    if response.text is None:
        failed = sds.AnnotationStatus.FAILED
        return replace(
            row, status=failed, values=values, provenance=provenance, detail_status=response.failure
        )
    return replace(row, values={**values, "caption": response.text}, provenance=provenance)
