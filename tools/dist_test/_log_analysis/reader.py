"""Reads a log of any length in one pass. Only the lines around a known message cost time."""

import collections
import copy
import dataclasses
import itertools
import re
from collections.abc import Iterable, Mapping

import re2

from dist_test._log_analysis import json_lines, launchers, lines, signatures, tracebacks
from dist_test._log_analysis.readings import Error, Reading

_TAIL_BYTES = 64 * 1024
_TAIL_LINES = 100
# A traceback, and the two buffers of `sys.stdout`.
_BUFFERED_BYTES = 24 * 1024
_KEPT_LINES = 25
# Enough for the tracebacks of eight ranks, and torchrun's table of them.
_SEARCHED_LINES = 500
_MOST_REMEMBERED = 256
# How many lines of other ranks may come between two of a traceback.
_ATTENTION = 50
# Steps that show an error to have been survived. A sibling may still print one or two.
_STEPS_OF_A_SURVIVOR = 3
# Ray's workers write on when their driver fails, and their lines reach its log late.
_FORWARDED_LATE = 1000
_BOX_RANK = r"  rank +: (\d+) \(local_rank"
# Any one line of torchrun's closing report will do, as a filter may have dropped the others.
_GIVING_UP = r"ChildFailedError|Root Cause \(first observed|  exitcode  : |  error_file: "
_ACCELERATE = "accelerate/commands/launch.py"
_PROCESS_GROUP = re.compile(r"\[PG (?:ID \d+ PG GUID )?(\w+)")
_FINISHED = re.compile(
    r"(?i)(?:training|run) (?:is )?(?:complete|finished|done)|finished training|^done\b"
    r"|Job '\S+' succeeded"  # Ray's submitter.
)
_BOX_ENTRY = re.compile(_BOX_RANK)
_GIVES_UP = re.compile(f"{_BOX_RANK}|{_GIVING_UP}")
# RE2's, as a log with no steps is searched from end to end.
_STEP = re2.compile(
    rb"(?i)\b(?:\d{1,2}m)?"  # The end of a colour.
    rb"(?:(?:global_)?step|epoch|iter(?:ation)?|batch|\w{0,12}loss)['\"]?"
    rb"(?:[\s:=#\[]|\x1b\[[\d;]{0,20}m){0,6}(?:\d|nan)"
    rb"|\[\d+\]\t[\w-]+:"  # A round of XGBoost.
    rb"|it/s|batch/s|step/s|s/(?:it|batch|step|epoch)[\],]"
)
# A program may well do that as it dies.
_SAVING = re.compile(rb"(?i)\bsav(?:ed|ing)\b")
# tqdm's, with the end of its label, its count and its total.
_BAR = re.compile(rb"([A-Za-z]{0,20})[: ]{0,4}\d{1,3}%\|[^|]*\| *(\d+)/(\d+) \[")
# The best loss so far begins as infinite, and stays as it was when the training diverges.
_LOSS = re.compile(
    r"(?i)(?<!best.)(?<!best.val.)loss(?!.scale)[\w/]{0,12}['\"]?[\s:=]{1,12}['\"]?"
    r"(?:[\w.]{1,12}\(\[?)??"  # As in tensor(nan), but not a mean as in 0.5(nan).
    r"(-?(?:nan|inf|infinity)\b|-?[\d.])"
)
_HARMLESS = re.compile(r"(?<!NCCL )\bWARN|\b(?:INFO|DEBUG)\b|Warning:|(?i:\b(?:retry|skipp))")


@dataclasses.dataclass
class _Sighting:
    """An error, with the reader's counts of steps and of crashes when it was last seen."""

    error: Error
    raised: tracebacks.Raised | None
    steps: int
    crashes: int


