"""Finds the credentials in objects and command lines, and keeps them out of what is saved or shown.

A value is a credential by the name that it is given (`HF_TOKEN`, `--password`), by its place in a
URL, or by its own form. Once found, it is also hidden wherever else it turns up, as in a log.
"""

import base64
import contextlib
import dataclasses
import enum
import itertools
import json
import mmap
import re
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

REDACTED = "REDACTED"

_T = TypeVar("_T")

_SHORTEST_SOUGHT = 6  # A shorter value would be found by chance in text that does not hold it.


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


# These patterns are for names in snake case, with an underscore at each end.
_PASSWORD = re.compile(r"(password|passwd|passphrase|[a-z]_pwd)s?_")
_CREDENTIAL = re.compile(
    r"(secrets?|token|credentials?|_creds|_pat|_pass|_pw|auth|authorization|cookie|_sig|_signature"
    r"|webhook(_url)?|(api|access|secret|private|account|license|encryption|signing|subscription"
    r"|app|client|master|wandb)_?keys?)_"
)
_ABOUT_ONE = re.compile(
    _any_of("""file files path dir name names ref env var url uri endpoint header type mode method
        provider policy id ids len length size limit count budget ttl timeout level field column
        format pattern prefix stdin py sh""")
    + "_$"
)
_OF_A_MODEL = re.compile(
    "_"
    + _any_of("""bos eos eot pad padding unk mask sep cls special start end stop next first last
        image instance class placeholder initializer forward backward single
        label input output text data target prompt metric sort cache partition primary group
        topology object s3 public""")
    + "_(token|pass|key)_$"
)
# A switch, a path, a reference to a variable, or a tokenizer's `<pad>`.
_PLAIN_VALUE = re.compile(
    r"(?i:bearer|basic|true|false|yes|no|on|off|none|null|auto|[01]|)|<[^ ]*>|\[\w*\]"
    r"|(~|\.\.?)?/[a-z_.][a-z0-9_.-]*(/[\w./-]*)?|\$([A-Z_][A-Z0-9_]*|[({].*)|\{\{.*|" + REDACTED
)
_NUMBER = re.compile(r"[\d.e-]{1,10}")
_OPAQUE = re.compile(r"[\w+=-]{12,}")  # In a Secret, unlike a user's name, a host or a port.
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+=-]{20,}")

# In each pattern below, the last group that matched is the value.
_VALUE = r"""(?:"([^"\n]*)"|'([^'\n]*)'|([^\s"';&]++))"""
_NAME = r"(?<![\w.-])([\w.-]{2,100}+)"
_ASSIGNED = re.compile(rf"""{_NAME}(?=(?:=|["']?\]? = (?=["'])){_VALUE})""")
_FLAGGED = re.compile(rf"(?<![\w-])(--?[a-zA-Z][\w.-]{{1,100}}+)(?=(?:[ \t]|\\\n)++(?!-){_VALUE})")
_CONFIGURED = (
    re.compile(rf"""{_NAME}(?=["']?:[ \t]++(?![|>{{\[]){_VALUE})"""),  # YAML, and headers.
    re.compile(rf"""{_NAME}(?=":"([^"\n]*)")"""),
    re.compile(rf"(?m)^[ \t]*+{_NAME} = ([^\s\"'(\[]++)$"),  # INI.
    re.compile(rf"""name"?: *"?([\w.-]++)"?,?\s++"?value"?: *{_VALUE}"""),
)
_BY_FORM = tuple(
    map(
        re.compile,
        [
            r"://[^\s/:\[\"']*+:(?!\d+[/,]|[$<{][^@]*/)([^\s@\"']{1,4096}+(?:@[^\s/@\"']*+(?=@))*)"
            r"@(?!sha256:)",
            r"://([\w-]{20,}+)(?::(?:x-oauth-basic)?)?@(?![\w.-]+\.windows\.net)",
            r"hooks\.slack\.com/services/([\w/]+)",
            r"\b(?:Bearer|Basic) ((?![a-z]+\b)[\w.~+/=-]{8,})",
            r"\b(?:curl|wget)\b[^\n]{0,500}? (?:-u|--user)[ =]?[\"']?[^\s:]+:([^\s\"']+)",
            r"\b(?:login|sshpass)\b[^\n;&|]{0,200}? -p +[\"']?([^\s\"']+)",
            r"\bwandb login (?:--\S+ )*(\w{8,})",
            r'contain null\(\\x00\): "[^="]*+=((?:[^"\\]|\\.)*+)',  # runc quotes a binary Secret.
            r"PRIVATE KEY-----(?:\\n|\s)*((?:[A-Za-z0-9+/=]|\\n|\s)+)",
            r"\b((?:hf_|gh[pousr]_|github_pat_|glpat-|xox[bpas]-|sk-|AIza)(?=[\w-]{0,60}[A-Z])"
            r"[\w-]{20,}|A[KS]IA[A-Z0-9]{16}\b|eyJ[\w-]{8,}+\.eyJ[\w-]++\.[\w-]+)",
        ],
    )
)


