"""Follows a container's command through its shell scripts, and runs nothing.

This is an abstract interpreter over tree-sitter's syntax tree. Where a condition cannot be known,
both branches are followed: their calls are marked as not certain, and a variable on which they
disagree becomes unknown. One turn of a loop stands for all its turns.
"""

import contextlib
import dataclasses
import functools
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

from tree_sitter import Node

from dist_test._checks import calls, conditions, redirections, script_files, shell_options
from dist_test._checks.conditions import Status
from dist_test._checks.expansion import SEPARATOR, Expander, Variables, parse, source_of
from dist_test._checks.findings import UNKNOWN, Spot, Word

_MOST_STEPS = 5000
_MOST_DEPTH = 60
_LONGEST_SCRIPT = 200_000
# The working directory is kept as a variable that no script can name, so that it too becomes
# unknown where branches disagree, or where unseen code has run.
_FOLDER = "."
_QUOTED = ("string", "raw_string")
# Scripts that set up a toolchain, and leave a job's own variables alone.
_ACTIVATION = re.compile(r"activate|conda\.sh|\.?bashrc|\.?(bash_)?profile|setvars\.sh|hpcx-init.*")
# Programs that are run for their exit code. Any other is expected to succeed.
_PREDICATES = (
    *("test", "[", "grep", "pgrep", "command", "which", "type", "ls"),
    *("ping", "nc", "getent", "nslookup", "curl"),
)
# Before `&&`, this asks no question: `mkdir -p d && cd d` ends in d.
_MAKES_A_FOLDER = re.compile(r"\bmkdir -p [^&|;]*$")
# The last stage of a pipeline that may exit before its input ends, which stops the others.
_STOPS_READING = re.compile(r"head|grep .*-\w*[mq]|sed .*q|awk .*exit|while|until|python|[{(]")

_Step: TypeAlias = Callable[[], object]
_Scope: TypeAlias = Literal["shell", "function", "loop"]


class _EarlyExit(Exception):
    """Unwinds to the scope that `exit`, `exec`, `return`, `break` or `continue` leaves."""

    def __init__(self, scope: _Scope, status: Status = Status.UNKNOWN) -> None:
        self.scope = scope
        self.status = status


class _GivenUp(Exception):
    """The rest of the script cannot be followed. The calls found so far still hold."""


@dataclasses.dataclass
class _Run:
    """What all the shells of one container share."""

    files: script_files.Files
    trace: calls.Trace = dataclasses.field(default_factory=calls.Trace)
    steps: int = 0
    depth: int = 0
    site: calls.Site = ()

    def unknown_folder(self) -> str:
        """Returns a new name, under which the files that are written there can be found again."""
        self.steps += 1
        return f"<folder {self.steps}>"


def follow(call: calls.Call, files: Mapping[str, Word], folder: str) -> calls.Trace:
    """Returns all that a container's first call leads to. `folder` is "" if it is not known."""
    run = _Run(script_files.Files(files))
    with contextlib.suppress(_GivenUp):
        _start(run, call, folder)
    return run.trace


def _start(run: _Run, call: calls.Call, folder: str, stdin: Word | None = None) -> Status:
    """Follows a call into its script if that is a known shell script, and else records it."""
    whole, call = call.words, dataclasses.replace(calls.unwrapped(call), site=run.site)
    words = call.words
    if calls.may_change_folder(whole[: -len(words)]):
        folder = run.unknown_folder()
    if script := run.files.read(words[0].text, folder) if "/" in words[0].text else None:
        path = words[0]._replace(text=script_files.path_of(words[0].text, folder))
        run.trace.followed.append(dataclasses.replace(call, words=[path, *words[1:]]))
        words = [*script_files.interpreter_of(script), *words]
    if (program := calls.program_of(words[0])) in calls.SHELLS:
        options, rest = shell_options.split(words[1:])
        if "c" in options:
            script, arguments = rest[0] if rest else None, rest[2:]
        elif "s" in options or not rest:
            script, arguments = stdin, rest
        else:
            script, arguments = run.files.read(rest[0].text, folder), rest[1:]
        if script:
            run.trace.followed.append(dataclasses.replace(call, words=[Word(program), *words[1:]]))
            shell = _Shell(run, call, program, folder, options)
            status = shell.run(script, arguments)
            may_not_start = words is not call.words  # It is a file, which may not be executable.
            return Status.LIKELY if may_not_start and status is Status.TRUE else status
    run.trace.calls.append(call)
    run.files.forget_arguments_of(call)
    return Status.UNKNOWN if call.program in _PREDICATES else Status.LIKELY


class _Shell:
    """One shell process. `_visit` hands a node of type T to `_on_T`, or else to `_sequence`."""

    def __init__(
        self, run: _Run, call: calls.Call, program: str, folder: str, options: set[str]
    ) -> None:
        self._run = run
        self._program = program
        self._variables = call.env.copy()
        self._variables.values[_FOLDER] = Word(folder)
        self._options = options | shell_options.inherited(call.env.get("SHELLOPTS"))
        self._is_unconditional = call.is_certain
        self._is_bounded = call.is_bounded
        self._functions: dict[str, tuple[Node, Word]] = {}
        self._script = Word("")
        # By the ID of a command's node: its redirections, and the text that it reads.
        self._redirected: dict[int, redirections.Redirections] = {}
        self._input: dict[int, Word] = {}
        # The scopes that a branch may have left early, each with the variables that it had.
        self._early_ends: list[tuple[_Scope, Variables]] = []
        # For each running function, what its local variables hide.
        self._shadowed: list[dict[str, Word | None]] = []
        # For each `&` of this shell, the calls that would hold up a `wait`.
        self._jobs: list[list[calls.Call]] = []
        self._job_of: dict[str, list[calls.Call]] = {}  # By `!`, or a variable that was set to it.

    @property
    def _is_certain(self) -> bool:
        return self._is_unconditional and not self._early_ends

    @property
    def _folder(self) -> str:
        if UNKNOWN in self._variables.values[_FOLDER].text:
            self._variables.values[_FOLDER] = Word(self._run.unknown_folder())
        return self._variables.values[_FOLDER].text

    def run(self, script: Word, arguments: Sequence[Word]) -> Status:
        self._set_arguments(arguments)
        self._run.trace.shell_options[self._run.site] = frozenset(self._options)
        return self._scope("shell", lambda: self._read(script))

    def _set_arguments(self, words: Sequence[Word]) -> None:
        values = self._variables.values
        for name in [name for name in values if name.isdecimal()]:
            del values[name]
        for number, word in enumerate(words, 1):
            if word.text.startswith(UNKNOWN):  # It may stand for any number of words.
                break
            values[str(number)] = word
        values["@"] = Word(SEPARATOR.join(word.text for word in words))

    def _arguments(self) -> list[Word]:
        text = self._variables.values["@"].text
        return [Word(each) for each in text.split(SEPARATOR)] if text else []

    def _read(self, script: Word) -> Status:
        if len(script.text) > _LONGEST_SCRIPT:
            raise _GivenUp
        return self._within(script, parse(script.text))

    def _within(self, script: Word, body: Node) -> Status:
        outer, self._script = self._script, script
        self._run.trace.bodies[self._run.site] = body
        try:
            return self._visit(body)
        finally:
            self._script = outer

    def _scope(self, scope: _Scope, step: Callable[[], Status]) -> Status:
        """Runs a step that may be left early, and merges the variables of every way out of it."""
        first = len(self._early_ends)
        try:
            status = step()
        except _EarlyExit as left:
            if scope not in (left.scope, "shell"):
                raise
            status = left.status
        ends, self._early_ends[first:] = self._early_ends[first:], []
        for end, variables in ends:
            if scope in (end, "shell"):
                self._variables.merge(variables)
                status = Status.UNKNOWN
            else:
                self._early_ends.append((end, variables))
        return status

    def _in_subshell(self, node: Node, *, is_bounded: bool = False) -> Status:
        """Runs a node on a copy of the shell's state, which is then dropped."""
        outer = self._variables, self._options, self._is_bounded, self._jobs
        self._jobs = []
        self._variables, self._options = self._variables.copy(), set(self._options)
        self._is_bounded |= is_bounded
        step = self._sequence if node.type == "subshell" else self._visit
        status = self._scope("shell", lambda: step(node))
        inner = self._variables
        self._variables, self._options, self._is_bounded, self._jobs = outer
        # In `a && b 2>&1 | c` the parser puts `a` in the pipeline too. The shell runs it outside,
        # so what it assigns may last.
        if node.type in ("list", "redirected_statement"):
            self._variables.merge(inner)
        return status

    _on_subshell = _in_subshell

    def _visit(self, node: Node) -> Status:
        self._run.steps += 1
        self._run.depth += 1
        site = self._run.site
        self._run.site += (node,) if node.type == "command" else ()
        try:
            if node.has_error and node.type != "program":
                if self._is_certain and self._program in ("sh", "bash"):
                    self._run.trace.unparsed = self._script
                raise _GivenUp
            if self._run.steps > _MOST_STEPS or self._run.depth > _MOST_DEPTH:
                raise _GivenUp
            handler: Callable[[Node], Status] = getattr(self, f"_on_{node.type}", self._sequence)
            return handler(node)
        finally:
            self._run.depth -= 1
            self._run.site = site

    def _sequence(self, node: Node) -> Status:
        return self._each(node.named_children)

    def _each(self, nodes: Sequence[Node]) -> Status:
        status = Status.UNKNOWN
        for node in nodes:
            if source_of(node.next_sibling) == "&":
                self._in_background(node)
                status = Status.TRUE
            elif node.type != "comment":
                status = self._visit(node)
        return status

    def _in_background(self, node: Node) -> None:
        trace = self._run.trace
        first, awaited, loop = len(trace.calls), list(trace.awaited), trace.endless_loop
        try:
            self._in_subshell(node)
        finally:
            job = [call for call in trace.calls[first:] if not call.is_bounded]
            for call in job:
                call.is_bounded = True
            trace.awaited, trace.endless_loop = awaited, loop
            self._jobs.append(job)
            self._job_of["!"] = job

    def _wait(self, command: Node) -> None:
        named = [self._job_named(each) for each in command.children_by_field_name("argument")]
        if self._is_certain and not self._is_bounded and all(named):  # Not so in `wait -n`.
            for job in self._jobs:
                self._run.trace.awaited += job if not named or job in named else ()

    def _job_named(self, node: Node | None) -> list[calls.Call]:
        found = re.fullmatch(r'"?\$\{?(!|\w+)\}?"?', source_of(node))
        return self._job_of.get(found[1], []) if found else []

    def _on_pipeline(self, node: Node) -> Status:
        return self._pipe(node.named_children)

    def _pipe(self, stages: Sequence[Node]) -> Status:
        *feeding, last = stages
        may_stop_reading = bool(_STOPS_READING.match(source_of(last)))
        for each in feeding:
            self._in_subshell(each, is_bounded=may_stop_reading)
        return self._in_subshell(last)

    def _on_list(self, node: Node) -> Status:
        links = []
        while node.type == "list":
            is_and = any(child.type == "&&" for child in node.children)
            links.append((is_and, node.named_children[-1]))
            node = node.named_children[0]
        return self._chain(self._visit(node), links[::-1])

    def _chain(self, status: Status, links: Sequence[tuple[bool, Node]]) -> Status:
        """Follows the rest of an `&&` and `||` list, given the status of its first command.

        Each link is a command, with True if `&&` stands before it.
        """
        had_it_failed = []
        for is_and, right in links:
            if status is (Status.TRUE if is_and else Status.FALSE):
                status = self._visit(right)
            elif is_and and status is Status.LIKELY:
                if not _MAKES_A_FOLDER.search(source_of(right.prev_named_sibling)):
                    had_it_failed.append(self._variables.copy())
                after = self._visit(right)
                status = status if after is Status.TRUE else after
            elif not is_and and source_of(right) in ("exit", "exit $?"):
                continue  # It fails the container, as `|| exit 1` does, so it is taken not to run.
            elif status in (Status.LIKELY, Status.UNKNOWN):
                self._either(functools.partial(self._visit, right), lambda: None)
        for variables in had_it_failed:
            self._variables.merge(variables)
        return status

    def _on_negated_command(self, node: Node) -> Status:
        return self._sequence(node).negated

    def _on_redirected_statement(self, node: Node) -> Status:
        if (body := node.child_by_field_name("body")) is None:
            return Status.LIKELY
        found = redirections.of(node, body)
        command = found.command
        if found.arguments and command.type != "command":
            raise _GivenUp
        self._redirected[command.id] = found
        status = self._visit(body)
        if command.type != "command":
            self._write(self._outputs(command), None)
        if stages := found.piped_to:
            if (
                source_of(command) == "cat"
                and not found.outputs
                and (text := self._heredoc(command))
            ):
                self._input[(stages[0].child_by_field_name("body") or stages[0]).id] = text
            status = self._pipe(stages)
        return self._chain(status, [found.chained]) if found.chained else status

    def _heredoc(self, command: Node) -> Word | None:
        """Returns what a command reads, if that is known."""
        found = self._redirected.get(command.id)
        if found is None or found.heredoc is None:
            return self._input.pop(command.id, None)
        spot = self._spot(found.heredoc.children[-2])
        return Word(Expander(self._variables).heredoc(found.heredoc), spot)

    def _outputs(self, command: Node) -> list[tuple[str, bool]]:
        found = self._redirected.get(command.id)
        outputs = found.outputs if found else ()
        return [(self._word(name).text, appends) for name, appends in outputs]

    def _write(self, outputs: Sequence[tuple[str, bool]], text: Word | None) -> None:
        """`outputs` has each file's name, and whether it is appended to. None is unknown text."""
        for name, appends in outputs:
            known = text if self._is_certain else None
            self._run.files.write(name, self._folder, known, appends=appends)

    def _on_if_statement(self, node: Node) -> Status:
        clauses = [each for each in node.named_children if each.type.endswith("_clause")]
        self._choose([node, *clauses])
        return Status.UNKNOWN

    def _choose(self, clauses: Sequence[Node]) -> None:
        if not clauses:
            return
        parts = [each for each in clauses[0].children if not each.type.endswith("_clause")]
        then = next((at for at, each in enumerate(parts) if each.type == "then"), 0)
        condition = [each for each in parts[:then] if each.is_named]
        body = [each for each in parts[then:] if each.is_named]
        status = self._each(condition) if condition else Status.TRUE
        self._branch(status, lambda: self._each(body), lambda: self._choose(clauses[1:]))

    def _on_case_statement(self, node: Node) -> Status:
        def choose(items: Sequence[Node]) -> None:
            if items:
                patterns = items[0].children_by_field_name("value")
                status = conditions.of_case(value, [self._word(each).text for each in patterns])
                body = [each for each in items[0].named_children if each not in patterns]
                self._branch(status, lambda: self._each(body), lambda: choose(items[1:]))

        value = self._word(node.named_children[0]).text
        items = [each for each in node.named_children if each.type == "case_item"]
        if len(items) > _MOST_DEPTH or re.search(r";&\s", source_of(node)):
            raise _GivenUp
        choose(items)
        return Status.UNKNOWN

    def _branch(self, status: Status, if_true: _Step, if_false: _Step) -> None:
        if status is Status.TRUE:
            if_true()
        elif status is Status.FALSE:
            if_false()
        else:
            self._either(if_true, if_false)

    def _either(self, *branches: _Step) -> None:
        """Follows each branch from the same state, and keeps what holds after all of them."""
        before, was_unconditional = self._variables, self._is_unconditional
        ends, left = [], []
        for branch in branches:
            self._variables, self._is_unconditional = before.copy(), False
            try:
                branch()
                ends.append(self._variables)
            except _EarlyExit as leaving:
                left.append(leaving)
                # A branch that fails the container, as `... || exit 1` does, is taken not to run.
                # Any other early end makes the rest of the scope uncertain.
                if (leaving.scope, leaving.status) != ("shell", Status.FALSE):
                    self._early_ends.append((leaving.scope, self._variables))
        self._is_unconditional = was_unconditional
        if not ends:
            raise min(left, key=lambda each: ("loop", "function", "shell").index(each.scope))
        self._variables = ends[0]
        for other in ends[1:]:
            self._variables.merge(other)

    def _on_while_statement(self, node: Node) -> Status:
        source = source_of(node)
        self._forget_changed_by(node)
        status = self._each([e for e in node.children_by_field_name("condition") if e.is_named])
        is_endless = status is (Status.TRUE if source.startswith("while") else Status.FALSE)
        has_way_out = re.search(r"\b(break|exit|return|kill|exec)\b", source) or self._functions
        is_entered = self._is_certain and not self._is_bounded
        if is_endless and is_entered and not has_way_out and "e" not in self._options:
            head = Word(source.partition("\n")[0], self._spot(node))
            self._run.trace.endless_loop = self._run.trace.endless_loop or head
        self._branch(
            Status.TRUE if is_endless else Status.UNKNOWN, lambda: self._body(node), lambda: None
        )
        return Status.LIKELY

    def _on_for_statement(self, node: Node) -> Status:
        items = node.children_by_field_name("value")
        has_items = any(not re.search(r"[$`](?!\(seq )", source_of(each)) for each in items)
        has_items |= any(self._word(each).text.strip(UNKNOWN + SEPARATOR) for each in items)
        has_items |= node.type != "for_statement"
        self._forget_changed_by(node)
        self._branch(Status.of(has_items or None), lambda: self._body(node), lambda: None)
        return Status.LIKELY

    _on_c_style_for_statement = _on_for_statement

    def _body(self, loop: Node) -> None:
        if body := loop.child_by_field_name("body"):
            before = self._variables.copy()
            self._scope("loop", lambda: self._visit(body))
            self._variables.merge(before)
        self._forget_changed_by(loop)

    def _forget_changed_by(self, loop: Node) -> None:
        """One turn stands for all, so what differs between turns is unknown."""
        source = source_of(loop)
        called = (body for name, (body, _) in self._functions.items() if name in source)
        self._variables.forget_assigned_in("\n".join([source, *map(source_of, called)]))
        if re.search(r"\bshift\b", source):
            self._set_arguments([Word(UNKNOWN)])

    def _on_function_definition(self, node: Node) -> Status:
        if body := node.child_by_field_name("body"):
            self._functions[source_of(node.child_by_field_name("name"))] = body, self._script
        return Status.TRUE

    def _on_compound_statement(self, node: Node) -> Status:
        if source_of(node).startswith("(("):
            self._variables.forget_assigned_in(source_of(node))
            return Status.UNKNOWN
        return self._sequence(node)

    def _on_variable_assignment(self, node: Node) -> Status:
        name = source_of(node.child_by_field_name("name"))
        value = node.child_by_field_name("value")
        word = self._word(value) if value else Word("", self._spot(node))
        if value and value.type != "array":
            word = word._replace(text=word.text.replace(SEPARATOR, " "))
        if name.startswith("-"):  # A line that starts with `--lr=1` is a command to the shell.
            if node.parent and node.parent.type != "declaration_command":
                self._run.trace.calls.append(self._bare([Word(source_of(node), self._spot(node))]))
        elif "[" in name:
            name, word = name.partition("[")[0], Word(UNKNOWN)
        elif any(child.type == "+=" for child in node.children):
            joint = SEPARATOR if value and value.type == "array" else ""
            word = word._replace(text=f"{self._variables.get(name) or ''}{joint}{word.text}")
        self._variables.values[name] = word
        self._job_of[name] = self._job_named(value)
        if "a" in self._options:
            self._variables.exported.add(name)
        return Status.LIKELY if UNKNOWN in word.text else Status.TRUE

    def _on_declaration_command(self, node: Node) -> Status:
        keyword = source_of(node.children[0])
        written = [Word(source_of(each), self._spot(each)) for each in node.children]
        self._run.trace.followed.append(self._bare(written))
        options = "".join(re.findall(r" -(\w+)", source_of(node).partition("=")[0]))
        is_local = keyword in ("local", "declare", "typeset") and "g" not in options
        for child in node.named_children:
            name = source_of(child.child_by_field_name("name") or child)
            if is_local and self._shadowed:
                self._shadowed[-1].setdefault(name, self._variables.values.get(name))
                if child.type == "variable_name":
                    self._variables.values[name] = Word(UNKNOWN)
            if child.type == "variable_assignment":
                self._on_variable_assignment(child)
            elif child.type not in ("variable_name", "word"):  # As in `export $(cat .env)`.
                self._variables.forget_all()
            if keyword == "export" or "x" in options:
                self._variables.exported.add(name)
        if set(options) & set("inluA"):  # These change what an assignment means.
            self._variables.forget_all()
        return Status.TRUE

    def _on_unset_command(self, node: Node) -> Status:
        for child in node.named_children:
            self._variables.values.pop(source_of(child), None)
            if child.type not in ("variable_name", "word"):
                self._variables.forget_all()
        return Status.TRUE

    def _on_test_command(self, node: Node) -> Status:
        if not node.named_children:
            return Status.UNKNOWN
        return conditions.of_test(node.named_children[0], self._word)

    def _on_command(self, node: Node) -> Status:
        words = list(self._words(node))
        if not words:
            return Status.LIKELY
        stdin, outputs = self._heredoc(node), self._outputs(node)
        self._write([] if stdin else outputs, None)
        if words[0].text in self._functions:
            return self._call_function(words, node)
        if words[0].text == "wait":
            self._wait(node)
        plain = words[1:] if words[0].text in ("builtin", "command", "time") else words
        if plain and (status := self._built_in(plain)) is not None:
            self._run.trace.followed.append(self._bare(plain))
            return status
        env = self._with_own_assignments(node).environment()
        is_exec = words[0].text == "exec" and len(words) > 1
        start = is_exec and not words[1].text.startswith("-")  # With options, it is a wrapper.
        call = calls.Call(words[start:], env, self._is_certain, True, self._is_bounded)
        status = _start(self._run, call, self._folder, stdin)
        if stdin:
            self._copy(call, stdin, outputs)
        if words[0].text == UNKNOWN:  # It may be a `cd`.
            self._variables.values[_FOLDER] = Word(UNKNOWN)
        if is_exec:
            raise _EarlyExit("shell")
        return status

    def _copy(self, call: calls.Call, stdin: Word, outputs: Sequence[tuple[str, bool]]) -> None:
        """Notes the files that `cat` or `tee` makes of what it reads."""
        program, *rest = call.texts[call.program == "sudo" :] or [""]
        if program == "tee":
            self._write([(name, "-a" in rest) for name in rest if not name.startswith("-")], stdin)
        self._write(outputs, stdin if program == "cat" and not rest else None)

    def _with_own_assignments(self, command: Node) -> Variables:
        """Returns the variables that `A=1 command` runs with."""
        outer, self._variables = self._variables, self._variables.copy()
        for each in command.named_children:
            if each.type == "variable_assignment":
                self._on_variable_assignment(each)
                self._variables.exported.add(source_of(each.child_by_field_name("name")))
        own, self._variables = self._variables, outer
        return own

    def _bare(self, words: Sequence[Word]) -> calls.Call:
        """Returns a call with no environment, for a command that starts no program."""
        return calls.Call(words, Variables({}, set()), self._is_certain, is_in_shell=True)

    def _built_in(self, words: Sequence[Word]) -> Status | None:
        """Returns None for a command that is no builtin, or that changes nothing in the shell."""
        name, *texts = (word.text for word in words)
        match name:
            case "true" | ":" | "false":
                return Status.of(name != "false")
            case "exit" | "return":
                status = Status.of(texts[0] == "0" if texts and texts[0].isdecimal() else None)
                raise _EarlyExit("shell" if name == "exit" else "function", status)
            case "break" | "continue":
                if texts:  # It may leave several loops.
                    raise _GivenUp
                raise _EarlyExit("loop")
            case "set":
                self._set(words[1:])
                return Status.TRUE
            case "cd" | "pushd" | "popd":
                is_named = texts and not texts[0].startswith(("-", "+"))
                folder = script_files.path_of(texts[0], self._folder) if is_named else UNKNOWN
                self._variables.values[_FOLDER] = Word(folder)
            case "source" | "." if texts:
                self._source(texts[0], words[2:])
            case "eval":
                return self._evaluate(words)
            case "shift":
                arguments = self._arguments()
                is_known = not texts and arguments and UNKNOWN not in arguments[0].text
                self._set_arguments(arguments[1:] if is_known else [Word(UNKNOWN)])
            case "printf" if texts[:1] != ["-v"]:
                return None
            case "read" | "getopts" | "let" | "mapfile" | "readarray" | "printf":
                names = re.findall(r"[A-Za-z_]\w*", " ".join(texts))
                self._variables.values |= dict.fromkeys(names, Word(UNKNOWN))
                return Status.UNKNOWN
            case _:
                return None
        return Status.LIKELY

    def _set(self, words: Sequence[Word]) -> None:
        if (arguments := shell_options.apply(words, self._options)) is not None:
            self._set_arguments(arguments)

    def _source(self, path: str, arguments: Sequence[Word]) -> None:
        script = self._run.files.read(path, self._folder)
        if script and not arguments:
            self._scope("function", lambda: self._read(script))
        elif script or not _ACTIVATION.fullmatch(posixpath.basename(path)):
            self._variables.forget_all()

    def _evaluate(self, words: Sequence[Word]) -> Status:
        text = " ".join(word.text for word in words[1:])
        if text.startswith(UNKNOWN):
            self._variables.forget_all()
            return Status.LIKELY
        return self._read(Word(text.replace("\n", ";"), words[0].spot))

    def _call_function(self, words: Sequence[Word], command: Node) -> Status:
        body, script = self._functions[words[0].text]
        arguments = self._arguments()
        self._variables = self._with_own_assignments(command)
        own = (each.child_by_field_name("name") for each in command.named_children)
        # Whether `A=1 function` outlasts the call depends on the shell.
        self._shadowed.append({name: Word(UNKNOWN) for name in map(source_of, own) if name})
        self._set_arguments(words[1:])
        try:
            return self._scope("function", lambda: self._within(script, body))
        finally:
            self._set_arguments(arguments)
            for name, value in self._shadowed.pop().items():
                self._variables.values.pop(name, None)
                self._variables.values |= {name: value} if value else {}

    def _words(self, command: Node) -> Iterator[Word]:
        source, end = command.text or b"", 0
        words: list[tuple[Word, Node]] = []
        for field in ("name", "argument"):
            for node in command.children_by_field_name(field):
                word = self._word(node, quoted=False)
                # The parser takes an escaped line break or space for a gap. The shell does not.
                gap = source[end : node.start_byte - command.start_byte]
                if words and gap == b"\\\n":
                    start, _ = words.pop()
                    word = start._replace(text=start.text + word.text)
                elif words and gap == b" \\ ":
                    word = word._replace(text=f" {word.text}")
                words.append((word, node))
                end = node.end_byte - command.start_byte
        if found := self._redirected.get(command.id):
            words += [(self._word(node, quoted=False), node) for node in found.arguments]
        for word, node in words:
            # A quoted word stays even if it is empty, unless it is an empty list such as "$@".
            if not word.text and node.type in _QUOTED and "@" not in source_of(node):
                yield word
            yield from (word._replace(text=text) for text in word.text.split(SEPARATOR) if text)

    def _word(self, node: Node, *, quoted: bool = True) -> Word:
        expander = Expander(self._variables)
        text = expander.text(node, quoted=quoted)
        return Word(text, self._spot(node), tuple(expander.unset))

    def _spot(self, node: Node) -> Spot:
        spot = self._script.spot
        return spot._replace(line=spot.line + node.start_point.row)
