"""What keeps a job or a pod from starting or ending, and how long that is worth waiting out."""

import collections
import dataclasses
import math
import re
from collections.abc import Iterator
from typing import Literal

from dist_test._api import containers, objects
from dist_test._diagnosis import node_advice, placement_rules
from dist_test._kinds import kind, queues
from dist_test._values import Object, Verdict

# Time for the kubelet to try once more: a registry can lag behind a push.
_GRACE = 15
# Time for two more tries, which would give the reason that a bare back-off lacks.
_UNEXPLAINED_GRACE = 30
_SIDECAR_GRACE = 30
_OPERATOR_PATIENCE = 2 * 60
_MISSING_OBJECT_PATIENCE = 5 * 60
_ERROR_PATIENCE = 10 * 60

_THROTTLED = re.compile(r"toomanyrequests|too many requests|rate limit|QPS exceeded", re.I)
_NO_SUCH_IMAGE = re.compile(
    r"not ?found|does not exist|manifest unknown|name unknown|no match for platform", re.I
)
_BARE_BACK_OFF = re.compile(r'(Back-off pulling image( "[^"]*")?)?')
_DENIED = re.compile(r"unauthorized|denied|403 Forbidden|no basic auth|authorization failed", re.I)
_WRAPPERS = re.compile(
    r'rpc error: code = \w+ desc = |Back-off pulling image "[^"]*": (ErrImagePull: )?'
    r'|failed to (pull and unpack image|resolve reference) "[^"]*": '
)
# Other errors in creating a container are the runtime's, and can pass.
_CANNOT_RUN = re.compile(
    r"no command specified|runAsNonRoot|non-root policy|^missing value for |--local |"
    r"in a scenario|^annotation simulate\.|SubPath `.*`:? must not "
)
_MISSING = re.compile(
    r'(configmap|secret|persistentvolumeclaim|serviceaccount)s? "([^"]+)" not found', re.I
)
_MISSING_KEY = re.compile(r"couldn't find key|non-existent (config|secret) key")
_NEVER_ADMITTED = re.compile(r"violates PodSecurity|must specify |(max|min)imum \S+ usage per")
# A controller meets these when its cache lags, and gets past them at its next try.
_RACE = re.compile(r"already exists|Operation cannot be fulfilled|is being deleted")
_REFUSAL_PREFIX = re.compile(
    r"^(\(combined from similar events\): )?(Error creating: |\w+ pod created failed: )?"
    # Each try of a controller may name a new pod.
    r'(pods "[^"]*" is forbidden: )?'
)
_MISSING_CLASS = re.compile(
    r'no (PriorityClass) with name (\S+) was|(RuntimeClass) "(.+?)" not found'
)
_BEYOND_QUEUE = re.compile(r"ExceedsMaxQuota|> maximum capacity|unavailable in ClusterQueue")
_NO_QUEUE = re.compile(r"(Local|Cluster)Queue \S+ doesn't exist")
_NO_PRIORITY = re.compile(r"WorkloadPriorityClass\S* \S+ not found")
_SOLE_USE = re.compile(r"ReadWriteOncePod|Multi-Attach error")
# A quota's refusal lists only what is exceeded, so with none of that in use it is too small.
_BEYOND_QUOTA = re.compile(r"exceeded quota: .* used: \S*=0,")
_LEFT_ASIDE = re.compile(r"it is deactivated|is still suspended, although")
_NO_FLAVOR = re.compile(r"untolerated taint .* in flavor|flavor \S+ doesn't match node affinity")
_NO_VOLUME = re.compile(
    r"enough free storage|find available persistent volumes|no available volume zone|"
    r"PersistentVolume's node affinity|volume node affinity conflict|"
    r'persistentvolumeclaim "[^"]*" is being deleted|hostPath type check failed'
)
_BUSY = re.compile(r"Insufficient |Too many pods|free ports|insufficient unused quota")
_HOW_TO_SUPPLY = {
    "configmap": ("ConfigMap", "kubectl create configmap {name} -n {namespace} --from-file=..."),
    "secret": ("Secret", "kubectl create secret generic {name} -n {namespace} --from-file=..."),
    "serviceaccount": ("ServiceAccount", "kubectl create serviceaccount {name} -n {namespace}"),
    "persistentvolumeclaim": ("PersistentVolumeClaim", "kubectl apply -n {namespace} -f CLAIM"),
}