def read(blocks: Iterable[bytes]) -> Reading:
    reader, tail = _Reader(), b""
    for block in lines.whole(blocks):
        tail = block[-_TAIL_BYTES:] if len(block) > _TAIL_BYTES else (tail + block)[-_TAIL_BYTES:]
        reader.scan(block.replace(b"\r", b"\n"))
    ending = [
        _as_shown(each.decode(errors="replace"))
        for line in tail.rstrip().split(b"\n")[-_SEARCHED_LINES:]
        for each in json_lines.unfold(line) or [line]
    ]
    while len(ending) > 1 and not lines.split(ending[-1])[1]:
        ending.pop()  # An empty line, but for its prefix.
    plain = (lines.COLOUR.sub("", line) for line in reversed(ending[-_TAIL_LINES:]))
    loss = next(filter(None, map(_LOSS.search, plain)), None)
    reading = reader.result()
    has_finished = any(map(_FINISHED.search, ending[-_KEPT_LINES:]))
    is_explained = reading.own or reading.suffered or reading.has_left or has_finished
    if not is_explained and _has_ended_with_it(reading.doubtful, tail):
        reading = dataclasses.replace(reading, own=reading.doubtful)
    shown = _without_aftermath(ending[-_SEARCHED_LINES:], reading)
    return dataclasses.replace(
        reading,
        nan=lines.quote(loss.string) if loss and loss[1][-1].isalpha() else "",
        since_restart=reader.since_restart(),
        has_finished=has_finished,
        at=(reading.error and reading.error.at) or lines.time_of(ending[-1]),
        last_line=lines.quote(lines.split(ending[-1])[1]),
        tail="\n".join(line[-500:] for line in shown[-_KEPT_LINES:]),
    )


def read_text(text: str) -> Reading:
    return read([text.encode(errors="replace")])


def _without_aftermath(ending: list[str], reading: Reading) -> list[str]:
    """Leaves out what follows a rank's end under torchrun, and would push out its last lines.

    That is torchrun's own traceback and table, and the tracebacks of the ranks that lost it.
    """
    if not reading.lists_failures:
        return ending
    lost = {each.rank for each in reading.suffered if each.signature.cause == "lost_peer"}
    kept, is_in_report, rules = list[str](), False, 0
    header_at = None
    for line in ending:
        source, text, is_torchs = lines.split(line)
        if is_torchs:
            if not (reading.child_exit and source.rank in lost):
                kept.append(line)
        elif is_in_report:
            # The table lies between two rules.
            rules += text.startswith("===")
            is_in_report = rules == 1
        elif text.endswith("ChildFailedError:") and header_at is not None:
            del kept[header_at:]
            is_in_report, rules, header_at = True, 0, None
        else:
            if not text.startswith(" "):
                header_at = len(kept) if text.startswith("Traceback") else None
            kept.append(line)
    return kept or ending


def _as_shown(line: str) -> str:
    """Keeps of a progress bar what a terminal would have left on the screen."""
    return line.rstrip("\r").rpartition("\r")[2][-lines.LONGEST :]


def _has_ended_with_it(error: Error | None, tail: bytes) -> bool:
    """`python -m` prints the exception that ends it before it flushes what it has buffered.

    Only an exception that nothing has caught has runpy's frames.
    """
    at = tail.rfind(b"in _run_module_as_main", -_BUFFERED_BYTES)
    return bool(error and at >= 0 and error.traceback.rpartition("\n")[2].encode() in tail[at:])


