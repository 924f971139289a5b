"""A Python under the guard, with no cluster. The hook cannot be removed, so it is a subprocess."""

import contextlib
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from dist_test._cli import explore_folders, explore_guard, explore_leftovers

PRELUDE = """
import os, pathlib, shelve, shutil, sqlite3, sys
user = sys.argv[1]
def rows(name, change=None):
    connection = sqlite3.connect(name, uri=True, isolation_level=None)
    if change:
        connection.execute(change)
    return connection.execute("select count(*) from runs").fetchone()[0]
def refused(function, *arguments):
    try:
        function(*arguments)
    except PermissionError as error:
        return "--allow_writes" in str(error)
"""


@pytest.fixture
def user(tmp_path):
    (tmp_path / "user/runs/old").mkdir(parents=True)
    (tmp_path / "user/runs/old/log").write_text("mine")
    return tmp_path / "user"


@pytest.fixture
def run(tmp_path, user):
    def run(program, *, allow_writes=False):
        """Runs it in a folder of links to the user's files, and returns the warnings."""
        (work := tmp_path / "scratch/work").mkdir(parents=True)
        for entry in user.iterdir():
            (work / entry.name).symlink_to(entry)
        warnings, guard = [], work.with_name("guard")
        with explore_leftovers.journal(warnings.append, may_stay=allow_writes) as journal:
            writes = {"scratch": str(work.parent), "copies": [str(work)], "journal": str(journal)}
            writes["allow_writes"] = allow_writes
            explore_guard.prepare(guard, writes, server="", allow_network=False)
            variables = {**os.environ, "PYTHONPATH": f"{guard}:{tmp_path}"}
            command = [sys.executable, "-c", PRELUDE + program, user]
            subprocess.run(command, cwd=work, env=variables, check=True)
        return warnings

    return run


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def database(path, mode="delete"):
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(
        f"pragma synchronous=off; pragma journal_mode={mode};"
        "create table runs(id); insert into runs values (1), (2)"
    )
    return contextlib.closing(connection)


def test_sqlite_changes_only_copies(user, run):
    with (
        database(user / "plain.db"),
        database(user / "runs/a b.db"),
        database(user / "runs/old/live.db", "wal"),  # Its rows are still in the log.
    ):
        (user / "alias.db").symlink_to("runs/old/live.db")
        before = contents(user)
        warnings = run("""
assert refused(rows, f"{user}/plain.db") and refused(rows, f"file://{user}/plain.db?mode=rw")
assert rows(f"file:{user}/plain.db?mode=ro") == 2
for name in pathlib.Path("plain.db"), "file:runs/a%20b.db?mode=rw", "alias.db", "runs/old/live.db":
    assert rows(name, "delete from runs where id = 1") == 1, name
for name in (":memory:", "", f"file:{user}/plain.db?mode=memory", "runs/new.db"):
    assert rows(name, "create table runs(id)") == 0
""")

        assert (contents(user), warnings) == (before, [])


def test_dbm_changes_only_copies(user, run, tmp_path):
    # Few Pythons are built with it. Like the real one, this writes where no audit hook sees it.
    (tmp_path / "_gdbm.py").write_text(
        "import os\n"
        "error = OSError\n"
        "def open(path, flags, mode):\n"
        "    assert flags == 'r' or os.system(f'echo more >> {path}') == 0\n"
    )
    before = contents(user)

    run("""
import dbm.gnu
dbm.gnu.open("runs/old/log", "w", 0o666)
assert open("runs/old/log").read() == "minemore\\n"
dbm.gnu.open(f"{user}/runs/old/log", "r", 0o666)
assert refused(dbm.gnu.open, f"{user}/runs/old/log", "c", 0o666)
""")

    assert contents(user) == before


def test_nothing_is_written_through_a_link(user, run):
    for name in ("append", "replace", "touch", "tree", "rename", "new"):
        (user / name).mkdir()
        (user / name / "file").write_text("mine")
        os.utime(user / name / "file", (0, 0))
    before = contents(user)

    warnings = run("""
print("more", file=open("append/file", "a"), flush=True)
assert open("append/file").read() == "minemore\\n"
os.symlink("replace", "latest")
pathlib.Path("latest/file").write_text("new")
assert open("replace/file").read() == "new"
pathlib.Path("touch/file").touch()
shutil.rmtree("tree")
os.rename("rename/file", "rename/other")
os.makedirs("new/a/b")
open("runs/old/done", "x")
assert open("runs/old/log").read() == "mine"
""")

    assert (contents(user), warnings) == (before, [])
    assert (user / "touch/file").stat().st_mtime == 0


