"""Gives volumes folders of this machine, and puts those in the place of their mount paths."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from _dist_test_formats import temporary
from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import not_modelled, references, runtime
from fake_apiserver._node.local import child

_CLAIMS = "persistentvolumeclaims"
_OWN_TO_THE_POD = {"emptyDir", "ephemeral", *references.FILLED}
_MOST_MESSAGE_BYTES = 4096
# Programs hard-code these paths, and this machine has them too.
_LEFT_ALONE = ("/dev/", "/proc/", "/sys/")
# In `"$HOME"/data`, the slash continues a path, and does not begin the mount path `/data`.
_QUOTED_EXPANSION = re.compile(r'(?:\$\w+|\$\{[^{}]*\}|\$\([^()]*\))"\Z')


class Folders:
    """The temporary folders of one cluster. Each goes with its pod or its claim."""

    def __init__(self, api: component.Api) -> None:
        self._api = api
        self._root: temporary.Folder | None = None
        # For each folder of the user's, the UID of the first claim that it stood in for.
        self._first_claims: dict[str, str] = {}
        api.subscribe(_CLAIMS, self._release_claim)

    def of_pod(self, pod: Object, *parts: str) -> Path:
        """Returns a folder that goes with the pod."""
        return _made(self._below("pods", pod["metadata"]["uid"], *parts))

    def stand_in_for(self, path: Path) -> Path:
        """Returns a folder for a path that this machine lacks, and is not to get."""
        return _made(self._below("machine", *path.parts[1:]))

    def mounts(
        self,
        pod: Object,
        container: Object,
        env: Mapping[str, str],
        given: Mapping[str, str],
        *,
        token: str | None = None,
    ) -> list[child.Mount]:
        """Returns the container's mounts; the paths that are `given` win over its volumes.

        Only a container with namespaces has a `token`. It gets its service account and /dev/shm.
        """
        listed = (
            references.mounted_volumes(pod) if token is None else pod["spec"].get("volumes", ())
        )
        volumes = {volume["name"]: volume for volume in listed}
        mounts: dict[str, child.Mount] = {}
        is_read_only = {
            "/": bool(container.get("securityContext", {}).get("readOnlyRootFilesystem"))
        }
        for mount in container.get("volumeMounts", ()):
            inside = os.path.normpath("/" + mount["mountPath"].lstrip("/"))
            is_own = token is not None and f"{inside}/".startswith("/dev/shm/")
            is_machines = inside == "/" or (f"{inside}/".startswith(_LEFT_ALONE) and not is_own)
            volume = volumes.get(mount["name"], {})
            is_read_only[inside] = _is_read_only(mount, volume)
            if inside in given and not is_read_only[inside]:
                self._note_reuse(pod, volume, inside, given[inside])
            if volume and not (is_machines or inside in given or inside in mounts):
                part = references.sub_path(mount, env)
                path = self._folder_of(pod, volume, inside, token or "") / part
                here = str(path if path.exists() or not part else _made(path))
                mounts[inside] = child.Mount(here, inside, is_read_only[inside])
        # These are the user's real files, so they get the protection of what they stand in for.
        mapped = [
            child.Mount(here, inside, _of_the_nearest(is_read_only, inside))
            for inside, here in given.items()
        ]
        return [*mapped, *mounts.values()]

    def new_message_file(self, pod: Object, container: Object) -> Path:
        """Returns an empty file that stands for a container's `terminationMessagePath`."""
        file = self.of_pod(pod, "messages") / str(container["name"])
        file.write_bytes(b"")
        return file

    def message(self, pod: Object, container: Object) -> str:
        try:
            with (self.of_pod(pod, "messages") / container["name"]).open("rb") as file:
                return str(file.read(_MOST_MESSAGE_BYTES).decode(errors="replace"))
        except OSError:  # The container has removed it.
            return ""

    def is_temporary(self, path: str) -> bool:
        return Path(path).resolve().is_relative_to(self._below().resolve())

    def is_of_a_pod(self, path: str) -> bool:
        return Path(path).is_relative_to(self._below("pods"))

    def release(self, pod: Object) -> None:
        if self._root is not None:
            temporary.remove_tree(self._below("pods", pod["metadata"]["uid"]))

    def close(self) -> None:
        if self._root is not None:
            self._root.remove()

    def _note_reuse(self, pod: Object, volume: Object, inside: str, here: str) -> None:
        """Each trial gets a new claim so that it starts empty, which a mapped folder does not."""
        name = volume.get("persistentVolumeClaim", {}).get("claimName")
        claim = self._api.get(_CLAIMS, pod["metadata"]["namespace"], name) if name else None
        if claim and self._first_claims.setdefault(here, uid := claim["metadata"]["uid"]) != uid:
            note = (
                f"{inside} is a new claim, but starts with what earlier runs left in {here}; "
                "take it out of `images: paths:`, or mount it read-only"
            )
            not_modelled.record(self._api, pod, note)

    def _release_claim(self, change: component.Change) -> None:
        if change.type == "DELETED" and self._root is not None:
            temporary.remove_tree(self._below("claims", change.obj["metadata"]["uid"]))

    def nest(self, paths: Mapping[str, str]) -> None:
        """Shows each mount in the volume around it. The user's own folders are left alone."""
        for inside, here in paths.items():
            outer = next((each for each in Path(inside).parents if str(each) in paths), None)
            if outer is not None:
                link = Path(paths[str(outer)]) / Path(inside).relative_to(outer)
                if self.is_temporary(str(link.parent)) and not link.exists():
                    link.unlink(missing_ok=True)  # A claim keeps the links of pods that are gone.
                    (_made(link.parent) / link.name).symlink_to(here)

    def _folder_of(self, pod: Object, volume: Object, mount_path: str, token: str) -> Path:
        kind = next((key for key in volume if key != "name"), "emptyDir")
        if kind == "hostPath":
            path, expected = Path(volume[kind]["path"]), volume[kind].get("type")
            if expected == "FileOrCreate" and not path.exists():
                path.touch()
            if expected == "DirectoryOrCreate":
                return _made(path)
            # What a real node is to have already, such as a socket, is not made on this machine.
            return (
                self.stand_in_for(path)
                if token and expected and not os.path.lexists(path)
                else path
            )
        if kind == "persistentVolumeClaim":
            name = volume[kind]["claimName"]
            claim = self._api.get(_CLAIMS, pod["metadata"]["namespace"], name)
            if claim is None:
                raise runtime.CannotCreate(f'persistentvolumeclaim "{name}" not found')
            # By UID, so that a new claim with the name of a deleted one starts empty.
            return _made(self._below("claims", claim["metadata"]["uid"]))
        if kind not in _OWN_TO_THE_POD:
            raise runtime.CannotCreate(
                f'--local cannot mount the {kind} volume "{volume["name"]}"; '
                f"map {mount_path} to a folder under `images: paths:` in a scenario"
            )
        folder = self._below("pods", pod["metadata"]["uid"], "volumes", volume["name"])
        if not folder.exists():
            self._fill(folder, pod, volume, token)
        return folder

    def _fill(self, folder: Path, pod: Object, volume: Object, token: str) -> None:
        files = references.files_of(self._api, pod, volume)
        for source in volume.get("projected", {}).get("sources") or ():
            if token and "serviceAccountToken" in source:
                files[source["serviceAccountToken"]["path"]] = (token.encode(), 0o600)
        for container in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]):
            for outer, covered, _ in references.nested_mounts(pod, container):
                if outer == volume["name"]:
                    files.pop(covered, None)
        _made(folder)
        for name, (content, mode) in files.items():
            path = _made((folder / name).parent) / Path(name).name
            path.write_bytes(content)
            path.chmod(mode | 0o400)

    def _below(self, *parts: str) -> Path:
        if self._root is None:
            self._root = temporary.Folder()
        return self._root.path.joinpath(*parts)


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


def _is_read_only(mount: Object, volume: Object) -> bool:
    sources = (each for each in volume.values() if isinstance(each, dict))
    is_said = any(each.get("readOnly") for each in (mount, *sources))
    return is_said or "image" in volume or bool(references.FILLED & volume.keys())


def _of_the_nearest(by_mount_path: Mapping[str, bool], inside: str) -> bool:
    around = map(str, (Path("/", inside), *Path("/", inside).parents))
    return next(by_mount_path[each] for each in around if each in by_mount_path)


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder
