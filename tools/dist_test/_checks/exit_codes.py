"""Works out whether a container still succeeds when one of its calls fails, each time it runs.

`shell` finds the calls, and takes them to succeed. This goes through the same scripts again with
the set of states that the shell may be in, and so follows both outcomes of an unknown test. A
failure counts as hidden only if every path on which it happens ends with exit code 0.
"""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, TypeAlias

from tree_sitter import Node

from dist_test._checks import calls, conditions, redirections, shell_options
from dist_test._checks.conditions import Status
from dist_test._checks.expansion import Expander, Variables, parse, source_of
from dist_test._checks.findings import UNKNOWN, Word

HiddenBy: TypeAlias = Literal["", "sequence", "pipe", "fallback", "condition", "background", "trap"]

_MOST_STEPS = 5000
_MOST_STATES = 16
# The statements whose own exit code `set -e` heeds.
_SIMPLE = ("command", "subshell", "test_command", "variable_assignment")
_INFALLIBLE = ("echo", "printf", "true", ":", "sleep", "date")
_ASSIGNING = ("read", "let", "getopts", "mapfile", "readarray", "printf")
# A file that is not in the spec may well say `set -e`, unless it only sets up an environment.
_MAY_END_THE_SHELL = re.compile(
    r"^(?:source|\.) (?!.*(?:activate|conda|bashrc|profile))|^shopt .*-\w*o"
)
_COUNTED = re.compile(r"(\w+)\}? ?(?:\+\+|--(?![\w-])|[-+]=? ?1\b)|\+\+(\w+)")


class _GivenUp(Exception):
    """The script's exit code cannot be known."""


@dataclasses.dataclass(frozen=True)
class _State:
    """A shell between two commands.

    Attributes:
        values: The variables that are surely set. That of `$!` is the exit code of its process.
        hidden_by: Once the call has failed, the first thing that could hide it.
        leaving: The `exit`, `return`, `break` or `continue` that is under way.
    """

    status: int = 0
    options: frozenset[str] = frozenset()
    values: frozenset[tuple[str, str]] = frozenset()
    on_exit: str = ""
    on_error: str = ""
    hidden_by: HiddenBy = ""
    leaving: str = ""

    def ending(self, status: int, leaving: str = "") -> "_State":
        return dataclasses.replace(self, status=status, leaving=leaving)

    def either(self) -> set["_State"]:
        return {self.ending(0), self.ending(1)}

    def blaming(self, cause: HiddenBy, before: "_State") -> "_State":
        """Names the cause, if the call has failed since `before` and nothing else has hidden it."""
        is_fresh = self.hidden_by == "sequence" and not before.hidden_by
        return dataclasses.replace(self, hidden_by=cause) if is_fresh else self

    def forgetting(self, source: str) -> "_State":
        names = set(re.findall(r"\w+", source))
        return dataclasses.replace(
            self, values=frozenset(each for each in self.values if each[0] not in names)
        )

    def setting(self, name: str, text: str) -> "_State":
        values = {**dict(self.values), name: text}
        return dataclasses.replace(self, values=frozenset(values.items()))

    def word(self, node: Node) -> Word:
        source = source_of(node).replace('"', "")
        if found := re.fullmatch(r"\$\{?([?!]|\w+)(?:\[0\])?\}?", source):
            return Word({**dict(self.values), "?": str(self.status)}.get(found[1], UNKNOWN))
        return Word(source if re.fullmatch(r"[-+\w]*", source) else UNKNOWN)


def hidden_by(trace: calls.Trace, call: calls.Call) -> HiddenBy:
    """Returns what keeps a failure of the call from the container's exit code, if that is sure."""
    ends = _ends_after_failure(trace, call)
    return min(end.hidden_by for end in ends) if ends and not any(e.status for e in ends) else ""


def is_needed(trace: calls.Trace, call: calls.Call) -> bool:
    """Tells whether the container surely cannot do without the call.

    A pipe hides a failure too, but not because the author has provided for it.
    """
    if not call.site:
        return True
    ends = _ends_after_failure(trace, call)
    return bool(ends) and all(end.status or end.hidden_by == "pipe" for end in ends)


