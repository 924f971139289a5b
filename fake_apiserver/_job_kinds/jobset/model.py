"""A JobSet, with the defaults that upstream's webhook would fill in."""

import dataclasses
from collections.abc import Sequence

from fake_apiserver._job_framework import resources
from fake_apiserver._machinery.objects import Object

JOBSETS = resources.ApiResource("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")
PREFIX = "jobset.sigs.k8s.io"
NAME_LABEL = f"{PREFIX}/jobset-name"
MEMBER_LABEL = f"{PREFIX}/replicatedjob-name"
ATTEMPT_LABEL = f"{PREFIX}/restart-attempt"
THIS_CONTROLLER = "jobset.sigs.k8s.io/jobset-controller"


@dataclasses.dataclass(frozen=True)
class ReplicatedJob:
    """One entry of replicatedJobs."""

    name: str
    group: str
    replicas: int
    template: Object
    depends_on: Sequence[Object]

    @property
    def job_spec(self) -> Object:
        return {"completionMode": "Indexed", **self.template.get("spec", {})}


class JobSet:
    def __init__(self, obj: Object) -> None:
        self.obj = obj
        self.name: str = obj["metadata"]["name"]
        self.spec: Object = obj.get("spec", {})
        self.members = [
            ReplicatedJob(
                name=entry["name"],
                group=entry.get("groupName", "default"),
                replicas=entry.get("replicas", 1),
                template=entry["template"],
                depends_on=entry.get("dependsOn", ()),
            )
            for entry in self.spec.get("replicatedJobs", ())
        ]
        self.network: Object = self.spec.get("network", {})
        self.subdomain: str = self.network.get("subdomain") or self.name
        self.has_dns: bool = self.network.get("enableDNSHostnames", True)
        self.is_suspended: bool = self.spec.get("suspend", False)
        order = self.spec.get("startupPolicy", {}).get("startupPolicyOrder")
        self.starts_in_order: bool = order == "InOrder"

    @property
    def coordinator(self) -> str | None:
        """The DNS name of the coordinating pod."""
        pod = self.spec.get("coordinator")
        if pod is None:
            return None
        job = f"{self.name}-{pod['replicatedJob']}-{pod.get('jobIndex', 0)}"
        return f"{job}-{pod.get('podIndex', 0)}.{self.subdomain}"

    @property
    def must_complete_first(self) -> set[str]:
        """The names of the replicated jobs whose completion others depend on."""
        dependencies = (each for member in self.members for each in member.depends_on)
        return {each["name"] for each in dependencies if each["status"] == "Complete"}

    def job_name(self, member: ReplicatedJob, index: int) -> str:
        return f"{self.name}-{member.name}-{index}"


def lacks_a_default(spec: Object) -> bool:
    """Tells whether upstream's webhook has anything to fill in."""
    jobs = [each["template"].get("spec", {}) for each in spec.get("replicatedJobs", ())]
    return not (
        {"successPolicy", "startupPolicy"} <= spec.keys()
        and {"enableDNSHostnames", "publishNotReadyAddresses"} <= spec.get("network", {}).keys()
        and all("completionMode" in job for job in jobs)
        and all(job["template"]["spec"].get("restartPolicy") for job in jobs)
        and all(rule.get("name") for rule in spec.get("failurePolicy", {}).get("rules", ()))
        and all("retentionPolicy" in each for each in spec.get("volumeClaimPolicies", ()))
    )


def failure_rules(policy: Object) -> list[Object]:
    """Names those that have no name, as upstream's webhook does."""
    numbered = enumerate(policy.get("rules", ()))
    return [rule | {"name": rule.get("name") or f"failurePolicyRule{n}"} for n, rule in numbered]
