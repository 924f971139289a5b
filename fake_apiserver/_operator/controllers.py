"""Every controller of the operator."""

import functools
from collections.abc import Sequence

from fake_apiserver._operator import plans
from fake_apiserver._operator.resources import Resource
from fake_apiserver._operator.settings import Settings
from fake_apiserver._operator.training import kinds, lifecycle


def build(settings: Settings) -> Sequence[plans.Controller]:
    return [
        plans.Controller(
            kind.resource,
            kind.controller_name,
            functools.partial(lifecycle.decide, kind, settings),
            owns=lifecycle.owned_resources(kind, settings),
        )
        for kind in kinds.KINDS
    ]


def needed_for(resource_name: str, controllers: Sequence[plans.Controller]) -> list[Resource]:
    """Returns all that must be watched to run objects of a resource, and the jobs they make."""
    needed: list[Resource] = []
    for controller in controllers:
        if controller.resource.name == resource_name:
            needed += controller.watched
            for owned in controller.owns:
                needed += needed_for(owned.name, controllers)
    return list(dict.fromkeys(needed))
