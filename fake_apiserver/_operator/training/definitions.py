"""The CRD of each kind, built from the table."""

from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import schemas
from fake_apiserver._operator.schemas import BOOLEAN, INT32, INT64, STRING, TIME, record
from fake_apiserver._operator.training import kinds
from fake_apiserver._operator.training.model import Kind


def definition(kind: Kind, built_in: schemas.BuiltIn) -> Object:
    template = built_in(f"{schemas.CORE}.PodTemplateSpec")
    role = record(replicas=INT32, restartPolicy=STRING, template=template)
    spec = record(
        *(["jobMode"] if kind is kinds.MX else []),
        kind.specs_field,
        runPolicy=_run_policy(kind),
        **{kind.specs_field: schemas.map_of(role)},
        **_own_fields(kind),
    )
    subresources: Object = {"status": {}}
    if kind.has_scale:
        subresources["scale"] = {
            "specReplicasPath": f".spec.{kind.specs_field}.Worker.replicas",
            "statusReplicasPath": ".status.replicaStatuses.Worker.active",
            "labelSelectorPath": ".status.replicaStatuses.Worker.selector",
        }
    columns = [("State", "string", ".status.conditions[-1:].type"), schemas.AGE]
    return schemas.definition(
        kind.resource,
        {"spec": spec, "status": _status()},
        subresources=subresources,
        columns=columns[::-1] if kind is kinds.MPI else columns,
    )


def _run_policy(kind: Kind) -> Object:
    queue = schemas.immutable(STRING, "spec.runPolicy.schedulingPolicy.queue is immutable")
    return record(
        activeDeadlineSeconds=INT64,
        backoffLimit=INT32,
        cleanPodPolicy=STRING,
        schedulingPolicy=record(
            minAvailable=INT32,
            minResources=schemas.map_of(schemas.QUANTITY),
            priorityClass=STRING,
            queue=STRING if kind is kinds.MX else queue,
            scheduleTimeoutSeconds=INT32,
        ),
        suspend=BOOLEAN | {"default": False},
        ttlSecondsAfterFinished=INT32,
        **({} if kind is kinds.MX else {"managedBy": STRING}),
    )


def _own_fields(kind: Kind) -> Object:
    elastic = {"minReplicas": INT32, "maxReplicas": INT32, "maxRestarts": INT32}
    elastic["metrics"] = schemas.list_of(_metric())
    rendezvous = {
        "nProcPerNode": INT32,
        "rdzvBackend": STRING,
        "rdzvConf": schemas.list_of(record(key=STRING, value=STRING)),
        "rdzvHost": STRING,
        "rdzvId": STRING,
        "rdzvPort": INT32,
        "standalone": BOOLEAN,
    }
    by_kind: dict[str, Object] = {
        "TFJob": {"enableDynamicWorker": BOOLEAN, "successPolicy": STRING},
        "PyTorchJob": {"elasticPolicy": record(**elastic, **rendezvous), "nprocPerNode": STRING},
        "PaddleJob": {"elasticPolicy": record(**elastic)},
        "MXJob": {"jobMode": STRING},
        "MPIJob": {"cleanPodPolicy": STRING, "mainContainer": STRING, "slotsPerWorker": INT32},
    }
    return by_kind.get(kind.name, {})


def _metric() -> Object:
    amount = schemas.QUANTITY
    target = record(
        "type", type=STRING, averageUtilization=INT32, averageValue=amount, value=amount
    )
    metric = record("name", name=STRING, selector=schemas.label_selector())
    measured = record("metric", "target", metric=metric, target=target)
    described = record("kind", "name", apiVersion=STRING, kind=STRING, name=STRING)
    return record(
        "type",
        type=STRING,
        containerResource=record(
            "container", "name", "target", container=STRING, name=STRING, target=target
        ),
        external=measured,
        object=record(
            *("describedObject", "metric", "target"),
            describedObject=described,
            metric=metric,
            target=target,
        ),
        pods=measured,
        resource=record("name", "target", name=STRING, target=target),
    )


def _status() -> Object:
    texts = dict.fromkeys(("type", "status", "reason", "message"), STRING)
    condition = record("status", "type", lastTransitionTime=TIME, lastUpdateTime=TIME, **texts)
    counts = dict.fromkeys(("active", "succeeded", "failed"), INT32)
    role = record(selector=STRING, labelSelector=schemas.label_selector(), **counts)
    return record(
        conditions=schemas.list_of(condition),
        replicaStatuses=schemas.map_of(role),
        startTime=TIME,
        completionTime=TIME,
        lastReconcileTime=TIME,
    )
