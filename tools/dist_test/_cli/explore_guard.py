"""Keeps the many runs of a launcher from the user's clusters, files and network.

The launcher's Python runs a copy of this file as `sitecustomize.py`. So it imports only the
standard library, and uses no new syntax. It guards against accidents, and not against malice.
"""

import contextlib
import errno
import importlib
import ipaddress
import json
import os
import re
import sys
import threading
from pathlib import Path
from typing import Any

# The name under which the launcher's Python finds `explore_writes`.
_WRITES = "_dist_test_explore_writes"
_LARGEST_KUBECONFIG = 1 << 20
_KUBECONFIG_MARKS = [rb'(?m)(^|")clusters"?:', rb'(?m)(^|")contexts"?:', rb'\bserver"?:']
_NO_KUBECONFIGS = (".py", ".pyc", ".so", ".md", ".rst", ".sh")


def is_kubeconfig(content: bytes) -> bool:
    return all(re.search(mark, content) for mark in _KUBECONFIG_MARKS)


def prepare(folder: Path, writes: "dict[str, object]", **options: object) -> None:
    """Makes a folder to put on PYTHONPATH, from the arguments of `Writes` and of `_Guard`."""
    folder.mkdir()
    source = Path(__file__)
    (folder / "sitecustomize.py").write_bytes(source.read_bytes())
    (folder / f"{_WRITES}.py").write_bytes(source.with_name("explore_writes.py").read_bytes())
    (folder / "options.json").write_text(json.dumps([writes, options]))


class _Guard:
    """The checks of an audit hook.

    Args:
        server: The address of the run's cluster.
    """

    def __init__(self, server: str, allow_network: bool) -> None:
        self._server = server.encode()
        self._allow_network = allow_network

    def checks(self) -> "dict[str, Any]":
        return {
            "open": self._opening,
            "socket.connect": self._connecting,
            "subprocess.Popen": self._starting,
            "os.system": lambda line: self._starting(None, [line], None, None),
        }

    def _opening(self, path: Any, _mode: object, flags: int) -> None:
        if not flags & (os.O_WRONLY | os.O_RDWR):
            self._reading(path)

    def _connecting(self, _socket: object, address: Any) -> None:
        if self._allow_network or not isinstance(address, tuple) or address[0] == "localhost":
            return
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(address[0]).is_loopback:
                return
        _refuse(f"a run may not connect to {address[0]}, unless you pass --allow_network")

    def _starting(self, _program: object, words: Any, cwd: Any, variables: Any) -> None:
        line = " ".join(map(os.fsdecode, words))
        listed = (variables or os.environ).get("KUBECONFIG", "")
        for word in [*re.split(r"""[\s='"]+""", line), *listed.split(os.pathsep)]:
            self._reading(Path(os.fsdecode(cwd or "")) / word)

    def _reading(self, path: Any) -> None:
        if isinstance(path, int) or (name := os.fsdecode(path)).endswith(_NO_KUBECONFIGS):
            return
        content = b""
        with contextlib.suppress(OSError, ValueError):
            if Path(name).is_file() and 0 < Path(name).stat().st_size < _LARGEST_KUBECONFIG:
                content = Path(name).read_bytes()
        if self._server not in content and is_kubeconfig(content):
            _refuse(f"{name} leads to another cluster. Let the launcher use $KUBECONFIG")


def _refuse(reason: str) -> None:
    raise PermissionError(errno.EACCES, f"dist-test explore: {reason}")


def _start() -> None:
    """Also runs the `sitecustomize` that this one hides."""
    folder = Path(__file__).parent
    writes = importlib.import_module(_WRITES)
    for_writes, options = json.loads((folder / "options.json").read_text())
    tables = _Guard(**options).checks(), writes.Writes(**for_writes).checks()
    events = {event for table in tables for event in table}
    thread = threading.local()

    def hook(event: str, arguments: Any) -> None:
        if event in events and not getattr(thread, "is_checking", False):
            thread.is_checking = True
            try:
                for table in tables:
                    if event in table:
                        table[event](*arguments)
            finally:
                thread.is_checking = False

    writes.audit_dbm()
    sys.addaudithook(hook)
    sys.path[:] = [entry for entry in sys.path if entry != str(folder)]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    _start()
