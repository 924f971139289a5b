"""The files that a container could run as scripts, where its manifest shows their text."""

import fnmatch
import posixpath
import re
from collections.abc import Mapping

from dist_test._checks import calls
from dist_test._checks.findings import UNKNOWN, Word

_READ_ONLY_PROGRAMS = (
    *("chmod", "chown", "cat", "ls", "echo", "head", "tail", "wc", "test", "[", "mkdir", "sleep"),
)
_ENV = re.compile(r"^\s*(/usr)?/bin/env\s+(-S\s*)?")


class Files:
    """Those mounted from the manifest's objects, and those that a script writes from heredocs.

    A name is relative to `folder`, the working directory. One whose path is not known has a
    relative name of its own, which is "" for the image's.
    """

    def __init__(self, mounted: Mapping[str, Word]) -> None:
        self._mounted = mounted
        self._written: dict[str, Word] = {}

    def read(self, name: str, folder: str) -> Word | None:
        path = path_of(name, folder)
        return self._mounted.get(path) or self._written.get(path)

    def write(self, name: str, folder: str, text: Word | None, *, appends: bool) -> None:
        """If `text` is None, as it is not known, the file's text is unknown from now on."""
        path = path_of(name, folder)
        before = self._written.pop(path, None)
        if text is None or UNKNOWN in path:
            self._forget(name)
            return
        if not appends:
            self._written[path] = text
        elif before:
            self._written[path] = before._replace(text=before.text + text.text)

    def forget_arguments_of(self, call: calls.Call) -> None:
        """A program may edit the files that it is given, as `sed -i` does."""
        if self._written and call.program not in _READ_ONLY_PROGRAMS:
            for text in call.texts[1:]:
                self._forget(text)

    def _forget(self, name: str) -> None:
        """Goes by the last part of the name, as a folder has many spellings and may be a source."""
        pattern = posixpath.basename(name).replace(UNKNOWN, "*")
        for path in list(self._written):
            if fnmatch.fnmatchcase(posixpath.basename(path), pattern):
                del self._written[path]


def path_of(name: str, folder: str) -> str:
    path = name if name.startswith((UNKNOWN, "~")) else posixpath.join(folder, name)
    if ".." in path.split("/") and (UNKNOWN in path or not path.startswith("/")):
        return posixpath.join(UNKNOWN, posixpath.basename(path))  # Its parent is unknown too.
    return posixpath.normpath(path)


def interpreter_of(script: Word) -> list[Word]:
    """Returns the command in a script's `#!` line. Without one, bash is assumed."""
    if not script.text.startswith("#!"):
        return [Word("bash")]
    line = script.text.partition("\n")[0].removeprefix("#!")
    return [Word(text) for text in _ENV.sub("", line).split()]
