"""Replaces what two correct servers cannot agree on, and nothing else.

Stand-ins are numbered in order of appearance, so that identity survives: a write that should have
kept its resourceVersion, or a reference to the wrong uid, still shows as a difference.
"""

import collections
import datetime
import re
from collections.abc import Iterator
from typing import Any

_UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T\d\d:\d\d:\d\d(\.\d+)?Z")
_AGE = re.compile(r"\d{1,3}s")
_GENERATED_SUFFIX = "[bcdfghjklmnpqrstvwxz2456789]{5}"
_LONGEST_NAME_PREFIX = 58
_ALLOCATED = {
    "clusterIP": "ip",
    "clusterIPs": "ip",
    "nodePort": "port",
    "healthCheckNodePort": "port",
}
_ANYWHERE = (
    (f"kube-api-access-{_GENERATED_SUFFIX}", "kube-api-access-<suffix>"),
    (r"127\.0\.0\.1:\d+", "<server>"),
    (r"(?s)-----BEGIN CERTIFICATE-----.*-----END CERTIFICATE-----", "<certificate>"),
    (r"(too old resource version: )\d+ \(\d+\)", r"\1<rv> (<rv>)"),
    (r"(Too large resource version: )\d+, current: \d+", r"\1<rv>, current: <rv>"),
    (r"(ResourceVersion in (?:the precondition|record) )\(\d+\)", r"\1(<rv>)"),
    (r"""(resourceVersion\\?"?(?:: ?\\?"|=))[1-9]\d*""", r"\1<rv>"),
    (r"continue=[\w%=-]{20,}", "continue=<token>"),
)
_IN_KUBECTL_OUTPUT = (
    (r"\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d [+-]\d{4}", "<time>"),
    (r"(?m)^(---|\+\+\+) (\S+)\t.*$", r"\1 \2"),
    (r"\S*/(LIVE|MERGED)-\d+/", r"\1/"),
    (r"(Resource Version: +)\d+", r"\1<rv>"),
    (r"(?m)(?<!\S)\d{1,2}s(?!\S)", "<age>"),
    (r"(?<=\S) {2,}", "  "),  # Columns are as wide as the names and ages in them.
)


class Normaliser:
    """Holds the stand-ins of one run of one case."""

    def __init__(self) -> None:
        self.managed_fields = False
        self._aliases: dict[str, str] = {}
        self._chosen: set[object] = set()
        self._seen: dict[object, dict[object, int]] = collections.defaultdict(dict)

    def alias(self, text: str, stand_in: str) -> None:
        self._aliases[text] = stand_in

    def learn_request(self, body: Any) -> None:
        """Notes the addresses and ports that a case chose itself, which must stay as they are."""
        for mapping in _mappings(body):
            for key in _ALLOCATED.keys() & mapping.keys():
                values = mapping[key] if isinstance(mapping[key], list) else [mapping[key]]
                allocated = self._seen[_ALLOCATED[key]]
                self._chosen.update(
                    value
                    for value in values
                    if isinstance(value, str | int) and value not in allocated
                )

    def learn_answer(self, body: Any) -> None:
        """Notes what the server made up, whether or not the answer is compared."""
        for mapping in _mappings(body):
            prefix, name = mapping.get("generateName"), mapping.get("name")
            if isinstance(prefix, str) and isinstance(name, str):
                prefix = prefix[:_LONGEST_NAME_PREFIX]
                if re.fullmatch(re.escape(prefix) + _GENERATED_SUFFIX, name):
                    self.alias(name, f"{prefix}<suffix>")
            for key in _ALLOCATED.keys() & mapping.keys():
                self._allocated(_ALLOCATED[key], mapping[key])

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            self._text(key): self._field(value, key)
            for key in sorted(value)
            if key != "managedFields" or self.managed_fields
        }

    def kubectl_output(self, text: str) -> list[str]:
        for pattern, stand_in in _IN_KUBECTL_OUTPUT:
            text = re.sub(pattern, stand_in, text)
        return self._text(text).splitlines()

    def _field(self, parent: dict[str, Any], key: str) -> Any:
        value = parent[key]
        if key == "resourceVersion" and isinstance(value, str) and value.isdigit():
            # A list's or a bookmark's version counts the writes of the whole cluster.
            owner = parent.get("uid")
            return f"<rv-{self._number(('rv', owner), value)}>" if owner else "<rv>"
        if key == "continue" and value:
            return "<token>"
        if key == "cells" and isinstance(value, list):
            value = ["<age>" if _AGE.fullmatch(str(cell)) else cell for cell in value]
        if key in _ALLOCATED:
            return self._allocated(_ALLOCATED[key], value)
        return self.value(value)

    def _allocated(self, kind: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._allocated(kind, item) for item in value]
        if not isinstance(value, str | int) or value in self._chosen or value in ("", "None", 0):
            return value
        self.alias(str(value), f"<{kind}-{self._number(kind, value)}>")
        return self._aliases[str(value)]

    def _text(self, text: str) -> str:
        text = _UID.sub(lambda match: f"<uid-{self._number('uid', match[0])}>", text)
        # Longest first: a generated name may hold the namespace's.
        for original in sorted(self._aliases, key=len, reverse=True):
            text = text.replace(original, self._aliases[original])
        text = _TIME.sub(_time, text)
        for pattern, stand_in in _ANYWHERE:
            text = re.sub(pattern, stand_in, text)
        return text

    def _number(self, kind: object, value: object) -> int:
        numbers = self._seen[kind]
        return numbers.setdefault(value, len(numbers) + 1)


def _time(match: re.Match[str]) -> str:
    """Hides the present. A time in another year is one that the case chose."""
    today, day = datetime.datetime.now(datetime.UTC).date(), datetime.timedelta(days=1)
    if not str(today - day) <= match[1] <= str(today + day):
        return match[0]
    return "<microtime>" if match[2] else "<time>"


def _mappings(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _mappings(item)
