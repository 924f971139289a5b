"""Really runs training jobs with a planted fault, and scores the diagnosis of each.

The `python` on PATH needs torch, lightning and jax. The baseline blames the first replica to exit.
"""

import argparse
import collections
import dataclasses
import itertools
import random
import re
from collections.abc import Iterator
from pathlib import Path

import dist_test
import fake_apiserver
from e2e.benchmarks import measuring
from test_support import planted_faults, recordings, training_jobs

_SCRIPT = str(Path(__file__).with_name("testdata") / "faulty_training.py")
# A framework, its pods, and the ranks in each.
_LAYOUTS = (
    ("torchrun", 2, 2),
    ("torch", 3, 1),
    ("torchrun", 3, 1),
    ("jax", 3, 1),
    ("torchrun", 2, 3),
    ("lightning", 2, 1),
    ("torch", 2, 1),
)
# JAX has no DataLoader, and its collectives on CPUs wait for 30 minutes.
_NOT_IN_JAX = ("loader_error", "loader_bus_error", "hang", "raise_then_hang")
# These do not reach a container's first process, so the rank must be a child.
_SIGNALS_TO_ITSELF = ("sigkill", "sigstop", "abort")


@dataclasses.dataclass(frozen=True)
class Run:
    fault: str
    framework: str
    pods: int
    ranks_in_a_pod: int
    rank: int

    def __str__(self) -> str:
        return f"{self.fault}.{self.framework}.{self.pods}x{self.ranks_in_a_pod}.rank{self.rank}"

    @property
    def struck(self) -> str:
        names = [f"worker-{index}" for index in range(self.pods)]
        names = names if self.framework == "jax" else ["master-0", *names]
        return "" if self.fault == "everywhere" else names[self.rank // self.ranks_in_a_pod]

    def manifest(self) -> dict[str, object]:
        is_jax = self.framework == "jax"
        roles = {"Worker": self.pods} if is_jax else {"Master": 1, "Worker": self.pods - 1}
        job = training_jobs.job("JAXJob" if is_jax else "PyTorchJob", roles, restart="Never")
        launcher = ["python"]
        if self.fault in _SIGNALS_TO_ITSELF:
            launcher = ["sh", "-c", 'python "$@"; exit $?', "sh"]
        if self.framework in ("torchrun", "lightning"):
            launcher = ["torchrun", f"--nproc_per_node={self.ranks_in_a_pod}"]
        for role in roles:
            pod = training_jobs.role_of(job, role)["template"]["spec"]
            pod["terminationGracePeriodSeconds"] = 1
            pod["containers"][0] |= {
                "command": [*launcher, _SCRIPT, self.framework, self.fault, str(self.rank)],
                "env": [{"name": "JAX_PLATFORMS", "value": "cpu"}],
            }
        return job


def planned(seed: int, rounds: int) -> Iterator[Run]:
    choices = random.Random(seed)
    layouts = itertools.cycle(choices.sample(_LAYOUTS, len(_LAYOUTS)))
    for _, fault in itertools.product(range(rounds), planted_faults.CAUSES):
        fitting = (each for each in layouts if each[0] != "jax" or fault not in _NOT_IN_JAX)
        framework, pods, ranks = next(fitting)
        yield Run(fault, framework, pods, ranks, choices.randrange(pods * ranks))


def first_to_exit(diagnosis: dist_test.Diagnosis) -> str:
    spans = ((span, each.name) for each in diagnosis.replicas for span in each.timeline)
    return min(((s.start, name) for s, name in spans if s.state == "failed"), default=(0, ""))[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=3, help="each plants every fault once")
    parser.add_argument("--only", default="", help="a pattern for the names of the runs")
    parser.add_argument("--record", type=Path, help="a folder for recordings of the runs")
    flags = parser.parse_args()
    ours, baseline = collections.Counter[str](), collections.Counter[str]()
    for run in planned(flags.seed, flags.rounds):
        if not re.search(flags.only, str(run)):
            continue
        with (
            fake_apiserver.FakeCluster(local=True) as fake,
            dist_test.connect(fake.kubeconfig) as cluster,
        ):
            path = flags.record and flags.record / f"{run}.jsonl.gz"
            label = {"fault": run.fault, "struck": run.struck}
            diagnosis = recordings.record(cluster, run.manifest(), path, label, timeout=120)
        ours[score := planted_faults.score(diagnosis, run.fault, run.struck)] += 1
        baseline["right" if first_to_exit(diagnosis) == run.struck else "wrong replica"] += 1
        print(f"{run}: {score}", *[diagnosis.summary] * (score != "right"), sep="\n", flush=True)
    scores = ("right", "undecided", "wrong cause", "wrong replica")
    counts = {"dist-test": ours, "The first to exit (replica only)": baseline}
    rows = [(name, *(str(count[each]) for each in scores)) for name, count in counts.items()]
    measuring.print_table(("", *scores), rows)


if __name__ == "__main__":
    main()
