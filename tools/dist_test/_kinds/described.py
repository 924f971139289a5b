"""A kind of job as a user describes it."""

import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True)
class JobKind:
    """Teaches the waiter another kind of job. Pass it to `connect(kinds=[...])`.

    Example:
        JobKind("batch.volcano.sh/v1alpha1", "Job", state_field="status.state.phase",
                succeeded=["Completed"], failed=["Failed", "Aborted", "Terminated"])

    Attributes:
        succeeded: The condition types, or values of `state_field`, that mean success.
        failed: Those that mean failure for good.
        state_field: The dotted path of a field that holds the state, if conditions do not.
        pod_selector: A label selector for the job's pods, in which `{name}` and `{uid}` stand
            for the job's. Without it, they are the pods that the job owns.
        role_label: The pod label that holds a replica's role.
        index_label: The pod label that holds its number within the role.
        container: The name of the main container; by default a pod's first.
    """

    api_version: str
    kind: str
    _: dataclasses.KW_ONLY
    succeeded: Sequence[str] = ("Succeeded", "Complete", "Completed")
    failed: Sequence[str] = ("Failed",)
    state_field: str | None = None
    pod_selector: str | None = None
    role_label: str | None = None
    index_label: str | None = None
    container: str | None = None

    def __post_init__(self) -> None:
        for field in ("succeeded", "failed"):
            if isinstance(words := getattr(self, field), str):
                object.__setattr__(self, field, (words,))
        if not self.succeeded:
            raise ValueError("succeeded must name at least one condition or state")
