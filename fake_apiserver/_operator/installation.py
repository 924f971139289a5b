"""What a cluster must have before the operator can run on it. Does not import kopf."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import gangs, plans, resources, schemas
from fake_apiserver._operator.jobset import definitions as jobset_definitions
from fake_apiserver._operator.jobset import validation as jobset_validation
from fake_apiserver._operator.settings import Settings
from fake_apiserver._operator.training import definitions as training_definitions
from fake_apiserver._operator.training import kinds
from fake_apiserver._operator.training import validation as training_validation
from fake_apiserver._operator.trainjob import definitions as trainjob_definitions
from fake_apiserver._operator.trainjob import validation as trainjob_validation

# Is given an object and its stored state, and raises `ApiError` to refuse it.
Admission: TypeAlias = Callable[[Object, Object | None], None]


@functools.cache
def crds(built_in: schemas.BuiltIn, gang_scheduler: str | None) -> Sequence[Object]:
    """They are shared: never change them."""
    found = [training_definitions.definition(kind, built_in) for kind in kinds.KINDS]
    found += [jobset_definitions.definition(built_in), *trainjob_definitions.definitions(built_in)]
    if gang_scheduler:
        found.append(gangs.definition(gangs.SCHEDULERS[gang_scheduler]))
    return found


def admissions(settings: Settings, lookup: plans.Lookup) -> Mapping[str, Admission]:
    """Returns the stand-ins for upstream's webhooks, by the name of the CRD."""
    found: dict[resources.Resource, Admission] = {
        resources.JOBSETS: jobset_validation.admit,
        resources.TRAIN_JOBS: functools.partial(trainjob_validation.admit, settings, lookup),
        resources.RUNTIMES: trainjob_validation.admit_runtime,
        resources.CLUSTER_RUNTIMES: trainjob_validation.admit_runtime,
    }
    for kind in kinds.KINDS:
        if kind.has_webhook:
            found[kind.resource] = functools.partial(training_validation.admit, kind)
    return {resource.name: admission for resource, admission in found.items()}
