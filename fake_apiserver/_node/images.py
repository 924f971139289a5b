"""Image references, and what a registry says when a pull fails."""

import fnmatch
import functools
import hashlib
import re

from fake_apiserver._scenario import outcomes

_HOST_PART = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_HOST = rf"(?:{_HOST_PART}(?:\.{_HOST_PART})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?"
_PATH_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?P<name>(?:{_HOST}/)?{_PATH_PART}(?:/{_PATH_PART})*)"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?(?:@(?P<digest>[A-Za-z][\w+.-]*:[0-9a-fA-F]{32,}))?",
    re.ASCII,
)
_SUFFIX = re.compile(r"(?::[^/@]*)?(?:@.*)?$")
_DIGEST_LENGTHS = {"sha256": 64, "sha384": 96, "sha512": 128}
_LONGEST_NAME = 255


@functools.lru_cache(maxsize=256)
def problem(image: str) -> str | None:
    """Returns the kubelet's message for an image name that cannot be parsed."""
    why = _why_invalid(image)
    return why and (
        f'Failed to apply default image tag "{image}": couldn\'t parse image name "{image}": {why}'
    )


def matches(pattern: str, image: str) -> bool:
    """Tells whether a pattern with wildcards names the image, with or without its tag."""
    spellings = (image, image.partition("@")[0], _SUFFIX.sub("", image, count=1))
    return any(fnmatch.fnmatchcase(spelling, pattern) for spelling in spellings)


@functools.lru_cache(maxsize=256)
def full_name(image: str) -> str:
    """Spells an image as containerd does: `busybox` is `docker.io/library/busybox:latest`."""
    name = "/".join(_host_and_rest(image))
    return name if _SUFFIX.sub("", image, count=1) != image else f"{name}:latest"


@functools.lru_cache(maxsize=256)
def id_of(image: str) -> str:
    digest = hashlib.sha256(full_name(image).encode()).hexdigest()
    return f"{_repository(image)}@sha256:{digest}"


def _repository(image: str) -> str:
    return _SUFFIX.sub("", full_name(image), count=1)


def pull_error(image: str, outcome: outcomes.PullError) -> str:
    if outcome.message:
        return outcome.message
    name = full_name(image)
    host, _, path = _repository(image).partition("/")
    url = f"https://{host}/v2/{path}/manifests/{name.removeprefix(f'{host}/{path}')[1:]}"
    unpack = f'failed to pull and unpack image "{name}"'
    resolve = f'{unpack}: failed to resolve reference "{name}"'
    return {
        "not_found": f"rpc error: code = NotFound desc = {resolve}: {name}: not found",
        "unauthorized": f"{resolve}: pull access denied, repository does not exist or may require "
        "authorization: server message: insufficient_scope: authorization failed",
        "throttled": f"{unpack}: failed to copy: httpReadSeeker: failed open: unexpected status "
        f"code {url}: 429 Too Many Requests - Server message: toomanyrequests: You have reached "
        "your pull rate limit.",
        "unreachable": f'{resolve}: failed to do request: Head "{url}": dial tcp: lookup {host}: '
        "i/o timeout",
    }[outcome.cause]


def _host_and_rest(image: str) -> tuple[str, str]:
    first, slash, rest = image.partition("/")
    is_host = "." in first or ":" in first or first == "localhost" or first != first.lower()
    host, rest = (first, rest) if slash and is_host else ("docker.io", image)
    return host, f"library/{rest}" if host == "docker.io" and "/" not in rest else rest


def _why_invalid(image: str) -> str | None:
    host, rest = _host_and_rest(image)
    path = rest.partition(":")[0]
    if path != path.lower():
        return f"invalid reference format: repository name ({path}) must be lowercase"
    if not (match := _REFERENCE.fullmatch(f"{host}/{rest}")):
        return "invalid reference format"
    if len(match["name"]) > _LONGEST_NAME:
        return f"repository name must not be more than {_LONGEST_NAME} characters"
    if match["digest"]:
        algorithm, _, digits = match["digest"].partition(":")
        if algorithm not in _DIGEST_LENGTHS:
            return "unsupported digest algorithm"
        if len(digits) != _DIGEST_LENGTHS[algorithm]:
            return "invalid checksum digest length"
    return None
