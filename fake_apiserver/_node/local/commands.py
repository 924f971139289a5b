"""The command, variables and folder of a container, with or without namespaces."""

import dataclasses
import os
import re
import shutil
import socket
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from fake_apiserver._machinery import quantities
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import images, runtime
from fake_apiserver._node.local import child, folders
from fake_apiserver._scenario import model

_PASSED_ON = (
    *("PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ", "TMPDIR"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES"),
)
# The Kubeflow SDK saves a function under the name of the user's own source file.
_SAVES_ITS_SCRIPT = re.compile(r'"\$SCRIPT" *> *"?[^/$\s"]')
_NCCL_ON_GLOO = "DIST_TEST_NCCL_ON_GLOO"


@dataclasses.dataclass(frozen=True)
class Plan:
    """How one container runs.

    Attributes:
        notes: How that differs from its manifest.
        adapt: Makes a further command fit to run beside it.
        connect: Reaches a host and port as the kubelet means them.
        mounted: The paths, as it sees them, whose files do not come from its image.
    """

    process: child.ProcessSpec
    notes: Sequence[str]
    adapt: Callable[[Sequence[str]], Sequence[str]]
    connect: Callable[[str, int], Awaitable[socket.socket]]
    mounted: Sequence[str]


class Planner(Protocol):
    def addresses(self, pod: Object, pod_ip: str) -> tuple[str, str]:
        """Returns the hostIP and podIP of a pod for which the kubelet has an address."""

    def plan(self, launch: runtime.Launch) -> Plan:
        """Raises `CannotCreate` or `OSError`."""

    def release(self, pod: Object) -> None: ...

    async def close(self) -> None: ...


class Machine:
    """What this machine and the scenario give in the place of images."""

    def __init__(self, scenario: model.Scenario, volumes: folders.Folders) -> None:
        self._scenario = scenario
        self._folders = volumes
        self._start_folder = Path.cwd()

    def image(self, launch: runtime.Launch) -> model.Image:
        name = launch.container["image"]
        found = (each for each in self._scenario.images if images.matches(each.image, name))
        return next(found, model.Image(name))

    def paths(self, image: model.Image) -> dict[str, str]:
        return {os.path.normpath(key): self._here(path) for key, path in image.paths.items()}

    def working_folder(self, launch: runtime.Launch, image: model.Image, mapped: str) -> str:
        """`mapped` is where on this machine the mounts put the container's `workingDir`."""
        if any(map(_SAVES_ITS_SCRIPT.search, command_line(launch, image))):
            return str(self._folders.of_pod(launch.pod, "scratch"))
        is_mapped = mapped != launch.container.get("workingDir", "")
        folder = self._here(mapped if is_mapped else image.workdir or mapped)
        if self._folders.is_temporary(folder):
            Path(folder).mkdir(parents=True, exist_ok=True)  # As a container runtime would.
        if not Path(folder).is_dir():
            raise runtime.CannotCreate(
                f"--local cannot find the working folder {folder} on this machine; "
                "in a scenario, map it under `images: paths:` or name one under `images: workdir:`"
            )
        return folder

    def settings(self, env: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables to change, since one machine stands for many."""
        added = {} if "OMP_NUM_THREADS" in env else {"OMP_NUM_THREADS": "1"}
        if env.get("PET_NPROC_PER_NODE") == "auto":
            added["PET_NPROC_PER_NODE"] = "1"
        if "PATH" in env:  # The image's folders are not here, and `python` is to be the user's own.
            added["PATH"] = os.pathsep.join((os.environ.get("PATH", os.defpath), env["PATH"]))
        if self._scenario.nccl_on_gloo:
            added[_NCCL_ON_GLOO] = "1"
        return added

    def _here(self, path: str | os.PathLike[str]) -> str:
        return str(self._start_folder / path)


def command_line(launch: runtime.Launch, image: model.Image) -> list[str]:
    command, args = launch.container.get("command"), launch.container.get("args")
    argv = [*command, *(args or ())] if command else [*image.command, *(args or image.args)]
    if not argv or argv[0].startswith("-"):
        raise runtime.CannotCreate(
            f'no command specified, and --local does not pull "{launch.container["image"]}"; '
            "give the container a `command`, or map the image under `images:` in a scenario"
        )
    return argv


def with_python(argv: Sequence[str], env: Mapping[str, str], changes: dict[str, str]) -> list[str]:
    if argv[0] == "python" and not shutil.which("python", path=env.get("PATH")):
        changes["python"] = "python3"
        return ["python3", *argv[1:]]
    return list(argv)


def passed_on() -> dict[str, str]:
    env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    return env | {"KUBECONFIG": os.devnull}  # Else HOME would lead to the user's own clusters.


def memory_limit(container: Object) -> int:
    """Returns the bytes to hold it to, or 0."""
    limit = container.get("resources", {}).get("limits", {}).get("memory", "0")
    return int(quantities.parse(limit)) if sys.platform == "linux" else 0


def notes(container: Object, changes: Mapping[str, str], added: Mapping[str, str]) -> list[str]:
    found = [f"{old} -> {new}" for old, new in changes.items()]
    untold = ("PATH", _NCCL_ON_GLOO)
    found += [f"{name}={value}" for name, value in added.items() if not name.endswith(untold)]
    if _NCCL_ON_GLOO in added:
        found.append("nccl -> gloo")
    if container.get("securityContext"):
        found.append("securityContext is not honoured")
    return found
