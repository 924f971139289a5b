"""Tells a typo from the name of something else, which may well exist."""

import difflib
import re
from collections.abc import Iterable

from fake_apiserver._machinery import names
from fake_apiserver._registry.strategy import ServedResource

_API_VERSION = re.compile(r"(.+\..+)/v\d+((alpha|beta)\d+)?")
_LIKE_GROUP = 0.8
_SHORTEST_JUDGED = 6  # Short names differ in one letter by chance.
# Names that differ only here are siblings, not typos: `data-1` and `data-2`, `team-a` and `team-b`.
_ORDINAL = re.compile(r"\d+|\b[a-z]\b")


def meant_name(name: str, known: Iterable[str]) -> str | None:
    """Returns the `nearest` name, if the likeness alone shows that it was meant."""
    return nearest(name, known) if len(name) >= _SHORTEST_JUDGED else None


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Returns the known name that this one is one typo away from."""
    near = (each for each in known if _is_typo(name, each))
    return next((each for each in near if _ORDINAL.sub("", each) != _ORDINAL.sub("", name)), None)


def doubt_about_kind(api_version: str, kind: str, served: Iterable[ServedResource]) -> str | None:
    """Says why a kind that is not served is a mistake, and not one that a real cluster has."""
    group = api_version.rpartition("/")[0]
    match = _API_VERSION.fullmatch(api_version)
    # No CRD can be in a group without a dot.
    may_be_custom = match and not names.dns_subdomain(group)
    alike = [each for each in served if _is_like_kind(kind, each)]
    alike.sort(key=lambda each: (each.kind != kind, -_likeness(group, each.group)))
    is_reserved = group.endswith(".k8s.io")
    for each in alike:
        if (
            not may_be_custom
            or _likeness(group, each.group) >= _LIKE_GROUP
            or (each.kind == kind and (is_reserved or _is_within(group, each.group)))
        ):
            is_elsewhere = is_reserved and group != each.group
            lacking = "Kubernetes 1.34 has no such kind; " if is_elsewhere else ""
            return f"{lacking}did you mean {each.kind} in version {each.api_version}?"
    if not may_be_custom or names.dns_1035_label(kind.lower()):
        return "no cluster can serve it, so check the spelling"
    return None


def _is_like_kind(kind: str, resource: ServedResource) -> bool:
    typed, right = kind.lower(), resource.kind.lower()
    return typed in (right, resource.plural) or _is_typo(typed, right)


def _is_within(group: str, other: str) -> bool:
    return f".{group}".endswith(f".{other}") or f".{other}".endswith(f".{group}")


def _likeness(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one, other).ratio()


def _is_typo(typed: str, right: str) -> bool:
    """Tells whether one letter is missing, added or wrong, or two have changed places."""
    if typed == right or abs(len(typed) - len(right)) > 1:
        return False
    pairs = enumerate(zip(typed, right, strict=False))
    first = next((place for place, (a, b) in pairs if a != b), min(len(typed), len(right)))
    one, other = typed[first:], right[first:]
    is_swap = one[:2] == other[1::-1] and one[2:] == other[2:]
    return is_swap or one[1:] in (other, other[1:]) or one == other[1:]