def _ends_after_failure(trace: calls.Trace, call: calls.Call) -> list[_State]:
    """Returns none if they cannot be known."""
    if () in trace.bodies:
        with contextlib.suppress(_GivenUp, RecursionError):
            return [end for end in _Walk(trace, call.site).shell(_State()) if end.hidden_by]
    return []


class _Walk:
    """Each method takes a state before some code, and returns the states after it."""

    def __init__(self, trace: calls.Trace, failing: calls.Site) -> None:
        self._trace = trace
        self._failing = failing
        self._site: calls.Site = ()
        self._functions: dict[str, Node] = {}
        self._assigned = _assigned_in("\n".join(map(source_of, set(trace.bodies.values()))))
        self._is_tested = False
        self._steps = 0

    def shell(self, outer: _State) -> set[_State]:
        start = _State(options=self._trace.shell_options[self._site], hidden_by=outer.hidden_by)
        functions = dict(self._functions)
        with self._testing(False):
            ends = self._back_in(outer, self._visit(self._trace.bodies[self._site], start))
        self._functions = functions
        return ends

    @contextlib.contextmanager
    def _testing(self, is_tested: bool) -> Iterator[None]:
        """A command that is tested escapes `set -e` and the ERR trap, as does all that it calls."""
        outer, self._is_tested = self._is_tested, is_tested
        yield
        self._is_tested = outer

    def _subshell(
        self, step: Callable[[Node, _State], set[_State]], node: Node, outer: _State
    ) -> set[_State]:
        return self._back_in(outer, step(node, dataclasses.replace(outer, on_exit="")))

    def _block(self, node: Node, state: _State) -> set[_State]:
        return self._each(node.children, {state})

    def _back_in(self, outer: _State, ends: Iterable[_State]) -> set[_State]:
        return {
            dataclasses.replace(outer, status=last.status, hidden_by=last.hidden_by)
            for end in ends
            for last in self._trap(end.on_exit, end)
        }

    def _trap(self, handler: str, state: _State) -> Iterator[_State]:
        start = dataclasses.replace(state, on_error="", leaving="")
        for end in self._visit(parse(handler), start) if handler else [start]:
            if not end.leaving:
                after = end.forgetting("PIPESTATUS") if handler else end
                yield dataclasses.replace(after, status=state.status, on_error=state.on_error)
            elif state.status and not end.status:
                yield end.blaming("trap", _State())
            else:
                yield end

    def _each(self, nodes: Sequence[Node], states: set[_State]) -> set[_State]:
        for node in nodes:
            if node.is_named and node.type != "comment":
                if len(states) > _MOST_STATES:
                    states = {dataclasses.replace(each, values=frozenset()) for each in states}
                states = {end for state in states for end in self._statement(node, state)}
        return states

    def _statement(self, node: Node, state: _State) -> set[_State]:
        if state.leaving:
            return {state}
        # After `!`, the parser takes the start of a compound statement for a command.
        if re.search(r"! +(\{|for|while|until|if|case)\s", source_of(node)):
            raise _GivenUp
        if source_of(node.next_sibling) != "&":
            return self._list(node, state)
        ends = self._subshell(self._list, node, state)
        return {e.blaming("background", state).setting("!", str(e.status)).ending(0) for e in ends}

    def _list(self, node: Node, start: _State) -> set[_State]:
        links: list[tuple[str, list[Node]]] = [("", [])]
        for token in redirections.flattened(node):
            if isinstance(token, str):
                links.append((token, []))
            else:
                links[-1][1].append(token)
        states = {start}
        for (sign, stages), (following, _) in zip(links, [*links[1:], ("", [])], strict=True):
            due = {s for s in states if not s.leaving and sign != ("&&" if s.status else "||")}
            states -= due
            if sign == "||":
                due = {state.blaming("fallback", start) for state in due}
            elif not following and not self._is_tested:
                states = {state.blaming("condition", start) for state in states}
            with self._testing(self._is_tested or bool(following)):
                states |= {end for state in due for end in self._pipeline(stages, state)}
        return states

    def _pipeline(self, stages: Sequence[Node], start: _State) -> set[_State]:
        if stages[0].type == "negated_command":
            with self._testing(True):
                ends = self._pipeline([stages[0].named_children[0], *stages[1:]], start)
            return {
                end if end.leaving else end.ending(int(not end.status)).blaming("condition", start)
                for end in ends
            }
        if len(stages) > 1:
            ends = self._pipe(stages, start)
        else:
            ends = self._visit(stages[0], start)
            is_simple = stages[0].type in _SIMPLE
            if not is_simple and not source_of(stages[0]).startswith("(("):
                return ends
            ends = {end.setting("PIPESTATUS", str(end.status)) for end in ends}
        failed = {end for end in ends if end.status and not end.leaving and not self._is_tested}
        return (ends - failed) | {
            last.ending(last.status, "exit") if "e" in last.options else last
            for end in failed
            for last in self._trap(end.on_error, end)
        }

    def _pipe(self, stages: Sequence[Node], start: _State) -> set[_State]:
        runs: set[tuple[tuple[int, ...], HiddenBy]] = {((), start.hidden_by)}
        for stage in stages:
            runs = {
                ((*codes, end.status), end.hidden_by)
                for codes, cause in runs
                for end in self._subshell(
                    self._visit, stage, dataclasses.replace(start, hidden_by=cause)
                )
                # A filter of the failed call's output is there for its work, even if it is grep.
                if not (end.status and cause != start.hidden_by and stage.type == "command")
            }
        ends = set()
        for codes, cause in runs:
            status = max(codes) if "pipefail" in start.options else codes[-1]
            end = dataclasses.replace(start, status=status, hidden_by=cause)
            end = end.setting("PIPESTATUS", str(codes[0]))
            ends.add(end if status else end.blaming("pipe", start))
        return ends

    def _visit(self, node: Node, state: _State) -> set[_State]:
        self._steps += 1
        if node.has_error or self._steps > _MOST_STEPS or self._may_lack_a_variable(node, state):
            raise _GivenUp
        match node.type:
            case "command":
                self._site += (node,)
                ends = self._command(node, state)
                self._site = self._site[:-1]
                return ends
            case "subshell":
                return self._subshell(self._block, node, state)
            case "program" | "compound_statement" if all(
                each.type != "((" for each in node.children
            ):
                return self._block(node, state)
            case "if_statement":
                return self._if(node, state)
            case "case_statement":
                return self._case(node, state)
            case "while_statement" | "for_statement" | "c_style_for_statement":
                return self._loop(node, state)
            case "function_definition" if body := node.child_by_field_name("body"):
                self._functions[source_of(node.child_by_field_name("name"))] = body
                return {state.ending(0)}
            case "redirected_statement" if body := node.child_by_field_name("body"):
                return self._list(body, state)
        return _on_variables(node, state)

    def _may_lack_a_variable(self, node: Node, state: _State) -> bool:
        """A variable that only success sets ends the shell, under `set -u` or as `${NAME:?}`."""
        if not state.hidden_by:
            return False
        source = source_of(node)
        needed = set(re.findall(r"\$\{(\w+):?\?", source))
        if "u" in state.options:
            needed |= self._assigned & set(re.findall(r"\$(?!\{\w+:?[-=+])\{?(\w+)", source))
        return bool(needed - _assigned_in(source) - dict(state.values).keys())

    def _command(self, node: Node, state: _State) -> set[_State]:
        name = source_of(node.child_by_field_name("name"))
        body = self._trace.bodies.get(self._site) or self._functions.get(name)
        if self._site == self._failing:
            ends = {dataclasses.replace(state, status=1, hidden_by=state.hidden_by or "sequence")}
        elif self._site in self._trace.shell_options and body:
            ends = self.shell(state)
        elif body:
            local = " ".join(re.findall(r"\b(?:local|declare|typeset) .*", source_of(body)))
            ends = {
                end.forgetting(local).ending(end.status)
                if end.leaving in ("", "return") and name != "eval"
                else end
                for end in self._visit(body, state)
            }
        else:
            ends = _simple(name, node, state)
        is_exec = name == "exec" and node.child_by_field_name("argument")
        return {end.ending(end.status, "exit") for end in ends} if is_exec else ends

    def _test(self, nodes: Sequence[Node], states: set[_State]) -> set[_State]:
        with self._testing(True):
            return {e.blaming("condition", s) for s in states for e in self._each(nodes, {s})}

    def _if(self, node: Node, start: _State) -> set[_State]:
        states, ends = {start}, set()
        for clause in (node, *(each for each in node.children if each.type.endswith("_clause"))):
            parts = [each for each in clause.children if not each.type.endswith("_clause")]
            then = next((at for at, each in enumerate(parts) if each.type == "then"), 0)
            states = self._test(parts[:then], states)
            taken = {state for state in states if state.leaving or not (then and state.status)}
            ends |= self._each(parts[then:], taken)
            states -= taken
        return ends | {state.ending(0) for state in states}

    def _case(self, node: Node, state: _State) -> set[_State]:
        if re.search(r";&\s", source_of(node)):
            raise _GivenUp
        value, ends = state.word(node.named_children[0]).text, set()
        for item in (each for each in node.named_children if each.type == "case_item"):
            patterns = item.children_by_field_name("value")
            texts = ["*" if source_of(each) == "*" else state.word(each).text for each in patterns]
            if (holds := conditions.of_case(value, texts)) is not Status.FALSE:
                body = [each for each in item.named_children if each not in patterns]
                ends |= self._each(body, {state if body else state.ending(0)})
            if holds is Status.TRUE:
                return ends
        return ends | {state.ending(0)}

    def _loop(self, node: Node, start: _State) -> set[_State]:
        """Takes turns until one leads to no new state. A `for` may end after any turn."""
        body, keyword = node.child_by_field_name("body"), node.children[0].type
        head = node.children[: node.children.index(body)] if body else []
        is_for = node.type != "while_statement"
        if is_for:
            start = start.forgetting(" ".join(map(source_of, head)))
        due, seen, ends = {start}, set[_State](), set[_State]()
        while body and due:
            if is_for:
                ends |= {state.ending(0) if state is start else state for state in due}
            else:
                tested = [(before, s) for before in due for s in self._test(head, {before})]
                due = {s for _, s in tested if s.leaving or bool(s.status) == (keyword == "until")}
                ends |= {s.ending(0 if b is start else b.status) for b, s in tested if s not in due}
            after = self._each(body.children, due)
            ends |= {s.ending(s.status) for s in after if s.leaving == "break"}
            ends |= {s for s in after if s.leaving in ("exit", "return")}
            due = {s.ending(s.status) for s in after if s.leaving in ("", "continue")} - seen
            seen |= due
        # A loop that counts no turns may well retry for ever, and end only on a sign of success.
        if not start.hidden_by and node.type != "for_statement" and not _counts_turns(node):
            ends = {
                end for end in ends if not end.hidden_by or end.status or end.hidden_by == "pipe"
            }
        return ends


