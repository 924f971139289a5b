"""Checks what a pod asks for: image, amounts, accelerators, shared memory and claims."""

import difflib
import math
import posixpath
import re
from collections.abc import Iterator

from dist_test._api import objects, quantities
from dist_test._checks import launchers, pods
from dist_test._checks.findings import Mistake, Spot, shown
from dist_test._results.text import counted
from dist_test._values import Object

_MI, _TI = 2**20, 2**40
_LEAST_MEMORY = 4 * _MI  # A container runtime needs more to start a container.
_LEAST_FOR_CUDA = 256 * _MI
# Past the largest machines that can be rented.
_MOST = {"cpu": 2000, "memory": 32 * _TI}
_MOST_GPUS, _MOST_USUAL_GPUS = 64, 16
_ACCELERATORS = (
    *pods.GPUS,
    *("google.com/tpu", "habana.ai/gaudi", "vpc.amazonaws.com/efa", "gpu.intel.com/i915"),
    *("aws.amazon.com/neuron", "aws.amazon.com/neuroncore", "aws.amazon.com/neurondevice"),
)
_TOPOLOGY = "cloud.google.com/gke-tpu-topology"
# Real resources that are a letter away from those.
_LOOKALIKES = re.compile(r"\w+\.com/([vpi]gpu|npu)|vpc\.amazonaws\.com/eni")


def check(container: pods.Container) -> Iterator[Mistake]:
    limits = objects.mapping(container.spec, "resources", "limits")
    for name, given in limits.items():
        yield from _amount(name, given, is_limit=True)
        yield from _starving(name, given) if container.gpus else ()
        yield from _accelerator(name)
    for name, given in objects.mapping(container.spec, "resources", "requests").items():
        if quantities.parse(limits.get(name)) != quantities.parse(given):
            yield from _amount(name, given, is_limit=False)
    yield from _shared_memory(container)
    yield from _slice(container)
    yield from _image(objects.text(container.spec, "image"))


def check_volumes(pod: pods.Pod) -> Iterator[Mistake]:
    for volume in objects.items(pod.spec, "volumes"):
        yield from _amount("sizeLimit", objects.field(volume, "emptyDir", "sizeLimit"))
        if claim := pod.workload.find("PersistentVolumeClaim", _claim_name(volume)):
            yield from _claim(claim, pod)


def _amount(name: str, given: object, *, is_limit: bool = False) -> Iterator[Mistake]:
    value, spot, said = quantities.parse(given), Spot(name, given), f"`{name}: {given}`"
    if name in ("memory", "ephemeral-storage", "sizeLimit") and 0 < value < _LEAST_MEMORY:
        is_certain = is_limit and name == "memory"
        if is_certain or not str(given).endswith(("i", "M")):
            number = re.sub(r"\D+$", "", str(given))
            hint = ": a small m means thousandths" * str(given).endswith("m")
            reason, remedy = (
                f"{said} is {float(value):.15g} bytes.",
                f"Write {number}Mi or {number}Gi{hint}.",
            )
            yield Mistake("absurd-amount", reason, remedy, spot, is_certain)
    elif name in _MOST and value > _MOST[name]:
        remedy = "CPUs are counted in cores: 4, or 4000m." if name == "cpu" else "Check its unit."
        yield Mistake("absurd-amount", f"no machine has {said}.", remedy, spot, is_certain=True)
    elif name in pods.GPUS and value > _MOST_USUAL_GPUS:
        reason = f"each pod asks for {given} GPUs, which must all be in one machine."
        remedy = "Give the count for one pod, most often 8 or fewer, and add replicas for more."
        yield Mistake("absurd-amount", reason, remedy, spot, value > _MOST_GPUS)


def _starving(name: str, limit: object) -> Iterator[Mistake]:
    """Finds the limits that are too low for a container with a GPU."""
    value, spot = quantities.parse(limit), Spot(name, limit)
    if name == "memory" and _LEAST_MEMORY <= value < _LEAST_FOR_CUDA:
        reason = f"`memory: {limit}` is too little to load CUDA."
        yield Mistake("absurd-amount", reason, "Check its unit: Gi is for gibibytes.", spot)
    elif name == "cpu" and 0 < value * 10 < 1:
        reason = f"`cpu: {limit}` is {float(value):g} of a core, which starves the GPU."
        yield Mistake("absurd-amount", reason, "Leave out the m for whole cores.", spot)


