"""Stores model responses on arrival, so that a later attempt does not request them again."""

import contextlib
import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from pydantic import BaseModel, ValidationError

from rootlast_worker import storage
from rootlast_worker.attempt import Attempt

READ_THREAD_COUNT = 8


class ModelResponse(BaseModel):
    """A billed response: its text, or the reason why it has no usable text."""

    model: str
    model_version: str | None
    prompt_sha256: str
    text: str | None
    failure: str | None
    input_tokens: int
    output_tokens: int


class _CacheEntry(BaseModel):
    version: Literal[1]
    attempt: int
    answers: dict[int, ModelResponse]


def hash_prompt(prompt: str) -> str:
    return hashlib.sha256(prompt.encode()).hexdigest()


def count_tokens(responses: Iterable[ModelResponse]) -> Counter[str]:
    tokens = Counter(input_tokens=0, output_tokens=0)
    for response in responses:
        tokens.update(input_tokens=response.input_tokens, output_tokens=response.output_tokens)
    return tokens


class ResponseCache:
    """One work ID's responses, by record index. Each write is a new, create-only object."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._directory = f"{attempt.plan.scratch_uri}/answers/{attempt.work_id}"
        self._entry_count = 0
        with ThreadPoolExecutor(READ_THREAD_COUNT) as executor:
            entries = executor.map(_load_entry, storage.list_directory(self._directory))
            self._entries: Sequence[_CacheEntry] = [entry for entry in entries if entry]

    def find_responses(self, prompts: Mapping[int, str], model: str) -> dict[int, ModelResponse]:
        """Returns the responses whose model and prompt match: new code may change a prompt."""
        return {
            index: response
            for entry in self._entries
            for index, response in entry.answers.items()
            if index in prompts
            and (response.model, response.prompt_sha256) == (model, hash_prompt(prompts[index]))
        }

    def add(self, responses: dict[int, ModelResponse]) -> None:
        attempt = self._attempt
        attempt.counters.update(count_tokens(responses.values()))
        if not attempt.dry_run:
            self._entry_count += 1
            entry = _CacheEntry(version=1, attempt=attempt.number, answers=responses)
            uri = f"{self._directory}/{attempt.number}-{self._entry_count:08d}.json"
            storage.create_object(uri, entry.model_dump_json().encode())

    def count_unreported_tokens(self) -> Counter[str]:
        """Counts the tokens of earlier attempts that were killed before writing a receipt."""
        tokens = count_tokens(
            response for entry in self._entries for response in entry.answers.values()
        )
        receipts_uri = f"{self._attempt.plan.receipts_uri}/{self._attempt.work_id}"
        for uri in storage.list_directory(receipts_uri) if self._entries else []:
            with contextlib.suppress(FileNotFoundError, ValueError):
                tokens -= Counter(json.loads(storage.read_object(uri)).get("counters"))
        return tokens


def _load_entry(uri: str) -> _CacheEntry | None:
    try:
        return _CacheEntry.model_validate_json(storage.read_object(uri))
    except (FileNotFoundError, ValidationError):
        # Ignore the entry: repeating its requests is better than failing every attempt.
        return None