def test_what_is_made_elsewhere_is_set_aside_and_what_was_there_stays(user, run):
    (user / "lock").touch()
    before = contents(user)

    moved, kept = run("""
os.chdir(user)
assert refused(os.rename, "runs", "moved") and refused(os.remove, "lock")
assert refused(open, "runs/old/log", "a")
for _ in range(2):
    pathlib.Path("lock").write_text("1")
    pathlib.Path("runs/done").write_text("1")
os.makedirs("partial/a")
open("partial/a/model", "w")
os.rename("partial", "final")
os.mkdir("latest"); open("latest/log", "w"); shutil.rmtree("latest")
os.symlink("runs/old", "latest")
""")

    aside = [Path(line) for line in moved.split("\n  ")[1:]]
    assert [each.name.split(".")[1] for each in aside] == ["final", "latest", "done"]
    assert (aside[0] / "a/model").exists()
    left = {path: data for path, data in contents(user).items() if ".simulated-" not in str(path)}
    assert left == {**before, user / "lock": b"1"}
    assert kept.endswith(f":\n  {user / 'lock'}")


def test_a_file_of_the_users_that_a_shell_has_moved_stays_where_it_is(user, run):
    os.utime(user / "runs/old/log", (0, 0))

    (kept,) = run("""
os.chdir(user)
os.mkdir("partial"); os.system("mv runs/old partial"); os.rename("partial", "archive")
""")

    assert (user / "archive/old/log").read_text() == "mine"
    assert kept.endswith(f":\n  {user / 'archive'}")


def test_a_hard_link_or_a_mode_is_no_way_to_the_users_file(user, run):
    mode = (user / "runs/old/log").stat().st_mode

    run(f"""
assert refused(os.link, f"{{user}}/runs/old/log", "twin")
assert refused(os.chmod, f"{{user}}/runs/old/log", 0o400)
os.chmod(f"{{user}}/runs/old/log", {mode})
os.link("runs/old/log", "twin"); os.chmod("twin", 0o700); open("twin", "w")
""")

    assert (user / "runs/old/log").read_text() == "mine"
    assert (user / "runs/old/log").stat().st_mode == mode


def test_a_relative_link_is_the_same_in_the_copy(user, tmp_path):
    (user / "latest").symlink_to("runs/old")

    explore_folders.copy_working_folder(user, tmp_path / "work", tmp_path / "kubeconfig")

    copy = explore_folders.place_of_copy(user, tmp_path / "work")
    assert (copy / "latest").readlink() == Path("runs/old")


def test_git_may_only_read_a_repository_that_has_no_copy(user, run):
    (user / "runs/.git").mkdir()

    run("""
def git(line, cwd=None):
    sys.audit("subprocess.Popen", "git", ["git", *line.split()], cwd, None)
assert refused(git, "commit -am snapshot", "runs/old")
assert refused(git, f"-C {user}/runs tag -a v1")
for line in ("rev-parse HEAD", "tag --points-at HEAD", "branch --show-current", "merge-base a b"):
    git(line, "runs")
os.mkdir(".git")
git("commit -am snapshot")
""")


def test_allowed_writes_stay_and_are_all_named(user, run):
    paths = [user / name for name in ("a", "b", "c", "runs/old/log")]

    (warning,) = run(f"for p in {list(map(str, paths))}: open(p, 'w')", allow_writes=True)

    assert warning.split("\n  ")[1:] == list(map(str, paths))
    assert [path.read_text() for path in paths] == [""] * 4


def test_what_a_shell_writes_in_the_home_stays_in_the_run(user, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(user))
    (kubeconfig := tmp_path / "kubeconfig").touch()

    explore_folders.make_home(tmp_path / "home", kubeconfig)
    (tmp_path / "home/runs/old/done").touch()

    assert (tmp_path / "home/runs/old/log").read_text() == "mine"
    (tmp_path / "home/runs/old/log").write_text("the run's")
    assert (user / "runs/old/log").read_text() == "mine"
    assert not (user / "runs/old/done").exists()
