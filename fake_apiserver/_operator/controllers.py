"""Every controller of the operator."""

import functools
from collections.abc import Sequence

from fake_apiserver._operator import gangs, plans, resources
from fake_apiserver._operator.jobset import lifecycle as jobset_lifecycle
from fake_apiserver._operator.resources import Resource
from fake_apiserver._operator.settings import Settings
from fake_apiserver._operator.training import kinds
from fake_apiserver._operator.training import lifecycle as training_lifecycle
from fake_apiserver._operator.trainjob import lifecycle as trainjob_lifecycle


def build(settings: Settings) -> Sequence[plans.Controller]:
    groups = [gangs.SCHEDULERS[settings.gang_scheduler].resource] if settings.gang_scheduler else []
    training = [
        plans.Controller(
            kind.resource,
            kind.controller_name,
            functools.partial(training_lifecycle.decide, kind, settings),
            owns=[*training_lifecycle.owned_resources(kind), *groups],
        )
        for kind in kinds.KINDS
    ]
    jobset = plans.Controller(
        resources.JOBSETS,
        "jobset",
        jobset_lifecycle.decide,
        owns=[resources.JOBS, resources.SERVICES],
    )
    trainjob = plans.Controller(
        resources.TRAIN_JOBS,
        "trainer-trainjob-controller",
        functools.partial(trainjob_lifecycle.decide, settings),
        owns=[resources.JOBSETS, *groups],
        reads=[resources.RUNTIMES, resources.CLUSTER_RUNTIMES],
    )
    return [*training, jobset, trainjob]


def needs(controllers: Sequence[plans.Controller]) -> dict[str, list[Resource]]:
    """Returns, by the name of a job kind, all that must be watched for it and the jobs it makes."""
    by_resource = {controller.resource: controller for controller in controllers}

    def closure(controller: plans.Controller) -> list[Resource]:
        below = (by_resource[owned] for owned in controller.owns if owned in by_resource)
        return [*controller.watched, *(each for other in below for each in closure(other))]

    return {c.resource.name: list(dict.fromkeys(closure(c))) for c in controllers}
