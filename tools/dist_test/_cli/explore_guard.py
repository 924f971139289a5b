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
import stat
import sys
import threading
from pathlib import Path
from typing import Any

_WRITTEN = "written"
_LARGEST_KUBECONFIG = 1 << 20
_KUBECONFIG_MARKS = [rb'(?m)(^|")clusters"?:', rb'(?m)(^|")contexts"?:', rb'\bserver"?:']
_NO_KUBECONFIGS = (".py", ".pyc", ".so", ".md", ".rst", ".sh")


def is_kubeconfig(content: bytes) -> bool:
    return all(re.search(mark, content) for mark in _KUBECONFIG_MARKS)


def prepare(folder: Path, **options: object) -> None:
    """Makes a folder to put on PYTHONPATH. The options are those of `_Guard`."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_bytes(Path(__file__).read_bytes())
    (folder / "options.json").write_text(json.dumps(options))


def written(folder: Path) -> "tuple[str, ...]":
    """Returns the files outside its own folder that a run has written to, and left."""
    file = folder / _WRITTEN
    paths = os.fsdecode(file.read_bytes()).splitlines() if file.exists() else []
    return tuple(filter(os.path.lexists, dict.fromkeys(paths)))


class _Guard(threading.local):
    """An audit hook.

    Args:
        scratch: The run's own folder, in which it may do as it likes.
        server: The address of the run's cluster.
        began: Files that are older than this are the user's.
    """

    def __init__(self, scratch: str, server: str, began: float, allow_network: bool) -> None:
        self._scratch = os.path.realpath(scratch) + os.sep
        self._server = server.encode()
        self._began = began
        self._allow_network = allow_network
        self._is_busy = False

    def check(self, event: str, arguments: Any) -> None:
        if self._is_busy:
            return
        self._is_busy = True
        try:
            _CHECKS[event](self, *arguments)
        finally:
            self._is_busy = False

    def opening(self, path: Any, _mode: object, flags: int) -> None:
        if not flags & (os.O_WRONLY | os.O_RDWR):
            self._reading(path)
        elif not (flags & os.O_EXCL and os.path.lexists(path)):  # That would fail by itself.
            self.changing(path)
            self._note(path)

    def changing(self, path: Any, *_: object, follow: bool = True) -> None:
        if isinstance(path, int):
            return
        head, name = os.path.split(os.fsdecode(path))
        real = os.path.realpath(os.fsdecode(path)) if follow else f"{os.path.realpath(head)}/{name}"
        found = _status(real, follow=False)
        is_users = found and found.st_size and found.st_mtime < self._began
        if is_users and not self._is_exempt(real):
            _refuse(f"a run may not change or remove {real}, unless you pass --allow_writes")

    def _is_exempt(self, real: str) -> bool:
        is_cache = "/__pycache__/" in real or real.endswith(".pyc")
        return is_cache or real.startswith((self._scratch, "/proc/", "/sys/"))

    def _note(self, path: Any) -> None:
        if isinstance(path, int) or self._is_exempt(real := os.path.realpath(os.fsdecode(path))):
            return
        if os.path.lexists(real) and not _status(real, follow=False):  # Such as /dev/null.
            return
        with contextlib.suppress(OSError), Path(__file__).with_name(_WRITTEN).open("ab") as file:
            file.write(os.fsencode(real) + b"\n")

    def removing(self, path: Any, folder: int = -1) -> None:
        if folder not in (-1, None):
            with contextlib.suppress(OSError):
                path = Path(f"/proc/self/fd/{folder}").readlink() / os.fsdecode(path)
        self.changing(path, follow=False)

    def renaming(self, source: Any, target: Any, *folders: int) -> None:
        self.removing(source, folders[0])
        self.removing(target, folders[1])
        if folders[1] in (-1, None):
            self._note(target)

    def connecting(self, _socket: object, address: Any) -> None:
        if self._allow_network or not isinstance(address, tuple) or address[0] == "localhost":
            return
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(address[0]).is_loopback:
                return
        _refuse(f"a run may not connect to {address[0]}, unless you pass --allow_network")

    def starting(self, _program: object, words: Any, cwd: Any, variables: Any) -> None:
        line = " ".join(map(os.fsdecode, words))
        listed = (variables or os.environ).get("KUBECONFIG", "")
        for word in [*re.split(r"""[\s='"]+""", line), *listed.split(os.pathsep)]:
            self._reading(Path(os.fsdecode(cwd or "")) / word)

    def running(self, line: Any) -> None:
        self.starting(None, [line], None, None)

    def _reading(self, path: Any) -> None:
        if isinstance(path, int) or (name := os.fsdecode(path)).endswith(_NO_KUBECONFIGS):
            return
        found = _status(name, follow=True)
        if found and 0 < found.st_size < _LARGEST_KUBECONFIG:
            content = b""
            with contextlib.suppress(OSError):
                content = Path(name).read_bytes()
            if self._server not in content and is_kubeconfig(content):
                _refuse(f"{name} leads to another cluster. Let the launcher use $KUBECONFIG")


_CHECKS: "dict[str, Any]" = {
    "open": _Guard.opening,
    "os.truncate": _Guard.changing,
    "os.remove": _Guard.removing,
    "os.rename": _Guard.renaming,
    "socket.connect": _Guard.connecting,
    "subprocess.Popen": _Guard.starting,
    "os.system": _Guard.running,
}


def _status(path: str, *, follow: bool) -> "os.stat_result | None":
    """Returns that of a regular file."""
    try:
        found = os.stat(path, follow_symlinks=follow)  # noqa: PTH116 - Path's lacks the argument.
    except (OSError, ValueError):
        return None
    return found if stat.S_ISREG(found.st_mode) else None


def _refuse(reason: str) -> None:
    raise PermissionError(errno.EACCES, f"dist-test explore: {reason}")


def _start() -> None:
    """Also runs the `sitecustomize` that this one hides."""
    folder = Path(__file__).parent
    guard = _Guard(**json.loads((folder / "options.json").read_text()))

    def hook(event: str, arguments: Any) -> None:
        if event in _CHECKS:
            guard.check(event, arguments)

    sys.addaudithook(hook)
    sys.path[:] = [entry for entry in sys.path if entry != str(folder)]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    _start()
