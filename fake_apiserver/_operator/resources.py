"""The API resources that the operator reads and writes."""

import dataclasses

from fake_apiserver._machinery.objects import Object

OPERATOR_LABEL = "training.kubeflow.org/operator-name"
JOBSET_LABEL = "jobset.sigs.k8s.io/jobset-name"


@dataclasses.dataclass(frozen=True, eq=False)
class Resource:
    api_version: str
    kind: str
    plural: str
    label: str | None = None  # Only objects with this label are watched.
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @property
    def name(self) -> str:
        """Such as "pods" or "jobs.batch"."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def selects(self, obj: Object) -> bool:
        """Tells whether a watch of this resource would show the object."""
        return self.label is None or self.label in obj["metadata"].get("labels", ())

    def path(self, namespace: str = "", name: str = "") -> str:
        root = "apis" if self.group else "api"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"/{root}/{self.api_version}{scope}/{self.plural}{'/' if name else ''}{name}"


_RBAC = "rbac.authorization.k8s.io/v1"
_TRAINER = "trainer.kubeflow.org/v1alpha1"

PODS = Resource("v1", "Pod", "pods", OPERATOR_LABEL)
SERVICES = Resource("v1", "Service", "services", OPERATOR_LABEL)
CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", OPERATOR_LABEL)
SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts")
CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
EVENTS = Resource("v1", "Event", "events")
ROLES = Resource(_RBAC, "Role", "roles", OPERATOR_LABEL)
ROLE_BINDINGS = Resource(_RBAC, "RoleBinding", "rolebindings", OPERATOR_LABEL)
AUTOSCALERS = Resource("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
JOBS = Resource("batch/v1", "Job", "jobs", JOBSET_LABEL)
CRDS = Resource(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    namespaced=False,
)

VOLCANO_GROUPS = Resource("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups")
COSCHEDULING_GROUPS = Resource("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups")

JOBSETS = Resource("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")
TRAIN_JOBS = Resource(_TRAINER, "TrainJob", "trainjobs")
RUNTIMES = Resource(_TRAINER, "TrainingRuntime", "trainingruntimes")
CLUSTER_RUNTIMES = Resource(
    _TRAINER, "ClusterTrainingRuntime", "clustertrainingruntimes", namespaced=False
)
