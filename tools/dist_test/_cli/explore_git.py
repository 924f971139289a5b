"""Gives a run a Git repository to throw away, since many a launcher commits or tags its code."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

# Git sets these for its hooks, and they would lead to the user's repository.
VARIABLES = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_CONFIG", "GIT_CONFIG_GLOBAL"),
)
# Git does not read these through a link.
NOT_AS_LINKS = (".gitignore", ".gitattributes", ".gitmodules")

_SHARED = ("packed-refs", "refs", "reftable", "info", "shallow")
_OF_A_WORKTREE = ("HEAD", "index", "sharedindex.*", "refs", "reftable", "info")
# Settings that would lead out of the copy.
_LEADING_OUT = re.compile(r"(?im)^[ \t]*(worktree|pushurl)[ \t]*=.*\n?")
_REMOTE = re.compile(r'(?im)^[ \t]*(\[remote ".*"\])')
_SETTINGS = """
[core]
hooksPath = /dev/null
fsmonitor = false
[gc]
auto = 0
[maintenance]
auto = false
[receive]
denyCurrentBranch = ignore
"""
_GUARDS = """
[core]
hooksPath = {hooks}
[url "/dev/null/a run may not push to "]
pushInsteadOf =
"""
# Git runs this before it changes any branch or tag, whoever has started it.
_HOOK = """#!/bin/sh
[ "$1" = prepared ] && folder=$(git rev-parse --git-common-dir) || exit 0
[ -z "$(find "$folder" -maxdepth 1 ! -cnewer {began})" ] && exit 0
echo "dist-test explore: a run may not change the repository in $PWD," \\
  "unless you pass --allow_writes" >&2
exit 1
"""


def root(folder: Path) -> Path | None:
    """Returns the top of the working tree that a folder is in."""
    return next((each for each in (folder, *folder.parents) if _git_folder(each)), None)


def copy_repository(source: Path, target: Path) -> None:
    """Gives the copy of a working tree its `.git`, which borrows the objects of the user's."""
    if not (own := _git_folder(source)):
        return
    copy = shared_copy = target / ".git"
    copy.mkdir()
    shared = own
    if (own / "commondir").exists():  # It was made by `git worktree add`.
        shared, shared_copy = own / _read(own / "commondir").strip(), copy / "common"
        (copy / "commondir").write_text("common\n")
        _copy(own, copy, _OF_A_WORKTREE)
    (shared_copy / "objects/info").mkdir(parents=True)
    (shared_copy / "objects/info/alternates").write_bytes(bytes(shared.resolve() / "objects"))
    (shared_copy / "refs").mkdir(exist_ok=True)
    _copy(shared, shared_copy, _SHARED if shared != own else {*_SHARED, *_OF_A_WORKTREE})
    config = _LEADING_OUT.sub("", _read(shared / "config"))
    # A push to a remote succeeds, and comes back here.
    address = json.dumps(str(copy), ensure_ascii=False)
    pushes = "".join(f"{remote}\npushurl = {address}\n" for remote in _REMOTE.findall(config))
    (shared_copy / "config").write_bytes(os.fsencode(config + _SETTINGS + pushes))
    more = _LEADING_OUT.sub("", _read(own / "config.worktree"))
    (copy / "config.worktree").write_bytes(os.fsencode(more))
    _overlook_links(source, target, shared_copy / "info/exclude")


def configure(home: Path, *, spare_older_than: Path | None) -> None:
    """Gives a run's home a copy of the user's settings, which it may change.

    Args:
        spare_older_than: No repository that is older than this file may be changed, nor pushed to.
    """
    settings = _read(Path(os.environ.get("GIT_CONFIG_GLOBAL", "~/.gitconfig")).expanduser())
    if spare_older_than is not None:
        (hooks := home / ".dist-test-hooks").mkdir()
        hook = hooks / "reference-transaction"
        hook.write_bytes(os.fsencode(_HOOK.format(began=shlex.quote(str(spare_older_than)))))
        hook.chmod(0o700)
        settings += _GUARDS.format(hooks=json.dumps(str(hooks), ensure_ascii=False))
    (home / ".gitconfig").write_bytes(os.fsencode(settings))


def _git_folder(tree: Path) -> Path | None:
    """In a submodule or a further worktree, `.git` is a file that names the folder."""
    folder = tree / ".git"
    if named := _read(folder).partition("gitdir:")[2].strip():
        folder = tree / named
    return folder if os.path.lexists(folder / "HEAD") else None


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""


def _copy(source: Path, target: Path, patterns: Iterable[str]) -> None:
    """Follows links, as Git would write through them."""
    for entry in (entry for pattern in patterns for entry in source.glob(pattern)):
        with contextlib.suppress(OSError):  # The user's own Git may be at work.
            if entry.is_dir():
                locks = shutil.ignore_patterns("*.lock")
                shutil.copytree(entry, target / entry.name, ignore=locks, dirs_exist_ok=True)
            else:
                shutil.copy2(entry, target / entry.name)


def _overlook_links(source: Path, target: Path, exclude: Path) -> None:
    """What is only linked to would else look changed, to a launcher that wants a clean tree."""
    links: set[bytes] = set()
    for folder, folders, _ in os.walk(target):
        folders[:] = [name for name in folders if name != ".git"]
        inner = Path(folder).relative_to(target)
        for tree in (target, source):  # The user's link to a small file has become a file.
            with contextlib.suppress(OSError), os.scandir(tree / inner) as entries:
                links |= {bytes(inner / each.name) for each in entries if each.is_symlink()}
    if not links:
        return
    exclude.parent.mkdir(exist_ok=True)
    with exclude.open("ab") as file:
        for link in links:
            if (target / os.fsdecode(link)).is_dir():
                file.write(b"\n/" + re.sub(rb"[][*?\\ ]", rb"\\\g<0>", link) + b"\n")
    with contextlib.suppress(FileNotFoundError):  # Then the launcher has no Git either.
        tracked = _git(target, ["ls-files", "-z"]).split(b"\0")
        below = tuple(link + b"/" for link in links)
        linked = [path for path in tracked if path in links or path.startswith(below)]
        if linked:
            _git(
                target, ["update-index", "--assume-unchanged", "-z", "--stdin"], b"\0".join(linked)
            )


def _git(tree: Path, words: list[str], given: bytes = b"") -> bytes:
    variables = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    command = ["git", "--git-dir=.git", *words]  # So that it never looks for another above.
    done = subprocess.run(command, cwd=tree, env=variables, input=given, capture_output=True)
    return done.stdout
