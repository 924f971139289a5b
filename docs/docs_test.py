"""Follows the manual's links, and runs those of its examples that the embedded cluster can.

A page with `console` blocks is followed from top to bottom, as a reader would follow it. Each
command must print what the page shows, where `...` stands for any lines, or for part of one. A
`python` block that starts with a file's name is added to that file, and a `diff` block is applied.
"""

import contextlib
import inspect
import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dist_test
import fake_apiserver
from dist_test._cli import main
from docs import pages
from test_support import command_line, kubectl

pytest_plugins = ["dist_test.pytest_plugin"]

FILE_NAME = re.compile(r"# (\w+\.py)\n")
FIRST_EXAMPLE = "dist-test run examples/bad-sample.yaml --local"
# The rest depends on which replicas have exited by the verdict, and has a test of its own.
FIRST_EXAMPLE_ALWAYS_PRINTS = """\
...
FAILED examples/bad-sample.yaml: PyTorchJob train failed: worker-1 ...
Its log says: KeyError: 'label'
...
"""


def command_lines(*languages):
    """Yields the arguments of each `dist-test` command, be it a step of a CI workflow."""
    for block in pages.blocks(*languages):
        pattern = r"^(?:\$ | *- run: )?dist-test (?!-)((?:.*\\\n)*.*)"
        for found in re.finditer(pattern, block.text, re.MULTILINE):
            line = block.line + block.text.count("\n", 0, found.start())
            yield pages.Example(block.page, line, block.language, found[1].replace("\\\n", ""))


def words_of(example):
    return shlex.split(example.text.removesuffix("&"), comments=True)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", pages.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yields the file and the anchor of each link within the repository."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", pages.prose(page)):
        path, _, anchor = link.partition("#")
        yield page.parent / path if path else page, anchor


def python_entries():
    """Yields each test function of the blocks that stand alone, or None for a plain script."""
    for block in pages.blocks("python"):
        if re.search("examples/|import kubernetes", block.text) and not FILE_NAME.match(block.text):
            for name in re.findall(r"^def (test_\w+)", block.text, re.MULTILINE) or [None]:
                yield block, name


def commands_and_outputs(block):
    for step in re.split(r"^\$ ", block.text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, _, output = step.partition("\n")
        yield command, output


def is_shown(output, shown):
    pattern = "".join(
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r" *\n"
        for line in shown.splitlines()
    )
    return re.fullmatch(pattern, output) is not None


def apply_diff(text):
    name, *lines = text.splitlines(keepends=True)
    file = Path(name.removeprefix("--- ").strip())
    before, after = ("".join(one[1:] for one in lines if one[0] != sign) for sign in "+-")
    assert file.read_text().count(before) == 1, text
    file.write_text(file.read_text().replace(before, after))


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """Works in a folder with a copy of `examples`, with this Python and the pinned kubectl."""
    folder, programs = tmp_path / "dist-test", tmp_path / "bin"
    shutil.copytree(
        pages.ROOT / "examples",
        folder / "examples",
        ignore=shutil.ignore_patterns("__pycache__", "bazel-*"),
        copy_function=shutil.copyfile,  # Bazel's files are read-only.
    )
    (tmp_path / "pytest.ini").touch()  # So that pytest finds no settings further up.
    programs.mkdir()
    (programs / "python").symlink_to(Path(sys.executable).resolve())
    path = kubectl.environment(tmp_path / "unused")["PATH"]
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{path}")
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "kubectl-cache"))
    monkeypatch.setenv("PYTHONPATH", command_line.environment()["PYTHONPATH"])