def is_credential(name: str, value: str) -> bool:
    """Tells whether the value of a variable, a flag or a key must be hidden."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)
    words = re.sub(r"[\W_]+", "_", f"_{spaced}_").lower()
    if _PLAIN_VALUE.fullmatch(value) or _OF_A_MODEL.search(words):
        return False
    if _ABOUT_ONE.search(words) and not words.endswith(("webhook_url_", "access_key_id_")):
        return False
    if _PASSWORD.search(words):
        return True
    if _NUMBER.fullmatch(value):
        return False
    if found := list(_CREDENTIAL.finditer(words)):
        # `HF_TOKEN_READ` is one, and `--token_pooling mean` is not.
        is_last = found[-1].end() == len(words)
        return is_last or name.isupper() or "key" in found[-1][0] or bool(_RANDOM.fullmatch(value))
    is_variable = name.isupper() and words != "_key_"
    return words.endswith("_key_") and (is_variable or bool(_RANDOM.fullmatch(value)))


class Redactor:
    """Hides credentials, among them all those of the objects and command lines that it has read."""

    def __init__(self, objects: Iterable[Mapping[str, Any]] = ()) -> None:
        self._found: set[str] = set()
        self._public: set[str] = set()
        self._texts: dict[str, str] = {}  # A job's pods repeat one another.
        self._pattern: re.Pattern[str] | None = None
        self.read(list(objects))

    @property
    def knows_any(self) -> bool:
        return self._pattern is not None

    def read(self, value: _T) -> _T:
        """Learns the credentials of objects or a command line, and returns a copy without them."""
        copy = self._walk(value)
        # A password such as `postgres` may be a name too, and to hide that would spoil commands.
        public = " ".join(self._public)
        sought = [
            re.escape(one)
            for one in sorted(self._found, key=len, reverse=True)
            if len(one) >= _SHORTEST_SOUGHT and not _NUMBER.fullmatch(one) and one not in public
        ]
        self._pattern = re.compile("|".join(sought)) if sought else None
        return self.hide(copy)  # type: ignore[no-any-return]

    def hide(self, value: _T) -> _T:
        """Returns a copy of text, or of dataclasses and containers of it, without credentials."""
        copy: Any = value
        if isinstance(value, str) and not isinstance(value, enum.Enum):
            copy = self._pattern.sub(REDACTED, value) if self._pattern else value
            copy = self._by_form(copy)
        elif isinstance(value, dict):
            copy = {key: self.hide(inner) for key, inner in value.items()}
        elif isinstance(value, list | tuple):
            copy = type(value)(map(self.hide, value))
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = (field.name for field in dataclasses.fields(value))
            copy = dataclasses.replace(value, **{f: self.hide(getattr(value, f)) for f in fields})
        return copy  # type: ignore[no-any-return]

    def starred(self, data: bytes) -> bytes:
        """Returns a part of a log as `hide_in_file` would leave it."""
        self._overwrite(copy := bytearray(data))
        return bytes(copy)

    def hide_in_file(self, path: Path) -> None:
        """Overwrites the known credentials with stars, so that a log's offsets stay true."""
        if self._pattern and path.stat().st_size:
            with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
                self._overwrite(data)

    def _overwrite(self, data: bytearray | mmap.mmap) -> None:
        if self._pattern:
            pattern = self._pattern.pattern.encode(errors="replace")
            for start, end in [match.span() for match in re.finditer(pattern, data)]:
                data[start:end] = b"*" * (end - start)

    def _walk(self, value: Any, name: str = "") -> Any:
        if isinstance(value, str):
            if name in ("name", "namespace", "image"):
                self._public.add(value := self._by_form(value))
                return value
            if is_credential(name, value):
                self._by_form(value)  # A log may show a part alone, as the token after `Bearer`.
                return self._note(value)
            if value not in self._texts:
                self._texts[value] = self._text(value)
            return self._texts[value]
        if isinstance(value, list | tuple):
            return self._items(value)
        if not isinstance(value, Mapping):
            return value
        if value.get("kind") == "Secret" and isinstance(value.get("metadata"), dict):
            return self._secret(value)
        names = {"value": value["name"]} if isinstance(value.get("name"), str) else {}
        return {key: self._walk(inner, names.get(key, str(key))) for key, inner in value.items()}

    def _items(self, items: Sequence[Any]) -> list[Any]:
        """Reads a list, in which an item may be the value of a flag before it, or `NAME=VALUE`."""
        copy = []
        for before, item in itertools.pairwise(["", *items]):
            is_text = isinstance(item, str) and isinstance(before, str)
            pair = re.fullmatch(r"([\w.-]+)=(.*)", item) if is_text else None
            is_value = is_text and re.fullmatch(r"--?[\w.-]+", before) and item[:1] != "-"
            if pair and is_credential(*pair.groups()):
                copy.append(f"{pair[1]}={self._note(pair[2])}")  # With any spaces in it.
            else:
                copy.append(self._walk(item, before if is_value else ""))
        return copy

    def _text(self, text: str) -> str:
        if text.startswith("{"):  # As in kubectl's last-applied annotation.
            with contextlib.suppress(ValueError, RecursionError):
                parsed = json.loads(text)
                return text if (copy := self._walk(parsed)) == parsed else json.dumps(copy)
        text = self._by_form(text)
        for pattern in (_ASSIGNED, _FLAGGED, *_CONFIGURED):
            text = self._replaced(pattern, text, by_name=True)
        return text

    def _by_form(self, text: str) -> str:
        if len(text) > _SHORTEST_SOUGHT:
            for pattern in _BY_FORM:
                text = self._replaced(pattern, text, by_name=False)
            if "://" in text:
                text = re.sub(r"://\S+", lambda url: self._query(url[0]), text)
        return text

    def _query(self, url: str) -> str:
        return self._replaced(_ASSIGNED, url, by_name=True)

    def _replaced(self, pattern: re.Pattern[str], text: str, *, by_name: bool) -> str:
        pieces, done = [], 0
        for match in pattern.finditer(text):
            start, end = match.span(match.lastindex or 0)
            value = text[start:end]
            is_hidden = is_credential(match[1] if by_name else "password", value)
            if is_hidden and start >= done:
                pieces += [text[done:start], self._note(value)]
                done = end
        return "".join([*pieces, text[done:]])

    def _note(self, value: str) -> str:
        self._found |= {value.strip(), urllib.parse.unquote(value.strip())}
        return REDACTED

    def _secret(self, secret: Mapping[str, Any]) -> dict[str, Any]:
        def blank(values: object) -> object:
            return dict.fromkeys(values, REDACTED) if isinstance(values, dict) else REDACTED

        for field in ("stringData", "data"):
            for key, value in held.items() if isinstance(held := secret.get(field), dict) else ():
                with contextlib.suppress(ValueError, TypeError):
                    text = base64.b64decode(value).decode() if field == "data" else str(value)
                    if is_credential(key, text) or _OPAQUE.fullmatch(text.strip()):
                        self._note(text)
                    self._text(text)
        # Annotations can hold a copy of the values, and so can a misspelt field.
        metadata = {k: blank(v) if k == "annotations" else v for k, v in secret["metadata"].items()}
        public = ("apiVersion", "kind", "type", "immutable")
        return {k: v if k in public else blank(v) for k, v in secret.items()} | {
            "metadata": metadata
        }
