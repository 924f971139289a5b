"""A Hypothesis state machine that sends each request to both servers, and compares the answers."""

import collections
import contextlib
import copy
import json
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hypothesis import stateful
from hypothesis import strategies as st

from e2e.conformance import differences, session
from e2e.conformance.cases.schema import samples
from e2e.conformance.cases.schema.samples import Json
from e2e.conformance.sequences import subjects
from e2e.conformance.session import Session

_Edit = tuple[subjects.Path, Any]

_MANAGERS = st.sampled_from("mn")
_QUERIES = st.sampled_from(["", "", "", "", "&dryRun=All", "&fieldValidation=Strict"])
_SUBRESOURCES = st.sampled_from(["", "", "", "/status"])
_LONGEST_WRITE_SECONDS = 0.05
# Known differences: how a whole object is spelled in a message, and the diff of a pod's spec.
_SPELLED_OBJECT = re.compile(r'(?s)(?<=Invalid value: )"?\[?\{.*\}\]?"?|\n.*')


def _edits(subject: subjects.Subject, *, nulls: bool = False) -> st.SearchStrategy[list[_Edit]]:
    choices = [
        (path, value)
        for path, values in subject.choices.items()
        for value in (*values, *[None] * nulls)
    ]
    return st.lists(st.sampled_from(choices), max_size=4)


def _edited(start: Json, edits: Sequence[_Edit]) -> Json:
    """Sets values in a copy. The only lists that paths lead through are those of containers."""
    result = copy.deepcopy(start)
    for (*parents, last), value in edits:
        node: Any = result
        for step in parents:
            if isinstance(step, str) and not node.get(step):
                node[step] = [{"name": "c"}] if step == "containers" else {}
            node = node[step]
        node[last] = copy.deepcopy(value)
    return result


def _pointer(path: subjects.Path) -> str:
    return "".join(f"/{str(step).replace('/', '~1')}" for step in path)


def _comparable(answer: Json) -> Json:
    """Sorts what the real server lists in the order of a Go map, or of the second of a write."""
    body = answer["body"]
    if not isinstance(body, dict) or "message" not in body:
        return answer
    if not (causes := body.get("details", {}).get("causes")):
        # A known difference: in a dry run, the real server's storage keys lack their prefix.
        message = body["message"].replace("Key: /registry/", "Key: /")
        return answer | {"body": body | {"message": _in_fixed_order(message)}}
    lines = [
        f"{each.get('field')} {each.get('reason')}: {_SPELLED_OBJECT.sub('', each['message'])}"
        for each in causes
    ]
    return answer | {"body": {"reason": body["reason"], "causes": sorted(lines)}}


def _in_fixed_order(message: str) -> list[str]:
    """An apply is checked in the order of a Go map, and only as far as an undeclared field."""
    subject, *problems = re.split(r"(?<=\)): (?:errors:\n  )?(?=\.)|\n  (?=\.)", message)
    undeclared = [each for each in problems if each.endswith("field not declared in schema")]
    return [subject, *sorted(undeclared or problems)]


def _leave_the_end_of_a_second() -> None:
    """Both servers must see a write in the same second: that orders the managers of an object."""
    if (left := 1 - time.time() % 1) < _LONGEST_WRITE_SECONDS:
        time.sleep(left + 0.002)


def _shown(obj: Json) -> Json:
    return obj | {"owners": samples.owners(obj)}


