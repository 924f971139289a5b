"""Cases about what the processes in the replicas see and do."""

import json
import re
from typing import Any

import dist_test
from dist_test._suites import stand_in
from dist_test._suites.case_runs import CaseRun, require


def lacks_processes(cluster: "dist_test.Cluster") -> str | None:
    is_simulated = cluster.mode == "simulated"
    return "it needs real processes: use --local in place of --fake" if is_simulated else None


def tensorflow_config(run: CaseRun) -> None:
    """Each replica is told its own task, and the same addresses of all."""
    environments = _printed(run, "environment")
    configs = {member: json.loads(env["TF_CONFIG"] or "{}") for member, env in environments.items()}
    cluster = configs["chief-0"].get("cluster", {})
    for member, config in configs.items():
        role, index = member.split("-")
        require(f"the task of {member}", config.get("task"), {"type": role, "index": int(index)})
        require(f"the cluster that {member} sees", config.get("cluster"), cluster)
    addresses = {
        f"{role}-{index}": address
        for role, listed in cluster.items()
        for index, address in enumerate(listed)
    }
    require("the tasks in the cluster", sorted(addresses), sorted(configs))
    require("the number of distinct addresses", len(set(addresses.values())), len(addresses))
    if run.cluster.mode == "real":  # Local processes get ports of this machine instead.
        for member, address in addresses.items():
            # An operator may be set to add the cluster's domain.
            short = re.sub(r"(?<=\.svc)\.[^:]+", "", address)
            wanted = f"{run.name}-{member}.{run.namespace}.svc:2222"
            require(f"the address of {member}", short, wanted)


def pytorch_config(run: CaseRun) -> None:
    """Each replica has a rank of its own, and the master's address."""
    environments = _printed(run, "environment")
    master = [environments["master-0"][key] for key in ("MASTER_ADDR", "MASTER_PORT")]
    if run.cluster.mode == "real":
        require("the master's address", master, [f"{run.name}-master-0", "23456"])
    for rank, (member, env) in enumerate(environments.items()):
        require(f"the RANK of {member}", env["RANK"], str(rank))
        require(f"the WORLD_SIZE of {member}", env["WORLD_SIZE"], str(len(environments)))
        require(f"the master of {member}", [env["MASTER_ADDR"], env["MASTER_PORT"]], master)


def training(run: CaseRun) -> None:
    """The replicas reach each other, and each ends up with the sum of all their shares."""
    total = sum(sample**2 for sample in range(stand_in.SAMPLES))
    results = _printed(run, "result")
    for member, result in results.items():
        require(f"the size of the group of {member}", result["size"], len(results))
        require(f"the total of {member}", result["total"], total)
    run.expect_conditions("Succeeded")


def _printed(run: CaseRun, word: str) -> dict[str, Any]:
    """Waits for a line of every replica's log that starts with the word, and returns its JSON."""
    members = list(run.shape.members())
    found: dict[str, Any] = {}

    def silent() -> list[str]:
        phases = run.phases()
        for member in members:
            if run.job and member not in found and phases.get(member, "Pending") != "Pending":
                role, index = member.split("-")
                if line := re.search(f"(?m)^{word} (.*}})$", run.job.logs(role, int(index))):
                    found[member] = json.loads(line[1])
        return [member for member in members if member not in found]

    run.expect(f"the replicas that have printed no {word}", silent, [])
    return {member: found[member] for member in members}
