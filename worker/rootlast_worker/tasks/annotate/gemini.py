"""Sends prompts to Gemini with bounded concurrency."""

import math
import queue
import random
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait

import httpx2
from google import genai
from google.auth import exceptions as auth_errors
from google.genai import errors, types

from rootlast_worker.errors import UserError, summarize_error
from rootlast_worker.tasks.annotate.config import Inference
from rootlast_worker.tasks.annotate.response_cache import ModelResponse, hash_prompt

# Quotas are per minute, so the delays total more than a minute.
BACKOFF_S = (0.25, 0.5, 1, 2, 4, 8, 16, 30, 30, 30, 30)
# A killed process loses at most this interval of billed responses. A shorter interval would write
# one object per response.
SAVE_INTERVAL_S = 1.0
# The API rejects a shorter X-Server-Timeout with status 400.
MIN_SERVER_TIMEOUT_S = 10

_REMEDY_BY_STATUS = {
    400: "Check the API key and inference.model.",
    401: "Check the API key, or the worker's credentials.",
    403: "Check the API key, or that the worker's account has roles/aiplatform.user.",
    404: "Check inference.model and its location: models are retired.",
    429: "Lower inference.concurrency or raise the quota, then resume.",
}


class Gemini:
    def __init__(self, inference: Inference, api_key: str | None) -> None:
        self.name = inference.model
        self._concurrency = inference.concurrency
        self._api_key = api_key
        server_timeout_s = max(MIN_SERVER_TIMEOUT_S, math.ceil(inference.timeout_s))
        options = types.HttpOptions(
            timeout=max(1, round(inference.timeout_s * 1000)),
            headers={"X-Server-Timeout": str(server_timeout_s)},
            client_args={"limits": httpx2.Limits(max_connections=inference.concurrency)},
        )
        if api_key:
            self._client = genai.Client(enterprise=False, api_key=api_key, http_options=options)
            return
        try:
            self._client = genai.Client(
                enterprise=True,
                project=inference.project,
                location=inference.location,
                http_options=options,
            )
        except (auth_errors.GoogleAuthError, ValueError) as error:
            raise self._create_user_error(error) from None

    def request_all(
        self,
        prompts: Mapping[int, str],
        process_count: int,
        save: Callable[[dict[int, ModelResponse]], None],
    ) -> dict[int, ModelResponse]:
        """Sends `prompts` with this process's share of `inference.concurrency`.

        After an error no new request starts, and in-flight responses are saved before it is raised.
        """
        thread_count = max(1, self._concurrency // process_count)
        pending = deque(prompts.items())
        completed: queue.SimpleQueue[tuple[int, ModelResponse]] = queue.SimpleQueue()
        stop = threading.Event()

        def send_requests() -> None:
            while not stop.is_set():
                try:
                    index, prompt = pending.popleft()
                except IndexError:
                    return
                try:
                    if response := self._request_with_retry(prompt, stop):
                        completed.put((index, response))
                except Exception as error:
                    stop.set()
                    raise self._create_user_error(error) from None

        responses: dict[int, ModelResponse] = {}
        with ThreadPoolExecutor(thread_count) as executor:
            futures = [
                executor.submit(send_requests) for _ in range(min(thread_count, len(prompts)))
            ]
            try:
                running = set(futures)
                while running:
                    running = wait(running, SAVE_INTERVAL_S).not_done
                    if new_responses := dict(completed.get() for _ in range(completed.qsize())):
                        save(new_responses)
                        responses |= new_responses
            finally:
                stop.set()
        for future in futures:
            future.result()
        return responses

    def _request_with_retry(self, prompt: str, stop: threading.Event) -> ModelResponse | None:
        """The client's own retries omit dropped connections, and cannot be cancelled."""
        for backoff_s in BACKOFF_S:
            try:
                return self._send_request(prompt)
            except Exception as error:
                if not _is_transient(error):
                    raise
            if stop.wait(backoff_s * random.uniform(0.5, 1)):
                return None
        return self._send_request(prompt)

    def _send_request(self, prompt: str) -> ModelResponse:
        no_tools = types.AutomaticFunctionCallingConfig(disable=True)
        config = types.GenerateContentConfig(automatic_function_calling=no_tools)
        api_response = self._client.models.generate_content(
            model=self.name, contents=prompt, config=config
        )
        usage = api_response.usage_metadata or types.GenerateContentResponseUsageMetadata()
        text = (api_response.text or "").strip()
        failure = _get_failure_reason(api_response, text)
        return ModelResponse(
            model=self.name,
            model_version=api_response.model_version,
            prompt_sha256=hash_prompt(prompt),
            text=None if failure else self._redact_key(text),
            failure=failure,
            input_tokens=usage.prompt_token_count or 0,
            # Thinking tokens are billed as output tokens.
            output_tokens=(usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0),
        )

    def _create_user_error(self, error: Exception) -> UserError:
        """Replaces `error` with a redacted message, since an API error can include the key."""
        retry_note = f" after {len(BACKOFF_S) + 1} attempts" if _is_transient(error) else ""
        cause = summarize_error(error)
        if isinstance(error, errors.APIError):
            remedy = _REMEDY_BY_STATUS.get(error.code, "")
            cause = f"{error.code} {error.status}: {error.message} {remedy}"
        return UserError(
            self._redact_key(f"The model {self.name} failed{retry_note}: {cause}".strip())
        )

    def _redact_key(self, text: str) -> str:
        return text.replace(self._api_key, "[API key]") if self._api_key else text


def _is_transient(error: Exception) -> bool:
    if isinstance(error, errors.APIError):
        return error.code in (408, 429, 499) or error.code >= 500
    return isinstance(error, httpx2.TransportError | auth_errors.TransportError)


def _get_failure_reason(api_response: types.GenerateContentResponse, text: str) -> str | None:
    """Detects blocked, empty and truncated responses, for which the client raises no error."""
    if api_response.prompt_feedback and api_response.prompt_feedback.block_reason:
        return f"blocked: {api_response.prompt_feedback.block_reason.value}"
    if not api_response.candidates:
        return "empty"
    reason = api_response.candidates[0].finish_reason
    if reason == types.FinishReason.STOP:
        return None if text else "empty"
    if reason is None or reason == types.FinishReason.MAX_TOKENS:
        return f"cut_off: {reason.value if reason else 'no finish reason'}"
    return f"blocked: {reason.value}"
