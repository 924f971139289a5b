"""Gives the embedded operator one fault, to show that a check notices it."""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import plans
from fake_apiserver._operator.training import lifecycle

Edit = Callable[[Object], object]


def install(
    monkeypatch: pytest.MonkeyPatch, *, reads: Edit | None = None, creates: Edit | None = None
) -> None:
    """Changes each job as the operator reads it, or each object as it creates it, in place."""
    decide = lifecycle.decide

    def edited(obj: Object, edit: Edit | None) -> Object:
        result = copy.deepcopy(obj)
        if edit:
            edit(result)
        return result

    def writes_of(plan: plans.Plan) -> Iterator[plans.Write]:
        for write in plan.writes:
            if isinstance(write, plans.Create):
                write = dataclasses.replace(write, obj=edited(write.obj, creates))
            yield write

    def faulty(kind: Any, settings: Any, view: plans.View) -> plans.Plan:
        plan = decide(kind, settings, dataclasses.replace(view, obj=edited(view.obj, reads)))
        return dataclasses.replace(plan, writes=writes_of(plan))

    monkeypatch.setattr(lifecycle, "decide", faulty)
