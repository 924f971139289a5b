"""What is wrong with a TrainJob or a runtime."""

from collections.abc import Iterator

from fake_apiserver._job_framework import gangs, webhooks
from fake_apiserver._job_framework.decisions import OperatorFlags
from fake_apiserver._job_kinds.jobset import model as jobset_model
from fake_apiserver._job_kinds.jobset import validation as jobset_validation
from fake_apiserver._job_kinds.trainjob import frameworks, rendering, runtimes
from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object

THIS_CONTROLLER = "trainer.kubeflow.org/trainjob-controller"
_MANAGERS = (THIS_CONTROLLER, "kueue.x-k8s.io/multikueue")
_POLICIES = (*frameworks.ENVIRONMENTS, "mpi")
_REFERENCE = "spec.runtimeRef"
_PATCHES = "spec.runtimePatches"


def admit(review: webhooks.Review) -> None:
    job, old = review.obj, review.old
    spec = job.get("spec")
    if spec is None:
        found = [fields.required("spec")]
    elif old is not None and spec == old["spec"]:
        found = []  # The job can be labelled and finalized after its runtime is gone.
    elif runtime := runtimes.find(job, review.lookup):
        found = list(problems(review.flags, job, runtime))
    else:
        found = [missing_runtime(job)]
    if spec and old and spec.get("runtimePatches") != old["spec"].get("runtimePatches"):
        is_suspended = spec.get("suspend") or old["spec"].get("suspend")
        detail = "can be changed only while the TrainJob is suspended"
        found += [] if is_suspended else [fields.forbidden(_PATCHES, detail)]
    webhooks.deny_if_any("validator.trainjob.trainer.kubeflow.org", found)


def admit_runtime(review: webhooks.Review) -> None:
    webhook = f"validator.{review.obj['kind'].lower()}.trainer.kubeflow.org"
    webhooks.deny_if_any(webhook, list(_runtime_problems(review.obj)))


def missing_runtime(job: Object) -> FieldError:
    reference = job["spec"]["runtimeRef"]
    kind, key = reference["kind"], f"{reference['kind']}.{reference['apiGroup']}"
    detail = f"unsupported runtime: {key}"
    if runtimes.resource_of(job):
        detail = (
            f'{key} "{reference["name"]}" not found: specified {kind[0].lower()}{kind[1:]} '
            "must be created before the TrainJob is created"
        )
    return fields.invalid(_REFERENCE, reference, detail)


def problems(flags: OperatorFlags, job: Object, runtime: Object) -> Iterator[FieldError]:
    name, spec = job["metadata"]["name"], job["spec"]
    found = fields.invalid_each("metadata.name", name, names.dns_1035_label(name))
    if spec.get("managedBy", THIS_CONTROLLER) not in _MANAGERS:
        found.append(fields.not_supported("spec.managedBy", spec["managedBy"], _MANAGERS))
    found += _trainer_problems(spec.get("trainer", {}), runtime)
    found += _patch_problems(spec.get("runtimePatches", []), runtime)
    faults = [*map(str, _runtime_problems(runtime)), *_mismatches(flags, spec, runtime)]
    if not found and not faults:
        jobset = jobset_model.JobSet(rendering.jobset(job, runtime))
        faults = [f"its JobSet is invalid: {each}" for each in jobset_validation.problems(jobset)]
    yield from found + fields.invalid_each(_REFERENCE, spec["runtimeRef"]["name"], faults)


def _runtime_problems(runtime: Object) -> Iterator[FieldError]:
    if len(frameworks.named_by(runtime)) > 1:
        yield fields.forbidden("spec.mlPolicy", "Only one of the policy can be configured")
    for position, member in enumerate(runtimes.members_of(runtime)):
        path, step = f"spec.template.spec.replicatedJobs[{position}]", runtimes.step_of(member)
        containers = f"{path}.template.spec.template.spec.containers"
        if not runtimes.pod_of(member).get("spec", {}).get("containers"):
            yield fields.required(containers)
        if step not in runtimes.STEP_CONTAINERS:
            continue
        if member.get("replicas", 1) != 1:
            yield fields.invalid(f"{path}.replicas", member["replicas"], "must always be 1")
        if not runtimes.container_of(member, name := runtimes.STEP_CONTAINERS[step]):
            yield fields.required(containers, f"must contain {name} for the ancestor: {step}")


