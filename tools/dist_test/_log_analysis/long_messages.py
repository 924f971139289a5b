"""Reads the exceptions of TensorFlow and XGBoost, whose reason comes lines after their class."""

import dataclasses
import re

from dist_test._log_analysis import lines, signatures

_MOST_SHOWN = 20
_MOST_REASONS = 8

_OP_ERROR = re.compile(
    r"(tensorflow\.[\w.]+\.errors_impl\.\w+):"
    r"(?: +Graph execution error:| +\{\{function_node [^}]{1,300}\}\})* *(.*)"
)
_PREAMBLE = re.compile(
    r"\s+(?:File |[^\s(])|Detected at node |<stack traces unavailable>|Node: '|\d+ root error\(s\)"
)
_FIRST_ROOT = re.compile(r"^\s*\(0\) [A-Z_]+:")
_TASK = re.compile(r"/job:(?P<job>\w+)/replica:\d+/task:(?P<task>\d+)")
_PAYLOAD = re.compile(r" \[type\.googleapis\.com/.*")
_TARGET = "Additional GRPC error information"
# These run an op on the target, so its error comes from there. The leader only passes others on.
_REMOTE_OP = re.compile(r"EagerService/|WorkerService/RecvTensor")
_POSTSCRIPT = re.compile(
    rf"\s+\[\[|\s+\(\d+\) [A-Z_]+:|:[A-Z_]+:|:\{{|{_TARGET}|The error could be from a previous"
    r"|\d+ (?:successful operations|derived errors)|RPC: /|The tasks have crashed"
)

_XGBOOST_ERROR = re.compile(r"(xgboost\.[\w.]*XGBoostError): (?:\[[\d:]{8}\] \S+:\d+: ?)?(.*)")
_LINK = re.compile(r"(?:- )?\[\S+\|[\d:]{8}\]: ?(.*)")


@dataclasses.dataclass
class Message:
    """As much of one as has been read.

    Attributes:
        name: The exception's class.
        shown: The further lines that are worth showing below the traceback.
    """

    first_line: str
    name: str
    reasons: list[str]
    shown: list[str] = dataclasses.field(default_factory=list)

    def take(self, text: str) -> bool:
        """Returns whether the line is part of the message."""
        raise NotImplementedError

    def meaning(self) -> tuple[str, signatures.Match]:
        """Returns the message as one line, and what that means."""
        said = " ".join((f"{self.name}:", *self.reasons)) if self.reasons else self.first_line
        return meaning_of(_PAYLOAD.sub("", said))

    def _show(self, text: str) -> None:
        if text.strip(" ^~") and len(self.shown) < _MOST_SHOWN:
            self.shown.append(text[:300])


@dataclasses.dataclass
class _OpError(Message):
    """Has the op's place, the reason, and then each task that passed it on, the innermost first."""

    source: str = ""
    is_in_a_traceback: bool = False

    def take(self, text: str) -> bool:
        if not self.reasons:
            if not _PREAMBLE.match(text):
                self.reasons.append(_FIRST_ROOT.sub("", text).strip())
                self._show(text)
        elif _TASK.fullmatch(text) or _POSTSCRIPT.match(text):
            if not self.source and text.startswith(("/job:", _TARGET)):
                self.source = text
                self._show(text)
        elif self.is_in_a_traceback:
            self.is_in_a_traceback = text.startswith(" ")
            self._show(text)
        elif text.startswith("Traceback") and self._expects_a_traceback():
            self.is_in_a_traceback = True
            self._show(text)
        else:
            return False
        return True

    def meaning(self) -> tuple[str, signatures.Match]:
        text, match = super().meaning()
        task, signature = _TASK.search(self.source), match.signature
        is_telling = signature.cause in ("lost_peer", "lost_store", "peer_timeout") or (
            signature.role == "culprit" and _REMOTE_OP.search(self.source)
        )
        if task and is_telling and "task" not in match.fields:
            match = dataclasses.replace(match, fields={**match.fields, **task.groupdict()})
            text = f"{text} ({task[0]})"
        return text, match

    def _expects_a_traceback(self) -> bool:
        """That of a `py_function` follows its exception at once."""
        return len(self.shown) <= 1 and bool(re.match(r"[\w.]+: ", self.reasons[0]))


@dataclasses.dataclass
class _XGBoostError(Message):
    """Has a line for each layer that failed, the outermost first, and then the C++ stack."""

    def take(self, text: str) -> bool:
        if link := _LINK.fullmatch(text):
            self._show(text)
            if len(self.reasons) < _MOST_REASONS:
                self.reasons.append(link[1])
        return bool(link) or text.startswith(("Stack trace:", "  [bt] "))


def meaning_of(exception: str) -> tuple[str, signatures.Match]:
    """Returns the words to quote, and their signature. An unknown exception is a process's own."""
    found = signatures.match(exception)
    match = found if found and found.signature.role != "hint" else signatures.OWN_ERROR
    return lines.quote(exception, match.start), match


def begin(text: str) -> Message | None:
    """Takes the line that ends a traceback."""
    if found := _OP_ERROR.fullmatch(text):
        has_reason = found[2] and not _PREAMBLE.match(found[2])
        return _OpError(text, found[1], [found[2]] if has_reason else [])
    if found := _XGBOOST_ERROR.fullmatch(text):
        link = _LINK.fullmatch(found[2])
        reason = link[1] if link else found[2]
        return _XGBoostError(text, found[1], [reason] if reason else [])
    return None
