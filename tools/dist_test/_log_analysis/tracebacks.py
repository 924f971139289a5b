"""Puts Python's tracebacks back together from the lines of several ranks, with their causes."""

import collections
import dataclasses
import re

from dist_test._log_analysis import lines, long_messages, signatures

_HEADER = r"Traceback \(most recent call last\)"
_LINK = r"The above exception was the direct cause|During handling of the above exception"
_ASIDE = r"Exception (?:in thread|ignored)|--- Logging error ---"
# Hydra leaves out the outer frames of the error that ends its program.
_FATAL = "Error executing job with overrides"
# Ray's driver raises a worker's exception anew, and says whose it is.
_OF_A_TASK = r"ray::\S.{0,300}\(pid=\d+, ip=(?P<host>[\d.]+)"
_OF_RANKS = r"\[Rank (?:(?P<rank>\d{1,7})|[\d,]+) Error Snippet\]"
_EXCEPTION = r"[A-Za-z_][\w.]*(?:Error|Exception)(?:: |$)"
# What a line must hold to begin or to go on with a traceback.
MARKS = (_HEADER, _LINK, _ASIDE, _FATAL, _OF_A_TASK, _OF_RANKS, r"(?:Error|Exception)(?:: |$)")

_IS_HEADER, _IS_LINK, _IS_ASIDE, _IS_EXCEPTION = map(
    re.compile, (_HEADER, _LINK, _ASIDE, _EXCEPTION)
)
_IS_OF_A_TASK, _IS_OF_RANKS = map(re.compile, (_OF_A_TASK, _OF_RANKS))
# After frames, any class will do whose name has a capital.
_IS_LAST_LINE = re.compile(r"(?:[\w<>]++\.)*+(?:_?[A-Z](?=\w*?[a-z])|(?<=\.))\w++(?:: |:?$)")
_IS_OUTERMOST = re.compile(r"in (?:<module>|_run_module_as_main|_bootstrap|_wrap)(?!\w)")
_IN_TORCHRUNS_BOX = "  traceback : "
# loguru also shows the frames above the one that caught the exception, and marks that one.
_CAUGHT_HERE = '> File "'
_MOST_LINES = 30
_MOST_DETAILS = 8
_MOST_OPEN = 256


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Raised:
    """An exception, with those that it was raised from.

    Attributes:
        cause: The words of the link that says most, and `match` is what they mean.
        is_uncaught: It has certainly ended its process's work.
        is_from_the_top: Its frames begin where a program does, so it was caught there if at all.
        is_aside: It was raised in a thread, a finalizer or a log handler, and ended nothing.
        chain: Is the same object for the exceptions of one chain, of which the last counts.
        origin: The worker that raised it, if that is not who logged it.
        may_go_on: Its message is one of those that take several lines.
        last_line: Where its message ends, if that has several lines.
    """

    cause: str
    match: signatures.Match
    traceback: str = ""
    is_uncaught: bool = False
    is_from_the_top: bool = False
    is_aside: bool = False
    chain: object = None
    origin: lines.Source | None = None
    may_go_on: bool = False
    last_line: str = ""


@dataclasses.dataclass
class _Stream:
    """What one source is in the middle of."""

    frames: collections.deque[str] | None = None
    outermost: str = ""
    indent: int = 0
    margin: str = ""  # What a logger put before the header, and may put before each line.
    link: str = ""
    is_aside: bool = False
    is_fatal: bool = False
    is_in_a_box: bool = False
    origin: lines.Source | None = None
    last: Raised | None = None
    details_left: int = 0
    unfinished: "_Unfinished | None" = None


@dataclasses.dataclass(frozen=True)
class _Unfinished:
    """An exception whose message goes on, with what it takes to read it anew."""

    message: long_messages.Message
    stream: _Stream
    raised: Raised

    def take(self, text: str) -> Raised | None:
        if not self.message.take(text):
            return None
        first_line, is_uncaught = self.message.first_line, self.raised.is_uncaught
        raised = _raised(self.stream, first_line, self.message, is_uncaught=is_uncaught)
        return dataclasses.replace(raised, chain=self.raised.chain, last_line=lines.quote(text))


