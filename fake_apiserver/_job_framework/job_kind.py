"""The record that holds all that the cluster knows of one kind of job."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence

from fake_apiserver._job_framework import decisions, outlook, replicas, schemas, webhooks
from fake_apiserver._job_framework.queueing import Queueable
from fake_apiserver._job_framework.resources import ApiResource
from fake_apiserver._machinery.objects import Object


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class JobKind:
    """One group, version and kind of job: its API, its controller and its pods.

    Attributes:
        definitions: Returns its CRD and those of its helper resources, given a source of the
            schemas of built-in types.
        presets: Objects that a cluster has from the start, in the form in which they are stored.
        admissions: The stand-ins for its validating webhooks.
        mutate: The stand-in for its mutating webhook. It may change a new job, which is unchecked.
        decide: Its controller: what one job needs next.
        foresee: All that `decide` makes in the course of a run, for `dist-test check`.
        controller_name: The source of its Events; by default such as "tfjob-controller".
        owns: The resources of its children, apart from PodGroups.
        reads: Resources that `decide` looks up. A change to one reconciles all its jobs.
        claims: Tells its jobs from those of another version, if both are served at once.
        identify: Tells which replica a pod is, or returns None for another kind's pod.
        main_container: The name of the container that trains, if the kind prescribes one.
        queueing: How Kueue reads it; None if Kueue does not.
        is_embedded_only: It needs the embedded kubelet or scheduler, so other clusters lack it.
    """

    resource: ApiResource
    definitions: Callable[[schemas.BuiltIn], Iterable[Object]]
    presets: Mapping[ApiResource, Sequence[Object]] = dataclasses.field(default_factory=dict)
    admissions: Mapping[ApiResource, webhooks.Admit] = dataclasses.field(default_factory=dict)
    mutate: Callable[[Object], None] | None = None
    decide: Callable[[decisions.Snapshot], decisions.Decision]
    foresee: outlook.Foresee | None = None
    controller_name: str = ""
    owns: Sequence[ApiResource]
    reads: Sequence[ApiResource] = ()
    claims: Callable[[Object], bool] | None = None
    identify: replicas.Identify = lambda _pod, _lookup: None
    main_container: str = ""
    queueing: Queueable | None = None
    is_embedded_only: bool = False

    @property
    def watched(self) -> Sequence[ApiResource]:
        return self.resource, *self.owns, *self.reads
