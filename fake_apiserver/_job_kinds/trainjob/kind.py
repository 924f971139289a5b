"""The TrainJob kind, with its CRD and those of its runtimes. Its pods are those of a JobSet."""

from collections.abc import Iterator, Mapping

from fake_apiserver._job_framework import (
    decisions,
    job_kind,
    queueing,
    reencoding,
    resources,
    schemas,
)
from fake_apiserver._job_framework.schemas import (
    BOOLEAN,
    CORE,
    INT32,
    INT64,
    STRING,
    TIME,
    list_of,
    record,
)
from fake_apiserver._job_kinds.jobset import kind as jobset
from fake_apiserver._job_kinds.trainjob import rendering, runtimes, validation
from fake_apiserver._machinery.objects import Object

_QUEUE_MANAGER = "kueue.x-k8s.io/manager"


def _definitions(built_in: schemas.BuiltIn) -> Iterator[Object]:
    yield schemas.definition(
        runtimes.TRAIN_JOBS,
        {"spec": _job_spec(built_in), "status": _job_status()},
        subresources={"status": {}},
        columns=[("State", "string", ".status.conditions[-1:].type"), schemas.AGE],
    )
    spec = _runtime_spec(built_in)
    for resource in (runtimes.RUNTIMES, runtimes.CLUSTER_RUNTIMES):
        yield schemas.definition(resource, {"spec": spec}, subresources={})


def _job_spec(built_in: schemas.BuiltIn) -> Object:
    env = list_of(built_in(f"{CORE}.EnvVar"))
    source = record(
        storageUri=STRING | {"pattern": "^$|^[A-Za-z][A-Za-z0-9+.-]*://.+$"},
        env=env,
        secretRef=record(name=STRING),
    )
    fixed = {
        "runtimeRef": record(
            "name",
            name=STRING | {"minLength": 1},
            apiGroup=STRING | {"default": runtimes.CLUSTER_RUNTIMES.group},
            kind=STRING | {"default": runtimes.CLUSTER_RUNTIMES.kind},
        ),
        "trainer": record(
            image=STRING,
            command=list_of(STRING),
            args=list_of(STRING),
            env=env,
            numNodes=INT32,
            numProcPerNode=INT32,
            resourcesPerNode=built_in(f"{CORE}.ResourceRequirements"),
        ),
        "initializer": record(dataset=source, model=source),
        "activeDeadlineSeconds": INT64 | {"minimum": 1},
        "managedBy": STRING | {"default": validation.THIS_CONTROLLER},
    }
    return record(
        "runtimeRef",
        runtimePatches=list_of(_patch(built_in), key="manager") | {"maxItems": 16},
        suspend=BOOLEAN | {"default": False},
        **{name: schemas.immutable(schema, "field is immutable") for name, schema in fixed.items()},
    )


def _patch(built_in: schemas.BuiltIn) -> Object:
    def template(spec: Object) -> Object:
        return record(metadata=schemas.metadata(), spec=spec)

    def each(type_name: str) -> Object:
        return list_of(built_in(f"{CORE}.{type_name}"))

    container = record(
        "name",
        name=STRING,
        env=each("EnvVar"),
        securityContext=built_in(f"{CORE}.SecurityContext"),
        volumeMounts=each("VolumeMount"),
    )
    pod = record(
        affinity=built_in(f"{CORE}.Affinity"),
        containers=list_of(container, key="name"),
        imagePullSecrets=each("LocalObjectReference"),
        initContainers=list_of(container, key="name"),
        nodeSelector=schemas.map_of(STRING),
        schedulingGates=each("PodSchedulingGate"),
        securityContext=built_in(f"{CORE}.PodSecurityContext"),
        serviceAccountName=STRING,
        terminationGracePeriodSeconds=INT64,
        tolerations=each("Toleration"),
        volumes=each("Volume"),
    )
    member = record("name", name=STRING, template=template(record(template=template(pod))))
    patched = template(record(replicatedJobs=list_of(member, key="name")))
    return record(
        "manager", manager=STRING, time=TIME, trainingRuntimeSpec=record(template=patched)
    )


def _job_status() -> Object:
    progress = record(
        estimatedRemainingSeconds=INT32,
        lastUpdatedTime=TIME,
        metrics=list_of(record("name", "value", name=STRING, value=STRING)),
        progressPercentage=INT32,
    )
    return record(
        conditions=schemas.conditions(),
        jobsStatus=jobset.tallies_schema(),
        trainerStatus=progress,
    )


def _runtime_spec(built_in: schemas.BuiltIn) -> Object:
    empty, one = {"type": "object"}, INT32 | {"default": 1}
    target = record("containerNames", "jobName", containerNames=list_of(STRING), jobName=STRING)
    policy = record(
        numNodes=INT32,
        torch=record(envInjection=record(targets=list_of(target, key="jobName"))),
        jax=empty,
        xgboost=empty,
        flux=record(numProcPerNode=one),
        mpi=record(
            mpiImplementation=schemas.one_of("OpenMPI", "") | {"default": "OpenMPI"},
            numProcPerNode=one,
            runLauncherAsNode=BOOLEAN | {"default": False},
            sshAuthMountPath=STRING | {"default": "/root/.ssh"},
        ),
    )
    topology = record(
        highestTierAllowed={"type": "integer", "default": 1},
        mode=schemas.one_of("hard", "soft") | {"default": "hard"},
    )
    return record(
        mlPolicy=policy,
        podGroupPolicy=record(
            coscheduling=record(scheduleTimeoutSeconds=INT32 | {"default": 60}),
            volcano=record(networkTopology=topology),
        ),
        template=record(metadata=schemas.metadata(), spec=jobset.spec_schema(built_in)),
    )


def _pod_sets(job: Object, lookup: resources.Lookup) -> list[queueing.PodSet]:
    runtime = runtimes.find(job, lookup)
    return jobset.pod_sets(rendering.jobset(job, runtime)) if runtime else []


def _place(job: Object, templates: Mapping[str, Object]) -> None:
    members = [
        {"name": name, "template": {"spec": {"template": template}}}
        for name, template in templates.items()
    ]
    patch = {"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": members}}}}
    others = [p for p in job["spec"].get("runtimePatches", ()) if p["manager"] != _QUEUE_MANAGER]
    job["spec"]["runtimePatches"] = [*others, {"manager": _QUEUE_MANAGER} | patch]


def _decide(snapshot: decisions.Snapshot) -> decisions.Decision:
    from fake_apiserver._job_kinds.trainjob import lifecycle  # Kept out of a cluster's start-up.

    return lifecycle.decide(snapshot)


KIND = job_kind.JobKind(
    resource=runtimes.TRAIN_JOBS,
    definitions=_definitions,
    presets={runtimes.CLUSTER_RUNTIMES: list(runtimes.built_in())},
    admissions={
        runtimes.TRAIN_JOBS: validation.admit,
        runtimes.RUNTIMES: validation.admit_runtime,
        runtimes.CLUSTER_RUNTIMES: validation.admit_runtime,
    },
    mutate=reencoding.mutator(lambda spec: any("time" not in p for p in spec["runtimePatches"])),
    decide=_decide,
    foresee=rendering.foresee,
    controller_name="trainer-trainjob-controller",
    owns=[jobset.KIND.resource],
    reads=[runtimes.RUNTIMES, runtimes.CLUSTER_RUNTIMES],
    main_container="node",
    queueing=jobset.queueable("Complete", "jobsStatus", pod_sets=_pod_sets, place=_place),
)
