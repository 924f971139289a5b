"""The embedded cluster, as tests and the command line see it."""

import contextlib
import datetime
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from _dist_test_formats import durations
from fake_apiserver import _assembly, _changes, _kubeconfig, _loop_thread
from fake_apiserver._auth import users
from fake_apiserver._auth.least_role import LeastRole
from fake_apiserver._scenario import container_rules, model, outcomes, replies
from fake_apiserver._scenario.faults import ApiFault
from fake_apiserver._server.request_log import ApiRequest

_GANG_SCHEDULERS = ("volcano", "scheduler-plugins")


class FakeCluster:
    """An embedded Kubernetes cluster. Use it as a context manager, or call `close`.

    It serves from the moment it is made, on a thread of its own, and shares nothing with other
    clusters. Its methods may be called from any thread. A forked child can use only `kubeconfig`,
    and leaves the cluster running when it closes it or exits.

    Example:
        with FakeCluster() as fake:
            subprocess.run(["kubectl", "--kubeconfig", fake.kubeconfig, "get", "nodes"])

    Args:
        scenario: A `Scenario`, or the path of a scenario file.
        local: Runs containers' commands as processes of this machine, in wall time.
        gang_scheduler: "volcano" or "scheduler-plugins".
        simulated_time: Stops the clock but for `advance` and the waits of `dist_test`, which
            jump from timer to timer. Other clients need wall time.
        assume_existing: Stands in for the Secrets, claims, classes, queues and the like that
            objects name and the cluster lacks. `assumed` lists them.
        run_pods: False leaves out nodes, scheduler and kubelet, so that a test can play them.
        operator: False leaves out the training operator and its CRDs, to make room for another.

    Raises:
        ValueError: The scenario or an argument is not valid. Nothing has been started.
    """

    def __init__(
        self,
        scenario: model.Scenario | str | os.PathLike[str] | None = None,
        *,
        local: bool = False,
        gang_scheduler: str | None = None,
        simulated_time: bool = False,
        assume_existing: bool = False,
        run_pods: bool = True,
        operator: bool = True,
    ) -> None:
        if gang_scheduler not in (None, *_GANG_SCHEDULERS):
            choices = " or ".join(map(repr, _GANG_SCHEDULERS))
            raise ValueError(f"gang_scheduler must be {choices}, not {gang_scheduler!r}")
        described = _scenario_of(scenario)
        self._namespace = described.namespace
        self._is_bare = not (assume_existing or described.objects or described.snapshot)
        running = _assembly.running(
            described,
            local=local,
            gang_scheduler=gang_scheduler,
            simulated_time=simulated_time and not local,
            assume_existing=assume_existing,
            run_pods=run_pods,
            run_operator=operator,
        )
        self._loop = _loop_thread.LoopThread(running, "embedded cluster")
        self._kubeconfig = self._parts.kubeconfig

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def kubeconfig(self) -> Path:
        """A kubeconfig file for any client, which lasts as long as the cluster."""
        return self._kubeconfig

    @property
    def is_bare(self) -> bool:
        """Whether it has, and assumes, none of a real cluster's objects."""
        return self._is_bare

    @property
    def requests(self) -> list[ApiRequest]:
        """The latest requests of the user's clients, oldest first."""
        return self._parts.control_plane.requests

    @property
    def unmatched_rules(self) -> list[container_rules.Rule]:
        """The rules that have picked no container so far, or whose fault never struck."""
        return self._parts.nodes.unmatched_rules

    @property
    def why_rules_are_unmatched(self) -> list[str]:
        """A sentence for each of `unmatched_rules`, and for each idle shortage or deletion."""
        return [*self._parts.nodes.why_rules_are_unmatched, *self._parts.deletions.complaints]

    @property
    def unmatched_replies(self) -> list[replies.Reply]:
        """The replies that have answered no command so far."""
        return self._parts.nodes.unmatched_replies

    @property
    def unmatched_faults(self) -> list[ApiFault]:
        """The API faults that have hit no request so far."""
        return list(self._parts.control_plane.unmatched_faults)

    @property
    def assumed(self) -> list[str]:
        """What has been assumed of the real cluster so far: "Secret default/hf-token exists"."""
        return list(self._parts.assumed)

    @property
    def not_modelled(self) -> list[str]:
        """The message of each `NotModelled` Event so far, once, even if the Event has expired."""
        return self._parts.control_plane.not_modelled

    def script(
        self, *, outcome: outcomes.Outcome | Sequence[outcomes.Outcome], **selectors: Any
    ) -> None:
        """Adds a `Rule`. For a container that runs already, its times count from now.

        Example: `fake.script(role="worker", index=1, outcome=Exit(3, after="10m"))`.
        """
        self._loop.call(
            self._parts.nodes.add_rule, container_rules.Rule(outcome=outcome, **selectors)
        )

    def reply(self, command: str, **fields: Any) -> None:
        """Adds a `Reply` to exec: `fake.reply("cat /out/*", role="master", stdout="0.93")`."""
        reply = replies.Reply(command, **fields)
        self._loop.call(lambda: self._parts.nodes.gate.replies.add(reply))

    def inject(self, fault: ApiFault) -> None:
        """Makes the API server misbehave: `fake.inject(ApiFault("throttle", verb="create"))`."""
        self._loop.call(self._parts.control_plane.inject, fault)

    def record(self) -> Sequence[_changes.ObjectChange]:
        """Returns a list that gains each later change to an object, but for those to Events.

        From now on `requests` also keeps its first entries, however many follow.
        """
        self._loop.call(self._parts.control_plane.keep_first_requests)
        return self._loop.call(_changes.record, self._parts.control_plane.context)

    def end_container(
        self, namespace: str, pod: str, code: int = 0, container: str | None = None
    ) -> None:
        """Ends a running container, by default the pod's main one."""
        self._loop.call(self._parts.nodes.end_container, namespace, pod, code, container)

    def now(self) -> datetime.datetime:
        """Returns the cluster's time, in UTC."""
        return datetime.datetime.fromtimestamp(self._parts.clock.now(), datetime.UTC)

    def advance(self, duration: outcomes.Duration) -> None:
        """Lets that much time pass at once, with all that would happen in it.

        Raises:
            RuntimeError: A container is running as a real process, which cannot jump.
        """
        self._loop.run(self._parts.time_travel.advance(durations.parse(duration)))

    def settle(self) -> None:
        """Returns once nothing more happens until time passes or a client writes."""
        self._loop.run(self._parts.time_travel.settle())

    def use_wall_time(self) -> None:
        """Lets a simulated clock run on from where it stands, for clients that cannot jump."""
        self._loop.call(self._parts.clock.follow_wall_time)

    def kubeconfig_for(
        self,
        service_account: str,
        *,
        rbac: str | os.PathLike[str] | None = None,
        role: str | None = None,
        cluster_role: str | None = None,
    ) -> Path:
        """Returns a kubeconfig with a ServiceAccount's rights, which lasts as long as the cluster.

        The account and its namespace are made if they are missing.

        Args:
            service_account: "NAME", in the namespace of `kubeconfig`, or "NAMESPACE/NAME".
            rbac: A manifest whose accounts, roles and bindings are applied. The rest is skipped.
            role: A Role, or a ClusterRole such as "edit", to bind in the account's namespace.
            cluster_role: A ClusterRole to bind in the whole cluster.

        Raises:
            ValueError: The manifest is wrong or leaves the account unbound, or a role is missing.
        """
        from fake_apiserver._auth import accounts  # It loads YAML, which slows the start.

        plane = self._parts.control_plane
        namespace, name = accounts.parse(service_account, self._namespace)
        token = self._loop.call(
            lambda: accounts.provide(
                plane.gate.authority,
                namespace,
                name,
                rbac=rbac,
                role=role,
                cluster_role=cluster_role,
            )
        )
        path = self._kubeconfig.with_name(f"kubeconfig-{secrets.token_hex(4)}")
        _kubeconfig.write(
            path, _kubeconfig.render(plane.url, plane.certificate_pem, token, namespace)
        )
        return path

    def least_role(self, service_account: str | None = None) -> LeastRole:
        """Returns the least roles for all that an account, or else the admin, has asked for.

        Example: `print(fake.least_role("launcher"))` prints them as a manifest.
        """
        from fake_apiserver._auth import accounts

        user = users.ADMIN.name
        if service_account is not None:
            user = users.account_name(*accounts.parse(service_account, self._namespace))
        return self._loop.call(self._parts.control_plane.least_role, user)

    def write_kubeconfig(self, path: str | os.PathLike[str], source: Path | None = None) -> None:
        """Writes a copy of `kubeconfig`, atomically and with mode 0600.

        Args:
            source: A file from `kubeconfig_for`, to copy in its place.

        Raises:
            FileExistsError: The path holds something that no embedded cluster wrote.
        """
        content = source.read_bytes() if source else self._parts.kubeconfig_content
        _kubeconfig.write(Path(path), content)

    def close(self) -> None:
        """Stops the cluster and its processes, and removes its files."""
        self._loop.close()
        with contextlib.suppress(RuntimeError):  # In a forked child, where nothing was closed.
            self._parts.control_plane.forget_objects()

    @property
    def _parts(self) -> _assembly.Parts:
        return self._loop.resource


def load_scenario(path: str | os.PathLike[str]) -> model.Scenario:
    """Reads a scenario file, or raises a ValueError that gives the line and the key."""
    from fake_apiserver._scenario import files  # It loads YAML, which slows the start.

    return files.load(path)


def _scenario_of(given: object) -> model.Scenario:
    match given:
        case None:
            return model.Scenario()
        case model.Scenario():
            return given
        case str() | os.PathLike():
            return load_scenario(given)
    raise TypeError(f"scenario must be a Scenario or the path of a file, not {given!r}")
