"""Gives a run of a launcher a working folder and a home of its own.

Otherwise runs would see one another's state files, and overwrite the user's results.
"""

import collections
import contextlib
import itertools
import os
import shutil
from pathlib import Path

from dist_test._cli import explore_git, explore_guard

# What lies beyond these limits is linked to. `explore_writes` copies it if Python writes to it.
_MOST_FILES = 2000
_MOST_BYTES = 32 << 20
_LARGEST_FILE = 4 << 20
_MOST_ENTRIES_IN_HOME = 500
_LARGEST_FILE_IN_HOME = 16 << 10
_LINKED = (".hg", ".tox", "node_modules", "site-packages")


def place_of_copy(source: Path, within: Path) -> Path:
    """Leaves room above the copy for the folder's parent, or for all up to its repository's top."""
    top = explore_git.root(source) or source
    if top == source:
        return within / "parent" / (source.name or "root")
    return within / (top.name or "root") / source.relative_to(top)


def copy_working_folder(source: Path, within: Path, kubeconfig: Path) -> None:
    """Copies it to `place_of_copy`, among links so that ../config.yaml leads where it did."""
    target = place_of_copy(source, within)
    trees = _copy_files(source, target, kubeconfig)
    for folder, copy in zip(source.parents, target.parents, strict=False):
        if copy == within:
            break
        for entry in _entries(folder):
            if entry.name == ".git":
                trees.append((folder, copy))
            elif entry.name in explore_git.NOT_AS_LINKS:
                with contextlib.suppress(OSError):
                    shutil.copyfile(entry, copy / entry.name)
            elif not (copy / entry.name).exists():
                (copy / entry.name).symlink_to(entry)
    for tree in trees:
        explore_git.copy_repository(*tree)


def _copy_files(source: Path, target: Path, kubeconfig: Path) -> list[tuple[Path, Path]]:
    """Copies the files nearest to the top. The run's kubeconfig replaces any among them.

    Returns each folder that has a `.git`, with its copy, which does not.
    """
    files, size = _MOST_FILES, _MOST_BYTES
    target.mkdir(parents=True)
    folders, trees = collections.deque([(source, target)]), []
    while folders:
        folder, copy = folders.popleft()
        for entry in _entries(folder):
            twin, files = copy / entry.name, files - 1
            with contextlib.suppress(OSError):  # It is unreadable, or has just gone.
                if entry.name == ".git":
                    trees.append((folder, copy))
                elif _leads_within(entry, source):
                    twin.symlink_to(entry.readlink())
                elif files > 0 and _is_worth_entering(entry, target):
                    twin.mkdir()
                    folders.append((entry, twin))
                elif entry.name in explore_git.NOT_AS_LINKS or (
                    files > 0
                    and entry.is_file()
                    and entry.stat().st_size < min(size, _LARGEST_FILE)
                ):
                    size -= _copy(entry, twin, kubeconfig)
                else:
                    twin.symlink_to(entry)
    return trees


def make_home(target: Path, kubeconfig: Path) -> None:
    """Links to all that is in the user's home, but for `.kube` and what is Git's.

    The small folders and files nearest to the top are copies, so even a shell's writes stay here.
    """
    (target / ".kube").mkdir(parents=True)
    shutil.copyfile(kubeconfig, target / ".kube/config")
    room = _MOST_ENTRIES_IN_HOME
    home = Path("~").expanduser()
    entries = collections.deque(
        each for each in _entries(home) if each.name not in (".kube", ".git", ".gitconfig")
    )
    while entries:
        twin = target / (entry := entries.popleft()).relative_to(home)
        inner = _few_entries(entry, room // 4) if room > 4 else None
        if inner is not None and entry / ".git" not in inner and _is_worth_entering(entry, target):
            twin.mkdir()
            entries += inner
            room -= len(inner) + 1
            continue
        with contextlib.suppress(OSError):
            if entry.is_file() and entry.stat().st_size < _LARGEST_FILE_IN_HOME:
                _copy(entry, twin, kubeconfig)
                continue
        twin.symlink_to(entry)


def _leads_within(entry: Path, top: Path) -> bool:
    """Whether it is a link such as `latest -> runs/7`, which means the same in a copy."""
    if not entry.is_symlink() or entry.readlink().is_absolute():
        return False
    return Path(os.path.normpath(entry.parent / entry.readlink())).is_relative_to(top)


def _few_entries(folder: Path, most: int) -> list[Path] | None:
    """Returns None if there are more, or it is no folder that can be read."""
    try:
        with os.scandir(folder) as found:
            entries = sorted(Path(each) for each in itertools.islice(found, most + 1))
    except OSError:
        return None
    return entries if len(entries) <= most else None


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _is_worth_entering(entry: Path, target: Path) -> bool:
    if entry.is_symlink() or not entry.is_dir() or entry.name in _LINKED:
        return False
    is_environment = (entry / "pyvenv.cfg").exists() or (entry / "conda-meta").exists()
    # The working folder may hold the temporary one, with the folders of all runs.
    is_temporary = entry.name.startswith("dist-test-") and entry.parent in target.parents
    return not (is_environment or is_temporary or os.path.ismount(entry))


def _copy(file: Path, twin: Path, kubeconfig: Path) -> int:
    content = file.read_bytes()
    is_kubeconfig = file.suffix in ("", ".yaml", ".yml", ".json", ".conf", ".config", ".kubeconfig")
    if is_kubeconfig and explore_guard.is_kubeconfig(content):
        content = kubeconfig.read_bytes()
    twin.write_bytes(content)
    shutil.copystat(file, twin)
    return len(content)