@dataclasses.dataclass(frozen=True)
class Obstacle:
    """Something in the way.

    Attributes:
        text: Follows the subject's name in a sentence: "cannot be scheduled: ...".
        patience: How long it may last by default; None if only the caller's deadlines end it.
        verdict: What it comes to after that. TIMED_OUT means that it could still pass.
        deadline: The caller's deadline that replaces `patience`, if it could still pass.
        since: When it is known to have begun; otherwise it counts from when it is seen.
        awaits_clean_up: The pod has failed, but a container may still be saving what is left. So
            the job is not deleted when `patience` ends.
    """

    cause: str
    text: str
    advice: str
    _: dataclasses.KW_ONLY
    patience: float | None = None
    verdict: Verdict = Verdict.TIMED_OUT
    deadline: Literal["queue", "start"] = "start"
    since: float | None = None
    awaits_clean_up: bool = False

    @property
    def needs_a_change(self) -> bool:
        """Whether its advice is to change something, so that more time is no remedy."""
        signs = [_BEYOND_QUEUE, _BEYOND_QUOTA, _NO_QUEUE, _NO_PRIORITY, _LEFT_ASIDE]
        signs += [_SOLE_USE, _MISSING_CLASS]
        # A node or a flavor that is only busy may suit the pod once it is free.
        if not _BUSY.search(self.text):
            signs += [_NO_VOLUME, _NO_FLAVOR]
        return "missing required label" in self.text or any(s.search(self.text) for s in signs)


class Obstacles:
    """The present obstacles by their subjects' UIDs, with the oldest of each sort at hand."""

    def __init__(self) -> None:
        self.by_subject: dict[str, Obstacle] = {}
        self._by_sort: dict[object, collections.OrderedDict[str, float]] = {}
        self._undated: dict[str, None] = {}

    def put(self, subject: str, obstacle: Obstacle | None) -> None:
        before = self.by_subject.pop(subject, None)
        if obstacle is not None:
            self.by_subject[subject] = obstacle
        if _sort(before) == _sort(obstacle):
            return
        if before is not None:
            del self._by_sort[_sort(before)][subject]
            self._undated.pop(subject, None)
        if obstacle is not None:
            self._by_sort.setdefault(_sort(obstacle), collections.OrderedDict())[subject] = math.inf
            self._undated[subject] = None

    def date(self, now: float) -> None:
        """Those that were put since the last call begin `now`."""
        for subject in self._undated:
            obstacle = self.by_subject[subject]
            self._by_sort[_sort(obstacle)][subject] = min(obstacle.since or now, now)
        self._undated.clear()

    def oldest(self) -> Iterator[tuple[Obstacle, float]]:
        """Yields one obstacle of each sort, and when it began."""
        for subjects in self._by_sort.values():
            if subjects:
                subject, since = next(iter(subjects.items()))
                yield self.by_subject[subject], since

    def subjects_like(self, obstacle: Obstacle) -> list[str]:
        return list(self._by_sort[_sort(obstacle)])


def _sort(obstacle: Obstacle | None) -> object:
    return obstacle and (obstacle.cause, obstacle.patience, obstacle.verdict)


def of_queued_pod(pod: Object) -> Obstacle | None:
    condition = objects.conditions(pod, "False").get("PodScheduled")
    if condition is None:
        if (name := objects.text(pod, "spec", "schedulerName")) in ("", "default-scheduler"):
            return None
        text = f"has not been looked at by its scheduler, {name}"
        advice = f"Check that a scheduler named {name} runs, or drop `schedulerName`."
        return Obstacle("no_scheduler", text, advice, deadline="queue")
    return of_scheduler(
        objects.text(condition, "message") or objects.text(condition, "reason"), pod
    )


def of_scheduler(message: str, pod: Object) -> Obstacle:
    message = message.partition(" preemption: ")[0].removesuffix(" no new claims to deallocate,")
    # kube-scheduler ends what it says of a claim with a stray "not found".
    text = f"cannot be scheduled: {message.replace('. not found', '')}"
    if _MISSING.search(message):
        return _missing(text, objects.namespace(pod))
    if advice := placement_rules.advice_for(message, pod):
        return Obstacle("unschedulable", text, advice, deadline="queue")
    if "Insufficient" in message or "Too many pods" in message:
        advice = "Ask for less, or add nodes: `kubectl describe nodes` shows what is free."
    elif re.search("taint|selector|affinity", message):
        advice = "Compare the pod's nodeSelector, affinity and tolerations with the nodes."
    elif re.search("(?i)gang|pod ?group", message):
        advice = "The whole gang must fit at once: check minAvailable and what the nodes have free."
    else:
        advice = f"See `kubectl describe pod {objects.name(pod)} -n {objects.namespace(pod)}`."
    return Obstacle("unschedulable", text, advice, deadline="queue")


