"""Keeps what a run's Python writes out of the user's files.

A run's folders hold links to those. An audit event comes before its system call, so there is time
to put a copy in the place of a link. A write by any other path cannot be led elsewhere: it is
refused if the file is the user's, and else noted in the journal that `explore_leftovers` reads.

The launcher's Python imports a copy of this file, under the limits that `explore_guard` states.
"""

import contextlib
import errno
import fcntl
import functools
import importlib
import os
import re
import shutil
import stat
import sys
import urllib.parse
from pathlib import Path
from typing import Any

# Each entry of the journal is a mark, a path, and a zero byte. The mark is what the run found.
ABSENT, EMPTY, PRESENT = b"+", b"0", b"~"

_LARGEST_COPY = 256 << 20
_MOST_LINKS = 40  # In one path, as on Linux.
_SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")
_DBM_SUFFIXES = {"_gdbm": ("",), "_dbm": (".db", ".dir", ".pag")}
_GIT_WRITE = re.compile(
    r"(?:^|[\s/;&|(])git((?: -[Cc] \S+| --\S+)*) (?:add|am|apply|checkout|cherry-pick|clean|commit"
    r"|merge|mv|pull|push|rebase|reset|restore|revert|rm|stash(?! list| show)|switch|update-ref"
    r"|(?:tag|branch) (?:-[abdDfmMs]+ )*\w\S*)(?!\S)"
)


