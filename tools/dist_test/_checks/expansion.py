"""Expands the words of a shell script, as far as their values can be known in advance."""

import ast
import dataclasses
import fnmatch
import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tree_sitter
import tree_sitter_bash
from tree_sitter import Node

from dist_test._checks.findings import OWN_ADDRESS, RANDOM, UNKNOWN, Word

# Parts the fields of a word, and the items of an array.
SEPARATOR = "\0"
# A variable that tells a pod its place in the job. No image sets one of these.
_OF_THE_JOB = re.compile(
    r"(\w+_)?(RANK|WORLD_SIZE|N_?NODES|NUM_NODES|NODE_COUNT|NPROCS?(_PER_NODE)?|GPUS?_PER_NODE"
    r"|NUM_GPUS|MASTER_(ADDR|PORT)|JOB_(COMPLETION_)?INDEX|RDZV_ENDPOINT)|PET_\w+"
)
_ASSIGNMENT = re.compile(
    r"(?<![$\w])(\w+)\s*(?:[-+*/%]?=(?!=)|\+\+|--\W)|\bfor (\w+)|(?:\+\+|\(\( ?--)(\w+)"
)
# What a shell replaces in a heredoc. A `$(` that is nested too deep to match takes the rest.
_IN_A_HEREDOC = re.compile(
    r"\\[$`\\]|`[^`]*`|\$(?:\w+|[@*]|\{[^{}]*\}|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|[({].*|[?!#$])",
    re.DOTALL,
)
_LONGEST_VALUE = 10_000
_ARITHMETIC: Mapping[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: int(a / b),
    ast.Mod: lambda a, b: a - b * int(a / b),
}


@dataclasses.dataclass
class Variables:
    """A shell's variables. With `is_open`, something unseen may have set any other."""

    values: dict[str, Word]
    exported: set[str]
    is_open: bool = False

    def copy(self) -> "Variables":
        return Variables(dict(self.values), set(self.exported), self.is_open)

    def environment(self) -> "Variables":
        """Returns what a child process gets."""
        values = {name: self.values[name] for name in self.exported & self.values.keys()}
        return Variables(values, set(values), self.is_open)

    def get(self, name: str) -> str | None:
        """Returns None only for a variable that is surely not set."""
        if name in self.values:
            return self.values[name].text
        if name == "RANDOM":
            return RANDOM
        is_positional = name.isdecimal() and UNKNOWN not in self.values.get("@", Word(UNKNOWN)).text
        return (
            None if is_positional or (_OF_THE_JOB.fullmatch(name) and not self.is_open) else UNKNOWN
        )

    def merge(self, other: "Variables") -> None:
        """Keeps what holds whichever of two branches ran."""
        for name in self.values.keys() | other.values.keys():
            if self.get(name) != other.get(name):
                self.values[name] = Word(UNKNOWN)
            else:
                self.values.setdefault(name, Word(UNKNOWN))
        self.exported |= other.exported
        self.is_open |= other.is_open

    def forget_assigned_in(self, source: str) -> None:
        found = _ASSIGNMENT.findall(source)
        self.values |= {"".join(names): Word(UNKNOWN) for names in found}

    def forget_all(self) -> None:
        self.values = dict.fromkeys(self.values, Word(UNKNOWN))
        self.is_open = True


@functools.lru_cache(maxsize=32)
def parse(script: str) -> Node:
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
    return parser.parse(script.encode(errors="replace")).root_node


