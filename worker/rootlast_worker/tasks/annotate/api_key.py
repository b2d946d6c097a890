"""Reads the model's API key from Secret Manager. No error message may include the payload."""

import os
import re

import google_crc32c
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.cloud import secretmanager

from rootlast_worker.errors import StorageError, UserError

EMULATOR_VARIABLE = "SECRET_MANAGER_EMULATOR_HOST"
TRANSIENT_ERRORS = (
    exceptions.ServerError,
    exceptions.TooManyRequests,
    exceptions.RetryError,
    TransportError,
    OSError,
)


def read_api_key(version_name: str) -> str:
    """Raises StorageError for a transient error, so that the run is retried."""
    try:
        with _create_client(version_name) as client:
            payload = client.access_secret_version(name=version_name).payload
    except TRANSIENT_ERRORS as error:
        raise StorageError(f"Could not read {version_name}: {error}") from None
    except (exceptions.GoogleAPIError, GoogleAuthError) as error:
        raise UserError(
            f"Could not read the API key in {version_name}: {error}. Check that this version is "
            "enabled, and that the worker's account has roles/secretmanager.secretAccessor on it."
        ) from None
    if google_crc32c.value(payload.data) != payload.data_crc32c:
        raise StorageError(f"{version_name} was corrupted in transit: its checksum does not match")
    key: bytes = payload.data.strip()
    # The HTTP client would include an invalid header value in its error message.
    if not re.fullmatch(rb"[!-~]+", key):
        raise UserError(f"{version_name} is not an API key: expected one line of printable ASCII.")
    return key.decode()


def _create_client(version_name: str) -> secretmanager.SecretManagerServiceClient:
    endpoint, credentials = None, None
    if emulator := os.environ.get(EMULATOR_VARIABLE):
        endpoint = emulator if "://" in emulator else f"http://{emulator}"
        credentials = AnonymousCredentials()  # type: ignore[no-untyped-call]
    elif regional_match := re.match(r"projects/[^/]+/locations/([a-z0-9-]+)/", version_name):
        endpoint = f"secretmanager.{regional_match[1]}.rep.googleapis.com"
    return secretmanager.SecretManagerServiceClient(
        transport="rest", credentials=credentials, client_options={"api_endpoint": endpoint}
    )
