"""Puts control plane, nodes and operator together on the running loop."""

import asyncio
import contextlib
import dataclasses
import itertools
import random
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from _dist_test_formats import collector, temporary
from fake_apiserver import _control_plane, _kubeconfig, _time_travel
from fake_apiserver._controllers import claims, scenario_deletions, scenario_quotas
from fake_apiserver._job_framework import gangs
from fake_apiserver._job_framework.decisions import OperatorFlags
from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import component
from fake_apiserver._operator import embedded
from fake_apiserver._scenario.model import Scenario
from fake_apiserver._scheduling import pool
from fake_apiserver._scheduling.kueue import api as kueue_api
from fake_apiserver._scheduling.kueue import installation as kueue
from fake_apiserver._schema import structural
from fake_apiserver._server.controls import ControlHooks

if TYPE_CHECKING:
    from fake_apiserver._existing import assumptions

_PODS_OF_A_LARGE_JOB = 100


@dataclasses.dataclass(frozen=True)
class Parts:
    clock: clocks.Clock
    control_plane: _control_plane.ControlPlane
    nodes: pool.NodePool
    deletions: scenario_deletions.Deletions
    time_travel: _time_travel.TimeTravel
    kubeconfig: Path
    kubeconfig_content: bytes
    assumed: Sequence[str]


@contextlib.asynccontextmanager
async def running(
    scenario: Scenario,
    *,
    local: bool,
    gang_scheduler: str | None,
    simulated_time: bool,
    assume_existing: bool,
    run_pods: bool,
    run_operator: bool,
) -> AsyncIterator[Parts]:
    loop = asyncio.get_running_loop()
    clock = clocks.Clock(loop, simulated=simulated_time)
    plane = _control_plane.ControlPlane(loop, clock, random.Random(scenario.seed))
    assumer = _assumer(plane, scenario, assume_existing=assume_existing)
    nodes = pool.NodePool(
        plane.context,
        scenario,
        local=plane if local else None,
        gang_scheduler=gang_scheduler,
        assumes_scheduler=lambda pod, name: bool(assumer and assumer.has_scheduler(pod, name)),
    )
    flags = _operator_flags(scenario, gang_scheduler, assume_existing=assume_existing, local=local)
    deletions = scenario_deletions.Deletions(plane.context, scenario.deletions)
    operator = embedded.EmbeddedOperator(plane, flags)
    time_travel = _time_travel.TimeTravel(plane.context, operator.settle)
    for fault in scenario.faults:
        plane.inject(fault)
    if run_operator:
        operator.install(structural.of)
        if _has_kueue(scenario):
            kueue.install(plane, scenario.queues, is_described=scenario.snapshot is not None)
    if assumer:
        await assumer.start(kept_gang_scheduler=gang_scheduler)
    if run_pods:
        with plane.catching_up("pods"):  # The scenario's objects may have brought some.
            nodes.start()
            deletions.start()
            scenario_quotas.start(plane.context, scenario.quotas)
            claims.Provisioner(plane.context)

    async with contextlib.AsyncExitStack() as stack:
        _tune_collector(stack, plane.context.api)
        folder = stack.enter_context(temporary.Folder())
        assume_kind = assumer.assume_kind if assumer else None
        hooks = ControlHooks(
            local,
            time_travel.step,
            nodes.end_container,
            assume_kind,
            nodes.stacks,
            nodes.scripted_end,
        )
        gate = (lambda: nodes.gate) if run_pods else None
        await plane.start(folder, nodes.logs if run_pods else None, hooks, gate)
        stack.push_async_callback(plane.stop)
        stack.push_async_callback(nodes.stop)
        stack.push_async_callback(operator.stop)
        operator.start()
        if scenario.objects:  # Their pods take their room before any client's can.
            await time_travel.settle()
        kubeconfig = folder / "kubeconfig"
        content = _kubeconfig.render(
            plane.url, plane.certificate_pem, plane.token, scenario.namespace
        )
        _kubeconfig.write(kubeconfig, content)
        assumed = assumer.assumed if assumer else ()
        yield Parts(clock, plane, nodes, deletions, time_travel, kubeconfig, content, assumed)


def _tune_collector(stack: contextlib.AsyncExitStack, api: component.Api) -> None:
    pods = itertools.count(1)

    def count(change: component.Change) -> None:
        if change.type == "ADDED" and next(pods) == _PODS_OF_A_LARGE_JOB:
            stack.enter_context(collector.tuned(collector.FOR_A_LARGE_JOB))

    stack.enter_context(collector.tuned(collector.FOR_A_SMALL_CLUSTER))
    api.subscribe("pods", count)


def _assumer(
    plane: _control_plane.ControlPlane, scenario: Scenario, *, assume_existing: bool
) -> "assumptions.Assumer | None":
    is_described = scenario.objects or scenario.snapshot or scenario.namespace != "default"
    if not (assume_existing or is_described):
        return None
    from fake_apiserver._existing import assumptions  # Most clusters need none of it.

    return assumptions.Assumer(plane, scenario, assume_existing=assume_existing)


def _operator_flags(
    scenario: Scenario, gang_scheduler: str | None, *, assume_existing: bool, local: bool
) -> OperatorFlags:
    snapshot = scenario.snapshot
    further = tuple(
        name
        for name, each in gangs.SCHEDULERS.items()
        if (
            snapshot.serves(each.resource.api_version, each.resource.kind)
            if snapshot
            else assume_existing
        )
    )
    return OperatorFlags(
        gang_scheduler=gang_scheduler,
        further_gang_schedulers=further,
        are_queues_described=snapshot is not None,
        is_local=local,
    )


def _has_kueue(scenario: Scenario) -> bool:
    served = scenario.snapshot.kinds if scenario.snapshot and not scenario.queues else {}
    return not served or any(version.startswith(f"{kueue_api.GROUP}/") for version in served)
