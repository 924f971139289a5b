"""Cases about what the processes in the replicas see and do."""

import json
import re
from collections.abc import Mapping
from typing import Any

import dist_test
from dist_test._suites import stand_in
from dist_test._suites.trial import Trial, require


def lacks_processes(cluster: "dist_test.Cluster") -> str | None:
    is_simulated = cluster.mode == "simulated"
    return "it needs real processes: use --local in place of --fake" if is_simulated else None


def tensorflow_config(trial: Trial) -> None:
    """Each replica is told its own task, and the same addresses of all."""
    environments = _environments(trial)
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
    if trial.cluster.mode == "real":  # Local processes get ports of this machine instead.
        for member, address in addresses.items():
            # An operator may be set to add the cluster's domain.
            short = re.sub(r"(?<=\.svc)\.[^:]+", "", address)
            wanted = f"{trial.name}-{member}.{trial.namespace}.svc:2222"
            require(f"the address of {member}", short, wanted)


def pytorch_config(trial: Trial) -> None:
    """Each replica has a rank of its own, and the master's address."""
    environments = _environments(trial)
    master = [environments["master-0"][key] for key in ("MASTER_ADDR", "MASTER_PORT")]
    if trial.cluster.mode == "real":
        require("the master's address", master, [f"{trial.name}-master-0", "23456"])
    for rank, (member, env) in enumerate(environments.items()):
        require(f"the RANK of {member}", env["RANK"], str(rank))
        require(f"the WORLD_SIZE of {member}", env["WORLD_SIZE"], str(len(environments)))
        require(f"the master of {member}", [env["MASTER_ADDR"], env["MASTER_PORT"]], master)


def training(trial: Trial) -> None:
    """The replicas reach each other, and each ends up with the sum of all their shares."""
    total = str(sum(sample**2 for sample in range(stand_in.SAMPLES)))
    wanted = dict.fromkeys(trial.plan.members(), total)
    trial.expect("the replicas' results", lambda: _printed(trial, "total"), wanted)
    trial.expect_conditions("Succeeded")


def _environments(trial: Trial) -> Mapping[str, Any]:
    trial.expect_running()
    trial.expect(
        "the replicas that have printed their environment",
        lambda: list(_printed(trial, "environment")),
        list(trial.plan.members()),
    )
    printed = _printed(trial, "environment")
    return {member: json.loads(text) for member, text in printed.items()}


def _printed(trial: Trial, word: str) -> dict[str, str]:
    """Returns what follows the word on a line of each replica's log, for those that have one."""
    phases = trial.phases()
    found = {}
    for member in trial.plan.members():
        if trial.job and phases.get(member, "Pending") != "Pending":
            role, index = member.split("-")
            if line := re.search(f"(?m)^{word} (.*)$", trial.job.logs(role, int(index))):
                found[member] = line[1]
    return found