def of_waiting_container(pod: Object, status: Object, pull_error: str) -> Obstacle | None:
    """`pull_error` is the registry's last answer, which a back-off's message may leave out."""
    name = objects.text(status, "name")
    reason = objects.text(status, "state", "waiting", "reason")
    message = objects.text(status, "state", "waiting", "message")
    image = objects.text(containers.spec_of(pod, name), "image") or objects.text(status, "image")
    if reason in ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable"):
        return _failed_pull(image, pull_error or message)
    text = f"cannot start container {name} ({reason}): {message}"
    if reason == "InvalidImageName":
        advice = f"Correct the image name {image!r}. Is a parameter left unfilled?"
        return Obstacle("invalid_image", text, advice, patience=0, verdict=Verdict.STUCK)
    if reason == "ErrImageNeverPull":
        advice = f"Load {image} onto the nodes, or drop `imagePullPolicy: Never`."
        return Obstacle("image_pull", text, advice, patience=0, verdict=Verdict.STUCK)
    if _MISSING.search(message) or _MISSING_KEY.search(message):
        return _missing(text, objects.namespace(pod))
    if _CANNOT_RUN.search(message):
        patience = _GRACE if " at most " in message else 0  # Another's end may make room.
        return Obstacle("container_config", text, "", patience=patience, verdict=Verdict.STUCK)
    if reason in ("CreateContainerConfigError", "CreateContainerError", "ImageInspectError"):
        advice = "Check the container's command, env, mounts and securityContext."
        return Obstacle("container_config", text, advice, patience=_MISSING_OBJECT_PATIENCE)
    return None


def of_set_up_event(event: Object) -> Obstacle | None:
    """Reads the troubles that a pod's status shows only as ContainerCreating."""
    reason, message = objects.text(event, "reason"), objects.text(event, "message")
    text = f"cannot start ({reason}): {message}"
    if reason in ("FailedMount", "FailedAttachVolume"):
        if _MISSING.search(message) or _MISSING_KEY.search(message):
            return _missing(text, objects.namespace(event))
        return Obstacle("volume", text, node_advice.on_mount_error(message))
    if reason == "FailedCreatePodSandBox":
        advice = node_advice.on_sandbox_error(message)
        if "failed to construct FQDN" in message:
            return Obstacle("sandbox", text, advice, patience=0, verdict=Verdict.STUCK)
        return Obstacle("sandbox", text, advice, patience=_ERROR_PATIENCE)
    return None


def is_complaint(event: Object, owner_kind: kind.JobKind) -> bool:
    """Whether an Event is a controller's report that it cannot give a job its pods."""
    if is_failed_validation(event):
        return True
    return owner_kind.is_refusal(event) and not _RACE.search(objects.text(event, "message"))


def of_complaint(event: Object) -> Obstacle:
    message = _REFUSAL_PREFIX.sub("", objects.text(event, "message"))
    if is_failed_validation(event):
        text, advice = f"is refused by its operator: {message}", "Correct the manifest."
        return Obstacle("invalid", text, advice, patience=0, verdict=Verdict.INVALID)
    text, namespace = f"cannot create its pods: {message}", objects.namespace(event)
    if "exceeded quota" in message:
        advice = (
            f"Ask for less, or free or raise the quota: `kubectl describe quota -n {namespace}`."
        )
        return Obstacle("quota", text, advice, deadline="queue")
    if _MISSING.search(message):
        return _missing(text, namespace)
    if match := _MISSING_CLASS.search(message):
        wanted, name = filter(None, match.groups())
        advice = f"Create the {wanted} {name}, or name one of `kubectl get {wanted.lower()}`."
        return Obstacle("pods_refused", text, advice, patience=_ERROR_PATIENCE)
    if objects.text(event, "reason") == "RayClusterNotFound":
        advice = f"Have `clusterSelector` name one of `kubectl get rayclusters -n {namespace}`."
        return Obstacle("missing_object", text, advice, patience=_MISSING_OBJECT_PATIENCE)
    if " is invalid: " in message:
        advice = "Correct that field in the pod template."
        return Obstacle("invalid", text, advice, patience=0, verdict=Verdict.INVALID)
    if _NEVER_ADMITTED.search(message):
        advice = f"Change the pod template to meet the policy of namespace {namespace}."
        return Obstacle("pods_refused", text, advice, patience=0, verdict=Verdict.STUCK)
    advice = "If a webhook or policy refuses the pods, change the template or ask its owner."
    return Obstacle("pods_refused", text, advice, patience=_ERROR_PATIENCE)


def passing(obstacle: Obstacle) -> Obstacle:
    """Returns an obstacle as it counts for what has run before, and so may well run again."""
    return dataclasses.replace(obstacle, patience=None, verdict=Verdict.TIMED_OUT)


