"""Runs a Jinja template with no reach into Python, and within limits."""

import re
import traceback
from collections.abc import Mapping, Sized
from pathlib import Path
from typing import Any

import jinja2
import jinja2.loaders
import jinja2.nodes
import jinja2.runtime
import jinja2.sandbox

from _dist_test_formats import encoding, errors
from _dist_test_formats.errors import FormatError

MAX_STEPS = 1_000_000

_SHELL_LENGTH = "${#"  # As in `${#array[@]}`; Jinja would take it for the start of a comment.
_STAND_IN = "$\ufdd0#"  # U+FDD0 is a noncharacter, set aside for such uses.
_TOO_LARGE = f"it renders to more than the limit of {encoding.MAX_BYTES >> 20} MiB"


class _Environment(jinja2.sandbox.ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def __init__(self, folder: Path) -> None:
        super().__init__(
            loader=jinja2.FunctionLoader(self._include),
            undefined=jinja2.StrictUndefined,
            keep_trailing_newline=True,
        )
        self.globals["range"] = self._range
        self.names: set[str] = set()
        self.files: set[str] = set()
        self._folder = folder
        self._steps = 0

    def prepare(self, text: str, source: str) -> str:
        """Notes the names that a template mentions, and returns the text to compile."""
        text = text.replace(_SHELL_LENGTH, _STAND_IN)
        tree = self.parse(text, filename=source)
        self.names.update(node.name for node in tree.find_all(jinja2.nodes.Name))
        self.files.add(source)
        return text

    def call_binop(
        self, context: jinja2.runtime.Context, operator: str, left: Any, right: Any
    ) -> Any:
        if operator == "**" and max(abs(left), abs(right)) > 10_000:
            raise OverflowError("this power is too large")
        for items, times in ((left, right), (right, left)):
            is_repeat = isinstance(items, Sized) and isinstance(times, int)
            if is_repeat and len(items) * times > encoding.MAX_BYTES:
                raise OverflowError(_TOO_LARGE)
        return super().call_binop(context, operator, left, right)

    def _range(self, *bounds: Any) -> range:
        # Parameters from a command line are text.
        numbers = range(*(int(bound) for bound in bounds))
        self._steps += len(numbers)
        if self._steps > MAX_STEPS:
            raise OverflowError(f"its loops are past the limit of {MAX_STEPS:,} steps")
        return numbers

    def _include(self, name: str) -> tuple[str, str, None] | None:
        path = self._folder.joinpath(*jinja2.loaders.split_template_path(name))
        if not path.is_file():
            return None
        return self.prepare(encoding.read_file(path), str(path)), str(path), None


def render(
    text: str, source: str, folder: Path, params: Mapping[str, object]
) -> tuple[str, list[str]]:
    """Returns the rendered text and the unused parameters. Includes come from `folder`."""
    environment = _Environment(folder)
    pieces, size = [], 0
    try:
        code = environment.compile(environment.prepare(text, source), filename=source)
        template = jinja2.Template.from_code(environment, code, environment.make_globals(None))
        for piece in template.generate(params):
            pieces.append(piece)
            if (size := size + len(piece)) > encoding.MAX_BYTES:
                raise FormatError(source, None, _TOO_LARGE)
    except FormatError:
        raise
    except jinja2.TemplateSyntaxError as error:
        problem = f"invalid template: {error.message} (keep literal braces in {{% raw %}})"
        raise FormatError(error.filename or source, error.lineno, problem) from None
    except Exception as error:  # A template's expressions can raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        places = [(f.filename, f.lineno) for f in frames if f.filename in environment.files]
        file, line = places[-1] if places else (source, None)
        raise FormatError(file, line, _problem(error, params)) from None
    unused = [name for name in params if name not in environment.names]
    return "".join(pieces).replace(_STAND_IN, _SHELL_LENGTH), unused


def _problem(error: Exception, params: Mapping[str, object]) -> str:
    if isinstance(error, jinja2.TemplateNotFound):
        return f"cannot include {error.name!r}: it is not a file in or below the template's folder"
    if not (undefined := re.fullmatch(r"'(\w+)' is undefined", str(error))):
        return f"cannot render the template: {error or type(error).__name__}"
    name = undefined[1]
    given = errors.nearest(name, params)
    hint = f"is {given!r} meant for it?" if given else f"give it with --param {name}=VALUE"
    return f"the parameter {name!r} has no value; {hint}"
