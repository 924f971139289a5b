"""Fast-forwards a Python program from its start. `command.py` copies it as `sitecustomize.py`.

The program's environment may lack dist-test, and its Python may be of any version. So this file
uses no syntax that is newer than Python 3.6's, and leaves no module of ours in `sys.modules`.
"""

import atexit
import contextlib
import importlib
import json
import os
import signal
import sys
import threading
import types
from pathlib import Path
from typing import Any

ALARM_IS_SET = "It has set an alarm, which goes by real time and so has not rung."

_FOLDER = Path(__file__).parent
_OLDEST_PYTHON = (3, 9)
_TIMED_OUT = 124  # As `timeout` exits.
_CANNOT_RUN = 126
_ADVICE = "If it is meant to wait longer, give a --time_limit."


def _say(message: str) -> None:
    os.write(2, f"dist-test: {message}\n".encode(errors="replace"))


def _give_up(message: str) -> BaseException:
    """Ends the process at once, as the program might catch an exception and wait on."""
    try:
        if signal.getitimer(signal.ITIMER_REAL)[0]:
            message += "\n" + ALARM_IS_SET
        (_FOLDER / "gave-up").write_text(message, errors="replace")
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(_TIMED_OUT)


def _refuse(reason: str) -> None:
    _say(f"--fast_forward cannot run {sys.executable}: {reason}.")
    (_FOLDER / "started").touch()
    os._exit(_CANNOT_RUN)


def _load_session(package_folder: str) -> Any:
    """Skips dist-test's `__init__`, which needs other packages."""
    package = sys.modules["dist_test"] = types.ModuleType("dist_test")
    package.__path__ = [package_folder]
    try:
        return importlib.import_module("dist_test._fast_forward.session")
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "dist_test"]:
            del sys.modules[name]


def _join_threads() -> None:
    """From Python 3.13 on, the exit joins them in C, where that would not count as a wait."""
    own = threading.current_thread()
    for thread in threading.enumerate():
        if not thread.daemon and thread is not own:
            thread.join()


def _start() -> None:
    if sys.implementation.name != "cpython" or sys.version_info < _OLDEST_PYTHON:
        _refuse("it needs CPython 3.9 or later")
    options = json.loads((_FOLDER / "options.json").read_text())
    threading._register_atexit(_join_threads)  # type: ignore[attr-defined]
    try:
        session = _load_session(options["package"])
    except ImportError as error:
        _refuse(str(error))
    settings = session.schedulers.Settings(
        options["time_limit"], _ADVICE, _give_up, _say, **options["settings"]
    )
    run = session.running(Path(options["kubeconfig"]), settings)
    try:
        scheduler = run.__enter__()
    except session.patches.Unsupported as error:
        _refuse(str(error))
    except (session.leases.Refused, OSError):
        return  # It is a subprocess of the program that has the clock, or has outlived the cluster.
    atexit.register(run.__exit__, None, None, None)
    atexit.register(_note_end, os.getpid(), scheduler)
    (_FOLDER / "ended").write_text("")  # That of an earlier program.
    (_FOLDER / "started").touch()


def _note_end(owner: int, scheduler: Any) -> None:
    with contextlib.suppress(OSError):  # The folder goes with the cluster.
        if os.getpid() == owner:
            (_FOLDER / "ended").write_text(str(scheduler.now()))


def _run_hidden_namesake() -> None:
    """Runs the environment's own `sitecustomize`, if it has one."""
    sys.path[:] = [entry for entry in sys.path if entry != str(_FOLDER)]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    try:
        _run_hidden_namesake()
    finally:
        _start()
