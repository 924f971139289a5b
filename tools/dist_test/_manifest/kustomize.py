"""Builds a kustomize folder, on a copy of just the files that it names.

The copy takes the edits that must come before the build. It also turns Bazel's symlinks, which
kustomize refuses to follow, into files.
"""

import dataclasses
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from _dist_test_formats import documents, encoding, temporary
from _dist_test_formats.errors import FormatError
from dist_test._api import objects
from dist_test._manifest import overrides

BUILD_SECONDS = 120

_FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PLUGIN_LISTS = ("generators", "transformers", "validators")


def folder_of(spec: str | os.PathLike[str]) -> Path | None:
    """Returns the kustomize folder that `spec` names, by itself or by its kustomization file."""
    path = Path(spec)
    folder = path.parent if path.name in _FILE_NAMES else path
    return folder if _kustomization_in(folder) else None


def build(folder: Path, changes: overrides.Overrides) -> tuple[list[Any], overrides.Overrides]:
    """Returns the built objects and the changes still to be made to them, or raises FormatError."""
    with temporary.Folder() as scratch:
        tree = _Copy(scratch.resolve())
        try:
            top = tree.add_folder(folder)
        except OSError as error:
            raise FormatError(str(folder), None, f"cannot copy it: {error}") from None
        remaining = _edit(tree.kustomizations, changes)
        for file, fields in tree.kustomizations.items():
            file.write_text(json.dumps(fields))
        text = _run(top, tree.root, str(folder))
    return [node.value for node in documents.parse(text, str(folder))], remaining


class _Copy:
    """Mirrors files under `root` at their absolute paths, so that `../base` still leads there."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.kustomizations: dict[Path, dict[str, Any]] = {}  # By the copy's path; the top first.

    def add_folder(self, folder: Path) -> Path:
        mirror = self._mirror(folder.resolve())
        file = _kustomization_in(folder)
        if file is None or mirror / file.name in self.kustomizations:
            return mirror
        document = documents.read_one(file)
        if not isinstance(document.value, dict):
            raise document.error("expected a mapping, such as `resources: [job.yaml]`")
        mirror.mkdir(parents=True, exist_ok=True)
        self.kustomizations[mirror / file.name] = document.value
        for path in _paths_in(document, folder):
            self._add(path, folder)
        if resources := document.children.get("resources"):
            # kustomize reads only UTF-8. Other files, which may go into a ConfigMap, stay as is.
            for path in filter(Path.is_file, _paths_in(resources, folder)):
                self._named(path, folder).write_bytes(encoding.read_file(path).encode())
        for key in document.children.keys() & _PLUGIN_LISTS:
            for config in filter(Path.is_file, _paths_in(document.children[key], folder)):
                for path in (p for d in documents.read(config) for p in _paths_in(d, folder)):
                    self._add(path, folder)
        return mirror

    def _add(self, path: Path, folder: Path) -> None:
        named = self._named(path, folder)
        named.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file():
            shutil.copyfile(path, named)
        elif (mirror := self.add_folder(path)).exists() and not named.exists():
            named.symlink_to(mirror)

    def _named(self, path: Path, folder: Path) -> Path:
        """Returns where kustomize will look for a path that `folder` names."""
        return self._mirror(Path(os.path.normpath(folder.resolve() / path.relative_to(folder))))

    def _mirror(self, path: Path) -> Path:
        return self.root / path.relative_to(path.anchor)


def _kustomization_in(folder: Path) -> Path | None:
    files = (folder / name for name in _FILE_NAMES)
    return next((file for file in files if os.path.isfile(file)), None)  # noqa: PTH113


def _paths_in(document: documents.Node, folder: Path) -> Iterator[Path]:
    """Yields each text that names a file or folder, whichever of the many fields holds it."""
    for node in document.walk():
        if isinstance(node.value, str) and "literals" not in node.path:
            for name in dict.fromkeys([node.value, node.value.partition("=")[2]]):
                if name and not name.startswith("/") and os.path.exists(folder / name):  # noqa: PTH110
                    yield folder / name


def _edit(
    kustomizations: Mapping[Path, dict[str, Any]], changes: overrides.Overrides
) -> overrides.Overrides:
    if changes.namespace:
        next(iter(kustomizations.values()))["namespace"] = changes.namespace
    generated = set()
    for file, fields in kustomizations.items():
        # An image keeps its placeholder name through the build, to be replaced afterwards.
        for image in objects.items(fields, "images"):
            if image.get("name") in changes.images:
                fields["images"].remove(image)
        for generator in objects.items(fields, "configMapGenerator"):
            generated.add(name := str(generator.get("name")))
            _set_literals(generator, changes.literals.get(name, {}), file.parent)
    plain = {name: values for name, values in changes.literals.items() if name not in generated}
    return dataclasses.replace(changes, namespace=None, literals=plain)


def _set_literals(generator: dict[str, Any], values: Mapping[str, object], folder: Path) -> None:
    """Sets values before the build, so that name hashes, `vars` and `replacements` see them."""
    lists = (generator.get(key) or [] for key in ("literals", "files", "envs"))
    if not values or not all(isinstance(entries, list) for entries in lists):
        return  # kustomize itself refuses what is no list.

    def others(entries: list[Any] | None) -> list[Any]:
        return [e for e in entries or () if Path(str(e).partition("=")[0]).name not in values]

    # kustomize takes one pair of quotes off a literal.
    added = [f'{key}="{value}"' for key, value in values.items()]
    generator["literals"] = [*others(generator.get("literals")), *added]
    generator["files"] = others(generator.get("files"))
    for position, name in enumerate(generator.get("envs") or ()):
        if (file := folder / str(name)).is_file():
            # Another generator may read the same file, so this one gets its own.
            generator["envs"][position] = own = f".{generator['name']}-{position}.env"
            (folder / own).write_text("\n".join(others(encoding.read_file(file).split("\n"))))


def _run(folder: Path, root: Path, source: str) -> str:
    if kubectl := shutil.which("kubectl"):
        command = [kubectl, "kustomize"]
    elif kustomize := shutil.which("kustomize"):
        command = [kustomize, "build"]
    else:
        raise FormatError(source, None, "a kustomize folder needs kubectl or kustomize on PATH")
    try:
        result = subprocess.run(
            [*command, folder],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=BUILD_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise FormatError(source, None, f"cannot run kustomize: {error}") from None
    if result.returncode:
        said = result.stderr.decode(errors="replace").replace(str(root), "")
        said = re.sub(r"(?m)^(# Warning.*\n|[Ee]rror: )", "", said).strip()
        raise FormatError(source, None, f"kustomize cannot build it: {said}")
    return encoding.decode(result.stdout, source)