def source_of(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def matches(value: str, pattern: str) -> bool | None:
    """Returns None if either is unknown, or the pattern has a class or a group."""
    if UNKNOWN in value + pattern or re.search(r"\[:|\(", pattern):
        return None
    return fnmatch.fnmatchcase(value, pattern.replace("[^", "[!"))


class Expander:
    """Expands one word. Afterwards, `unset` has the variables in it that nothing sets."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self.unset: list[str] = []

    def text(self, node: Node, *, quoted: bool = True) -> str:
        """Unless `quoted`, the result has a SEPARATOR wherever the shell would split it."""
        source = source_of(node)
        match node.type:
            case "raw_string":
                return source[1:-1]
            case "string":
                return self._string(node)
            case "concatenation" | "command_name":
                # Within `${A:+--a "$A"}`, the parser leaves out the space before a quote.
                return "".join(
                    " " * _follows_a_gap(child) + self.text(child, quoted=quoted)
                    for child in node.children
                )
            case "regex" if re.search(r"""[$`"']""", source):  # As in `${A#$PREFIX-}`.
                script = parse(f": {source}")
                words = script.named_children[0].children_by_field_name("argument")
                return self.text(words[0]) if len(words) == 1 and not script.has_error else UNKNOWN
            case "simple_expansion" | "expansion" | "arithmetic_expansion" | "command_substitution":
                value = self._substitution(node)
                value = value if len(value) <= _LONGEST_VALUE else UNKNOWN
                return value if quoted else re.sub(f"[{re.escape(self._ifs)}]+", SEPARATOR, value)
            case "array":
                items = (self.text(child, quoted=False) for child in _without_comments(node))
                return SEPARATOR.join(items)
            case "ansi_c_string" | "process_substitution" | "brace_expression":
                return UNKNOWN
        return re.sub(r"\\(.)", r"\1", source.replace("\\\n", ""))

    def heredoc(self, redirect: Node) -> str:
        """The parser overlooks some expansions in a heredoc, so each is parsed by itself."""

        def expanded(found: re.Match[str]) -> str:
            if found[0].startswith("\\"):
                return found[0][1:]
            script = parse(f': "{found[0]}"')
            if script.has_error or found[0].startswith("`"):
                return UNKNOWN
            return self.text(script.named_children[0].named_children[-1]).replace(SEPARATOR, " ")

        parts = {each.type: source_of(each) for each in redirect.children}
        body = parts.get("heredoc_body", "")
        if "<<-" in parts:
            body = re.sub(r"(?m)^\t+", "", body)
        is_quoted = re.search(r"['\"\\]", parts.get("heredoc_start", ""))
        return body if is_quoted else _IN_A_HEREDOC.sub(expanded, body)

    @property
    def _ifs(self) -> str:
        marks = self._variables.get("IFS")
        return marks if marks and UNKNOWN not in marks else " \t\n"

    def _string(self, node: Node) -> str:
        source, parts, at = node.text or b"", [], 1
        # The parser leaves the line breaks in a string out of its children.
        for child in node.named_children:
            if child.type != "string_content":
                # It also counts the space before an expansion as a part of that.
                start = child.end_byte - node.start_byte - len((child.text or b"").lstrip())
                parts += [_unescaped(source[at:start]), self.text(child)]
                at = child.end_byte - node.start_byte
        return "".join([*parts, _unescaped(source[at:-1])])

    def _substitution(self, node: Node) -> str:
        source = source_of(node).strip()
        if node.type == "arithmetic_expansion":
            return self._arithmetic(source[3:-2])
        if node.type == "command_substitution":
            return self._output(node)
        parts = re.fullmatch(r"\$\{?(\w+|[@*])(\[[@*]\])?(:?[-=?+]|##?|%%?)?(.*?)\}?", source, re.S)
        if parts is None or (parts[4] and not parts[3]):
            return UNKNOWN
        name, how = parts[1].replace("*", "@"), parts[3]
        if not how:
            value = self._value(name)
            if "*" in source:
                return value.replace(SEPARATOR, self._ifs[0])
            return value if parts[2] or name == "@" else value.partition(SEPARATOR)[0]
        operand = "".join(self.text(child) for child in _without_comments(node)[1:])
        if how[0] in "#%":
            return _trimmed(self._value(name), how, operand)
        return self._by_default(name, how, operand)

    def _output(self, substitution: Node) -> str:
        """Knows the few commands by which scripts take a rank from a name, or compute a count."""
        stages = substitution.named_children
        if re.fullmatch(r"cat <<-? ?\S+", source_of(substitution)[2:].strip().partition("\n")[0]):
            redirect = stages[0].child_by_field_name("redirect") if len(stages) == 1 else None
            return self.heredoc(redirect).rstrip("\n") if redirect else UNKNOWN
        if [each.type for each in stages] == ["pipeline"]:
            stages = stages[0].named_children
        elif len(stages) != 1:
            return UNKNOWN
        if any(each.type != "command" for each in stages):
            return UNKNOWN
        inner = Expander(self._variables.copy())
        first, *filters = ([inner.text(word) for word in each.named_children] for each in stages)
        match first:
            case ["hostname"] | ["hostname", "-s"]:
                output = inner._value("HOSTNAME")
            case ["hostname", "-i" | "-f" | "--fqdn"]:
                output = OWN_ADDRESS
            case ["uuidgen"]:
                output = RANDOM
            case ["echo", text] if re.fullmatch(r"\w[\w.-]*", text):
                output = text
            case ["expr", *terms] if len(terms) > 1 and not re.search("[A-Za-z]", "".join(terms)):
                output = inner._arithmetic(" ".join(terms))
            case _:
                return UNKNOWN
        for words in filters:
            output = UNKNOWN if UNKNOWN in output else _filtered(output, words)
        return output

    def _by_default(self, name: str, how: str, operand: str) -> str:
        value = self._variables.get(name)
        if value == UNKNOWN:
            return UNKNOWN
        is_missing = value is None or (not value and how.startswith(":"))
        if how.endswith("+"):
            return "" if is_missing else operand
        if not is_missing or how.endswith("?"):
            return self._value(name)
        if how.endswith("="):
            self._variables.values[name] = Word(operand)
        return operand

    def _value(self, name: str) -> str:
        if (value := self._variables.get(name)) is not None:
            self.unset += self._variables.values.get(name, Word("")).unset
            return value
        if name.isdecimal():
            return ""
        self.unset.append(name)
        return UNKNOWN  # So that one mistake is not reported again for all that follows from it.

    def _arithmetic(self, source: str) -> str:
        self._variables.forget_assigned_in(source)
        filled = re.sub(r"\$?\{?([A-Za-z_]\w*)\}?", lambda name: self._value(name[1]), source)
        if "#" in filled:  # Python would take the rest for a comment.
            return UNKNOWN
        try:
            return str(_evaluate(ast.parse(filled.strip()[:200], mode="eval").body))
        except (SyntaxError, ValueError, KeyError, ArithmeticError):
            return RANDOM if RANDOM in filled else UNKNOWN


def _without_comments(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _follows_a_gap(node: Node) -> bool:
    return bool(node.prev_sibling and node.prev_sibling.end_byte < node.start_byte)


def _unescaped(quoted: bytes) -> str:
    return re.sub(r'\\([$`"\\])|\\\n', lambda found: found[1] or "", quoted.decode())


def _filtered(line: str, command: Sequence[str]) -> str:
    text = " ".join(command)
    if text == "rev":
        return line[::-1]
    cut = re.fullmatch(r"cut -d ?([-.]) -f ?([1-9])", text)
    awk = re.fullmatch(r"awk -F ?([-.]) \{ ?print \$([1-9]|NF) ?\}", text)
    if not (found := cut or awk):
        return UNKNOWN
    fields = line.split(found[1])
    number = len(fields) if found[2] == "NF" else int(found[2])
    return fields[number - 1] if number <= len(fields) else UNKNOWN


def _trimmed(value: str, how: str, pattern: str) -> str:
    """Removes a prefix or a suffix, as `${HOSTNAME##*-}` does."""
    if matches(value, pattern) is None:
        return UNKNOWN
    lengths = range(len(value) + 1)
    for length in reversed(lengths) if len(how) == 2 else lengths:
        at = length if how[0] == "#" else len(value) - length
        cut, rest = (value[:at], value[at:]) if how[0] == "#" else (value[at:], value[:at])
        if matches(cut, pattern):
            return rest
    return value


def _evaluate(tree: Any) -> int:
    match tree:
        case ast.Constant(value=int(number)):
            return number
        case ast.BinOp(left=left, op=how, right=right):
            return _ARITHMETIC[type(how)](_evaluate(left), _evaluate(right))
    raise ValueError(tree)
