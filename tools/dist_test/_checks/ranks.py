"""Checks the ranks that a launcher starts against the slots and the GPUs that there are."""

import math
import re
from collections.abc import Iterator, Mapping

from dist_test._api import objects
from dist_test._checks import calls, launchers, pods
from dist_test._checks.findings import UNKNOWN, Mistake, Spot
from dist_test._checks.launchers import FanOut, Launch, Setting
from dist_test._results.text import counted

_SLOTS_REMEDY = "Make the number of ranks the workers times the slots of each."


def check(container: pods.Container) -> Iterator[Mistake]:
    launches = list(launchers.of(container))
    local = [each for each in launches if isinstance(each, Launch)]
    # A step before or after the training may well use no GPU, or only one.
    if not any(_fits(each, container) for each in local):
        for launch in local:
            gpus = _visible(launch, container)
            yield from _against_gpus(launch.launcher, launch.processes, gpus, container)
    fan_outs = [each for each in launches if isinstance(each, FanOut)]
    for each in fan_outs:
        if each.slots:
            is_widest = _width(each) == max(map(_width, fan_outs))
            yield from _against_hosts(each, each.slots, is_widest=is_widest)
            first = next(iter(each.slots)).partition(".")[0]
            for pod in container.pod.workload.pods:
                if pod.dns_name == first:
                    worker = max(pod.containers, key=lambda container: container.gpus)
                    yield from _against_gpus(each.launcher, each.per_host, worker.gpus, worker)
    yield from _without_a_launcher(container)
    for call in container.trace.calls:
        if call.is_certain and [call.program, *call.texts[1:2]] == ["ray", "start"]:
            yield from _ray_against_gpus(call, container)


def _width(launch: FanOut) -> float:
    return (launch.total and launch.total.number) or math.inf


def _visible(launch: Launch, container: pods.Container) -> int:
    listed = launch.call.env.get("CUDA_VISIBLE_DEVICES") or ""
    is_known = re.fullmatch(r"\d+(,\d+)*", listed)
    return min(container.gpus, listed.count(",") + 1) if is_known else container.gpus


def _fits(launch: Launch, container: pods.Container) -> bool:
    each = launch.processes
    if not each or not container.gpus:
        return False
    listed = launch.call.env.values.get("CUDA_VISIBLE_DEVICES")
    if listed and UNKNOWN in listed.text:
        return (each.number or 0) <= container.gpus
    return each.number in (None, _visible(launch, container))


def _without_a_launcher(container: pods.Container) -> Iterator[Mistake]:
    """Finds one process in a pod for which the operator has counted several."""
    steps = [call for call in container.trace.calls if launchers.computes(call)]
    if len(steps) != 1 or launchers.name_of(steps[0])[0] or container.trace.calls[-1] != steps[0]:
        return
    call, env = steps[0], steps[0].env
    each, size, nodes = (
        env.get(name) or "" for name in ("PET_NPROC_PER_NODE", "WORLD_SIZE", "PET_NNODES")
    )
    if call.is_certain and all(map(str.isdecimal, (each, size, nodes))) and size != nodes:
        reason = f"WORLD_SIZE={size} counts {each} ranks in each pod, but {call.program} is one."
        remedy = "Start the program with torchrun, or leave out `nprocPerNode`."
        yield Mistake("launcher-usage", reason, remedy, call.words[0].spot)