class Writes:
    """The checks of an audit hook.

    Args:
        scratch: The run's own folder, in which it may do as it likes.
        copies: The folders in there whose links give way to copies.
        journal: A file that all runs share.
    """

    def __init__(self, scratch: str, copies: "list[str]", journal: str, allow_writes: bool) -> None:
        self._scratch = os.path.realpath(scratch) + os.sep
        self._copies = tuple(os.path.realpath(each) + os.sep for each in copies)
        self._journal = Path(journal)
        self._allow_writes = allow_writes

    def checks(self) -> "dict[str, Any]":
        return {
            "open": self._opening,
            "os.truncate": lambda path, _length: self._writing(path),
            "os.mkdir": lambda path, _mode, folder: self._making(_within(folder, path)),
            "os.link": self._linking,
            "os.symlink": lambda _source, path, folder: self._making(_within(folder, path)),
            "os.remove": self._removing,
            "os.rmdir": self._removing,
            "os.rename": self._renaming,
            "shutil.rmtree": self._removing_tree,
            "os.chmod": self._changing_mode,
            **dict.fromkeys(("os.chown", "os.utime"), self._touching),
            "sqlite3.connect": self._opening_sqlite,
            "dist_test.dbm": self._opening_dbm,
            "subprocess.Popen": lambda _program, words, cwd, _: self._starting(words, cwd),
            "os.system": lambda line: self._starting([line], None),
        }

    def _opening(self, path: Any, _mode: object, flags: int) -> None:
        if flags & os.O_EXCL:
            self._making(path)
        elif flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
            self._writing(path, keeps_content=not flags & os.O_TRUNC)

    def _writing(self, path: Any, *, keeps_content: bool = True) -> None:
        if isinstance(path, int):
            return
        real = self._unlinked(path, keeps_content=keeps_content)
        if not os.path.lexists(real):
            self._note(real)
        elif Path(real).is_file() and not Path(real).stat().st_size:
            self._note(real, EMPTY)  # It is mostly a lock, and there is nothing in it to lose.
        elif Path(real).is_file():
            self._require_own(real, marks=(ABSENT, EMPTY))
            self._note(real)

    def _making(self, path: Any) -> None:
        if not os.path.lexists(path):  # Otherwise it fails by itself.
            self._note(self._entry(path))

    def _linking(self, source: Any, target: Any, *folders: int) -> None:
        """A write to a hard link is a write to its source."""
        if Path(source := _within(folders[0], source)).exists():
            self._require_own(self._unlinked(source))
        self._making(_within(folders[1], target))

    def _changing_mode(self, path: Any, mode: int, folder: int) -> None:
        if not isinstance(path, int) and Path(path := _within(folder, path)).exists():
            real = self._unlinked(path)
            if stat.S_IMODE(Path(real).stat().st_mode) != stat.S_IMODE(mode):
                self._require_own(real)
                self._note(real)

    def _touching(self, path: Any, *arguments: Any) -> None:
        if not isinstance(path, int) and Path(path := _within(arguments[-1], path)).exists():
            self._note(self._unlinked(path))

    def _removing(self, path: Any, folder: "int | None") -> None:
        if os.path.lexists(path := _within(folder, path)):
            self._require_own(self._entry(path))

    def _removing_tree(self, path: Any, folder: "int | None" = None) -> None:
        """`rmtree` refuses a link, where the user has a folder."""
        entry = self._entry(_within(folder, path))
        if entry.startswith(self._copies) and Path(entry).is_dir():
            self._unlinked(entry)

    def _renaming(self, source: Any, target: Any, *folders: int) -> None:
        self._removing(source, folders[0])
        self._removing(target, folders[1])
        self._note(self._entry(_within(folders[1], target)))

    def _opening_sqlite(self, database: Any) -> None:
        """SQLite opens its files in C, and does not say whether it is going to write."""
        name, options = os.fsdecode(database), {}
        if name.startswith("file:"):
            uri = urllib.parse.urlsplit(name)
            name, options = urllib.parse.unquote(uri.path), dict(urllib.parse.parse_qsl(uri.query))
        if name in ("", ":memory:") or "memory" in options.values() or "memdb" in options.values():
            return
        original, real = os.path.realpath(name), self._unlinked(name)
        for suffix in _SQLITE_SUFFIXES[1:] if real != original else ():
            # The latest rows may be in the log, which lies beside the file that a link leads to.
            if Path(original + suffix).exists():
                with contextlib.suppress(FileExistsError):
                    Path(real + suffix).symlink_to(original + suffix)
        is_read_only = options.get("mode") == "ro" or options.get("immutable") in ("1", "true")
        if not is_read_only and Path(real).exists():
            self._require_own(real, ". To only read it, connect to a URI with ?mode=ro")
        for suffix in _SQLITE_SUFFIXES:
            (self._unlinked if is_read_only else self._writing)(real + suffix)

    def _opening_dbm(self, path: Any, flags: str, suffixes: "tuple[str, ...]") -> None:
        for suffix in () if flags.startswith("r") else suffixes:
            self._writing(os.fsdecode(path) + suffix)

    def _starting(self, words: Any, cwd: Any) -> None:
        """Git may be sent to a repository of which the run has no copy."""
        for options in _GIT_WRITE.findall(" ".join(map(os.fsdecode, words))):
            folder = Path(os.fsdecode(cwd or ""), *re.findall(r" -C (\S+)", options)).resolve()
            for tree in (folder, *folder.parents):
                if (tree / ".git").exists():
                    self._require_own(os.path.realpath(tree / ".git"))
                    break

    def _entry(self, path: Any) -> str:
        """Is `_unlinked` for a call that does not follow a link at the end of its path."""
        path = Path(os.fsdecode(path))
        if _is_bytecode(str(path)):
            return str(path)
        return str(Path(self._unlinked(path.parent), path.name))

    def _unlinked(self, path: Any, *, keeps_content: bool = True) -> str:
        """Returns the real path, once the links on it that lead out of the run are copies."""
        if _is_bytecode(name := os.fsdecode(path)):  # Each run would compile its imports anew.
            return name
        here, parts = Path("/"), list(Path(name).absolute().parts)
        links = 0
        while parts and links < _MOST_LINKS:
            part = parts.pop(0)
            here = here.parent if part == ".." else here / part
            if str(here).startswith(self._copies) and self._leads_out(here):
                with contextlib.suppress(OSError), self._lock():
                    _replace_link(here, keeps_content=keeps_content)
            if here.is_symlink():
                here, parts, links = here.parent, [*here.readlink().parts, *parts], links + 1
        return str(here)

    def _leads_out(self, link: Path) -> bool:
        """A link to another link of the run does not, so that both lead to the one copy."""
        try:
            targets = os.path.normpath(link.parent / link.readlink()), os.path.realpath(link)
        except OSError:
            return False
        return not any(target.startswith(self._scratch) for target in targets)

    @contextlib.contextmanager
    def _lock(self) -> Any:
        """Keeps the run's threads and processes from replacing one link twice."""
        with Path(self._scratch, "lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _is_exempt(self, real: str) -> bool:
        return _is_bytecode(real) or (real + os.sep).startswith(
            (self._scratch, "/dev/", "/proc/", "/sys/")
        )

    def _require_own(self, real: str, advice: str = "", marks: Any = (ABSENT,)) -> None:
        if self._allow_writes or self._is_exempt(real):
            return
        entries, paths = set(self._journal.read_bytes().split(b"\0")), [Path(real)]
        paths += paths[0].parents
        if any(mark + bytes(path) in entries for mark in marks for path in paths):
            return
        reason = f"a run may not change or remove {real}, unless you pass --allow_writes{advice}"
        raise PermissionError(errno.EACCES, f"dist-test explore: {reason}")

    def _note(self, real: str, mark: bytes = PRESENT) -> None:
        if not self._is_exempt(real):
            mark = mark if os.path.lexists(real) else ABSENT
            with contextlib.suppress(OSError), self._journal.open("ab") as file:
                file.write(mark + os.fsencode(real) + b"\0")


def _is_bytecode(path: str) -> bool:
    return "/__pycache__/" in path + "/" or path.endswith(".pyc")


def _within(folder: "int | None", path: Any) -> str:
    if folder not in (-1, None):
        with contextlib.suppress(OSError):
            return str(Path(f"/proc/self/fd/{folder}").readlink() / os.fsdecode(path))
    return os.fsdecode(path)


def _replace_link(link: Path, *, keeps_content: bool) -> None:
    """Makes it a copy of its file, or a folder of links to what is in its folder."""
    if not link.is_symlink():
        return
    original, copy = Path(os.path.realpath(link)), link.with_name(f".dist-test-{os.getpid()}")
    if original.is_dir():
        entries = list(original.iterdir())
        copy.mkdir()
        for entry in entries:
            (copy / entry.name).symlink_to(entry)
        link.unlink()
    elif original.is_file() and not keeps_content:
        copy.touch()
        shutil.copymode(original, copy)
    elif original.is_file() and original.stat().st_size <= _LARGEST_COPY:
        shutil.copy2(original, copy)
    else:
        return
    copy.replace(link)


def audit_dbm() -> None:
    """Gives an event to the modules beneath `dbm` and `shelve` that open their files in C."""

    def audited(usual: Any, suffixes: Any, path: Any, flags: str = "r", *more: Any) -> Any:
        sys.audit("dist_test.dbm", path, flags, suffixes)
        return usual(path, flags, *more)

    for name, suffixes in _DBM_SUFFIXES.items():
        with contextlib.suppress(ImportError):
            module: Any = importlib.import_module(name)
            module.open = functools.partial(audited, module.open, suffixes)
