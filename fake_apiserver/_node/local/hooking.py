"""Gets `programs/python_hook` into a container's Python, unseen by the script that starts it.

A script may replace PYTHONPATH, or give it a default that holds only while it is empty. So where
there are namespaces, the hook is mounted into Python's own library instead.
"""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from fake_apiserver._node.local import programs
from fake_apiserver._node.local.child import Mount

_HOOK = str(Path(programs.__file__).parent / "python_hook")
_PYTHON = re.compile(r"python[\d.]*t?")
_RECENT_PYTHON = re.compile(r"python3\.([89]|\d\d)t?")
_ASKS_IF_SET = re.compile(r"\$\{PYTHONPATH:?[-=][^}]|-[zn] +\"?\$\{?PYTHONPATH\b")
_WORD = re.compile(r"[^\s;&|()'\"]+")
_SCRIPT_BYTES = 64 * 1024


def mounts(
    argv: Sequence[str], env: Mapping[str, str], others: Sequence[Mount]
) -> tuple[list[Mount], bool]:
    """Returns those that hook the Pythons in sight, and whether the likeliest is among them."""
    names = [
        *filter(lambda word: _PYTHON.fullmatch(Path(word).name), argv[:1]),
        "python",
        "python3",
    ]
    found = filter(None, (shutil.which(each, path=env.get("PATH")) for each in names))
    places = [_place_in(Path(each).resolve(), others) for each in (*found, sys.executable)]
    return [Mount(_HOOK, each) for each in dict.fromkeys(places) if each], bool(places[0])


def variables(
    argv: Sequence[str], env: Mapping[str, str], folder: str, *, is_mounted: bool = False
) -> dict[str, str]:
    """Returns the PYTHONPATH with the hook, where that is needed and misleads no script."""
    if given := env.get("PYTHONPATH"):  # A sitecustomize in there would hide a mounted one.
        return {"PYTHONPATH": os.pathsep.join((_HOOK, given))}
    return {} if is_mounted or _asks_if_set(argv, folder) else {"PYTHONPATH": _HOOK}


def _place_in(python: Path, others: Sequence[Mount]) -> str | None:
    """Returns None for a Python whose library is not beside it, as for a shim of pyenv.

    The folder around the place becomes the container's own. So it is one to which no installer
    writes, and not below another mount, where the mount point would be made on the real disk.
    """
    if not _RECENT_PYTHON.fullmatch(python.name):
        return None
    for name in ("lib", "lib64"):
        library = (python.parent.parent / name / python.name).resolve()
        if (modules := library / "lib-dynload").is_dir():
            if any(modules.is_relative_to(os.path.realpath(each.target)) for each in others):
                return None
            # Debian's own comes before the smaller folder. A package wins over a module.
            folder = library if (library / "sitecustomize.py").exists() else modules
            return str(folder / "sitecustomize")
    return None


def _asks_if_set(argv: Sequence[str], folder: str) -> bool:
    """Looks at the command, and at the scripts that it names."""
    texts = [command := " ".join(argv)]
    for word in set(_WORD.findall(command)):
        with contextlib.suppress(OSError, ValueError):
            if (path := Path(folder, word)).is_file():
                with path.open(errors="replace") as file:
                    texts.append(file.read(_SCRIPT_BYTES))
    return any(map(_ASKS_IF_SET.search, texts))
