"""Namespaces and cgroups in which privileged containers change nothing on the host.

No link or route leads out. All that is known of a sandbox is in its folder, so that another
process can use it or remove it.
"""

import contextlib
import functools
import json
import os
import secrets
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from e2e.kind import cgroups, commands
from e2e.kind.commands import SetupError, Word

FILES = Path(__file__).with_name("sandbox_files")

_NAMESPACES = ("--mount", "--net", "--pid", "--uts", "--ipc", "--cgroup")
_HIDDEN_FOLDERS = ("/run", "/var/lib", "/var/log")
_JOIN_CGROUPS = 'until [ "$1" = -- ]; do echo $$ >"$1/cgroup.procs"; shift; done; shift; exec "$@"'


class Sandbox:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._cgroups_file = folder / "cgroups.json"
        self._init_file = folder / "init.pid"

    def start(self) -> None:
        for path in (self._folder, FILES):
            if any(path.resolve().is_relative_to(hidden) for hidden in _HIDDEN_FOLDERS):
                raise SetupError(
                    f"The sandbox hides {', '.join(_HIDDEN_FOLDERS)}, so it cannot use {path}. "
                    "Keep the checkout and XDG_CACHE_HOME elsewhere."
                )
        self._folder.mkdir(parents=True)
        name = f"kind-{secrets.token_hex(4)}"
        folders = cgroups.children(Path("/proc/self/cgroup").read_text(), name)
        self._cgroups_file.write_text(json.dumps(folders, default=str))
        cgroups.create(folders)
        unshare = ("unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc")
        parent = self._spawn(
            "init", self._confined(*unshare, FILES / "init", self._folder, *folders)
        )
        ready = self._folder / "run" / "ready"
        commands.wait_for("the sandbox", lambda: ready.exists() or parent.poll() is not None)
        if not ready.exists():
            raise SetupError(f"Could not make the sandbox:\n{self.log('init').read_text()}")
        (init,) = (pid for pid in self._members() if pid != parent.pid)
        self._init_file.write_text(f"{init} {_start_time(init)}")

    def command(self, *command: Word) -> list[Word]:
        """Returns the command line that runs a command inside, with an empty environment."""
        init = self._init()
        if init is None:
            raise SetupError(f"The sandbox has ended. Its logs are in {self._folder}.")
        return self._confined("nsenter", f"--target={init}", *_NAMESPACES, "--", *command)

    def start_daemon(self, name: str, *command: Word, pass_fds: Sequence[int] = ()) -> None:
        """Starts a command inside, as a child of the sandbox's own process 1."""
        self._spawn(name, self.command("setsid", "--fork", *command), pass_fds).wait()

    def log(self, name: str) -> Path:
        return self._folder / f"{name}.log"

    def remove(self) -> None:
        """Ends all that runs in the sandbox. Works on one that was only half started, too."""
        if self._cgroups_file.exists():
            # Process 1 is among these, and the kernel ends the rest with it.
            for pid in self._members():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            for folder in self._cgroups().values():
                removed = functools.partial(cgroups.try_to_remove, folder)
                commands.wait_for(f"the processes in {folder} to end", removed)
        commands.run("rm", "-rf", "--one-file-system", self._folder)

    def _cgroups(self) -> dict[str, Path]:
        folders = json.loads(self._cgroups_file.read_text())
        return {hierarchy: Path(folder) for hierarchy, folder in folders.items()}

    def _members(self) -> list[int]:
        try:
            listing = (self._cgroups()["memory"] / "cgroup.procs").read_text()
        except FileNotFoundError:  # The machine has restarted.
            return []
        return [int(pid) for pid in listing.split()]

    def _init(self) -> int | None:
        if not self._init_file.exists():
            return None
        pid, started = self._init_file.read_text().split()
        # The id alone may by now be another process's.
        return int(pid) if _start_time(int(pid)) == started else None

    def _confined(self, *command: Word) -> list[Word]:
        environment = (f"PATH={FILES / 'bin'}:{commands.SYSTEM_PATH}", f"HOME={self._folder}")
        join = ("/bin/sh", "-ec", _JOIN_CGROUPS, "join")
        return ["env", "-i", *environment, *join, *self._cgroups().values(), "--", *command]

    def _spawn(
        self, name: str, command: Sequence[Word], pass_fds: Sequence[int] = ()
    ) -> subprocess.Popen[bytes]:
        with self.log(name).open("ab") as log:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=pass_fds,
                start_new_session=True,
            )


def _start_time(pid: int) -> str | None:
    try:
        status = Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return status.rpartition(")")[2].split()[19]
