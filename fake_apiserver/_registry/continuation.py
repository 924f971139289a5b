"""The token that leads from one page of a list to the next."""

import base64
import re

import orjson

from fake_apiserver._machinery import errors
from fake_apiserver._schema import go_json

LATEST = -1  # In place of a revision: go on from the present state, since the snapshot is gone.

_VERSION = "meta.k8s.io/v1"
_BASE64 = re.compile(r"(?:[-\w]{4})*(?:[-\w]{2,3})?", re.ASCII)


def encode(revision: int, start: str) -> str:
    token = orjson.dumps({"v": _VERSION, "rv": revision, "start": start})
    return base64.urlsafe_b64encode(token).decode().rstrip("=")


def decode(text: str) -> tuple[int, str]:
    """Returns the revision of the snapshot and the key to start at, or raises a 400."""
    if not _BASE64.fullmatch(text):
        readable = _BASE64.match(text)
        raise _invalid(f"illegal base64 data at input byte {readable.end() if readable else 0}")
    try:
        token = go_json.parse(base64.urlsafe_b64decode(text + "=="))
    except go_json.DecodeError as problem:
        raise _invalid(str(problem)) from None
    token = token if isinstance(token, dict) else {}
    version, revision, start = token.get("v", ""), token.get("rv"), token.get("start")
    if version != _VERSION:
        raise _invalid(f"server does not recognize this encoded version {version}")
    if not revision or not isinstance(revision, int):
        raise _invalid(f"incorrect encoded start resourceVersion (version {_VERSION})")
    if not start or not isinstance(start, str):
        raise _invalid(f"encoded start key empty (version {_VERSION})")
    return revision, start


def expired(start: str) -> errors.ApiError:
    refusal = errors.expired(
        "The provided continue parameter is too old to display a consistent list result. You can "
        "start a new list without the continue parameter, or use the continue token in this "
        "response to retrieve the remainder of the results. Continuing with the provided token "
        "results in an inconsistent list - objects that were created, modified, or deleted "
        "between the time the first chunk was returned and now may show up in the list."
    )
    refusal.metadata["continue"] = encode(LATEST, start)
    return refusal


def _invalid(why: str) -> errors.ApiError:
    return errors.bad_request(f"invalid continue token: continue key is not valid: {why}")
