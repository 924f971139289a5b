"""Runs each pod in Linux namespaces of its own, so that nothing has to be rewritten."""

import functools
import json
import os
import shlex
import shutil
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from _dist_test_formats import temporary
from fake_apiserver._accounting import pod_phases
from fake_apiserver._job_framework import local_setup
from fake_apiserver._job_framework import ssh as launchers
from fake_apiserver._machinery import component, quantities
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import host_names, layout, not_modelled, references, runtime
from fake_apiserver._node.local import (
    child,
    commands,
    folders,
    hooking,
    mount_points,
    namespaces,
    pod_files,
)
from fake_apiserver._node.local.child import Mount
from fake_apiserver._node.local.network import gateway, services
from fake_apiserver._node.local.programs import boot, ssh

_DEFAULT_SHM_BYTES = 64 * 2**20
_MOVED_WORKDIR = "/.workdir"
_OWN_TMP = "/.tmp"
_NAME_CACHE = "/run/nscd"  # It would answer with this machine's names.


class Isolation:
    """A `commands.Planner`. Its constructor raises `OSError` if the system forbids a network."""

    def __init__(
        self,
        api: component.Api,
        machine: commands.Machine,
        volumes: folders.Folders,
        spaces: namespaces.Namespaces,
        server: runtime.ApiServer,
    ) -> None:
        self._api = api
        self._machine = machine
        self._folders = volumes
        self._spaces = spaces
        self._server = server
        self._gateway = gateway.Gateway(api, spaces, server)
        self._points = mount_points.MountPoints()
        api.subscribe("pods", self._note_pod)

    def addresses(self, pod: Object, pod_ip: str) -> tuple[str, str]:
        return pod_ip if pod["spec"].get("hostNetwork") else layout.MACHINE_ADDRESS, pod_ip

    def plan(self, launch: runtime.Launch) -> commands.Plan:
        pod, container = launch.pod, launch.container
        image, hostname = self._machine.image(launch), host_names.hostname(pod)
        argv, given = commands.command_line(launch, image), self._machine.paths(image)
        ask = launch.replica.local_setup
        setup = ask(container) if ask else local_setup.LocalSetup()
        own = {**services.variables(self._api, pod), **launch.env}
        added = {name: value for name, value in setup.env.items() if name not in {*image.env, *own}}
        added |= self._machine.settings({**image.env, **own})
        env = {**commands.passed_on(), "HOSTNAME": hostname, **image.env, **own, **added}
        _check(setup, env)
        network = self._gateway.join(pod, hostname, hides_metadata=setup.hides_cloud_metadata)
        self._prepare(pod, hides_metadata=setup.hides_cloud_metadata)
        volumes = self._folders.mounts(pod, container, env, given, token=self._server.token_of(pod))
        cwd, moved = self._working_folder(launch, volumes)
        own_folders = [
            Mount(str(self._folders.of_pod(pod, "own", str(number))), path)
            for number, path in enumerate(setup.own_folders)
            if not _cover_of(path, volumes)
        ]
        mounts = [*self._kubelets_mounts(launch), *own_folders, *volumes, *moved]
        mounts += _kept_in_view(volumes, [each.source for each in moved])
        if _cover_of(env.get("TMPDIR", "/"), volumes) and "TMPDIR" not in {*image.env, *own}:
            del env["TMPDIR"]
        if "TMPDIR" not in env and not _cover_of("/tmp", volumes):
            # torchrun and multiprocessing leave their temporary folders behind.
            mounts.append(Mount(str(self._folders.of_pod(pod, "tmp", container["name"])), _OWN_TMP))
            env["TMPDIR"] = _OWN_TMP
        hooks, is_hooked = hooking.mounts(argv, env, mounts)
        here = functools.partial(folders.rewrite, paths=_sources(mounts), changes={})
        hook = functools.partial(hooking.variables, folder=here(cwd), is_mounted=is_hooked)
        env |= hook([*map(here, argv)], env)
        changes: dict[str, str] = {}
        if launch.replica.why_not_local is launchers.why_not_local:
            mounts += self._stand_in_for_ssh(pod, env, {**image.env, **hook((), image.env)})
            changes["ssh"] = "a stand-in"
        layers = self._folders.of_pod(pod, "layers", container["name"])
        temporary.remove_tree(layers)
        layers.mkdir()

        def adapt(words: Sequence[str]) -> list[str]:
            # A venv's Python, or a script with modules beside it, works only at its own path.
            files = {key: path for key, path in given.items() if Path(path).is_file()}
            return commands.with_python([files.get(each, each) for each in words], env, changes)

        process = child.ProcessSpec(
            [*setup.wrapper, *adapt([references.expand(word, own) for word in argv])],
            env,
            cwd,
            memory_limit=commands.memory_limit(container),
            namespaces=[*self._spaces.descriptors, *network],
            layers=str(layers),
            mounts=[*self._in_order(mounts, cwd), *hooks],
        )
        notes = [f"host name {hostname}", f"address {pod['status']['podIP']}"]
        notes += commands.notes(container, changes, added)
        return commands.Plan(process, notes, adapt, self._connect, [*_sources(mounts)])

    def release(self, pod: Object) -> None:
        self._gateway.leave(pod)

    async def close(self) -> None:
        await self._gateway.close()
        self._points.remove()

    def _note_pod(self, change: component.Change) -> None:
        """A Job keeps its finished pods, which must not keep file descriptors and memory."""
        if pod_phases.is_terminal(pod := change.obj) and self._gateway.leave(pod):
            temporary.remove_tree(self._folders.of_pod(pod) / "shm")

    async def _connect(self, host: str, port: int) -> socket.socket:
        """A probe's `host: localhost` is the node's, which is the pod's only with hostNetwork."""
        is_machine = host in ("localhost", layout.LOOPBACK, layout.MACHINE_NAME)
        return await self._gateway.connect((layout.MACHINE_ADDRESS if is_machine else host, port))

    def _prepare(self, pod: Object, *, hides_metadata: bool) -> None:
        """Makes what the containers of a pod share, before the first of them starts."""
        if (etc := self._folders.of_pod(pod, "etc")).joinpath("hosts").exists():
            return
        self._spaces.mount_tmpfs(self._folders.of_pod(pod, "shm"), _DEFAULT_SHM_BYTES)
        for volume in references.mounted_volumes(pod):
            if (source := volume.get("emptyDir") or {}).get("medium") == "Memory":
                limits = [commands.memory_limit(each) for each in pod["spec"]["containers"]]
                asked = int(quantities.parse(source.get("sizeLimit", "0")))
                sizes = [each for each in (asked, sum(limits) if all(limits) else 0) if each]
                folder = self._folders.of_pod(pod, "volumes", volume["name"])
                self._spaces.mount_tmpfs(folder, min(sizes, default=0))
        for name, content in pod_files.of(pod, hides_metadata=hides_metadata).items():
            (etc / name).write_text(content)
        if pod["spec"].get("hostIPC"):
            self._folders.of_pod(pod, "shm").rmdir()
            self._folders.of_pod(pod).joinpath("shm").symlink_to("/dev/shm")
        for note in _not_modelled(pod):
            not_modelled.record(self._api, pod, note)

    def _kubelets_mounts(self, launch: runtime.Launch) -> Iterator[Mount]:
        pod, container = launch.pod, launch.container
        yield Mount(str(self._folders.of_pod(pod, "shm")), "/dev/shm")
        message_file = self._folders.new_message_file(pod, container)
        yield Mount(
            str(message_file),
            os.path.normpath("/" + container["terminationMessagePath"].lstrip("/")),
        )
        for file in self._folders.of_pod(pod, "etc").iterdir():
            yield Mount(str(file), f"/etc/{file.name}")
        if Path(_NAME_CACHE).is_dir():
            yield Mount(str(self._folders.of_pod(pod, "empty")), _NAME_CACHE)

    def _working_folder(
        self, launch: runtime.Launch, volumes: Sequence[Mount]
    ) -> tuple[str, list[Mount]]:
        """Returns it as the container sees it, with a mount if a volume would hide it."""
        asked = launch.container.get("workingDir", "")
        mapped = folders.rewrite(asked, _sources(volumes), {})
        here = self._machine.working_folder(launch, self._machine.image(launch), mapped)
        if here == mapped != asked:
            return asked, []
        if _cover_of(here, volumes):
            return _MOVED_WORKDIR, [Mount(here, _MOVED_WORKDIR)]
        return here, []

    def _stand_in_for_ssh(
        self, pod: Object, env: dict[str, str], image_env: Mapping[str, str]
    ) -> list[Mount]:
        """Also changes `env`. A login gets none of the container's variables, as with sshd."""
        tools = self._folders.of_pod(pod, "tools")
        for name in ("ssh", "sshd"):
            if not (script := tools / name).exists():
                script.write_text(
                    f'#!/bin/sh\nexec {shlex.join(boot.command("ssh"))} {name} "$@"\n'
                )
                script.chmod(0o755)
        env["PATH"] = os.pathsep.join((ssh.FOLDER, env.get("PATH", os.defpath)))
        # Open MPI names its folder by host and process id, which two runs may share.
        env.setdefault("OMPI_MCA_orte_tmpdir_base", ssh.FOLDER)
        login = commands.passed_on() | self._machine.settings({})
        login = {**login, **image_env, "PATH": env["PATH"]}
        (tools / Path(ssh.LOGIN_FILE).name).write_text(json.dumps(login))
        return [Mount(str(tools), ssh.FOLDER), Mount(str(tools / "sshd"), "/usr/sbin/sshd")]

    def _in_order(self, mounts: Sequence[Mount], cwd: str) -> list[Mount]:
        """Returns the last mount for each target, outer ones first, with all that they need."""
        by_target = {each.target: each for each in mounts}
        ordered = sorted(by_target.values(), key=lambda each: each.target.count("/"))
        for index, mount in enumerate(ordered):
            source, target = Path(mount.source), Path(mount.target)
            if not os.path.lexists(source) and not self._points.make(source, is_folder=True):
                ordered[index] = mount._replace(source=str(self._folders.stand_in_for(source)))
            # A shadow over a folder of the user's would swallow the files that are written there.
            around = [each for each in ordered[:index] if target.is_relative_to(each.target)]
            if around and not self._folders.is_temporary(around[-1].source):
                point = around[-1].source / target.relative_to(around[-1].target)
                self._points.make(point, is_folder=not source.is_file())
            elif not around and cwd != "/":
                point = Path(os.path.realpath(target))
                if point.is_relative_to(os.path.realpath(cwd)):
                    self._points.make(point, is_folder=not source.is_file())
        return ordered