@pytest.fixture
def terminal(checkout, capfd, monkeypatch):
    """Runs a command, and returns its exit status and all that it printed."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "dist_test.pytest_plugin")
    monkeypatch.setenv("COLUMNS", "100")
    for name in ("CI", "BUILD_NUMBER"):  # Pages show a terminal, and with these pytest prints more.
        monkeypatch.delenv(name, raising=False)

    def run(command):
        status = 0
        match shlex.split(command, comments=True):
            case ["cd", folder]:
                os.chdir(folder)
            case ["dist-test", *words]:  # In this process, which saves the time of its imports.
                with contextlib.redirect_stderr(sys.stdout):
                    status = main.PROGRAM.main(words)
            case ["pytest", *words]:
                status = subprocess.call([*command_line.PYTEST, *words])
            case words:
                status = subprocess.call(words)
        return status, "".join(capfd.readouterr())

    return run


@pytest.mark.parametrize("page", pages.ALL, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in links(page):
        if target.suffix == ".md":
            assert anchor in {"", *anchors(target)}, target


@pytest.mark.skipif(
    not (pages.ROOT / "WORKSPACE").exists(), reason="Bazel hides the rest of the tree"
)
def test_links_lead_to_files():
    assert [target for page in pages.ALL for target, _ in links(page) if not target.exists()] == []


@pytest.mark.parametrize("example", list(command_lines("sh", "console", "yaml")), ids=str)
def test_command_has_those_flags(example):
    name, *words = words_of(example)
    assert name in main.PROGRAM.names
    known = {"--help", *(f"--{option.name}" for option in main.PROGRAM.load(name).all_options)}
    own = itertools.takewhile(lambda word: word != "--", words)
    assert {word.partition("=")[0] for word in own if word.startswith("--")} <= known


@pytest.mark.parametrize(
    "example",
    [
        line
        for line in command_lines("sh", "yaml")
        if re.search("--fake|^check ", line.text) and "examples/" in line.text
    ],
    ids=str,
)
def test_command_succeeds(example, terminal):
    status, output = terminal(f"dist-test {example.text}")
    assert status == 0, output


@pytest.mark.parametrize(
    "page", sorted({block.page for block in pages.blocks("console")}), ids=lambda page: page.name
)
def test_page_shows_what_its_commands_print(page, terminal):
    for block in pages.blocks_of(page):
        if block.language == "diff":
            apply_diff(block.text)
        elif block.language == "python" and (name := FILE_NAME.match(block.text)):
            with Path(name[1]).open("a") as file:
                file.write(block.text)
        elif block.language == "console":
            for command, shown in commands_and_outputs(block):
                expected = FIRST_EXAMPLE_ALWAYS_PRINTS if command == FIRST_EXAMPLE else shown
                status, output = terminal(command)
                assert is_shown(output, expected), f"{block}: `{command}` prints:\n{output}"
                assert bool(status) == bool(re.search("FAILED|failed|error:", shown)), output


def test_the_readme_shows_the_diagnosis_once_all_victims_have_exited(checkout):
    def in_any_order(text):
        return re.sub("master-0|worker-[02]", "VICTIM", text)

    first_block = next(pages.blocks_of(pages.ROOT / "README.md"))
    shown = dict(commands_and_outputs(first_block))[FIRST_EXAMPLE].partition(".yaml: ")[2]
    with (
        fake_apiserver.FakeCluster(local=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        with pytest.raises(dist_test.JobFailed):
            cluster.submit("examples/bad-sample.yaml").wait()
        until_failed = ["--for=jsonpath={.status.phase}=Failed", "--timeout=100s"]
        kubectl.run(fake.kubeconfig, "wait", "pods", "--all", *until_failed)
        diagnosis = f"{cluster.job('pytorchjob/train').diagnose()}\n"
    assert is_shown(in_any_order(diagnosis), in_any_order(shown)), diagnosis


@pytest.mark.parametrize(
    ("shown", "matches"),
    [
        ("one\ntwo (2)\nthree\n", True),
        ("...\nt... (2)\n...\n", True),
        ("one\ntwo (2)\n", False),
        ("one\nthree\n", False),
        ("one...\nthree\n", False),
        ("...\ntwo (3)\n...\n", False),
    ],
)
def test_only_dots_leave_output_out(shown, matches):
    assert is_shown("one\ntwo (2)\nthree\n", shown) is matches


@pytest.mark.parametrize(
    "example",
    [
        block
        for block in pages.blocks("yaml")
        if re.search(r"^(rules|nodes|quotas|faults|images):", block.text, re.MULTILINE)
    ],
    ids=str,
)
def test_scenario_starts_a_cluster(example, tmp_path):
    scenario = tmp_path / "scenario.yaml"
    scenario.write_text("version: 1\n" + example.text.replace("version: 1\n", ""))
    fake_apiserver.FakeCluster(scenario, local="images:" in example.text).close()


@pytest.mark.parametrize(("example", "function"), list(python_entries()), ids=str)
def test_python_passes(example, function, checkout, request):
    if function is None:
        request.getfixturevalue("kubeconfig")  # So that `connect()` finds the embedded cluster.
    names = {}
    exec(compile("\n" * (example.line - 1) + example.text, example.page, "exec"), names)
    if function is not None:
        test = names[function]
        test(*map(request.getfixturevalue, inspect.signature(test).parameters))
