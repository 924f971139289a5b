"""Finds what the API server takes, but what keeps a node from starting a container."""

import posixpath
from collections.abc import Iterator

from dist_test._api import objects
from dist_test._checks import pods
from dist_test._checks.findings import Mistake, Spot, shown
from dist_test._values import Object

_FILLED_BY_THE_KUBELET = {"configMap", "secret", "downwardAPI", "projected"}


def check(container: pods.Container) -> Iterator[Mistake]:
    yield from _working_folder(container)
    yield from _root(container)
    for mount in objects.items(container.spec, "volumeMounts"):
        if mount.get("subPathExpr"):
            yield from _sub_path(mount, container)
        if part := objects.text(mount, "subPath"):
            yield from _file_in_a_filled_folder(mount, part, container)


def _working_folder(container: pods.Container) -> Iterator[Mistake]:
    folder = objects.text(container.spec, "workingDir")
    if folder and not folder.startswith("/"):
        reason = f"workingDir {shown(folder)} is not absolute, so the container cannot start."
        remedy = "Begin it with a slash. Nothing expands `~` or a variable there."
        yield Mistake("cannot-start", reason, remedy, Spot("workingDir"), is_certain=True)


def _root(container: pods.Container) -> Iterator[Mistake]:
    context = objects.mapping(container.pod.spec, "securityContext")
    context = context | objects.mapping(container.spec, "securityContext")
    if context.get("runAsNonRoot") and context.get("runAsUser") == 0:
        reason = f"container {container.name} must not run as root, but its runAsUser is 0."
        remedy = "Choose another user, or give this container `runAsNonRoot: false`."
        yield Mistake("cannot-start", reason, remedy, Spot("runAsUser", 0), is_certain=True)


def _sub_path(mount: Object, container: pods.Container) -> Iterator[Mistake]:
    written = objects.text(mount, "subPathExpr")
    path, spot = pods.expand(written, container.env), Spot("subPathExpr", written)
    if missing := pods.left_unexpanded(written, container.env):
        reason = f"subPathExpr needs $({missing[0]}), which is not among the container's variables."
        remedy = f"Define {missing[0]} under `env`. Kubernetes does not see the image's."
        yield Mistake("cannot-start", reason, remedy, spot, is_certain=True)
    elif path.startswith("/") or ".." in path.split("/"):
        reason = f"subPathExpr comes to {shown(path)}, and the kubelet refuses that."
        remedy = "Make it a path within the volume, with no `..` and no slash at its start."
        yield Mistake("cannot-start", reason, remedy, spot, is_certain=True)


def _file_in_a_filled_folder(
    mount: Object, part: str, container: pods.Container
) -> Iterator[Mistake]:
    """The kubelet makes a folder for a mount inside such a volume, and no file fits over that."""
    path = _path(mount)
    around = [
        each
        for each in objects.items(container.spec, "volumeMounts")
        if path.startswith(f"{_path(each)}/")
    ]
    outer = max(around, key=_path, default=None)
    if not outer or outer.get("subPath") or outer.get("subPathExpr"):
        return
    if not container.pod.volume(outer).keys() & _FILLED_BY_THE_KUBELET:
        return
    if (mount.get("name"), path) == (outer.get("name"), f"{_path(outer)}/{part}"):
        return  # The file itself has then become a folder, which fits.
    volume = container.pod.volume(mount)
    known = dict(container.files_in(volume))
    source = objects.mapping(volume, "configMap") or objects.mapping(volume, "secret")
    # Without `items` there are no folders in it, so a part of an unseen one is meant to be a file.
    if part in known or (source and not known and "items" not in source):
        reason = (
            f"the file {shown(path)} is mounted inside the folder of volume {outer['name']}, "
            "so the container cannot start."
        )
        remedy = "Join the two in one `projected` volume, or mount each file by its `subPath`."
        spot = Spot("mountPath", mount["mountPath"])
        yield Mistake("cannot-start", reason, remedy, spot, is_certain=part in known)


def _path(mount: Object) -> str:
    return posixpath.normpath(posixpath.join("/", objects.text(mount, "mountPath")))
