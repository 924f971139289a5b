"""Follows a container's command through its shell scripts, and runs nothing.

Where a condition cannot be known, both branches are followed, and what they do is not certain.
"""

import contextlib
import dataclasses
import functools
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

from tree_sitter import Node

from dist_test._checks import calls, conditions, redirections
from dist_test._checks.conditions import Status
from dist_test._checks.expansion import SEPARATOR, Expander, Variables, parse, source_of
from dist_test._checks.findings import UNKNOWN, Spot, Word

_MOST_STEPS = 5000
_MOST_DEPTH = 60
_LONGEST_SCRIPT = 200_000
# Scripts that set up a toolchain, and leave a job's own variables alone.
_ACTIVATION = re.compile(r"activate|conda\.sh|\.?bashrc|\.?(bash_)?profile|setvars\.sh|hpcx-init.*")
# Programs that are run for their answer. Any other is expected to succeed.
_QUESTIONS = (
    *("test", "[", "grep", "pgrep", "command", "which", "type", "ls"),
    *("ping", "nc", "getent", "nslookup", "curl"),
)
_ONLY_READING = ("chmod", "chown", "cat", "ls", "echo", "head", "tail", "wc", "test", "[")
_STOPS_READING = re.compile(r"head|grep .*-\w*[mq]|sed .*q|awk .*exit|while|until|[{(]")
_READS_A_STATUS = re.compile(r"\$\{?\?|PIPESTATUS|\btrap\b.*\bERR\b|\bwait +[-$\"%]")

_Step: TypeAlias = Callable[[], object]
_Scope: TypeAlias = Literal["shell", "function", "loop"]


class _Left(Exception):
    """A shell, a function or a sourced file, or a turn of a loop ends here."""

    def __init__(self, scope: _Scope, status: Status = Status.UNKNOWN) -> None:
        self.scope = scope
        self.status = status


class _GivenUp(Exception):
    """The rest cannot be followed."""


@dataclasses.dataclass
class _Run:
    """What all the shells of one container share.

    Attributes:
        files: The mounted ones, by path.
        written: Those that a script has made from a heredoc, and nothing has touched since.
    """

    files: Mapping[str, Word]
    written: dict[str, Word] = dataclasses.field(default_factory=dict)
    trace: calls.Trace = dataclasses.field(default_factory=calls.Trace)
    steps: int = 0
    depth: int = 0


def follow(call: calls.Call, files: Mapping[str, Word], folder: str) -> calls.Trace:
    """Returns all that a container's first call leads to. `folder` is "" if it is not known."""
    run = _Run(files)
    with contextlib.suppress(_GivenUp):
        _start(run, call, folder)
    return run.trace


def _start(run: _Run, call: calls.Call, folder: str, stdin: Word | None = None) -> Status:
    call = calls.unwrapped(call)
    words = call.words
    if script := _file(run, words[0].text, folder) if "/" in words[0].text else None:
        path = words[0]._replace(text=_path(words[0].text, folder))
        run.trace.followed.append(dataclasses.replace(call, words=[path, *words[1:]]))
        shebang = script.text.partition("\n")[0].removeprefix("#!").replace("/usr/bin/env ", "")
        head = shebang.split() if script.text.startswith("#!") else ["bash"]
        words = [*map(Word, head), *words]
    if (program := calls.program_of(words[0])) in calls.SHELLS:
        options, rest = split_options(words[1:])
        if "c" in options:
            script, arguments = rest[0] if rest else None, rest[2:]
        elif "s" in options or not rest:
            script, arguments = stdin, rest
        else:
            script, arguments = _file(run, rest[0].text, folder), rest[1:]
        if script:
            run.trace.followed.append(dataclasses.replace(call, words=[Word(program), *words[1:]]))
            shell = _Shell(run, call, program, folder, options)
            return shell.run(script, arguments)
    run.trace.calls.append(call)
    if run.written and call.program not in _ONLY_READING:  # It may edit them, as `sed -i` does.
        for text in call.texts[1:]:
            run.written.pop(_path(text, folder), None)
    return Status.UNKNOWN if call.program in _QUESTIONS else Status.LIKELY


def _file(run: _Run, path: str, folder: str) -> Word | None:
    return run.files.get(_path(path, folder)) or run.written.get(_path(path, folder))


def _path(name: str, folder: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def split_options(words: Sequence[Word]) -> tuple[set[str], Sequence[Word]]:
    """Returns the options that are turned on, by letter or long name, and the other words."""
    options: set[str] = set()
    at = 0
    while at < len(words) and (text := words[at].text).startswith("-"):
        at += 1
        if text == "--":
            break
        if not text.startswith("--"):
            options.update(text[1:])
            if "o" in text and at < len(words):
                options.add({"errexit": "e", "allexport": "a"}.get(words[at].text, words[at].text))
                at += 1
    return options, words[at:]


class _Shell:
    def __init__(
        self, run: _Run, call: calls.Call, program: str, folder: str, options: set[str]
    ) -> None:
        self._run = run
        self._program = program
        self._variables = call.env.copy()
        self._folder = folder
        self._options = options | set((call.env.get("SHELLOPTS") or "").split(":"))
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

    @property
    def _is_certain(self) -> bool:
        return self._is_unconditional and not self._early_ends

    def run(self, script: Word, arguments: Sequence[Word]) -> Status:
        self._set_arguments(arguments)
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
        try:
            return self._do(body)
        finally:
            self._script = outer

    def _scope(self, scope: _Scope, step: Callable[[], Status]) -> Status:
        """Takes a step that `exit`, `return` or `break` may leave, and joins all its ends."""
        first = len(self._early_ends)
        try:
            status = step()
        except _Left as left:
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

    def _apart(self, node: Node, *, is_bounded: bool = False) -> Status:
        """Runs it in a subshell."""
        outer = self._variables, self._folder, self._options, self._is_bounded
        self._variables, self._options = self._variables.copy(), set(self._options)
        self._is_bounded |= is_bounded
        step = self._sequence if node.type == "subshell" else self._do
        status = self._scope("shell", lambda: step(node))
        inner = self._variables
        self._variables, self._folder, self._options, self._is_bounded = outer
        # The parser takes all of `a && b 2>&1` for what feeds a pipe, where the shell takes b.
        if node.type in ("list", "redirected_statement"):
            self._variables.merge(inner)
        return status

    _on_subshell = _apart

    def _do(self, node: Node) -> Status:
        self._run.steps += 1
        self._run.depth += 1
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

    def _sequence(self, node: Node) -> Status:
        return self._each(node.named_children)

    def _each(self, nodes: Sequence[Node]) -> Status:
        status = Status.UNKNOWN
        statements = [node for node in nodes if node.type != "comment"]
        for node, following in zip(statements, [*statements[1:], None], strict=False):
            first = len(self._run.trace.calls)
            if source_of(node.next_sibling) == "&":
                self._apart(node, is_bounded=True)
                self._hide(first, "background")
                status = Status.TRUE
                continue
            status = self._do(node)
            is_tested = re.search(r"\|\||^(if|until|while|for)\b", source_of(node))
            if following and not is_tested and "e" not in self._options:
                self._hide(first, "sequence")
        return status

    def _hide(self, first: int, by: calls.HiddenBy) -> None:
        """Marks the calls from `first` on, unless the script may look at how they ended."""
        text = self._script.text
        if not ("PIPESTATUS" in text if by == "pipe" else _READS_A_STATUS.search(text)):
            for call in self._run.trace.calls[first:]:
                call.hidden_by = call.hidden_by or by

    def _on_pipeline(self, node: Node) -> Status:
        return self._pipe(node.named_children)

    def _pipe(self, stages: Sequence[Node]) -> Status:
        *feeding, last = stages
        first = len(self._run.trace.calls)
        may_stop_reading = bool(_STOPS_READING.match(source_of(last)))
        for each in feeding:
            self._apart(each, is_bounded=may_stop_reading)
        if "pipefail" not in self._options:
            self._hide(first, "pipe")
        return self._apart(last)

    def _on_list(self, node: Node) -> Status:
        links = []
        while node.type == "list":
            is_and = any(child.type == "&&" for child in node.children)
            links.append((is_and, node.named_children[-1]))
            node = node.named_children[0]
        first = len(self._run.trace.calls)
        return self._chain(self._do(node), links[::-1], first)

    def _chain(self, status: Status, links: Sequence[tuple[bool, Node]], first: int) -> Status:
        """Goes on with each command after `&&`, or else `||`. The chain began at call `first`."""
        had_it_failed = []
        for is_and, right in links:
            if status is (Status.TRUE if is_and else Status.FALSE):
                status = self._do(right)
            elif is_and and status is Status.LIKELY:
                had_it_failed.append(self._variables.copy())
                after = self._do(right)
                status = status if after is Status.TRUE else after
            elif status in (Status.LIKELY, Status.UNKNOWN):
                self._either(functools.partial(self._do, right), lambda: None)
                if not is_and and self._shrugs(right):
                    self._hide(first, "fallback")
        for variables in had_it_failed:
            self._variables.merge(variables)
        return status

    def _shrugs(self, fallback: Node) -> bool:
        """Whether what stands after `||` ignores a failure, with no verdict further down."""
        below = self._script.text.encode(errors="replace")[fallback.end_byte :]
        is_idle = re.fullmatch(r"true|:|exit 0|echo\b[^>]*", source_of(fallback))
        return bool(is_idle) and not re.search(rb"\b(exit|return) +[^0\s]|\[ ", below)

    def _on_negated_command(self, node: Node) -> Status:
        return self._sequence(node).negated

    def _on_redirected_statement(self, node: Node) -> Status:
        if (body := node.child_by_field_name("body")) is None:
            return Status.LIKELY
        found = redirections.of(node, body)
        command, first = found.command, len(self._run.trace.calls)
        if found.arguments and command.type != "command":
            raise _GivenUp
        self._redirected[command.id] = found
        status = self._do(body)
        if command.type != "command":
            self._write(self._outputs(command), None)
        if stages := found.piped_to:
            if (
                source_of(command) == "cat"
                and not found.outputs
                and (text := self._heredoc(command))
            ):
                self._input[(stages[0].child_by_field_name("body") or stages[0]).id] = text
            if "pipefail" not in self._options:
                self._hide(first, "pipe")
            status = self._pipe(stages)
        return self._chain(status, [found.chained], first) if found.chained else status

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
        """Takes files, each with whether it is appended to. None is a text that is not known."""
        for name, appends in outputs:
            path = _path(name, self._folder)
            before = self._run.written.pop(path, None)
            if text is None or not self._is_certain or UNKNOWN in path:
                continue
            if not appends:
                self._run.written[path] = text
            elif before:
                self._run.written[path] = before._replace(text=before.text + text.text)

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
        before, was_unconditional, folder = self._variables, self._is_unconditional, self._folder
        ends, left = [], []
        for branch in branches:
            self._variables, self._is_unconditional = before.copy(), False
            try:
                branch()
                ends.append(self._variables)
            except _Left as leaving:
                left.append(leaving)
                # After a guard that fails the container, all else is as certain as before.
                if (leaving.scope, leaving.status) != ("shell", Status.FALSE):
                    self._early_ends.append((leaving.scope, self._variables))
        self._folder = folder if self._folder == folder else ""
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
            self._scope("loop", lambda: self._do(body))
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
        if name.startswith("-"):  # A line that starts with `--lr=1` is a command to the shell.
            if node.parent and node.parent.type != "declaration_command":
                self._run.trace.calls.append(self._bare([Word(source_of(node), self._spot(node))]))
        elif "[" in name:
            name, word = name.partition("[")[0], Word(UNKNOWN)
        elif any(child.type == "+=" for child in node.children):
            joint = SEPARATOR if value and value.type == "array" else ""
            word = word._replace(text=f"{self._variables.get(name) or ''}{joint}{word.text}")
        self._variables.values[name] = word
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
        if (status := self._built_in(words)) is not None:
            self._run.trace.followed.append(self._bare(words))
            return status
        env = self._with_own_assignments(node).environment()
        is_exec = words[0].text == "exec" and len(words) > 1
        call = calls.Call(words[is_exec:], env, self._is_certain, True, self._is_bounded)
        status = _start(self._run, call, self._folder, stdin)
        if stdin:
            self._copy(call, stdin, outputs)
        if is_exec:
            raise _Left("shell")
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
        return calls.Call(words, Variables({}, set()), self._is_certain, is_in_shell=True)

    def _built_in(self, words: Sequence[Word]) -> Status | None:
        name, *texts = (word.text for word in words)
        match name:
            case "true" | ":" | "false":
                return Status.of(name != "false")
            case "exit" | "return":
                status = Status.of(texts[0] == "0" if texts and texts[0].isdecimal() else None)
                raise _Left("shell" if name == "exit" else "function", status)
            case "break" | "continue":
                if texts:  # It may leave several loops.
                    raise _GivenUp
                raise _Left("loop")
            case "set":
                self._set(words[1:])
                return Status.TRUE
            case "cd" | "pushd" | "popd":
                self._folder = posixpath.join(self._folder, texts[0]) if texts else ""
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
        options, rest = split_options(words)
        self._options |= options
        if rest and rest[0].text.startswith("+"):
            self._options -= split_options([Word(f"-{rest[0].text[1:]}"), *rest[1:]])[0]
        elif rest:
            self._set_arguments(rest)

    def _source(self, path: str, arguments: Sequence[Word]) -> None:
        script = _file(self._run, path, self._folder)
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
        source, words, end = command.text or b"", list[Word](), 0
        for field in ("name", "argument"):
            for node in command.children_by_field_name(field):
                word = self._word(node, quoted=False)
                # The parser takes an escaped line break or space for a gap. The shell does not.
                gap = source[end : node.start_byte - command.start_byte]
                if words and gap == b"\\\n":
                    word = words[-1]._replace(text=words.pop().text + word.text)
                elif words and gap == b" \\ ":
                    word = word._replace(text=f" {word.text}")
                words.append(word)
                end = node.end_byte - command.start_byte
        if found := self._redirected.get(command.id):
            words += [self._word(node, quoted=False) for node in found.arguments]
        for word in words:
            yield from (word._replace(text=text) for text in word.text.split(SEPARATOR) if text)

    def _word(self, node: Node, *, quoted: bool = True) -> Word:
        expander = Expander(self._variables)
        text = expander.text(node, quoted=quoted)
        return Word(text, self._spot(node), tuple(expander.unset))

    def _spot(self, node: Node) -> Spot:
        spot = self._script.spot
        return spot._replace(line=spot.line + node.start_point.row)
