"""Gives volumes folders of this machine, and puts those in the place of their mount paths."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import references, runtime

_OWN_TO_THE_POD = {"emptyDir", "configMap", "secret", "downwardAPI", "projected", "ephemeral"}
# Programs know these by heart, and this machine has them too.
_LEFT_ALONE = ("/dev/", "/proc/", "/sys/")
# After `"$HOME"`, a slash goes on with that path.
_QUOTED_EXPANSION = re.compile(r'(?:\$\w+|\$\{[^{}]*\}|\$\([^()]*\))"\Z')


class Folders:
    def __init__(self, api: component.Api) -> None:
        self._api = api
        self._root: Path | None = None

    def scratch(self, pod: Object) -> Path:
        """Returns an empty folder that goes with the pod."""
        return _made(self._below("pods", pod["metadata"]["uid"], "scratch"))

    def mounts(
        self, pod: Object, container: Object, env: Mapping[str, str], given: Mapping[str, str]
    ) -> dict[str, str]:
        """Returns the path here for each path in the container; those `given` stay as they are."""
        volumes = {volume["name"]: volume for volume in references.mounted_volumes(pod)}
        paths = dict(given)
        for mount in container.get("volumeMounts", ()):
            inside = os.path.normpath("/" + mount["mountPath"].lstrip("/"))
            is_taken = inside in paths or inside == "/" or f"{inside}/".startswith(_LEFT_ALONE)
            if mount["name"] in volumes and not is_taken:
                part = mount.get("subPath") or references.expand(mount.get("subPathExpr", ""), env)
                path = self._folder_of(pod, volumes[mount["name"]], inside) / part
                paths[inside] = str(path if path.exists() or not part else _made(path))
        self._nest(paths)
        return paths

    def message_file(self, pod: Object, container: Object) -> Path:
        """Returns the file that stands for a container's `terminationMessagePath`."""
        folder = _made(self._below("pods", pod["metadata"]["uid"], "messages"))
        return folder / str(container["name"])

    def is_temporary(self, path: str) -> bool:
        return self._root is not None and Path(path).resolve().is_relative_to(self._root.resolve())

    def release(self, pod: Object) -> None:
        if self._root is not None:
            shutil.rmtree(self._below("pods", pod["metadata"]["uid"]), ignore_errors=True)

    def close(self) -> None:
        if self._root is not None:
            shutil.rmtree(self._root, ignore_errors=True)

    def _nest(self, paths: Mapping[str, str]) -> None:
        """Shows each mount in the volume around it. The user's own folders are left alone."""
        for inside, here in paths.items():
            outer = next((each for each in Path(inside).parents if str(each) in paths), None)
            if outer is not None:
                link = Path(paths[str(outer)]) / Path(inside).relative_to(outer)
                if self.is_temporary(str(link.parent)) and not os.path.lexists(link):
                    (_made(link.parent) / link.name).symlink_to(here)

    def _folder_of(self, pod: Object, volume: Object, mount_path: str) -> Path:
        kind = next((key for key in volume if key != "name"), "emptyDir")
        if kind == "hostPath":
            path = Path(volume[kind]["path"])
            return _made(path) if volume[kind].get("type") == "DirectoryOrCreate" else path
        if kind == "persistentVolumeClaim":
            return _made(
                self._below("claims", pod["metadata"]["namespace"], volume[kind]["claimName"])
            )
        if kind not in _OWN_TO_THE_POD:
            raise runtime.CannotCreate(
                f'--local cannot mount the {kind} volume "{volume["name"]}"; '
                f"map {mount_path} to a folder under `images: paths:` in a scenario"
            )
        folder = self._below("pods", pod["metadata"]["uid"], "volumes", volume["name"])
        if not folder.exists():
            files = references.files_of(self._api, pod, volume)
            _made(folder)
            for name, (content, mode) in files.items():
                path = _made((folder / name).parent) / Path(name).name
                path.write_bytes(content)
                path.chmod(mode | 0o400)
        return folder

    def _below(self, *parts: str) -> Path:
        if self._root is None:
            self._root = Path(tempfile.mkdtemp(prefix="dist-test-"))  # Only its owner can enter.
        return self._root.joinpath(*parts)


def rewrite(text: str, paths: Mapping[str, str], changes: dict[str, str]) -> str:
    """Replaces the paths that begin with one of `paths`, and notes which it came across."""
    if not paths:
        return text

    def replace(match: re.Match[str]) -> str:
        if _QUOTED_EXPANSION.search(text, max(0, match.start() - 64), match.start()):
            return match[0]
        changes[match[0]] = paths[match[0]]
        return paths[match[0]]

    choices = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
    return re.sub(
        rf"(?:(?<![\w./~}})*-])|(?<=file://)|(?<=:-))(?:{choices})(?![\w.-])", replace, text
    )


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder
