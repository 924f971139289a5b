"""Renders Jinja templates, with no reach into Python and within limits of time and memory.

Too many of Jinja's operations can be made costly to bound them one by one. So a template is
rendered in a forked child, whose limits the kernel holds.
"""

import contextlib
import gc
import os
import pickle
import re
import resource
import signal
import traceback
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

from _dist_test_formats import encoding, errors
from _dist_test_formats.errors import FormatError

_MAX_CPU_SECONDS = 5
_MAX_MEMORY = 256 * 2**20
# For a child that waits, as on a lock that another thread held at the fork.
_MAX_WALL_SECONDS = 120
_MAX_MESSAGE = 500

_SUFFIXES = {".j2", ".jinja", ".jinja2", ".template", ".tmpl"}
_SHELL_LENGTH = "${#"  # As in `${#array[@]}`; Jinja would take it for the start of a comment.
_STAND_IN = "$\ufdd0#"  # U+FDD0 is a noncharacter, set aside for such uses.
_OUT_OF_MEMORY = f"it needs more memory than the limit of {_MAX_MEMORY >> 20} MiB"

_Rendered = tuple[str, list[str]]


def is_template(path: str) -> bool:
    """Tells by the name alone, since plain manifests hold `{{` too: `a.yaml.j2`, `a.j2.yaml`."""
    return not _SUFFIXES.isdisjoint(suffix.lower() for suffix in Path(path).suffixes[-2:])


def has_markup(text: str, line: int | None) -> bool:
    """Tells whether a line that could not be read looks as if it was meant for Jinja."""
    lines = text.split("\n")[line - 1 : line] if line else []
    return any(re.search(r"\{[{%]", one) for one in lines)


def render(
    text: str,
    source: str,
    folder: Path,
    params: Mapping[str, object],
    cpu_seconds: float = _MAX_CPU_SECONDS,
) -> _Rendered:
    """Returns the rendered text and the unused parameters, or raises FormatError.

    Includes come from `folder`.
    """
    import jinja2.sandbox  # noqa: F401 (It is slow to import: do it late, and once for all children.)

    try:
        answer = _in_child(lambda: _render(text, source, folder, params), cpu_seconds)
    except OSError as error:
        raise FormatError(source, None, f"cannot start to render it: {error.strerror}") from None
    if not answer:
        limits = f"{cpu_seconds} seconds or {_MAX_MEMORY >> 20} MiB"
        raise FormatError(source, None, f"rendering it went past the limit of {limits}")
    rendered: _Rendered | FormatError = pickle.loads(answer)
    if isinstance(rendered, FormatError):
        raise rendered
    return rendered


def _in_child(work: Callable[[], object], cpu_seconds: float) -> bytes:
    """Returns what `work` returns, pickled, or nothing if a limit ended it."""
    reader, writer = os.pipe()
    with open(reader, "rb") as incoming, open(writer, "wb") as outgoing:  # noqa: PTH123
        # Python warns of forks beside threads, whose locks this child has no use for.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            try:
                incoming.close()
                _limit_this_process(cpu_seconds)
                answer = pickle.dumps(work())
                outgoing.write(len(answer).to_bytes(8))
                outgoing.write(answer)
                outgoing.flush()
            finally:
                os._exit(0)
        try:
            outgoing.close()
            # By length, as a child that another thread forks may hold the pipe open as well.
            size = int.from_bytes(incoming.read(8))
            return answer if len(answer := incoming.read(size)) == size else b""
        finally:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):  # SIGCHLD is ignored.
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _limit_this_process(cpu_seconds: float) -> None:
    gc.freeze()  # The parent's garbage, such as a temporary folder, is not the child's to finalise.
    timers = {signal.SIGPROF, signal.SIGALRM}
    for number in timers:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - timers)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    signal.alarm(_MAX_WALL_SECONDS)
    # Only Linux has this file and holds this limit. ValueError means that a lower one is in force.
    with contextlib.suppress(FileNotFoundError, ValueError):
        inherited = int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (inherited + _MAX_MEMORY,) * 2)


def _render(
    text: str, source: str, folder: Path, params: Mapping[str, object]
) -> _Rendered | FormatError:
    import jinja2.nodes
    import jinja2.sandbox

    names: set[str] = set()
    files: set[str] = set()

    def prepare(text: str, file: str) -> str:
        text = text.replace(_SHELL_LENGTH, _STAND_IN)
        tree = environment.parse(text, filename=file)
        names.update(node.name for node in tree.find_all(jinja2.nodes.Name))
        files.add(file)
        return text

    def include(name: str) -> tuple[str, str, None] | None:
        path = folder.joinpath(*jinja2.loaders.split_template_path(name))
        if not path.is_file():
            return None
        return prepare(encoding.read_file(path), str(path)), str(path), None

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        loader=jinja2.FunctionLoader(include),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
    )
    # Parameters from a command line are text.
    environment.globals["range"] = lambda *bounds: range(*map(int, bounds))
    output = bytearray()
    try:
        code = environment.compile(prepare(text, source), filename=source)
        template = jinja2.Template.from_code(environment, code, environment.make_globals(None))
        for piece in template.generate(params):
            output += piece.encode()
            if len(output) > encoding.MAX_BYTES:
                limit = f"{encoding.MAX_BYTES >> 20} MiB"
                return FormatError(source, None, f"it renders to more than the limit of {limit}")
    except FormatError as error:
        return error
    except jinja2.TemplateSyntaxError as error:
        problem = f"invalid template: {error.message} (keep literal braces in {{% raw %}})"
        return FormatError(error.filename or source, error.lineno, problem)
    except Exception as error:  # A template's expressions can raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        places = [(frame.filename, frame.lineno) for frame in frames if frame.filename in files]
        file, line = places[-1] if places else (source, None)
        return FormatError(file, line, _problem(error, params)[:_MAX_MESSAGE])
    unused = [name for name in params if name not in names]
    return output.decode().replace(_STAND_IN, _SHELL_LENGTH), unused


def _problem(error: Exception, params: Mapping[str, object]) -> str:
    import jinja2

    if isinstance(error, jinja2.TemplateNotFound):
        return f"cannot include {error.name!r}: it is not a file in or below the template's folder"
    if not (undefined := re.fullmatch(r"'(\w+)' is undefined", str(error))):
        reason = _OUT_OF_MEMORY if isinstance(error, MemoryError) else str(error)
        return f"cannot render the template: {reason or type(error).__name__}"
    name = undefined[1]
    given = errors.nearest(name, params)
    hint = f"is {given!r} meant for it?" if given else f"give it with --param {name}=VALUE"
    return f"the parameter {name!r} has no value; {hint}"