def _accelerator(name: str) -> Iterator[Mistake]:
    if name in _ACCELERATORS or _LOOKALIKES.fullmatch(name):
        return
    plain = name.lower().removesuffix("s")
    for meant in _ACCELERATORS:
        if plain == meant.replace(".com", ""):
            reason = f"no usual device plugin offers {name}."
            yield Mistake("accelerator-name", reason, f"Write {meant}.", Spot(name))
    for meant in difflib.get_close_matches(plain, _ACCELERATORS, n=1, cutoff=0.8):
        # A longer name, such as nvidia.com/gpu.shared, is someone's own choice.
        if plain == meant or (abs(len(plain) - len(meant)) <= 1 and not plain.startswith(meant)):
            reason = f"no device plugin offers {name}, so the pod is never scheduled."
            is_a_slip = difflib.SequenceMatcher(a=plain, b=meant).ratio() > 0.9
            if is_a_slip or plain.partition(".")[0] == meant.partition(".")[0]:
                yield Mistake("accelerator-name", reason, f"Write {meant}.", Spot(name), is_a_slip)


def _slice(container: pods.Container) -> Iterator[Mistake]:
    """A TPU slice starts only once there is a pod on each of its hosts."""
    pod = container.pod
    topology = objects.text(pod.spec, "nodeSelector", _TOPOLOGY)
    chips = quantities.parse(objects.field(container.spec, "resources", "limits", "google.com/tpu"))
    if not chips or not re.fullmatch(r"[1-9]\d?(x[1-9]\d?){1,2}", topology):
        return
    hosts = math.ceil(math.prod(map(int, topology.split("x"))) / chips)
    count = sum(
        each.pod_set.at_once
        for each in pod.workload.pods
        if each.number == 0 and objects.text(each.spec, "nodeSelector", _TOPOLOGY) == topology
    )
    if count % hosts and pod.workload.obj["kind"] != "Pod":
        reason = f"a {topology} slice has {hosts} hosts, but the job has {counted(count, 'pod')}."
        remedy = f"Give it {hosts} pods for each slice."
        yield Mistake("node-count", reason, remedy, Spot(_TOPOLOGY))


def _image(image: str) -> Iterator[Mistake]:
    """Only a warning, as tools such as Kustomize put the real name in later."""
    repository = re.sub(r"^[^/]*/|[:@][^/]*$", "", image)
    if re.search(r"\s|://|:$", image) or re.search(r"[A-Z]", repository):
        reason = f"`{shown(image)}` is no name of an image, so the kubelet cannot pull it."
        remedy = "Write REGISTRY/REPOSITORY:TAG, with the repository in lower case."
        yield Mistake("image-name", reason, remedy, Spot("image", image))


def _shared_memory(container: pods.Container) -> Iterator[Mistake]:
    pod = container.pod
    mounts = objects.items(container.spec, "volumeMounts")
    paths = {posixpath.normpath(objects.text(each, "mountPath")) for each in mounts}
    may_have_it = paths & {"/dev", "/dev/shm"} or pod.spec.get("hostIPC") or pod.workload.is_partial
    if not container.gpus or may_have_it or container.is_init or not pod.workload.kind:
        return
    launched = {launchers.name_of(call)[0] for call in container.trace.calls}
    is_torch = launched & {"torchrun", "accelerate", "deepspeed"}
    if is_torch or "PET_NNODES" in container.env.values or container.gpus > 1:
        reason = "a GPU trainer has only 64 MiB of /dev/shm, which NCCL and data loaders outgrow."
        remedy = "In each role, mount a volume `emptyDir: {medium: Memory}` at /dev/shm."
        yield Mistake("no-shm", reason, remedy, Spot("name", container.name))


def _claim(claim: Object, pod: pods.Pod) -> Iterator[Mistake]:
    name, modes = objects.name(claim), objects.field(claim, "spec", "accessModes") or ()
    workload = pod.workload
    counts = [
        each.pod_set.at_once
        for each in workload.pods
        if each.number == 0 and name in map(_claim_name, objects.items(each.spec, "volumes"))
    ]
    # Roles that follow one another can hand a claim on.
    are_together = workload.kind and workload.kind.expected_pods(workload.obj) is not None
    if (count := sum(counts) if are_together else max(counts, default=0)) < 2:
        return
    mount = f"{count} pods mount the claim {name}, which is"
    spot, remedy = Spot("claimName", name), "Use a ReadWriteMany claim, or one for each pod."
    if "ReadWriteOncePod" in modes:
        reason = f"{mount} ReadWriteOncePod, so only one starts."
        yield Mistake("shared-claim", reason, remedy, spot, is_certain=True)
    elif list(modes) == ["ReadWriteOnce"] and not _shares_a_node(pod.spec):
        reason = f"{mount} ReadWriteOnce, so those on a second node cannot start."
        yield Mistake("shared-claim", reason, remedy, spot)


def _claim_name(volume: Object) -> str:
    return objects.text(volume, "persistentVolumeClaim", "claimName")


def _shares_a_node(spec: Object) -> bool:
    is_pinned = "kubernetes.io/hostname" in objects.mapping(spec, "nodeSelector")
    return is_pinned or bool(spec.get("nodeName") or objects.field(spec, "affinity", "podAffinity"))
