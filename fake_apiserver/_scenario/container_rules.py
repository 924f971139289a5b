"""A scenario's rule: which containers it picks, and what they do."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

from _dist_test_formats import errors
from fake_apiserver._scenario import resource_bounds
from fake_apiserver._scenario.outcomes import Outcome

CountBy: TypeAlias = Literal["replica", "rule"]

TEXT_SELECTORS = ("job", "role", "name", "namespace", "container", "image")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rule:
    """Picks containers, and says what each attempt to run them comes to.

    A rule picks what all its selectors match; `*` and `?` are wildcards in text. Unless
    `container`, `init` or `image` is given, it picks the main container of a pod.

    Attributes:
        outcome: One outcome, or one for each attempt. The last one repeats.
        job: The name of the job that the pod belongs to.
        role: The replica type, replicated job or `job` label, in any case.
        index: The replica's number within its role, from 0.
        name: The pod's name.
        namespace: The pod's namespace.
        labels: Labels that the pod has.
        container: The container's name.
        init: Picks the pod's first init container.
        image: The container's image, with or without its tag.
        limits: Bounds on the container's limits, such as `{"memory": "<8Gi"}`.
        requests: Bounds on its requests.
        when: A test of the pod, which it is given as a dict. It is called often, and on the
            cluster's own thread, so it must keep no count and make no call to the cluster.
        count_by: With "rule", the attempts of all that it picks share one count, so that a retry
            under a new name, or in a new job, gets the next outcome.
    """

    outcome: Outcome | Sequence[Outcome]
    job: str | None = None
    role: str | None = None
    index: int | None = None
    name: str | None = None
    namespace: str | None = None
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    container: str | None = None
    init: bool = False
    image: str | None = None
    limits: resource_bounds.Bounds = dataclasses.field(default_factory=dict)
    requests: resource_bounds.Bounds = dataclasses.field(default_factory=dict)
    when: Callable[[dict[str, Any]], object] | None = None
    count_by: CountBy = "replica"

    def __post_init__(self) -> None:
        if not self._outcomes:
            raise ValueError("a rule needs at least one outcome")
        for outcome in self._outcomes:
            if not isinstance(outcome, Outcome):
                raise TypeError(f"an outcome is such as Exit(1) or Hang(), not {outcome!r}")
        if self.index is not None and (type(self.index) is not int or self.index < 0):
            raise ValueError(f"index must be a whole number from 0 up, not {self.index!r}")
        for key, value in self._selectors.items():
            if key in TEXT_SELECTORS and not isinstance(value, str):
                raise TypeError(f"{key} must be text, not {value!r}")
        if self.when is not None and not callable(self.when):
            raise TypeError(f"when must be a function of the pod, not {self.when!r}")
        if self.count_by not in get_args(CountBy):
            hint = errors.suggestion(str(self.count_by), get_args(CountBy))
            raise ValueError(f"count_by cannot be {self.count_by!r}; {hint}")
        for key, bounds in (("limits", self.limits), ("requests", self.requests)):
            if not isinstance(bounds, Mapping):
                raise TypeError(f'{key} must be such as {{"memory": "<8Gi"}}, not {bounds!r}')
            for resource, bound in bounds.items():
                resource_bounds.check(resource, bound)

    @property
    def _outcomes(self) -> Sequence[Outcome]:
        return self.outcome if isinstance(self.outcome, Sequence) else (self.outcome,)

    @property
    def _selectors(self) -> dict[str, object]:
        """The selectors that are set."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        del values["outcome"], values["count_by"]
        return {
            key: value
            for key, value in values.items()
            if value is not None and value is not False and value != {}
        }

    def __str__(self) -> str:
        picks = ", ".join(
            f"{key}={getattr(value, '__name__', repr(value))}"
            for key, value in self._selectors.items()
        )
        return f"the rule for {picks or 'every pod'}"