class _Reader:
    def __init__(self) -> None:
        self._find = signatures.finder(
            _BOX_RANK, _GIVING_UP, json_lines.MARK, *tracebacks.MARKS
        ).search
        self._tracebacks = tracebacks.Collector()
        self._sightings: dict[object, _Sighting] = {}
        self._last_raised: Error | None = None
        self._reports = launchers.Reports()
        self._ranks: set[int] = set()
        self._box_rank: int | None = None
        self._crash: Reading | None = None
        self._has_box = self._has_torchs = self._has_left = self._has_resumed = False
        self._has_given_up = False
        self._addresses: set[str] = set()
        self._bars: dict[tuple[bytes, bytes], bytes] = {}
        self._steps = self._steps_at_last_news = self._forwarded_to_skip = self._attention = 0

    def scan(self, block: bytes) -> None:
        start = 0
        while start < len(block):
            at = start
            if not self._attention:
                found = self._find(block, start)
                at = found.start() if found else len(block)
                line_start = max(block.rfind(b"\n", start, at) + 1, start) if found else at
                self._pass_over(block, start, line_start)
                start = line_start
            end = block.find(b"\n", at)
            end = len(block) if end < 0 else end
            cut = max(start, at - lines.LONGEST // 2)
            if unfolded := json_lines.unfold(block[start:end]):
                for line in filter(None, unfolded):
                    self._take(line[: lines.LONGEST])
            elif line := block[cut : min(end, cut + lines.LONGEST)]:
                self._take(line)
            start = end + 1

    def result(self) -> Reading:
        by_role = collections.defaultdict(list)
        doubtful = []
        for each in self._sightings.values():
            if each.error.signature.role == "culprit" and self._may_be_survived(each):
                doubtful.append(each.error)
            else:
                by_role[each.error.signature.role].append(each.error)
        suffered = by_role["victim"]
        # Ray retries the task of a worker that has died, or else the driver raises.
        if self._has_left or all("worker_exit" in each.fields for each in suffered):
            suffered = []
        own = _telling([each for each in by_role["culprit"] if not self._is_a_sequel(each)])
        vague = [each for each in by_role["vague"] if not launchers.complains(suffered, each.rank)]
        own = own or _telling(vague) or _telling(_of_lost_hosts(doubtful, suffered))
        own = _explained(own, [*by_role["vague"], *doubtful])
        asides = [
            each.error for each in self._sightings.values() if each.raised and each.raised.is_aside
        ]
        doubtful = [each for each in doubtful if each not in asides] or doubtful
        fallback = _telling(doubtful[::-1]) or self._last_raised or _telling(by_role["hint"][::-1])
        child = self._reports.unexplained_exit(suffered)
        if child and not child.is_kill and not own:
            own = fallback if fallback and fallback.traceback else None
        if own and child and own.rank in (None, child.rank) and not child.is_kill:
            own = dataclasses.replace(own, rank=child.rank, host=own.host or child.host)
        return Reading(
            own=own,
            doubtful=fallback,
            suffered=tuple(suffered),
            child_exit=child,
            note=next(iter(by_role["note"]), None),
            ranks=frozenset(self._ranks),
            addresses=frozenset(self._addresses),
            crash=self._crash,
            has_resumed=self._has_resumed,
            has_left=self._has_left,
            has_steps=self._steps > 0,
            lists_failures=self._has_box,
            has_given_up=self._has_given_up,
            was_stopped=self._reports.were_all_stopped,
        )

    def since_restart(self) -> Reading | None:
        """Of several crashes the last is kept, as torchrun's report on it may be cut off."""
        crashes = self._reports.crashes
        past = crashes[:-1] or ([] if self._has_given_up else crashes)
        if not past or self._has_resumed:
            return None
        later = copy.copy(self)
        later._sightings = {k: v for k, v in self._sightings.items() if v.crashes >= len(past)}
        later._reports = self._reports.without(past)
        later._last_raised = None
        return later.result()

    def _pass_over(self, block: bytes, start: int, end: int) -> None:
        """Takes lines that hold no known message, and so are signs of life."""
        start = self._reports.skip_late_lines(block, start, end)
        while self._steps < self._steps_at_last_news + _STEPS_OF_A_SURVIVOR:
            if not (found := _STEP.search(block, start, end)):
                return
            line_start = max(block.rfind(b"\n", start, found.start()), start)
            start = block.find(b"\n", found.end(), end) + 1 or end
            if _SAVING.search(block, line_start, found.start()):
                continue
            if self._forwarded_to_skip and lines.IS_FORWARDED.search(
                block, line_start, found.start()
            ):
                self._forwarded_to_skip -= 1
                continue
            bar = _BAR.search(block, line_start, start)
            self._steps += self._steps_of(bar) if bar else 1
            if self._steps >= self._steps_at_last_news + _STEPS_OF_A_SURVIVOR:
                self._forget_what_was_survived()

    def _steps_of(self, bar: re.Match[bytes]) -> int:
        """A dying program draws each bar once more, so two drawings count only if they differ."""
        if len(self._bars) >= _MOST_REMEMBERED:
            self._bars.clear()
        key, count = (bar[1], bar[3]), bar[2]
        before, self._bars[key] = self._bars.get(key, count), count
        return 0 if count == before else 2

    def _forget_what_was_survived(self) -> None:
        """Only a launcher's restart gets past an exception that nothing caught."""
        self._sightings = {
            key: each
            for key, each in self._sightings.items()
            if each.raised and each.raised.is_uncaught and not self._reports.exits
        }
        if self._crash and not self._has_resumed:
            self._crash = dataclasses.replace(self._crash, has_given_up=self._has_given_up)
            self._has_resumed = True
        self._reports.forget()

    def _take(self, raw: bytes) -> None:
        line = raw.decode(errors="replace")
        source, text, is_torchs = lines.split(line)
        self._has_given_up |= bool(_GIVES_UP.search(text))
        if entry := _BOX_ENTRY.match(text):
            self._box_rank, self._has_box = int(entry[1][:9]), True
        if self._box_rank is not None and source.rank is None and text.startswith("  "):
            source = source._replace(rank=self._box_rank)
        elif text.startswith("==="):
            self._box_rank = None
        if source.rank is not None and len(self._ranks) < _MOST_REMEMBERED:
            self._ranks.add(source.rank)
        self._has_torchs |= is_torchs
        self._attention = max(self._attention - 1, 0)
        is_part, raised = self._tracebacks.take(source, text, is_torchs=is_torchs)
        if raised:
            self._note(line, source, raised.cause, raised.match, raised)
            if raised.may_go_on:
                self._attention = _ATTENTION
        elif is_part:
            self._attention = _ATTENTION
        elif found := signatures.match(text):
            if group := _PROCESS_GROUP.search(text):
                found = dataclasses.replace(found, fields={**found.fields, "group": group[1]})
            if found.signature.role not in ("culprit", "hint") or not _HARMLESS.search(text):
                self._note(line, source, lines.quote(text, found.start), found, None)
            else:
                self._pass_over(raw, 0, len(raw))
        elif text:
            self._pass_over(raw, 0, len(raw))

    def _note(
        self,
        line: str,
        source: lines.Source,
        text: str,
        found: signatures.Match,
        raised: tracebacks.Raised | None,
    ) -> None:
        if found.signature.cause == "command_signal" and _was_caught(line, raised):
            found = signatures.OWN_ERROR
        role, fields = found.signature.role, found.fields
        after = self._forerunner(source, raised) if raised else None
        # Accelerate raises from a copy of its child's stderr, which may end in a traceback.
        is_accelerates = bool(raised and role == "exit" and _ACCELERATE in raised.traceback)
        if raised:
            self._bars.clear()
            if raised.is_from_the_top:
                self._forwarded_to_skip = _FORWARDED_LATE
            self._forget_links_of(raised, keep_tracebacks=is_accelerates)
        if found.signature.cause == "command_exit" and not is_accelerates:
            return
        if role in ("noise", "address", "done", *launchers.ROLES):
            self._note_fact(source, found.signature, fields)
            return
        if raised and raised.is_aside and role == "victim":
            return
        self._note_news()
        if raised and raised.origin and role == "culprit":
            source = self._reports.placed(raised.origin)
        traceback = raised.traceback if raised else ""
        error = Error(
            text=text,
            signature=found.signature,
            fields=fields,
            rank=source.rank,
            host=fields.get("host", "") * found.signature.node or source.host,
            traceback=traceback,
            is_uncaught=bool(raised and raised.is_uncaught),
            at=lines.time_of(line),
            after=after,
            last_line=raised.last_line if raised else "",
        )
        self._remember(error, source, raised)

    def _remember(
        self, error: Error, source: lines.Source, raised: tracebacks.Raised | None
    ) -> None:
        role = error.signature.role
        if raised and raised.is_from_the_top and role == "culprit":
            self._last_raised = error
        if role == "hint":  # Only the last is of use, and there may be no end of them.
            self._sightings.pop(role, None)
        key = role if role == "hint" else (source, lines.shape(error.text), *error.fields.values())
        if key in self._sightings and self._is_an_echo(raised, self._sightings[key]):
            return
        if key in self._sightings or len(self._sightings) < _MOST_REMEMBERED or raised:
            self._sightings[key] = _Sighting(error, raised, self._steps, len(self._reports.crashes))
        if len(self._sightings) > 2 * _MOST_REMEMBERED:
            del self._sightings[list(self._sightings)[_MOST_REMEMBERED]]

    def _is_an_echo(self, raised: tracebacks.Raised | None, seen: _Sighting) -> bool:
        """A launcher may repeat a traceback without its frames, or without the outer ones."""
        if not (raised and raised.traceback):
            return bool(seen.error.traceback)
        was_from_the_top = seen.raised is not None and seen.raised.is_from_the_top
        return was_from_the_top and not raised.is_from_the_top and seen.steps == self._steps

    def _forget_links_of(self, raised: tracebacks.Raised, *, keep_tracebacks: bool) -> None:
        """Of a chain of exceptions only the last counts."""
        for key, seen in list(self._sightings.items()):
            is_a_link = seen.raised and seen.raised.chain is raised.chain
            if is_a_link and raised.last_line and seen.error is self._last_raised:
                self._last_raised = None  # The rest of its message may show it to be a victim's.
            if is_a_link and not (keep_tracebacks and seen.error.traceback):
                del self._sightings[key]

    def _forerunner(self, source: lines.Source, raised: tracebacks.Raised) -> Error | None:
        """Returns the first of the exceptions that have led up to this one."""
        for seen in reversed(self._sightings.values()):
            if other := seen.raised:
                was_caught = not (other.is_from_the_top or other.is_uncaught or other.is_aside)
                # PyTorch puts no rank before an exception that the program logs by itself.
                is_its = seen.error.rank in (None, source.rank) and seen.error.host == source.host
                is_recent = (seen.steps, seen.crashes) == (self._steps, len(self._reports.crashes))
                # Most ranks log no steps to show that they got over it, as they do with a service.
                names_a_peer = seen.error.signature.role == "victim" and seen.error.fields
                has_led_here = was_caught and is_its and is_recent and names_a_peer
                if other.chain is raised.chain and raised.last_line:  # It is the same exception.
                    return seen.error.after
                if other.chain is raised.chain or has_led_here:
                    return seen.error.after or seen.error
        return None

    def _note_fact(
        self, source: lines.Source, signature: signatures.Signature, fields: Mapping[str, str]
    ) -> None:
        self._has_left |= signature.role == "done"
        if signature.role == "address" and len(self._addresses) < _MOST_REMEMBERED:
            self._addresses.add(fields["host"])
        elif signature.role in launchers.ROLES:
            is_in_table = self._box_rank is not None
            late_steps = self._reports.take(source, signature, fields, is_in_table=is_in_table)
            if self._reports.has_crashed and not self._crash:
                self._crash = self.result()
            if late_steps is not None:
                self._note_news(late_steps)

    def _note_news(self, late_steps: int = 0) -> None:
        self._steps_at_last_news = max(self._steps_at_last_news, self._steps + late_steps)

    def _may_be_survived(self, seen: _Sighting) -> bool:
        raised, steps = seen.raised, self._steps - seen.steps
        if raised is None or not raised.traceback:
            return steps > 0 or seen.error.signature is signatures.OWN_ERROR.signature
        if raised.is_aside or raised.is_uncaught:
            return raised.is_aside
        # Once PyTorch marks its ranks' lines, it marks every exception that nothing catches.
        return (
            steps > 1
            or not raised.is_from_the_top
            or (self._has_torchs and self._is_outlived(seen))
        )

    def _is_outlived(self, seen: _Sighting) -> bool:
        later = itertools.dropwhile(lambda each: each is not seen, self._sightings.values())
        return any(each.error.signature.role == "victim" for each in later)

    def _is_a_sequel(self, own: Error) -> bool:
        """Whether its rank had suffered before, after which anything may go wrong in it."""
        for each in self._sightings.values():
            if each.error is own or own.rank is None:
                break
            if each.error.rank == own.rank and each.error.signature.role == "victim":
                return each.error.signature.cause != "unreachable"
        return False


def _was_caught(line: str, raised: tracebacks.Raised | None) -> bool:
    """Whether a CalledProcessError is logged from an inner frame, or by its message alone."""
    if raised and raised.traceback:
        return raised.is_aside or not (raised.is_from_the_top or raised.is_uncaught)
    return "Command '" in line and "CalledProcessError" not in line


def _of_lost_hosts(errors: list[Error], suffered: list[Error]) -> list[Error]:
    """An exception was not survived if the other hosts in the log have then lost its own."""
    lost = {each.fields.get("host") for each in suffered if "worker_exit" not in each.fields}
    return [each for each in errors if each.traceback and each.host in lost]


def _telling(errors: list[Error]) -> Error | None:
    """Returns the first, but by preference one whose cause is known, and one that was raised."""
    return min(errors, key=lambda e: (e.signature.cause == "error", not e.traceback), default=None)


def _explained(own: Error | None, others: list[Error]) -> Error | None:
    """Gives a bare message the traceback of the error that it led to."""
    if own is None or own.traceback:
        return own
    raised = next((e for e in others if e.traceback and own.rank in (None, e.rank)), None)
    return dataclasses.replace(own, traceback=raised.traceback, rank=raised.rank) if raised else own
