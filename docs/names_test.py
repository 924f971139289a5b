"""Fails if a public name is missing from the manual.

A name counts only where it is set as code. A member or an argument must be on a page that also
names its class or function, so that another's `timeout` does not pass for it.
"""

import dataclasses
import enum
import importlib
import inspect
import pkgutil
import re

import pytest

import dist_test
from dist_test import pytest_plugin
from dist_test._cli import main
from dist_test.scripts import run_distributed_benchmarks, test_runner
from docs import pages

NOT_THE_MANUAL = {"CONTRIBUTING.md", "architecture.md"}
PAGES = [
    set(re.findall(r"--[\w-]+|\w+", pages.code(page)))
    for page in pages.CURRENT
    if page.name not in NOT_THE_MANUAL
]
PROGRAMS = [main.PROGRAM, test_runner._PROGRAM, run_distributed_benchmarks._PROGRAM]


def public_modules():
    yield "fake_apiserver"
    for package in map(importlib.import_module, ("dist_test", "dist_test.scripts")):
        yield package.__name__
        for module in pkgutil.iter_modules(package.__path__):
            if not (module.ispkg or module.name.startswith("_") or module.name.endswith("_test")):
                yield f"{package.__name__}.{module.name}"


def public_names(module):
    def is_its_own(value):
        home = getattr(value, "__module__", module.__name__)
        return home == module.__name__ and not inspect.ismodule(value)

    own = (name for name, value in vars(module).items() if name[0] != "_" and is_its_own(value))
    return getattr(module, "__all__", None) or list(own)


def keywords(function):
    return [
        each.name
        for each in inspect.signature(function).parameters.values()
        if each.kind is each.KEYWORD_ONLY or each.default is not each.empty
    ]


def members(cls):
    """Returns a class's public methods, properties, fields and attributes, with its bases'."""
    if issubclass(cls, enum.Enum):
        return {member.value: None for member in cls}
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith(("dist_test", "fake_apiserver")):
            found |= dict.fromkeys([*attributes(base), *inspect.get_annotations(base)]) | vars(base)
    return {name: value for name, value in found.items() if not name.startswith("_")}


def attributes(cls):
    if dataclasses.is_dataclass(cls) or "__init__" not in vars(cls):
        return []
    return re.findall(r"self\.(\w+)(?:: .*)? = ", inspect.getsource(cls.__init__))


def paths(module):
    """Yields each name with those that it belongs to, as in ("Job", "wait", "timeout")."""
    for name in public_names(module):
        value = getattr(module, name)
        yield (name,)
        if inspect.isfunction(value):
            yield from ((name, keyword) for keyword in keywords(value))
        elif inspect.isclass(value):
            if inspect.isfunction(value.__init__) and not issubclass(value, enum.Enum):
                yield from ((name, keyword) for keyword in keywords(value.__init__))
            for member, attribute in members(value).items():
                yield name, member
                if inspect.isfunction(attribute):
                    yield from ((name, member, keyword) for keyword in keywords(attribute))


def missing(named):
    absent = {".".join(path) for path in named if not any(map(set(path).issubset, PAGES))}
    return "\n".join(sorted(absent))


@pytest.mark.parametrize("module", list(public_modules()))
def test_the_python_api(module):
    assert missing(paths(importlib.import_module(module))) == ""


def test_members_and_arguments_are_among_the_names():
    some = {
        ("Job", "uid"),
        ("Job", "wait", "run_timeout"),
        ("Replica", "pod"),
        ("connect", "kinds"),
    }
    assert some <= set(paths(dist_test))
    assert missing([("Job", "wait", "nccl_on_gloo")]) == "Job.wait.nccl_on_gloo"


def test_commands_and_their_flags():
    commands = [program.load(name) for program in PROGRAMS for name in program.names]
    flags = [f"--{option.name}" for command in commands for option in command.all_options]
    assert missing((name,) for name in (*main.PROGRAM.names, *flags)) == ""


def test_pytests_options_and_the_markers_arguments():
    options = re.findall(r'"(--dist-test-[\w-]+)"', inspect.getsource(pytest_plugin))
    arguments = [("fake_cluster", name) for name in pytest_plugin._OWN_ARGUMENTS]
    assert options
    assert missing([*((option,) for option in options), *arguments]) == ""


def test_help_names_both_ways_to_run_without_a_cluster(capsys):
    assert main.PROGRAM.main(["--help"]) == 0
    assert {"--fake", "--local"} <= set(capsys.readouterr().out.split())
