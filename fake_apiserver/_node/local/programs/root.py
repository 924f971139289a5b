"""Builds a container's root: this machine's files, with the volumes at their mount paths.

A mount needs a file or folder to lie on. Where this machine has none, the folder around it is
shadowed: replaced, for this container, by a temporary one into which all its entries are mounted.
"""

import contextlib
import os
from collections.abc import Sequence

from fake_apiserver._node.local.programs import linux

CLASH = "does not fit its mountPath"

_HOST = "/.host"


def enter(layers: str, mounts: Sequence[tuple[str, str, bool]], cwd: str) -> None:
    """Changes the root of the mount namespace. Only process 1 of a PID namespace may call it.

    Args:
        layers: An empty folder, for what the container writes in shadowed ones.
        mounts: Source, target and whether it is read-only, outer targets first.
        cwd: The working folder, which is made if a volume in memory lacks it.
    """
    layers = os.path.realpath(layers)
    sources = [_HOST + os.path.realpath(source) for source, _, _ in mounts]
    top = f"{layers}/top"
    os.makedirs(top + _HOST)
    linux.mount(top, top, flags=linux.MS_BIND)
    # Else the new root would show inside itself, below the temporary folder.
    linux.mount("", top, flags=linux.MS_UNBINDABLE)
    _mirror("/", top)
    _mount_kernel_files(top)
    linux.pivot_root(top, top + _HOST)
    os.chdir("/")
    linux.mount("", "/", flags=linux.MS_PRIVATE)
    builder = _Builder(_HOST + layers, os.path.realpath(cwd))
    for source, (_, target, _) in zip(sources, mounts, strict=True):
        builder.add(source, target)
    _mount_terminals()
    os.makedirs(cwd, exist_ok=True)
    for _, target, is_read_only in mounts:
        if is_read_only:
            locked = os.statvfs(target).f_flag & linux.HARMLESS
            flags = linux.MS_REMOUNT | linux.MS_BIND | linux.MS_RDONLY | locked
            linux.mount("", target, flags=flags)
    linux.detach(_HOST)
    os.rmdir(_HOST)


class _Builder:
    def __init__(self, layers: str, cwd: str) -> None:
        self._layers = layers
        self._cwd = cwd
        self._shadowed = {"/"}
        self._own: list[str] = []  # In and below these, a new file leaves no trace.

    def add(self, source: str, target: str) -> None:
        if not os.path.exists(source):  # A subPath of a volume in memory.
            os.makedirs(source, exist_ok=True)
        target, is_folder = os.path.realpath(target), os.path.isdir(source)
        if not os.path.exists(target) or os.path.isdir(target) != is_folder:
            self._make_room(target)
            _make_mount_point(target, is_folder=is_folder)
        _bind(source, target)
        self._own.append(target)

    def _make_room(self, target: str) -> None:
        outermost = target
        while not os.path.isdir(folder := os.path.dirname(outermost)):
            outermost = folder
        is_own = any(f"{folder}/".startswith(f"{each}/") for each in self._own)
        is_in_the_way = os.path.lexists(outermost) and folder != "/"
        # A shadow would swallow the files that are written beside it. runc refuses this too.
        if is_in_the_way and (is_own or f"{folder}/".startswith(f"{self._cwd}/")):
            needed = "file" if os.path.isdir(outermost) else "folder"
            raise OSError(f"the volume at {target} {CLASH}: {outermost} is not a {needed}")
        is_usable = (is_own or folder in self._shadowed) and os.access(folder, os.W_OK)
        if not is_usable or is_in_the_way:
            layer = f"{self._layers}/{len(self._own)}"
            os.mkdir(layer)
            _mirror(folder, layer, but=os.path.basename(outermost))
            _bind(layer, folder)
            self._shadowed.add(folder)
        if outermost != target:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            self._own.append(outermost)


def _mirror(folder: str, layer: str, but: str = "") -> None:
    try:
        entries = list(os.scandir(folder))
    except PermissionError:  # Such as /root.
        return
    for entry in entries:
        copy = f"{layer}/{entry.name}"
        # An entry may be gone by now, or be closed to the user.
        with contextlib.suppress(FileNotFoundError, FileExistsError, PermissionError):
            if entry.name == but:
                continue
            if entry.is_symlink():
                os.symlink(os.readlink(entry.path), copy)
            else:
                _make_mount_point(copy, is_folder=entry.is_dir())
                _bind(entry.path, copy)


def _mount_kernel_files(top: str) -> None:
    linux.mount("proc", f"{top}/proc", "proc", linux.HARMLESS)
    # Libraries look for network interfaces in /sys. Where a new one is refused, the old one stays.
    with contextlib.suppress(OSError):
        linux.mount("sysfs", f"{top}/sys", "sysfs", linux.HARMLESS | linux.MS_RDONLY)
        _bind("/sys/fs/cgroup", f"{top}/sys/fs/cgroup")


def _mount_terminals() -> None:
    """In a shadowed /dev, the machine's ptmx cannot find its terminals."""
    if os.path.isdir("/dev/pts") and os.path.exists("/dev/ptmx"):
        linux.mount("devpts", "/dev/pts", "devpts", options="newinstance,ptmxmode=0666")
        if not os.path.islink("/dev/ptmx"):
            _bind("/dev/pts/ptmx", "/dev/ptmx")


def _make_mount_point(path: str, *, is_folder: bool) -> None:
    if is_folder:
        os.makedirs(path, exist_ok=True)
    else:
        os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o644))


def _bind(source: str, target: str) -> None:
    linux.mount(source, target, flags=linux.MS_BIND | linux.MS_REC)
