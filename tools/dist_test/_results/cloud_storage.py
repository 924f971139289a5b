"""Uploads a result file to a `gs://` path, through the optional extra `gcs`."""

import os
import re

_TIMEOUT_SECONDS = 60


def upload(url: str, data: bytes) -> None:
    """Writes one object, or raises OSError."""
    if not (match := re.fullmatch(r"gs://([^/]+)/(.*[^/])", url)):
        raise OSError("expected gs://BUCKET/OBJECT")
    try:
        from google.api_core import exceptions
        from google.auth import credentials
        from google.auth import exceptions as auth_exceptions
        from google.cloud import storage
    except ImportError:
        raise OSError("gs:// paths need the extra: pip install 'dist-test[gcs]'") from None
    # An emulator needs no credentials, so none are looked for or sent to it.
    is_emulated = bool(os.environ.get("STORAGE_EMULATOR_HOST"))
    try:
        client = storage.Client(
            project=None, credentials=credentials.AnonymousCredentials() if is_emulated else None
        )
        blob = client.bucket(match[1]).blob(match[2])
        blob.upload_from_string(data, "application/xml", timeout=_TIMEOUT_SECONDS)
    except (exceptions.GoogleAPIError, auth_exceptions.GoogleAuthError, ValueError) as error:
        raise OSError(str(error)) from None