def _simple(name: str, node: Node, state: _State) -> set[_State]:
    """Runs a builtin, or a program other than the one that fails."""
    arguments = node.children_by_field_name("argument")
    words = [state.word(each) for each in arguments]
    texts = [word.text for word in words]
    kills_the_shell = name == "kill" and re.search(r"\$\$| [01]$", source_of(node))
    may_end = (state.hidden_by and kills_the_shell) or _MAY_END_THE_SHELL.search(source_of(node))
    if may_end or _records_the_failure(name, node, state):
        raise _GivenUp
    match name, texts:
        case "exit" | "return", []:
            return {state.ending(state.status, name)}
        case "exit" | "return" | "wait", [code] if re.fullmatch(r"[0-9]{1,3}", code):
            return {state.ending(int(code) % 256, "" if name == "wait" else name)}
        case "exit" | "return", _:
            return {state.ending(0, name), state.ending(1, name)}
        case "break" | "continue", []:
            return {state.ending(0, name)}
        case "false", _:
            return {state.ending(1)}
        case "sleep", ["inf" | "infinity"]:
            return set()
        case "set", [first, *_] if first != UNKNOWN:
            shell_options.apply(words, options := set(state.options))
            return {dataclasses.replace(state, status=0, options=frozenset(options))}
        case "break" | "continue" | "set", [_, *_]:
            raise _GivenUp
        case "trap", [_, _, *_]:
            return {_trapping(arguments[texts[0] == "--"], texts[1:], state)}
    if name in _ASSIGNING and (name != "printf" or "-v" in texts):
        state = state.forgetting(source_of(node))
    is_open = name in ("test", "[", "grep", "let") or "$" in name or (name == "wait" and texts)
    is_open = is_open or (name not in _INFALLIBLE and _is_asked(node))
    return state.either() if is_open else {state.ending(0)}


