"""The CRD of JobSet."""

from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import conditions, resources, schemas
from fake_apiserver._operator.schemas import BOOLEAN, INT32, STRING, list_of, one_of, record

_COUNTS = ("active", "failed", "ready", "succeeded", "suspended")


def definition(built_in: schemas.BuiltIn) -> Object:
    status = record(
        conditions=conditions.schema(),
        replicatedJobsStatus=tallies_schema(),
        restarts=INT32,
        restartsCountTowardsMax=INT32,
        terminalState=STRING,
    )
    return schemas.definition(
        resources.JOBSETS,
        {"spec": spec_schema(built_in), "status": status},
        subresources={"status": {}},
        columns=[
            ("TerminalState", "string", ".status.terminalState"),
            ("Restarts", "string", ".status.restarts"),
            ("Completed", "string", '.status.conditions[?(@.type=="Completed")].status'),
            ("Suspended", "string", ".spec.suspend"),
            schemas.AGE,
        ],
    )


def tallies_schema() -> Object:
    return list_of(
        record("name", *_COUNTS, name=STRING, **dict.fromkeys(_COUNTS, INT32)), key="name"
    )


def spec_schema(built_in: schemas.BuiltIn) -> Object:
    texts, integer = list_of(STRING), {"type": "integer"}
    dependency = record("name", "status", name=STRING, status=one_of("Ready", "Complete"))
    member = record(
        *("name", "template"),
        name=STRING,
        groupName=STRING | {"default": "default"},
        replicas=INT32 | {"default": 1},
        dependsOn=list_of(dependency, key="name") | {"maxItems": 5},
        template=built_in("io.k8s.api.batch.v1.JobTemplateSpec"),
    )
    claims = record(
        retentionPolicy=record(whenDeleted=one_of("Delete", "Retain") | {"default": "Delete"}),
        templates=list_of(built_in(f"{schemas.CORE}.PersistentVolumeClaim")),
    )
    fixed = {
        "failurePolicy": _failure_policy(),
        "network": record(
            enableDNSHostnames=BOOLEAN, publishNotReadyAddresses=BOOLEAN, subdomain=STRING
        ),
        "startupPolicy": record(
            "startupPolicyOrder", startupPolicyOrder=one_of("AnyOrder", "InOrder")
        ),
        "successPolicy": record(
            "operator", operator=one_of("All", "Any"), targetReplicatedJobs=texts
        ),
        "volumeClaimPolicies": list_of(claims) | {"maxItems": 50},
    }
    return record(
        replicatedJobs=list_of(member, key="name"),
        coordinator=record(
            "replicatedJob", replicatedJob=STRING, jobIndex=integer, podIndex=integer
        ),
        managedBy=STRING,
        suspend=BOOLEAN,
        ttlSecondsAfterFinished=INT32 | {"minimum": 0},
        **{name: schemas.immutable(schema, "Value is immutable") for name, schema in fixed.items()},
    )


def _failure_policy() -> Object:
    restarts = [
        f"Restart{what}{how}" for what in ("JobSet", "Job") for how in ("", "AndIgnoreMaxRestarts")
    ]
    rule = record(
        *("action", "name"),
        name=STRING,
        action=one_of("FailJobSet", *restarts),
        onJobFailureMessagePatterns=list_of(STRING),
        onJobFailureReasons=list_of(STRING),
        targetReplicatedJobs=list_of(STRING),
    )
    strategy = one_of("Recreate", "BlockingRecreate", "InPlaceRestart") | {"default": "Recreate"}
    return record(maxRestarts=INT32, restartStrategy=strategy, rules=list_of(rule))
