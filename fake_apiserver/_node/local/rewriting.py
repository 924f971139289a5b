"""Runs containers in this machine's own namespaces, with their addresses and paths rewritten."""

import functools
import os
import socket
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import layout, runtime
from fake_apiserver._node.local import addresses, child, commands, folders, hooking, hosts, ports
from fake_apiserver._node.local.network import gateway


class Rewriting:
    """A `commands.Planner`. `why` says why there are no namespaces."""

    def __init__(
        self, api: component.Api, machine: commands.Machine, volumes: folders.Folders, why: str
    ) -> None:
        self._api = api
        self._machine = machine
        self._folders = volumes
        self._why = why
        self._ports = ports.PortBook()

    def addresses(self, pod: Object, pod_ip: str) -> tuple[str, str]:
        return layout.LOOPBACK, layout.LOOPBACK

    def plan(self, launch: runtime.Launch) -> commands.Plan:
        pod, container = launch.pod, launch.container
        image = self._machine.image(launch)
        env, argv = {**image.env, **launch.env}, commands.command_line(launch, image)
        if why := launch.replica.why_not_local(argv):
            raise runtime.CannotCreate(why)
        paths = self._paths(launch, env, self._machine.paths(image))
        services = self._api.list("services", pod["metadata"]["namespace"])
        known_hosts = hosts.Hosts(pod, launch.replica, services)
        port_for = functools.partial(self._ports.port_for, pod_uid=pod["metadata"]["uid"])
        rewriter = addresses.Rewriter(known_hosts, port_for)
        relocate = functools.partial(folders.rewrite, paths=paths, changes=rewriter.changes)
        given, (env, argv) = env, rewriter.rewrite(env, argv)
        env = {name: relocate(value) for name, value in env.items()}
        argv = [relocate(word) for word in argv]
        cwd = self._machine.working_folder(launch, image, relocate(container.get("workingDir", "")))
        added = _settings_for_loopback(env, rewriter) | self._machine.settings(env)
        env = {**commands.passed_on(), "HOSTNAME": known_hosts.own_name, **env, **added}
        env |= hooking.variables(argv, env, cwd)
        argv = commands.with_python(argv, env, rewriter.changes)
        notes = commands.notes(container, rewriter.changes, added)
        notes.append(f"no namespaces ({self._why}), so its ports are open to your network")

        def adapt(words: Sequence[str]) -> list[str]:
            words = addresses.Rewriter(known_hosts, port_for).rewrite(given, words)[1]
            return commands.with_python([relocate(word) for word in words], env, {})

        async def connect(host: str, port: int) -> socket.socket:
            own = rewriter.own_port(port) if host in hosts.OWN_ADDRESSES else port
            return await gateway.connected(socket.socket(), (host, own))

        process = child.ProcessSpec(argv, env, cwd, commands.memory_limit(container))
        return commands.Plan(process, notes, adapt, connect, [*paths.values()])

    def release(self, pod: Object) -> None:
        self._ports.release(pod["metadata"]["uid"])

    async def close(self) -> None:
        self._ports.close()

    def _paths(
        self, launch: runtime.Launch, env: Mapping[str, str], given: Mapping[str, str]
    ) -> dict[str, str]:
        mounts = self._folders.mounts(launch.pod, launch.container, env, given)
        self._refuse_paths_in_files(mounts)
        paths = {each.target: each.source for each in mounts}
        self._folders.nest(paths)
        message_file = self._folders.new_message_file(launch.pod, launch.container)
        return {launch.container["terminationMessagePath"]: str(message_file), **paths}

    def _refuse_paths_in_files(self, mounts: Sequence[child.Mount]) -> None:
        """Nothing rewrites a mount path in a file, so the program would write to the real disk."""
        at_risk = {
            each.target: each.source
            for each in mounts
            if not each.is_read_only and each.source != each.target and _is_writable(each.target)
        }
        for mount in mounts:
            source = Path(mount.source)
            is_config = mount.is_read_only and self._folders.is_of_a_pod(mount.source)
            for file in filter(Path.is_file, (source, *source.rglob("*")) if is_config else ()):
                named: dict[str, str] = {}
                folders.rewrite(file.read_text(errors="replace"), at_risk, named)
                if named:
                    raise runtime.CannotCreate(
                        f"{Path(mount.target) / file.relative_to(source)} names the mount path "
                        f"{next(iter(named))}, which without namespaces ({self._why}) is on this "
                        "machine's own disk; pass the path in a variable or an argument instead"
                    )


def _is_writable(path: str) -> bool:
    nearest = next(each for each in (Path(path), *Path(path).parents) if os.path.lexists(each))
    return os.access(nearest, os.W_OK)


def _settings_for_loopback(env: Mapping[str, str], rewriter: addresses.Rewriter) -> dict[str, str]:
    defaults = {
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
        "PET_LOCAL_ADDR": layout.LOOPBACK,
    }
    added = {name: value for name, value in defaults.items() if name not in env}
    # On loopback, each torchrun would take itself for the host of the rendezvous.
    setting = "PET_RDZV_ENDPOINT" if "PET_RDZV_ENDPOINT" in env else "RDZV_ENDPOINT"
    is_host, conf = rewriter.holds_own_address(setting), env.get("PET_RDZV_CONF", "")
    if is_host is not None and "is_host" not in conf:
        added["PET_RDZV_CONF"] = f"{conf},is_host={int(is_host)}".lstrip(",")
    return added