def _mismatches(flags: OperatorFlags, spec: Object, runtime: Object) -> Iterator[str]:
    """Yields the reasons why this runtime cannot run this job here."""
    members = {member["name"]: member for member in runtimes.members_of(runtime)}
    for framework in frameworks.named_by(runtime):
        if framework not in _POLICIES:
            known = ", ".join(_POLICIES)
            yield f"{webhooks.NOT_MODELLED} the ML policy {framework}, only {known}"
        injection = runtime["spec"]["mlPolicy"][framework].get("envInjection", {})
        for target in injection.get("targets", ()):
            member = members.get(job_name := target["jobName"])
            for name in target["containerNames"]:
                if not member or not runtimes.container_of(member, name):
                    yield f"envInjection target {job_name} has no container {name}"
    for flag, scheduler in gangs.SCHEDULERS.items():
        if scheduler is rendering.scheduler_of(runtime) and flag not in flags.gang_schedulers:
            yield (
                f"its podGroupPolicy needs {scheduler.resource.name}, which this cluster does not "
                f"run; start it with --gang_scheduler {flag}"
            )
    for source in spec.get("initializer", ()):
        name = f"{source}-initializer"
        if name not in members:
            yield f"must have {name} job when trainJob is configured with input {source}Config"
        elif (container := runtimes.container_of(members[name], name)) is None:
            yield f"must have container with name - {name} in the {name} job"
        elif all(mount["name"] != "initializer" for mount in container.get("volumeMounts", ())):
            yield (
                f"must have volumeMount with name - initializer in container {name} "
                f"of the {name} job"
            )


def _trainer_problems(trainer: Object, runtime: Object) -> Iterator[FieldError]:
    if trainer.get("numNodes", 1) < 1:
        yield fields.invalid("spec.trainer.numNodes", trainer["numNodes"], "must be at least 1")
    chosen = {entry["name"] for entry in trainer.get("env", ())}
    for framework in {"torch", "xgboost"}.intersection(frameworks.named_by(runtime)):
        own = {entry["name"] for entry in frameworks.ENVIRONMENTS[framework](frameworks.NodeSpec())}
        if reserved := " ".join(sorted(chosen & own)):
            detail = f"must not have reserved envs, invalid envs configured: [{reserved}]"
            yield fields.forbidden("spec.trainer.env", detail)
    if trainer.get("command") == ["tune", "run"]:
        yield webhooks.not_modelled("spec.trainer.command", "the choice of a TorchTune recipe")


def _patch_problems(patches: list[Object], runtime: Object) -> Iterator[FieldError]:
    members = {member["name"]: member for member in runtimes.members_of(runtime)}
    for patch in patches:
        if "/" not in (manager := patch["manager"]):
            detail = 'must be a domain-prefixed path (such as "acme.io/foo")'
            yield fields.invalid(f"{_PATCHES}.manager", manager, detail)
        for entry in runtimes.members_of({"spec": patch.get("trainingRuntimeSpec", {})}):
            faults = _entry_faults(entry, members.get(entry["name"]))
            yield from fields.invalid_each(_PATCHES, entry["name"], faults)


def _entry_faults(entry: Object, member: Object | None) -> Iterator[str]:
    if member is None:
        yield "must not have replicated job that doesn't exist in the runtime job template"
        return
    spec = runtimes.pod_of({"template": {}} | entry).get("spec", {})
    for field in ("initContainers", "containers"):
        for container in spec.get(field, ()):
            if not runtimes.container_of(member, container["name"]):
                where = f"the runtime job {entry['name']}"
                yield f"must not have {field.removesuffix('s')} that doesn't exist in {where}"
            elif container.get("env") and container["name"] in runtimes.STEP_CONTAINERS.values():
                steps = ", ".join(sorted(runtimes.STEP_CONTAINERS.values()))
                yield f"must not have envs for the {steps} containers"
