"""The cluster's nodes, with the scheduler and the kubelet that put pods to work on them."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from _dist_test_formats import durations
from fake_apiserver._job_framework import replicas
from fake_apiserver._job_kinds import table
from fake_apiserver._machinery import component, logs
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import (
    attempts,
    containers,
    kubelet,
    node_lifecycle,
    nodes,
    rules,
    runtime,
    scripted,
)
from fake_apiserver._scenario import container_rules, model, replies
from fake_apiserver._scheduling import binder, scheduler, shortages
from fake_apiserver._scheduling import gang_scheduler as gangs

if TYPE_CHECKING:
    from fake_apiserver._node.local import processes
    from fake_apiserver._node.sessions import gate


class NodePool:
    """Lives on the cluster's loop, from which all its members must be used.

    With `local`, containers run as processes, and that is where they find the API.
    """

    def __init__(
        self,
        context: component.ControllerContext,
        scenario: model.Scenario,
        *,
        local: runtime.ApiServer | None = None,
        gang_scheduler: str | None = None,
        assumes_scheduler: Callable[[Object, str], bool] = lambda _pod, _name: False,
    ) -> None:
        self._context = context
        self._scenario = scenario
        self._rules = rules.RuleBook(scenario.rules, self._identify)
        self._fleet = nodes.Fleet(context, scenario.nodes)
        self._shortages = shortages.Shortages(context, scenario.shortages)
        binding = binder.Binder(
            context, self._fleet, self._rules, scenario.snapshot, self._shortages.refusal
        )
        self._residents = binding.residents
        # Volcano's own jobs need its scheduler, whichever the operator is told to use.
        self._gangs = [
            gangs.GangScheduler(context, binding, name, is_chosen=name == gang_scheduler)
            for name in dict.fromkeys(filter(None, ("volcano", gang_scheduler)))
        ]
        self._scheduler = scheduler.Scheduler(
            context, binding, self._gangs, scenario.schedulers, assumes_scheduler
        )
        run_time = durations.parse(scenario.run_time)
        simulator = scripted.ScriptedRuntime(context, self._identify, run_time)
        self._processes = self._process_runtime(simulator, local) if local else None
        self._kubelet: kubelet.Kubelet = kubelet.Kubelet(
            containers.KubeletDeps(
                context, self._rules, self._processes or simulator, self._identify
            ),
            local_addresses=self._processes.addresses if self._processes else None,
            is_ample=self._fleet.is_elastic,
            residents=self._residents.present.values(),
            on_node_lost=lambda name, outcome: self._lifecycle.note_silence(name, outcome),
        )
        self._lifecycle: node_lifecycle.NodeLifecycle = node_lifecycle.NodeLifecycle(
            context, self._fleet, self._kubelet.pods_on
        )

    @property
    def logs(self) -> logs.LogSource:
        return self._kubelet

    @functools.cached_property
    def gate(self) -> "gate.Gate":
        """The way in for exec, attach and port-forward."""
        from fake_apiserver._node.sessions import gate  # Most clusters need none of it.

        return gate.Gate(self._context.api, self._kubelet, self._scenario.replies)

    @property
    def unmatched_rules(self) -> list[container_rules.Rule]:
        return self._rules.unmatched

    @property
    def why_rules_are_unmatched(self) -> list[str]:
        return [*self._rules.complaints, *self._shortages.complaints]

    @property
    def unmatched_replies(self) -> list[replies.Reply]:
        is_open = "gate" in vars(self)  # Asking must not load it.
        return self.gate.replies.unmatched if is_open else list(self._scenario.replies)

    def start(self) -> None:
        if self._processes is not None:
            self._processes.prepare()
        self._context.api.subscribe(None, self._rules.note)
        self._shortages.start(self._scheduler.retry_all)
        self._scheduler.start()
        for gangs_of in self._gangs:
            gangs_of.start()
        for part in (self._kubelet, self._lifecycle, self._fleet):
            part.start()
        if (snapshot := self._scenario.snapshot) and snapshot.pods:
            self._residents.start(snapshot.pods, self._fleet)

    async def stop(self) -> None:
        """Ends every process that was started."""
        if self._processes is not None:
            await self._processes.stop()

    def add_rule(self, rule: container_rules.Rule) -> None:
        """Adds a rule. For a container that runs already, its times count from now."""
        self._rules.add(rule)
        self._kubelet.apply_rule(rule)

    def end_container(
        self, namespace: str, pod: str, code: int = 0, container: str | None = None
    ) -> None:
        """Ends a running container, by default the main one, or raises `ApiError`."""
        self._kubelet.end_container(namespace, pod, code, container)

    async def stacks(self, pod: Object, container: str) -> list[Object]:
        return await self._kubelet.stacks(pod, container)

    def scripted_end(self, of_job: list[tuple[Object, str]]) -> float:
        found = (self._kubelet.attempt_of(pod, container) for pod, container in of_job)
        return attempts.last_scripted_end(filter(None, found))

    def _identify(self, pod: Object) -> replicas.Replica:
        api = self._context.api
        return table.identify(pod, lambda resource, *key: api.get(resource.name, *key))

    def _process_runtime(
        self, simulator: scripted.ScriptedRuntime, server: runtime.ApiServer
    ) -> "processes.ProcessRuntime":
        from fake_apiserver._node.local import processes  # Most clusters need none of it.

        return processes.ProcessRuntime(
            self._context,
            self._scenario,
            simulator,
            server,
            on_room=lambda: self._kubelet.retry_creations(),
        )