class Machine(stateful.RuleBasedStateMachine):
    """One run writes one object, of one kind, in a new namespace. `tally` counts comparisons."""

    def __init__(self, real: Path, fake: Path, tally: collections.Counter[str]) -> None:
        super().__init__()
        self._tally = tally
        self._writes: list[str] = []
        self._in_step = True
        self._stack = contextlib.ExitStack()
        self._sessions = [self._stack.enter_context(Session(each)) for each in (real, fake)]
        self._subject = subjects.SUBJECTS[0]
        # What each server has answered about the object, latest last.
        self._seen: dict[Session, list[Json]] = {each: [] for each in self._sessions}

    def teardown(self) -> None:
        self._stack.close()

    @stateful.initialize(subject=st.sampled_from(subjects.SUBJECTS), data=st.data())
    def start(self, subject: subjects.Subject, data: st.DataObject) -> None:
        self._subject = subject
        self.create(data, "m", "")

    @stateful.rule(data=st.data(), manager=_MANAGERS, query=_QUERIES)
    def create(self, data: st.DataObject, manager: str, query: str) -> None:
        body = self._draw_object(data)
        self._send("POST", f"?fieldManager={manager}{query}", lambda _: body)

    @stateful.rule(data=st.data(), manager=_MANAGERS, query=_QUERIES, part=_SUBRESOURCES)
    def replace(self, data: st.DataObject, manager: str, query: str, part: str) -> None:
        """Sends a new object, or a change to the last or the first one seen."""
        edits = data.draw(_edits(self._subject, nulls=True))
        index = data.draw(st.sampled_from([-1, -1, 0, None]))

        def body(s: Session) -> Json:
            seen = self._seen[s]
            return _edited(self._base() if index is None or not seen else seen[index], edits)

        self._send("PUT", f"/a{part}?fieldManager={manager}{query}", body)

    @stateful.rule(
        data=st.data(),
        manager=_MANAGERS,
        query=_QUERIES,
        part=_SUBRESOURCES,
        media=st.sampled_from([session.MERGE_PATCH, session.STRATEGIC_PATCH]),
    )
    def merge(self, data: st.DataObject, manager: str, query: str, part: str, media: str) -> None:
        patch = _edited({}, data.draw(_edits(self._subject, nulls=True)))
        self._send("PATCH", f"/a{part}?fieldManager={manager}{query}", lambda _: patch, media)

    @stateful.rule(data=st.data(), manager=_MANAGERS, part=_SUBRESOURCES)
    def json_patch(self, data: st.DataObject, manager: str, part: str) -> None:
        verbs = st.sampled_from(["add", "add", "replace", "remove", "test"])
        patch = [
            {"op": data.draw(verbs), "path": _pointer(path), "value": value}
            for path, value in data.draw(_edits(self._subject))[:2]
        ]
        self._send("PATCH", f"/a{part}?fieldManager={manager}", lambda _: patch, session.JSON_PATCH)

    @stateful.rule(data=st.data(), manager=_MANAGERS, force=st.booleans(), part=_SUBRESOURCES)
    def apply(self, data: st.DataObject, manager: str, force: bool, part: str) -> None:
        body = self._draw_object(data, nulls=data.draw(st.booleans()))
        url = f"/a{part}?fieldManager={manager}&force={str(force).lower()}"
        self._send("PATCH", url, lambda _: body, session.APPLY_PATCH)

    @stateful.rule(query=_QUERIES)
    def delete(self, query: str) -> None:
        # The other policies set finalizers, which the garbage collector removes in its own time.
        self._send("DELETE", f"/a?propagationPolicy=Background{query}", lambda _: None)

    @stateful.invariant()
    def stored_objects_agree(self) -> None:
        self._send("GET", "/a", lambda _: None)
        self._sessions[0].wait_for_cache(f"{self._subject.collection}/a")

    def _base(self) -> Json:
        subject = self._subject
        basics = {"apiVersion": subject.api_version, "kind": subject.kind}
        return basics | {"metadata": {"name": "a"}} | subject.base

    def _draw_object(self, data: st.DataObject, *, nulls: bool = False) -> Json:
        return _edited(self._base(), data.draw(_edits(self._subject, nulls=nulls)))

    def _send(
        self,
        method: str,
        suffix: str,
        body: Callable[[Session], object],
        media: str = "application/json",
    ) -> None:
        if not self._in_step:
            return
        path = self._subject.collection + suffix
        if method != "GET":
            self._writes.append(f"{method} {path} {media} {json.dumps(body(self._sessions[1]))}")
            _leave_the_end_of_a_second()
        second = int(time.time())
        for s in self._sessions:
            answer = s.request(method, path, body(s), content_type=media, pick=_shown)
            if method == "GET" and answer["kind"] == self._subject.kind:
                self._seen[s].append(answer)
        if method != "GET" and int(time.time()) != second:
            self._in_step = False  # A stall: from here on, the servers may rightly differ.
            return
        self._tally[method] += 1
        real, fake = ([_comparable(s.transcript[-1])] for s in self._sessions)
        if found := differences.between(real, fake):
            raise AssertionError("\n".join([*self._writes, differences.describe(found)]))