class Collector:
    def __init__(self) -> None:
        self._streams: dict[lines.Source, _Stream] = {}

    def take(
        self, source: lines.Source, text: str, *, is_torchs: bool
    ) -> tuple[bool, Raised | None]:
        """Returns whether the line belongs to a traceback, and the exception if it ends one."""
        if source not in self._streams and len(self._streams) >= _MOST_OPEN:
            del self._streams[next(iter(self._streams))]
        stream = self._streams.setdefault(source, _Stream())
        if stream.unfinished:
            if not text:
                return True, None
            if raised := stream.unfinished.take(text[stream.indent :]):
                stream.last = raised
                return True, raised
            stream.unfinished = None
        return self._take(source, stream, text, is_torchs=is_torchs)

    def _take(
        self, source: lines.Source, stream: _Stream, text: str, *, is_torchs: bool
    ) -> tuple[bool, Raised | None]:
        if header := _IS_HEADER.search(text):
            # A member of an exception group ends what the group does.
            if stream.frames is None or not text.lstrip().startswith("| "):
                stream.outermost = ""
            stream.frames = collections.deque(maxlen=_MOST_LINES)
            stream.details_left = 0
            stream.is_in_a_box = text.startswith(_IN_TORCHRUNS_BOX)
            is_whole = stream.is_in_a_box or text.lstrip().startswith("Traceback")
            stream.indent = len(text) - len(text.lstrip()) if is_whole else 0
            stream.margin = "" if is_whole else text[: header.start()]
            stream.link = "original" if text.startswith("Original") else stream.link
            return True, None
        if found := _IS_LINK.search(text):
            stream.link = "direct" if "direct" in found[0] else "during"
            return True, None
        if _IS_ASIDE.match(text) or text.startswith(_FATAL):
            stream.is_fatal = text.startswith(_FATAL)
            stream.is_aside = not stream.is_fatal
            return True, None
        if _takes_origin(stream, text):
            return True, None
        if stream.details_left and stream.last and _is_a_detail(text[stream.indent :], stream.last):
            stream.details_left -= 1
            stream.last = _with_detail(stream.last, text[stream.indent :])
            return True, stream.last
        stream.details_left = 0
        text = text[stream.indent :] if stream.frames is not None else text
        if stream.margin and lines.shape(text[: len(stream.margin)]) == lines.shape(stream.margin):
            text = text[len(stream.margin) :]
        if stream.frames is not None and text.startswith(_CAUGHT_HERE):
            stream.outermost = text = f" {text[1:]}"
        if stream.frames is not None and (not text or text[0] in " \t│╭╰"):
            stream.outermost = stream.outermost or text
            if text.strip(" ^~"):
                stream.frames.append(text[:300])
            return True, None
        if not (_IS_EXCEPTION if stream.frames is None else _IS_LAST_LINE).match(text):
            return False, None
        message = long_messages.begin(text)
        raised = _raised(stream, text, message, is_uncaught=is_torchs or stream.is_in_a_box)
        self._streams[source] = _Stream(
            last=raised,
            indent=stream.indent,
            details_left=_MOST_DETAILS if _announces_details(raised, text) else 0,
            unfinished=_Unfinished(message, stream, raised) if message else None,
        )
        return True, raised


def _takes_origin(stream: _Stream, text: str) -> bool:
    """Notes whose exception follows, if the line says."""
    if not (found := _IS_OF_RANKS.match(text) or _IS_OF_A_TASK.search(text)):
        if stream.origin and stream.frames is None:  # None has followed, as for a dead worker.
            stream.origin, stream.is_fatal = None, False
        return False
    fields = found.groupdict()
    rank, host = fields.get("rank"), fields.get("host", "")
    stream.origin = lines.Source(int(rank) if rank else None, host)
    if stream.frames is None:  # It is part of the exception before it.
        stream.is_fatal = bool(stream.last and stream.last.is_from_the_top)
        stream.frames = collections.deque(maxlen=_MOST_LINES) if host else None
    return True


def _announces_details(raised: Raised, text: str) -> bool:
    """As in "RuntimeError: Error(s) in loading state_dict for Net:", which lists the keys below."""
    is_its_own = raised.match is signatures.OWN_ERROR and raised.traceback.endswith(text)
    is_its_own &= not raised.may_go_on
    return is_its_own and (_lacks_its_message(raised) or (": " in text and text.endswith(":")))


def _lacks_its_message(raised: Raised) -> bool:
    """Python prints a colon only before a message, so this one begins with a line break."""
    return bool(re.fullmatch(r"[\w.]+: ?", raised.cause))


def _is_a_detail(text: str, raised: Raised) -> bool:
    """A known message is left to be read for what it means."""
    found = signatures.match(text)
    is_in_place = text.startswith((" ", "\t")) or _lacks_its_message(raised)
    return is_in_place and (found is None or found.signature.role == "hint")


def _with_detail(raised: Raised, text: str) -> Raised:
    """The first detail goes into the quotation, and all go into the traceback."""
    is_first = raised.cause.endswith(":")
    return dataclasses.replace(
        raised,
        cause=lines.quote(f"{raised.cause} {text}") if is_first else raised.cause,
        traceback=f"{raised.traceback}\n  {lines.quote(text)}",
    )


def _raised(
    stream: _Stream, text: str, message: long_messages.Message | None, *, is_uncaught: bool
) -> Raised:
    cause, match = message.meaning() if message else long_messages.meaning_of(text)
    ending = (text[:1000], *(message.shown if message else ()))
    frames = ("Traceback (most recent call last):", *(stream.frames or ()), *ending)
    traceback = "\n".join(frames) if stream.frames else ""
    prior, origin = stream.last if stream.link else None, stream.origin
    if prior and stream.link != "original" and _says_more(prior.match, match, stream.link):
        is_known = prior.match is not signatures.OWN_ERROR or match is not signatures.OWN_ERROR
        root = prior.cause.rpartition("; from ")[2]
        cause = prior.cause if is_known else f"{cause.removesuffix('.')}; from {root}"
        match, traceback, origin = prior.match, prior.traceback, origin or prior.origin
    was_from_the_top = prior is not None and stream.link == "original" and prior.is_from_the_top
    was_from_the_top |= stream.is_fatal
    return Raised(
        cause=cause,
        match=match,
        traceback=traceback,
        is_uncaught=(is_uncaught and bool(traceback)) or bool(prior and prior.is_uncaught),
        is_from_the_top=was_from_the_top or bool(_IS_OUTERMOST.search(stream.outermost)),
        is_aside=stream.is_aside or bool(prior and prior.is_aside),
        chain=prior.chain if prior else object(),
        origin=origin,
        may_go_on=message is not None,
    )


def _says_more(first: signatures.Match, second: signatures.Match, link: str) -> bool:
    """Whether the earlier of two chained exceptions is the one to tell."""
    roles = first.signature.role, second.signature.role
    if roles[0] in ("noise", "vague"):
        return False
    if first is not signatures.OWN_ERROR or roles[1] == "noise":
        return True
    # A known message explains the bare error that it wraps, but not one that it only follows.
    if second is signatures.OWN_ERROR or roles[1] == "vague":
        return link == "direct"
    return link == "during" and roles[1] != "culprit"