def _against_hosts(
    launch: FanOut, listing: Mapping[str, int], *, is_widest: bool
) -> Iterator[Mistake]:
    hosts, slots = len(listing), sum(listing.values())
    total, nodes, each = launch.total, launch.nodes, launch.processes
    listed = counted(hosts, "host")
    if nodes and (nodes.number or 0) > hosts:
        reason = f"{launch.launcher} asks for more nodes ({nodes}) than the {listed} of its list."
        remedy = f"Make that {hosts}, or give the job more workers."
        yield Mistake("node-count", reason, remedy, nodes.spot, is_certain=True)
    if not total or not total.number:
        return
    starts = f"{launch.launcher} starts {counted(total.number, 'rank')} ({total})"
    if each and each.number and total.number > each.number * hosts:
        reason = f"{starts}, but {each.number} on each of {listed} make {each.number * hosts}."
        yield Mistake("mpi-slots", reason, _SLOTS_REMEDY, total.spot, launch.heeds_slots)
    elif launch.heeds_slots and total.number > slots:
        reason = f"{starts}, but the job has {counted(slots, 'slot')} on {listed}."
        yield Mistake("mpi-slots", reason, _SLOTS_REMEDY, total.spot, is_certain=True)
    elif total.number < hosts and is_widest:
        reason = f"{starts}, so some of its {listed} stay idle."
        yield Mistake("mpi-slots", reason, _SLOTS_REMEDY, total.spot)


def _against_gpus(
    launcher: str, each: Setting | None, gpus: int, host: pods.Container
) -> Iterator[Mistake]:
    if each and each.text == "gpu" and not _may_have_devices(host):
        reason = f"{launcher} starts a rank for each GPU ({each}), but the pod asks for none."
        yield Mistake("ranks-per-gpu", reason, "Add `nvidia.com/gpu` to its limits.", each.spot)
    if each is None or each.number is None or not gpus:
        return
    starts = f"{launcher} starts {counted(each.number, 'rank')} on each node ({each})"
    remedy = f"Start {gpus} on each node, or ask for one GPU for each rank."
    is_mpi = launcher.startswith("mpi")  # Its programs often share a GPU, or drive several.
    if each.number > gpus:
        is_privileged = objects.field(host.spec, "securityContext", "privileged")
        sees_more = is_privileged or "NVIDIA_VISIBLE_DEVICES" in host.env.values
        may_share = is_mpi or "gloo" in str([host.written, host.env.values, host.files]).lower()
        has = "a pod has" if gpus == host.gpus else "CUDA_VISIBLE_DEVICES shows"
        reason = f"{starts}, but {has} {counted(gpus, 'GPU')}, and NCCL's ranks cannot share."
        yield Mistake("ranks-per-gpu", reason, remedy, each.spot, not (sees_more or may_share))
    elif each.number < gpus and not is_mpi:
        reason = f"{starts}, so some of a pod's {gpus} GPUs stay idle."
        yield Mistake("ranks-per-gpu", reason, remedy, each.spot)


def _ray_against_gpus(call: calls.Call, container: pods.Container) -> Iterator[Mistake]:
    """Only a warning, as Ray believes the number, and tasks that use no GPU run all the same."""
    flags = re.findall(r" --num-gpus[= ]([0-9]{1,9})(?!\S)", " ".join(call.texts))
    if not flags or (count := int(flags[-1])) == container.gpus:
        return
    is_written = "--num-gpus" not in (call.env.get("KUBERAY_GEN_RAY_START_CMD") or "")
    spot = call.words[0].spot if is_written else Spot("num-gpus")
    told = f"Ray is told of {counted(count, 'GPU')} (num-gpus)"
    remedy = "Leave out `num-gpus`, which then follows the container's limits."
    if count < container.gpus:
        reason = f"{told}, so some of the container's {container.gpus} stay idle."
        yield Mistake("ranks-per-gpu", reason, remedy, spot)
    elif container.gpus or not _may_have_devices(container):
        has = container.gpus or "none"
        reason = f"{told}, but the container has {has}, so tasks get GPUs that are not there."
        yield Mistake("ranks-per-gpu", reason, remedy, spot)


def _may_have_devices(container: pods.Container) -> bool:
    sides = objects.mapping(container.spec, "resources")
    is_asked_for = "claims" in sides or any("/" in n for n in objects.mapping(sides, "limits"))
    return is_asked_for or container.pod.workload.is_partial
