"""The part that a pod plays in its job, which is all that the kubelet knows of job kinds."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TypeAlias

from fake_apiserver._job_framework.local_setup import LocalSetup
from fake_apiserver._job_framework.resources import ApiResource, Lookup
from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object

MOST_REPLICAS = 50_000

_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class Replica:
    """One place in a job, which outlives the pods that fill it.

    Attributes:
        jobs: The names that its job goes by, the outermost first.
        job_uid: Of the outermost job; empty for a bare pod.
        slot: Tells it from the job's other replicas, where they can be told apart.
        first_index: How many replicas of its role come before those of its innermost job.
        serves: Its main container has no end of its own.
        servers: Containers that have none either, whether main or not.
        quorum: Set if the job can succeed before all its replicas have. Unscripted ones then
            finish together, once this many run or have succeeded and none is busy with a script.
        meets: A name for the replicas that call one another, and their number. Unscripted ones
            do not finish before all have started.
        leads: It finishes after the others, so that its controller finds none left to stop.
        ends_alone: It counts towards the quorum, but others start only once it has finished.
        may_hang: A scripted hang keeps no peer from finishing.
        lingers: When its pod is deleted, it stays for a moment in each state that a real one
            would pass through, as its controller holds no finalizer and must see them.
        injected: The init containers that its controller adds. They run only with a `local_setup`.
        has_own_service: Peers reach it by a Service of its pod's name, which may not exist yet.
        why_not_local: Returns the reason, if a command line cannot run without namespaces.
        local_setup: Returns that of one of its containers.
    """

    jobs: tuple[str, ...]
    job_uid: str
    slot: str
    role: str | None = None
    index: int | None = None
    first_index: int = 0
    main_container: str = ""  # If empty, the table of kinds fills it in.
    serves: bool = False
    servers: tuple[str, ...] = ()
    quorum: int | None = None
    meets: tuple[str, int] | None = None
    leads: bool = False
    ends_alone: bool = False
    may_hang: bool = False
    lingers: bool = False
    injected: tuple[str, ...] = ()
    has_own_service: bool = False
    why_not_local: Callable[[Sequence[str]], str | None] = lambda _argv: None
    local_setup: Callable[[Object], LocalSetup] | None = None

    def is_injected(self, init_container: str) -> bool:
        return init_container in self.injected


Identify: TypeAlias = Callable[[Object, Lookup], Replica | None]


def plain(pod: Object) -> Replica:
    """Returns what can be told of any pod, from its controller and its completion index."""
    metadata, owner = pod["metadata"], objects.controller_of(pod) or {}
    name = owner.get("name", metadata["name"])
    index = number(metadata.get("annotations", {}).get(_COMPLETION_INDEX))
    slot = f"{metadata['namespace']}/{name}/{index}"
    return Replica(jobs=(name,), job_uid=owner.get("uid", ""), slot=slot, index=index)


def is_controlled_by(obj: Object, resource: ApiResource) -> bool:
    owner = objects.controller_of(obj) or {}
    return (owner.get("apiVersion"), owner.get("kind")) == (resource.api_version, resource.kind)


def controller_of(obj: Object, resource: ApiResource, lookup: Lookup) -> Object | None:
    """Returns the object's controller, if that is of this resource and still exists."""
    if not (owner := objects.controller_of(obj)) or not is_controlled_by(obj, resource):
        return None
    found = lookup(resource, obj["metadata"]["namespace"], owner.get("name", ""))
    return found if found and found["metadata"]["uid"] == owner["uid"] else None


def number(text: str | None) -> int | None:
    """Reads an index from a label or an annotation."""
    return int(text) if text and text.isdecimal() else None
