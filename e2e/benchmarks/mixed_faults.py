"""Jobs whose pods and API server both misbehave, for the benchmarks of steadiness."""

import dist_test
import fake_apiserver
from fake_apiserver import ApiFault, Evict, Exit, OOMKill, Preempt, Print, PullError, Rule, Run
from test_support import workloads

_STEPS = [Print("step done", every="1m", times=60)]
_SCENARIO = fake_apiserver.Scenario(
    rules=[
        Rule(role="master", outcome=Exit(0, after="1h", log=_STEPS)),
        Rule(role="worker", index=0, outcome=[PullError("throttled", times=2), Run()]),
        Rule(role="worker", index=1, outcome=[Preempt(after="5m"), Evict(after="5m"), Run()]),
        Rule(job="bad-*", role="worker", index=2, outcome=OOMKill(after="20m", log=_STEPS)),
        Rule(job="bad-*", role="worker", index=3, outcome=Exit(1, after="20m3s", log="peer lost")),
    ]
)


def new_cluster() -> fake_apiserver.FakeCluster:
    return fake_apiserver.FakeCluster(_SCENARIO, simulated_time=True)


def inject_api_faults(fake: fake_apiserver.FakeCluster) -> None:
    """One job is enough to meet them all."""
    fake.inject(ApiFault("lost_reply", verb="create", resource="pytorchjobs"))
    fake.inject(ApiFault("error", verb="list", resource="pods"))
    fake.inject(ApiFault("drop_watch", resource="pods", after_events=3))
    fake.inject(ApiFault("expire_watch", resource="pods", after_events=5))
    fake.inject(ApiFault("cut_log", after_bytes=20))


def submit(cluster: "dist_test.Cluster", number: int, *, fails: bool) -> "dist_test.Job":
    name = f"{'bad' if fails else 'good'}-{number}"
    return cluster.submit(workloads.pytorch_job(4, name=name, restart="ExitCode"))


def judge(job: "dist_test.Job") -> dist_test.Diagnosis:
    """Waits for the verdict, which must be the one that the job's name calls for."""
    try:
        diagnosis = job.wait("2h")
    except dist_test.JobFailed as failure:
        diagnosis = failure.diagnosis
    if diagnosis.verdict != ("failed" if job.name.startswith("bad-") else "succeeded"):
        raise SystemExit(f"The wrong verdict:\n{diagnosis}")
    return diagnosis


def run_on_new_cluster() -> dist_test.Diagnosis:
    with new_cluster() as fake, dist_test.connect(fake.kubeconfig) as cluster:
        inject_api_faults(fake)
        with submit(cluster, 0, fails=True) as job:
            diagnosis = judge(job)
        if unmatched := [*fake.unmatched_rules, *fake.unmatched_faults]:
            raise SystemExit(f"These never struck: {unmatched}")
    return diagnosis