def _check(setup: local_setup.LocalSetup, env: Mapping[str, str]) -> None:
    for program, remedy in setup.programs.items():
        if not shutil.which(program, path=env.get("PATH")):
            raise runtime.CannotCreate(f"--local finds no `{program}` on your PATH; {remedy}")


def _sources(mounts: Sequence[Mount]) -> dict[str, str]:
    return {each.target: each.source for each in mounts}


def _cover_of(path: str, volumes: Sequence[Mount]) -> Mount | None:
    """Returns the mount that hides a path of this machine."""
    real = Path(path).resolve()
    covers = (each for each in volumes if each.source != each.target)
    return next(
        (each for each in covers if real.is_relative_to(os.path.realpath(each.target))), None
    )


def _kept_in_view(volumes: Sequence[Mount], further: Sequence[str]) -> list[Mount]:
    """Keeps the user's programs from being hidden, as by a volume at /home or /opt.

    They are read-only, or `rm -r` in what looks like a volume would remove them.
    """
    pythons = filter(None, (shutil.which("python"), shutil.which("python3"), sys.executable))
    folders = [*map(Path, os.get_exec_path()), *(Path(each).resolve().parent for each in pythons)]
    needed = {each.parent if each.name in ("bin", "shims") else each for each in folders}
    needed |= {Path(each) for each in (sys.prefix, *further)} | {Path(boot.__file__).parents[3]}
    kept: list[Mount] = []
    for path in sorted({each.resolve() for each in needed if os.path.isdir(each)}):  # noqa: PTH112 (never raises)
        cover = _cover_of(str(path), volumes)
        if (
            cover
            and Path(cover.target).resolve() != path
            and not any(path.is_relative_to(each.target) for each in kept)
        ):
            kept.append(Mount(str(path), str(path), is_read_only=True))
    return kept


def _not_modelled(pod: Object) -> Iterator[str]:
    spec = pod["spec"]
    if spec.get("hostNetwork"):
        yield "dist-test gave a pod with hostNetwork its own address and host name, not a node's"
    elif any(port.get("hostPort") for each in spec["containers"] for port in each.get("ports", ())):
        yield "dist-test opens no hostPort: a node's address leads to this machine"
    if spec.get("hostPID") or spec.get("shareProcessNamespace"):
        yield "dist-test lets no container see the processes of another"
    if spec.get("dnsConfig", {}).get("nameservers"):
        yield "dist-test asked its own name server, and not those in dnsConfig"