def of_neglect(job: Object, job_kind: kind.JobKind) -> Obstacle:
    controller = job_kind.controller or "kube-controller-manager"
    return Obstacle(
        "no_operator",
        "has no status, pods or events: no operator seems to be running it",
        f"Check that {controller} is installed, is running, and watches this namespace.",
        patience=_OPERATOR_PATIENCE,
        since=objects.created_at(job),
    )


def of_sidecars(main: containers.Attempt, sidecars: list[str], *, are_endless: bool) -> Obstacle:
    """A container of the job's own may yet finish its work, as an uploader would."""
    is_doomed = main.has_failed and not are_endless
    return Obstacle(
        "sidecar",
        f"cannot finish: container {main.container} ended with exit code {main.exit_code}, "
        f"but the sidecar {', '.join(sidecars)} keeps the pod running",
        "Make it a native sidecar (an init container with `restartPolicy: Always`), or turn off "
        'its injection; for Istio, label the pod `sidecar.istio.io/inject: "false"`.',
        patience=_SIDECAR_GRACE if are_endless else _ERROR_PATIENCE if is_doomed else None,
        verdict=Verdict.STUCK,
        awaits_clean_up=is_doomed,
    )


def of_queue(obj: Object, queue: queues.QueueKind) -> Obstacle | None:
    if (why := queue.why_waiting(obj)) is None:
        return None
    namespace = objects.namespace(obj)
    advice = queue.advice.format(namespace=namespace)
    if _BEYOND_QUEUE.search(why):
        advice = "It asks for more than its queue can ever give: ask for less, or raise the quota."
    elif _NO_QUEUE.search(why):
        advice = f"Create that queue, or name one of `kubectl get localqueues -n {namespace}`."
    elif _NO_FLAVOR.search(why) and not _BUSY.search(why):
        advice = "Compare its selectors and tolerations with `kubectl get resourceflavors -o yaml`."
    return Obstacle("queued", f"is queued in {objects.title(obj)}: {why}", advice, deadline="queue")


def of_suspension(admitted: Object | None, lack: str) -> Obstacle:
    """`admitted` is the job's Workload, if its queue has let that in.

    `lack` is Kueue's word on the priority class for want of which it has made none.
    """
    if lack:
        advice = "Create that class, or name one of `kubectl get workloadpriorityclasses`."
        return Obstacle("suspended", f"is in no queue: {lack}", advice, deadline="queue")
    if admitted is not None:
        text = f"is still suspended, although {objects.title(admitted)} is admitted"
        advice = "The queue is not what holds it. See Kueue's log, and what else sets `suspend`."
        return Obstacle("suspended", text, advice, deadline="queue")
    advice = "Set `suspend` to false, or check the queue (such as Kueue) that should admit it."
    return Obstacle("suspended", "is suspended", advice, deadline="queue")


def _failed_pull(image: str, error: str) -> Obstacle:
    text = f"cannot pull image {image} (ImagePullBackOff)"
    if _BARE_BACK_OFF.fullmatch(error):
        advice = "Check the image's name and tag, and imagePullSecrets; the kubelet gave no reason."
        return Obstacle(
            "image_pull", text, advice, patience=_UNEXPLAINED_GRACE, verdict=Verdict.STUCK
        )
    text += f": {_WRAPPERS.sub('', error)}"
    answer = error.replace(image, "")
    if _THROTTLED.search(answer):
        advice = "The registry limits pulls: log in with an imagePullSecret, or use a mirror."
        return Obstacle("image_pull", text, advice)
    if _DENIED.search(answer):
        advice = "Check the image's name, and that imagePullSecrets give access to its registry."
    elif _NO_SUCH_IMAGE.search(answer):
        advice = "Check the image's name and tag, and that it has been pushed."
    else:
        advice = "Check the registry's name, and that the nodes can reach it."
        return Obstacle("image_pull", text, advice, patience=_ERROR_PATIENCE)
    return Obstacle("image_pull", text, advice, patience=_GRACE, verdict=Verdict.STUCK)


def _missing(text: str, namespace: str) -> Obstacle:
    advice = "Add that key, or mark the reference `optional`."
    if match := _MISSING.search(text):
        wanted, command = _HOW_TO_SUPPLY[match[1].lower()]
        command = command.format(name=match[2], namespace=namespace)
        advice = f"Add the {wanted} {match[2]} to the manifest, or create it first: `{command}`."
    return Obstacle("missing_object", text, advice, patience=_MISSING_OBJECT_PATIENCE)


def is_failed_validation(event: Object) -> bool:
    return objects.text(event, "reason").endswith(("FailedValidation", "ValidationError"))
