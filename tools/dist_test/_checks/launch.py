"""Checks that the nodes of a rendezvous agree with the job on their count, ranks and address."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from dist_test._api import objects
from dist_test._checks import launchers, names, pods
from dist_test._checks.findings import RANDOM, UNKNOWN, Mistake, Spot
from dist_test._checks.launchers import Launch, Setting
from dist_test._results.text import counted

Found: TypeAlias = Iterator[tuple[pods.Container, Mistake]]

_RANK_REMEDY = "Give each pod its own rank from 0 up, by the index that the job gives it."
_PORT_REMEDY = "Use one port for all."


@dataclasses.dataclass(frozen=True)
class _Node:
    """A pod in a rendezvous. `target` is the pod that it calls, or else the host."""

    container: pods.Container
    launch: Launch
    target: pods.Place | str

    @property
    def pod(self) -> pods.Pod:
        return self.container.pod

    @property
    def rank(self) -> int | None:
        return self.launch.rank.number if self.launch.rank else None

    def mistake(
        self, check: str, about: Setting | None, reason: str, remedy: str, is_certain: bool = True
    ) -> tuple[pods.Container, Mistake]:
        is_certain &= self.launch.is_binding and not self.pod.workload.is_partial
        spot = about.spot if about else self.launch.call.words[0].spot
        return self.container, Mistake(check, reason, remedy, spot, is_certain)


def check(team: Sequence[pods.Workload]) -> Found:
    """`team` has the workloads whose pods may meet one another."""
    for workload in team:
        yield from _gang(workload)
    rendezvous = _Rendezvous(team)
    # One mistake makes the later rules misfire, so only the first rule that finds any counts.
    for rule in (
        rendezvous.too_few,
        rendezvous.alone,
        rendezvous.too_many,
        rendezvous.ranks,
        rendezvous.addresses,
        rendezvous.run_ids,
        rendezvous.overruled,
    ):
        if mistakes := list(rule()):
            yield from mistakes
            return


def _gang(workload: pods.Workload) -> Found:
    """Only a warning, as a cluster without a gang scheduler ignores the policy."""
    policy = objects.mapping(workload.obj, "spec", "runPolicy", "schedulingPolicy")
    wanted, count = policy.get("minAvailable"), sum(each.count for each in workload.pod_sets)
    if isinstance(wanted, int) and wanted > count:
        reason = (
            f"the scheduler waits for a gang of {wanted}, but the job has {counted(count, 'pod')}."
        )
        mistake = Mistake("parallelism", reason, f"Make that {count}.", Spot("minAvailable"))
        yield from ((container, mistake) for container in workload.pods[0].containers[-1:])


class _Rendezvous:
    def __init__(self, team: Sequence[pods.Workload]) -> None:
        self._size = sum(each.at_once for workload in team for each in workload.pod_sets)
        self._nodes = []
        for container in (c for each in team for pod in each.pods for c in pod.containers):
            launches = [each for each in launchers.of(container) if isinstance(each, Launch)]
            if launches and not container.is_init:
                # Of several steps, such as a compilation and the training, the widest counts.
                # An unknown count may well be more than one.
                launch = max(reversed(launches), key=lambda each: each.node_range or (1, 2))
                found = names.resolve(launch.endpoint, container.pod, team).pod
                self._nodes.append(_Node(container, launch, found or launch.endpoint.host))

    def too_few(self) -> Found:
        for node in self._nodes:
            launch, pod_set = node.launch, node.pod.pod_set
            if not launch.node_range or (wanted := launch.node_range[0]) <= self._size:
                continue
            waits = f"{launch.launcher} waits for {wanted} nodes ({launch.nodes})"
            if pod_set.at_once < pod_set.count:
                reason = f"{waits}, but parallelism lets only {pod_set.at_once} run at once."
                remedy = "Set `parallelism` to `completions`."
                yield node.mistake("parallelism", launch.nodes, reason, remedy)
            elif self._size > 1 or node.pod.workload.is_whole:  # Else other files may have peers.
                reason = f"{waits}, but the job has {counted(self._size, 'pod')}."
                remedy = f"Make that {self._size}, or give the job {wanted} pods."
                # With its rendezvous elsewhere, the job may be one part of a larger run.
                is_here = not isinstance(node.target, str) or UNKNOWN in node.target
                yield node.mistake("node-count", launch.nodes, reason, remedy, is_here)

    def alone(self) -> Found:
        """Finds pods that each hold a rendezvous of their own."""
        is_each_its_host = all(node.target == node.pod.place for node in self._nodes)
        if len({node.pod for node in self._nodes}) < 2 or not is_each_its_host:
            return
        # The pod of rank 0 is right to call itself.
        for node in [node for node in self._nodes if node.rank != 0] or self._nodes:
            launch, (least, most) = node.launch, node.launch.node_range or (0, 0)
            if most > 1:
                reason = f"every pod looks for the rendezvous on itself ({launch.address})."
                remedy = f"Give them all the first pod's name, with {launch.address_flag}."
                yield node.mistake("master-address", launch.address, reason, remedy, least > 1)
            elif most == 1 and _is_told_of_peers(node.container):
                reason = (
                    f"{launch.launcher} runs on one node ({launch.nodes}), so each pod is alone."
                )
                remedy = f"To train together, make that {self._size}."
                yield node.mistake("node-count", launch.nodes, reason, remedy, is_certain=False)

    def too_many(self) -> Found:
        for meeting in self._meetings():
            count = _pods_behind(meeting)
            for node in meeting:
                launch = node.launch
                if launch.node_range and (most := launch.node_range[1]) < count:
                    reason = (
                        f"{launch.launcher} takes {counted(most, 'node')} ({launch.nodes}), "
                        f"but {count} pods come to its rendezvous."
                    )
                    remedy = f"Make that {count}, or give the job {counted(most, 'such pod')}."
                    # On one node the others ignore the address. A dynamic one has spare nodes wait.
                    is_certain = launch.is_static and (most > 1 or launch.launcher == "torchrun")
                    yield node.mistake("node-count", launch.nodes, reason, remedy, is_certain)

    def ranks(self) -> Found:
        for meeting in self._meetings():
            taken: dict[int, pods.Pod] = {}
            for node in meeting:
                given, (_, most) = node.launch.rank, node.launch.node_range or (0, 0)
                if node.rank is None or most < 2:
                    continue
                has = f"{node.pod.title} has node rank {node.rank} ({given})"
                if (first := taken.setdefault(node.rank, node.pod)) is not node.pod:
                    reason = f"{has}, and so has {first.title}."
                    yield node.mistake("node-rank", given, reason, _RANK_REMEDY)
                elif node.rank >= most:
                    reason = f"{has}, but {most} nodes have the ranks 0 to {most - 1}."
                    yield node.mistake("node-rank", given, reason, _RANK_REMEDY)

    def addresses(self) -> Found:
        for meeting in self._meetings():
            master = next((node for node in meeting if node.rank == 0), None)
            if master is None or (master.launch.node_range or (0, 0))[1] < 2:
                continue
            name, port = master.pod.title, master.launch.endpoint.port
            for node in meeting:
                address, called = node.launch.address, node.launch.endpoint.port
                if not isinstance(node.target, str) and node.target != master.pod.place:
                    reason = (
                        f"{address} does not lead to {name}, which has rank 0 and so is master."
                    )
                    remedy = f"Give every pod the name of {name}."
                    yield node.mistake("master-address", address, reason, remedy)
                elif node.launch.port and RANDOM in node.launch.port.text:
                    reason = f"each pod draws its own port ({node.launch.port})."
                    yield node.mistake("master-address", node.launch.port, reason, _PORT_REMEDY)
                elif port and called and called != port:
                    reason = f"{node.pod.title} calls port {called}, but {name} listens on {port}."
                    about = node.launch.port or address
                    yield node.mistake("master-address", about, reason, _PORT_REMEDY)

    def run_ids(self) -> Found:
        """With pods enough for two runs, two ids may be meant."""
        first = None
        for node in self._nodes:
            given, (least, _) = node.launch.run_id, node.launch.node_range or (0, 0)
            if not given or least < 2:
                continue
            remedy = "Give all pods one id, such as the job's name."
            if RANDOM in given.text:
                reason = f"each pod draws its own id ({given}), so they never meet."
                yield node.mistake("rendezvous-id", given, reason, remedy)
            elif UNKNOWN not in given.text and least == self._size:
                first = first or given
                if given.text != first.text:
                    reason = f"{node.pod.title} never meets the first pod: {given} is not {first}."
                    yield node.mistake("rendezvous-id", given, reason, remedy)

    def overruled(self) -> Found:
        """Finds a node count below the operator's PET_NNODES, where the address is unknown."""
        for node in self._nodes:
            launch, told = node.launch, node.container.env.get("PET_NNODES")
            is_unseen = isinstance(node.target, str) and UNKNOWN in node.target
            most = (launch.node_range or (self._size,))[-1]
            if is_unseen and told == str(self._size) and most < self._size:
                reason = (
                    f"{launch.launcher} takes {counted(most, 'node')} ({launch.nodes}), "
                    f"but the job has {self._size} pods."
                )
                remedy = f"To train together, make that {self._size}."
                yield node.mistake("node-count", launch.nodes, reason, remedy, is_certain=False)

    def _meetings(self) -> list[list[_Node]]:
        """Returns the groups of nodes that surely are meant to meet."""
        if all(node.launch.node_range == (self._size, self._size) for node in self._nodes):
            return [self._nodes]
        by_target = collections.defaultdict(list)
        for node in self._nodes:
            if not isinstance(node.target, str) or UNKNOWN not in node.target:
                run_id = node.launch.run_id if not node.launch.is_static else None
                by_target[node.target, run_id and run_id.text].append(node)
        return list(by_target.values())


def _is_told_of_peers(container: pods.Container) -> bool:
    env = container.env
    master = env.values.get("MASTER_ADDR")
    has_a_master = master is not None and not names.LOOPBACK.fullmatch(master.text)
    return has_a_master or env.get("PET_NNODES") not in (None, UNKNOWN, "1")


def _pods_behind(meeting: Sequence[_Node]) -> int:
    """Returns how many of the job's pods, at least, these sampled ones stand for."""
    present = {node.pod for node in meeting}
    count = 0
    for pod_set, workload in {pod.pod_set: pod.workload for pod in present}.items():
        like = {pod for pod in workload.pods if pod.pod_set is pod_set}
        count += pod_set.at_once if like <= present else min(len(like & present), pod_set.at_once)
    return count
