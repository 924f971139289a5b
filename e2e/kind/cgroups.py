"""The sandbox's cgroups: children of the caller's, so that the caller's limits still apply."""

import errno
from collections.abc import Mapping
from pathlib import Path

_MOUNT = Path("/sys/fs/cgroup")
# The weight of eight processes. By default, a cluster's daemons and pods would share that of one.
_CPU_SHARES = 8 * 1024


def is_version_1() -> bool:
    return (_MOUNT / "memory").is_dir()


def children(membership: str, name: str) -> dict[str, Path]:
    """Returns the folder of a child in each hierarchy, given the text of /proc/self/cgroup."""
    folders = {}
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        hierarchy = controllers.removeprefix("name=") or "unified"
        folders[hierarchy] = _MOUNT / hierarchy / path.lstrip("/") / name
    return folders


def create(folders: Mapping[str, Path]) -> None:
    for hierarchy, folder in folders.items():
        folder.mkdir()
        if hierarchy == "cpuset":  # A new one has no CPU and no memory, and cannot be joined.
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (folder / setting).write_text((folder.parent / setting).read_text())
        if "cpu" in hierarchy.split(","):
            (folder / "cpu.shares").write_text(str(_CPU_SHARES))


def try_to_remove(folder: Path) -> bool:
    """Removes a cgroup with all below it. Returns False while processes are left in there."""
    try:
        removed = [try_to_remove(child) for child in folder.iterdir() if child.is_dir()]
        if all(removed):
            folder.rmdir()
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOENT):
            raise
    return not folder.exists()
