"""The repository in a run's copy of the working folder."""

import os
import shutil
import subprocess

import pytest

from dist_test._cli import explore_folders, explore_git

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="It needs Git.")


def shell(folder, script, home=os.devnull):
    variables = {
        key: value for key, value in os.environ.items() if key not in explore_git.VARIABLES
    }
    variables |= {"HOME": str(home), "XDG_CONFIG_HOME": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["sh", "-ec", script]
    return subprocess.check_output(command, cwd=folder, env=variables, text=True)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    shell(
        folder := tmp_path_factory.mktemp("user"),
        """
        git init -q --bare --template= origin
        git init -q --template= main; cd main
        git config user.name A; git config user.email a@example.com
        git remote add origin "$PWD/../origin"; git config remote.origin.pushurl "$PWD/../origin"
        mkdir -p jobs/train docs .venv .git/hooks
        touch jobs/train/launch.py docs/index.md launch.py .venv/pyvenv.cfg
        printf '.venv/\\n*.log' > .gitignore
        git add .; git commit -qm first
        git worktree add -q ../worktree
        git clone -q --separate-git-dir=../kept . ../module; cp .git/config ../kept
        git -C ../module config core.worktree "$PWD/../module"
        printf '#!/bin/sh\\ntouch %s/hooked\\n' "$PWD" > .git/hooks/post-commit
        chmod +x .git/hooks/post-commit
        """,
    )
    return folder


@pytest.fixture
def home(user, tmp_path_factory, monkeypatch):
    (user / "settings").write_text("[user]\nname = A\nemail = a@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(user / "settings"))
    explore_git.configure(
        folder := tmp_path_factory.mktemp("home"), spare_older_than=user / "settings"
    )
    return folder


def test_no_branch_or_setting_of_the_users_can_be_changed(user, home):
    before = contents(user)

    told = shell(
        home,
        f"""
        git config --global user.name Bot
        git -C {user}/main tag launched 2>/dev/null || echo refused
        git clone -q --template= {user}/main clone; cd clone
        git commit -q --allow-empty -m more; git log -1 --format=%an
        git push -q origin HEAD:refs/heads/more 2>/dev/null || echo refused
        """,
        home,
    )

    assert told.split() == ["refused", "Bot", "refused"]
    assert contents(user) == before


@pytest.mark.parametrize(
    "place", ["main", "main/jobs", "worktree", "worktree/jobs/train", "module"]
)
def test_a_launcher_commits_and_pushes_only_within_its_run(user, home, place, tmp_path):
    before = contents(user)

    explore_folders.copy_working_folder(user / place, tmp_path, tmp_path / "kubeconfig")
    told = shell(
        explore_folders.place_of_copy(user / place, tmp_path),
        f"""
        touch ignored.log; git status --porcelain
        echo more >> launch.py; git add -A; git commit -qam snapshot; git tag launched
        git push -q origin HEAD HEAD:refs/heads/snapshot
        git push -q {user}/origin HEAD 2>/dev/null || echo refused
        git log --format=%s; git show --format= --name-only --relative
        """,
        home,
    )

    assert told.split() == ["refused", "snapshot", "first", "launch.py"]
    assert contents(user) == before