def _records_the_failure(name: str, node: Node, state: _State) -> bool:
    """Tells whether it leaves a file by which another container may judge the job."""
    last = node
    while last.parent and not last.next_sibling:
        last = last.parent
    is_written = name == "echo" and re.match(r">(?!>| ?(&|/dev/))", source_of(last.next_sibling))
    is_telling = state.hidden_by in ("fallback", "condition") or "$" in source_of(node)
    return bool(state.hidden_by and is_telling and (name == "touch" or is_written))


def _trapping(handler: Node, signals: Sequence[str], state: _State) -> _State:
    text, names = Expander(Variables({}, set(), True)).text(handler), set(map(str.upper, signals))
    on_exit = text if names & {"EXIT", "0"} else state.on_exit
    on_error = text if "ERR" in names else state.on_error
    return dataclasses.replace(state, status=0, on_exit=on_exit, on_error=on_error)


def _on_variables(node: Node, state: _State) -> set[_State]:
    """Runs a test, an assignment or arithmetic."""
    source = source_of(node)
    match node.type:
        case "test_command" if node.named_children and source.startswith("["):
            holds = conditions.of_test(node.named_children[0], state.word)
            if holds is Status.UNKNOWN:
                return state.either()
            return {state.ending(int(holds is Status.FALSE))}
        case "variable_assignment" | "variable_assignments" | "declaration_command":
            for each in (node, *node.named_children):
                state = _assigned(each, state)
            may_fail = node.type != "declaration_command" and re.search(
                r"`|\$\((?!\(|date)", source
            )
            return state.either() if may_fail else {state.ending(0)}
        case "unset_command":
            return {state.forgetting(source).ending(0)}
    return state.forgetting(source).either()


def _assigned(node: Node, state: _State) -> _State:
    if node.type != "variable_assignment":
        return state
    name, value = source_of(node.child_by_field_name("name")), node.child_by_field_name("value")
    if not source_of(node).startswith(f"{name}=") or "[" in name:
        return state.forgetting(name)
    return state.setting(name, state.word(value).text if value else "")


def _assigned_in(source: str) -> set[str]:
    return set(re.findall(r"\b(\w+)=", source))


def _is_asked(node: Node) -> bool:
    """Tells whether the script provides for a failure of this command, which else succeeds."""
    while node.parent and source_of(node.next_sibling) != "||":
        if node.parent.type not in ("list", "pipeline", "redirected_statement", "negated_command"):
            later = node.parent.children[node.parent.children.index(node) :]
            return node.parent.type == "while_statement" or any(e.type == "then" for e in later)
        node = node.parent
    return bool(node.parent)


def _counts_turns(loop: Node) -> bool:
    source = source_of(loop)
    return any(
        re.search(rf"\b{''.join(names)}\W*(-(lt|le|gt|ge|eq|ne) |[<>]|==)", source)
        for names in _COUNTED.findall(source)
    )
