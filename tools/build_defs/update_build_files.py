"""Keeps the Python targets of BUILD files in step with the modules and their imports.

Usage: update_build_files.py [--check], in the root of the checkout, with buildifier on PATH.

Every module gets a target. This sets `imports` and the first list of `deps`, so a dependency
that no import shows goes into a second list: `deps = [...] + [":other"]`. All else is kept:
visibility is the architecture, and is written by hand. A new package starts with its parent's.
"""

import ast
import dataclasses
import json
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

_RULES = {"py_library", "py_binary", "pytest_test"}
_LOAD_PYTEST = 'load("//tools/build_defs:pytest.bzl", "pytest_test")\n'
_PACKAGE_HEADER = re.compile(r"^package\(.*?\)$", re.DOTALL | re.MULTILINE)
_FILES_WITHOUT_TARGETS = (
    "**/testdata/**",
    "examples/bench/*.py",
    "examples/consumer/*.py",
    "examples/local/ddp.py",
    "examples/local/fit_line.py",
    "examples/local/mirrored.py",
    "third_party/pypi/install.py",
    "tools/build_defs/pytest_main.py",
)
_DISTRIBUTIONS = {
    "_pytest": "pytest",
    "absl": "absl_py",
    "google": "google_cloud_storage",
    "re2": "google_re2",
    "xdist": "pytest_xdist",
    "yaml": "pyyaml",
}


@dataclasses.dataclass(frozen=True)
class _Module:
    path: PurePosixPath
    tree: ast.Module

    @property
    def import_root(self) -> PurePosixPath:
        return PurePosixPath("tools" if self.path.parts[0] == "tools" else ".")

    @property
    def name(self) -> str:
        parts = self.path.relative_to(self.import_root).with_suffix("").parts
        return ".".join(parts).removesuffix(".__init__")

    @property
    def target(self) -> str:
        return self.path.parent.name if self.path.stem == "__init__" else self.path.stem

    @property
    def is_test(self) -> bool:
        return self.path.stem.endswith("_test")

    def imported_names(self) -> Iterator[str]:
        for node in ast.walk(self.tree):
            match node:
                case ast.Import(names=names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module=module, names=names):
                    yield from (f"{module}.{alias.name}" for alias in names)
                case ast.Assign(targets=[ast.Name(id="pytest_plugins")], value=plugins):
                    yield from ast.literal_eval(plugins)


def _find_modules() -> dict[str, _Module]:
    excluded = [f":(exclude,glob){pattern}" for pattern in _FILES_WITHOUT_TARGETS]
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.py", *excluded]
    paths = map(Path, subprocess.check_output(listing, text=True).splitlines())
    modules = [
        _Module(PurePosixPath(path), ast.parse(path.read_text(), path))
        for path in paths
        if path.exists()
    ]
    # An __init__.py that holds only a docstring is not needed to import what lies beside it.
    return {
        module.name: module
        for module in modules
        if module.path.stem != "__init__" or len(module.tree.body) > 1
    }


def _locked_distributions() -> set[str]:
    lines = Path("third_party/pypi/requirements.lock").read_text().splitlines()
    return {line.partition("==")[0].replace("-", "_") for line in lines if "==" in line}


def _dependencies(module: _Module, modules: Mapping[str, _Module], locked: set[str]) -> list[str]:
    labels = set()
    for name in module.imported_names():
        while name not in modules and "." in name:
            name = name.rpartition(".")[0]
        if name in modules:
            labels.add(f"//{modules[name].path.parent}:{modules[name].target}")
        elif (distribution := _DISTRIBUTIONS.get(name, name)) in locked:
            labels.add(f"@pypi//{distribution}")
    if module.is_test:
        labels.discard("@pypi//pytest")  # pytest_test adds it.
    return sorted(label.replace(f"//{module.path.parent}:", ":") for label in labels)


def _rule(rule: str, attributes: Mapping[str, str], module: _Module, deps: list[str]) -> str:
    """Returns the text of a target, given the text of the attributes that it had."""
    updated = {"name": json.dumps(module.target), "srcs": json.dumps([module.path.name])}
    updated |= attributes
    _, plus, extra_deps = updated.pop("deps", "").partition("+")
    if deps or plus:
        updated["deps"] = json.dumps(deps) + plus + extra_deps
    if rule == "py_library":
        depth = len(module.path.parent.relative_to(module.import_root).parts)
        updated["imports"] = json.dumps(["/".join([".."] * depth)])
    return f"{rule}({', '.join(f'{key} = {value}' for key, value in updated.items())})"


def _python_rules(text: str) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Yields the whole text, the rule and the attributes of each target that has one source."""
    for statement in ast.parse(text).body:
        match statement:
            case ast.Expr(ast.Call(func=ast.Name(id=rule), keywords=keywords)) if rule in _RULES:
                attributes = {
                    str(keyword.arg): str(ast.get_source_segment(text, keyword.value))
                    for keyword in keywords
                }
                if attributes.get("srcs", "").count('"') == 2:
                    yield str(ast.get_source_segment(text, statement)), rule, attributes


def _inherited_header(build_file: Path) -> str:
    for folder in build_file.parent.parents:
        above = folder / build_file.name
        if above.exists() and (header := _PACKAGE_HEADER.search(above.read_text())):
            return f"{header[0]}\n"
    return ""


def _updated_build_file(build_file: Path, modules: Mapping[str, _Module], locked: set[str]) -> str:
    text = build_file.read_text() if build_file.exists() else _inherited_header(build_file)
    here = {m.path.name: m for m in modules.values() if Path(m.path.parent) == build_file.parent}
    missing = dict(here)
    for old_text, rule, attributes in list(_python_rules(text)):
        (source,) = ast.literal_eval(attributes["srcs"])
        missing.pop(source, None)
        new_text = ""
        if module := here.get(source):
            new_text = _rule(rule, attributes, module, _dependencies(module, modules, locked))
        text = text.replace(old_text, new_text)
    for _, module in sorted(missing.items()):
        rule, size = ("pytest_test", {"size": '"small"'}) if module.is_test else ("py_library", {})
        text += f"\n{_rule(rule, size, module, _dependencies(module, modules, locked))}\n"
    if "pytest_test(" in text and _LOAD_PYTEST not in text:
        text = _LOAD_PYTEST + text
    return subprocess.check_output(["buildifier", "--type=build"], input=text, text=True)


def main(arguments: list[str]) -> str | None:
    modules = _find_modules()
    locked = _locked_distributions()
    stale = []
    for build_file in sorted({Path(m.path.with_name("BUILD.bazel")) for m in modules.values()}):
        text = _updated_build_file(build_file, modules, locked)
        if build_file.exists() and text == build_file.read_text():
            continue
        if "--check" in arguments:
            stale.append(str(build_file))
        else:
            build_file.write_text(text)
    return f"Out of date: {', '.join(stale)}. Run `tools/lint --fix`." if stale else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
