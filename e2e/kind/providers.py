"""The two places where kind can run: the user's Docker, or an engine in our own sandbox."""

import abc
import os
import platform
import shlex
import shutil
import socket
from pathlib import Path

from e2e.kind import cgroups, commands, image_archive, images, relay, sandbox
from e2e.kind.commands import SetupError, Word
from third_party.conda import install

_CLUSTER = "dist-test"
_CONFIG = """\
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes: [{role: control-plane}, {role: worker}, {role: worker}]
"""


class Provider(abc.ABC):
    """Makes and removes one cluster, all of whose files are in `folder`."""

    name: str
    workload_image: str
    init_image: str | None = None  # For the operator to inject, in place of its default.

    def __init__(self, folder: Path) -> None:
        self.kubeconfig = folder / "kubeconfig"
        self.programs = folder / "bin"

    @abc.abstractmethod
    def obstacle(self) -> str | None:
        """Says why this provider cannot work on this machine, and what to do about it."""

    @abc.abstractmethod
    def create(self) -> None: ...

    @abc.abstractmethod
    def remove(self) -> None:
        """Removes the cluster, or as much of it as was made."""

    def load(self, archive: Path) -> None:
        self._kind("load", "image-archive", archive.absolute())

    def _offer(self, name: str, program: Word) -> None:
        """Writes a script into `programs` that runs a program beside the cluster's engine."""
        prefix = shlex.join(map(str, self._beside_engine("env")))
        self.programs.mkdir(exist_ok=True)
        script = self.programs / name
        inner = f'sh -c \'cd "$0" && exec "$@"\' "$PWD" {shlex.quote(str(program))}'
        script.write_text(f'#!/bin/sh\nexec {prefix} {inner} "$@"\n')
        script.chmod(0o755)

    def _create(self, image: str, config: str) -> None:
        options = (f"--image={image}", f"--kubeconfig={self.kubeconfig}", "--config=-")
        self._kind("create", "cluster", *options, stdin=config)
        self._offer("kind", _kind())

    def _kind(self, *arguments: Word, stdin: str = "") -> None:
        commands.run(*self._beside_engine(_kind(), *arguments, f"--name={_CLUSTER}"), stdin=stdin)

    def _beside_engine(self, *command: Word) -> list[Word]:
        return list(command)


class Stock(Provider):
    name = "stock"
    workload_image = "python:3.12-slim"
    _NODE_IMAGE = "kindest/node:v1.34.3"

    def obstacle(self) -> str | None:
        if not _has_docker_engine():
            return "no Docker engine is running; install or start one"
        if commands.succeeds("docker", "image", "inspect", self._NODE_IMAGE):
            return None
        commands.say(f"Pulling {self._NODE_IMAGE}...")
        try:
            commands.run("docker", "pull", "--quiet", self._NODE_IMAGE)
        except SetupError as error:
            return str(error)
        return None

    def create(self) -> None:
        self._create(self._NODE_IMAGE, _CONFIG)

    def remove(self) -> None:
        self._kind("delete", "cluster", f"--kubeconfig={self.kubeconfig}")


class Assembled(Provider):
    name = "assembled"
    workload_image = init_image = images.WORKLOAD
    _NODE_IMAGE = "localhost/kind-node:1"
    _API_PORT = 6443
    _PROGRAMS = (
        *("busybox", "catatonit", "containerd", "debootstrap", "docker", "dockerd"),
        *("ip", "iptables", "nsenter", "python3", "runc", "unshare"),
    )
    _PATCHES = f"""\
networking: {{apiServerPort: {_API_PORT}}}
kubeadmConfigPatches:
- |
  kind: ClusterConfiguration
  etcd: {{local: {{imageTag: {images.ETCD_VERSION}}}}}
- |
  kind: InitConfiguration
  patches: {{directory: /kind/patches}}
"""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._sandbox = sandbox.Sandbox(folder / "sandbox")

    def obstacle(self) -> str | None:
        if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
            return "it needs Linux on x86-64"
        if not cgroups.is_version_1():
            return "it needs cgroup v1"
        missing = [
            name for name in self._PROGRAMS if not shutil.which(name, path=commands.SYSTEM_PATH)
        ]
        if missing:
            return f"it needs {', '.join(missing)}; run e2e/install-prerequisites as root"
        return "it needs root" if os.geteuid() else None

    def create(self) -> None:
        node, workload = images.node(), images.workload()
        self._sandbox.start()
        self._start_engine()
        settings = (
            'ENTRYPOINT ["/usr/local/bin/entrypoint"]',
            f"ENV container=docker PATH={image_archive.PATH}",
        )
        changes = (f"--change={setting}" for setting in settings)
        commands.run(*self._beside_engine("docker", "import", *changes, node, self._NODE_IMAGE))
        self._create(self._NODE_IMAGE, _CONFIG + self._PATCHES)
        self._start_relay()
        self.load(workload)
        # So that `docker build` has an image to start from.
        commands.run(*self._beside_engine("docker", "load", f"--input={workload}"))
        self._offer("docker", "docker")

    def remove(self) -> None:
        self._sandbox.remove()

    def _beside_engine(self, *command: Word) -> list[Word]:
        return self._sandbox.command(*command)

    def _start_engine(self) -> None:
        self._start("containerd", f"--config={sandbox.FILES}/containerd.toml", client="ctr")
        self._start(
            "dockerd",
            f"--config-file={sandbox.FILES}/dockerd.json",
            "--containerd=/run/containerd/containerd.sock",
            client="docker",
        )

    def _start(self, daemon: str, *options: str, client: str) -> None:
        self._sandbox.start_daemon(daemon, daemon, *options)
        probe = self._beside_engine(client, "version")
        commands.wait_for(daemon, lambda: commands.succeeds(*probe), log=self._sandbox.log(daemon))

    def _start_relay(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            descriptor, port = listener.fileno(), listener.getsockname()[1]
            command = ("python3", "-I", relay.__file__, str(descriptor), str(self._API_PORT))
            self._sandbox.start_daemon("relay", *command, pass_fds=[descriptor])
        inside = self.kubeconfig.read_text()
        self.kubeconfig.write_text(inside.replace(f":{self._API_PORT}\n", f":{port}\n"))


ALL: tuple[type[Provider], ...] = (Stock, Assembled)


def choose(folder: Path, wanted: str | None) -> Provider:
    """Returns the first provider that can work here, or the one asked for."""
    obstacles = []
    for provider in (each(folder) for each in ALL if wanted in (None, each.name)):
        obstacle = provider.obstacle()
        if obstacle is None:
            return provider
        obstacles.append(f"  {provider.name}: {obstacle}")
    raise SetupError("\n".join(["No kind cluster can be made here.", *obstacles]))


def _kind() -> Path:
    return install.ensure("kind") / "bin/kind"


def _has_docker_engine() -> bool:
    """Goes by Docker's settings alone, so that a machine with only the client is asked nothing."""
    try:
        address = commands.run(
            "docker", "context", "inspect", "--format={{.Endpoints.docker.Host}}"
        )
    except SetupError:
        return False
    scheme, _, path = address.strip().partition("://")
    return scheme != "unix" or Path(path).exists()
