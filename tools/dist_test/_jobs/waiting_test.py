import concurrent.futures
import gc
import threading
import time

import pytest

import dist_test
import fake_apiserver
from dist_test import Verdict
from fake_apiserver import ApiFault, Exit, Hang, Nodes, Run, Scenario, SlowPull
from test_support import hand_played, training_jobs, workloads
from test_support.workloads import unhappy

pytest_plugins = ["dist_test.pytest_plugin"]

PODS = "/api/v1/namespaces/default/pods"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
MX_ROLES = {"Scheduler": 1, "Server": 1, "Worker": 1}
KINDS = [
    (workloads.tf_job(1, ps=1), "worker", "worker-0"),
    (workloads.pytorch_job(1), "master", "master-0"),
    (training_jobs.job("MXJob", MX_ROLES), "scheduler", "scheduler-0"),
    (training_jobs.job("XGBoostJob", {"Master": 1, "Worker": 1}), "master", "master-0"),
    (training_jobs.job("PaddleJob", {"Worker": 1}, restart="Never"), "worker", "worker-0"),
    (training_jobs.job("MPIJob", {"Launcher": 1, "Worker": 1}), "launcher", "launcher"),
    (training_jobs.job("JAXJob", {"Worker": 1}), "worker", "worker-0"),
    (workloads.batch_job(completions=1, completionMode="Indexed", backoffLimit=0), None, "demo-0"),
    (workloads.pod(), None, "demo"),
    (workloads.replication_controller(), None, "demo-"),
    (workloads.job_set(pods=1), "worker", "worker-0"),
    (workloads.train_job(1), "node", "node-0"),
]


@pytest.fixture
def stage():
    """A cluster in wall time where nothing runs by itself."""
    with (
        fake_apiserver.FakeCluster(run_pods=False, operator=False) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        played = hand_played.Stage(cluster)
        played.fake = fake
        yield played


@pytest.mark.parametrize(("manifest", "role", "replica"), KINDS, ids=[k[0]["kind"] for k in KINDS])
def test_every_kind_passes_fails_and_is_removed(fake_cluster, cluster, manifest, role, replica):
    fake_cluster.script(role=role, outcome=Exit(0, log="fine"))
    with cluster.submit(manifest) as job:
        assert job.wait().succeeded
        assert job.logs(role) == "fine\n"
    assert hand_played.Stage(cluster).names("pods") == []

    fake_cluster.script(role=role, outcome=Exit(3, log="broken"))
    cluster.submit(manifest)
    diagnosis = unhappy(cluster.job(f"{job.kind.lower()}/demo"))
    assert (diagnosis.verdict, diagnosis.log_tail) == (Verdict.FAILED, "broken")
    assert diagnosis.first_failure.replica.startswith(replica)


def test_a_job_set_is_followed_across_its_restarts(fake_cluster, cluster):
    fake_cluster.script(
        job="demo-worker-1", index=1, outcome=[Exit(1, log="first"), Exit(0, log="second")]
    )
    job = cluster.submit(workloads.job_set(jobs=2, failurePolicy={"maxRestarts": 1}))
    diagnosis = job.wait()
    assert diagnosis.warnings == ("worker-3 ended with exit code 1.",)
    assert [(each.name, each.restarts) for each in diagnosis.replicas] == [
        (f"worker-{index}", 1) for index in range(4)
    ]
    assert [job.logs("worker", 3, attempt=n) for n in (0, -1)] == ["first\n", "second\n"]


def test_a_container_that_always_restarts_is_judged_by_its_first_exit(fake_cluster, cluster):
    fake_cluster.script(name="quick-*", outcome=[Exit(0, log="first"), Exit(1, log="again")])
    fake_cluster.script(name="slow-*", outcome=Exit(0, after="1m"))
    job = cluster.submit([workloads.replication_controller(name) for name in ("quick", "slow")])
    diagnosis = job.wait()
    assert diagnosis.warnings == ()
    assert job.logs(diagnosis.replicas[0].name) == "first\n"


@pytest.mark.parametrize(("ps", "verdict"), [(Hang(), "succeeded"), (Exit(1, after=0.5), "failed")])
def test_a_benchmarks_servers_need_not_finish_but_must_not_fail(fake_cluster, cluster, ps, verdict):
    fake_cluster.script(role="ps", outcome=ps)
    pods = [
        workloads.pod(role, {"name-prefix": "bench", "job": role}, restart="OnFailure")
        for role in ("ps", "worker")
    ]
    job = cluster.submit(pods, keep_name=False)
    selected = cluster.pods("name-prefix=bench", role="worker", count=1, first_exit=True)
    assert [each.wait_for("Succeeded", "Failed").verdict for each in (job, selected)] == [
        verdict
    ] * 2
    assert (job.name, job.delete().deleted) == ("bench", ("Pod/ps", "Pod/worker"))


def test_selected_pods_may_be_retried_by_their_job(fake_cluster, cluster):
    fake_cluster.script(outcome=[Exit(1), Run()])
    cluster.submit(workloads.batch_job(completions=2, completionMode="Indexed"))
    states = [replica.state for replica in cluster.pods("job-name=demo").wait().replicas]
    assert states.count("succeeded") == 2


def test_a_selected_pod_that_is_deleted_is_no_success(fake_cluster, cluster):
    fake_cluster.script(name="b", outcome=Hang())
    for name in "ab":
        cluster.request("POST", PODS, workloads.pod(name, {"app": "x"}))
    pods = cluster.pods("app=x")
    fake_cluster.advance("1m")
    cluster.request("DELETE", f"{PODS}/b")
    assert unhappy(pods).verdict is Verdict.DELETED


def test_a_namesake_is_another_job(fake_cluster, cluster):
    fake_cluster.script(outcome=Hang())
    first = cluster.submit(workloads.tf_job(1))
    cluster.job("tfjobs.kubeflow.org/demo").delete()
    fake_cluster.script(outcome=Exit(0))
    cluster.submit(workloads.tf_job(1)).wait()
    assert unhappy(first).verdict is Verdict.DELETED
    assert first.delete().deleted == ()
    assert [job.name for job in cluster.jobs()] == ["demo"]


def test_a_condition_that_came_and_went_counts_once(fake_cluster, cluster):
    fake_cluster.script(outcome=Hang())
    job = cluster.submit(workloads.tf_job(1))
    for suspend in (True, False):
        job.patch({"spec": {"runPolicy": {"suspend": suspend}}})
        fake_cluster.settle()
    assert "Suspended" not in job.wait_for("Suspended").conditions
    with pytest.raises(dist_test.JobTimeout, match="without being Suspended"):
        job.wait_for("Suspended", timeout="1m")


def test_a_job_that_ends_without_the_condition_raises(cluster):
    with pytest.raises(dist_test.JobFailed, match="succeeded without ever being Failed"):
        cluster.submit(workloads.tf_job()).wait_for("Failed")


def test_a_predicate_stops_the_clock_where_it_holds(fake_cluster, cluster):
    fake_cluster.script(index=0, outcome=Exit(0, after="5m"))
    fake_cluster.script(index=1, outcome=Exit(0, after="9m"))
    job, began = cluster.submit(workloads.tf_job(successPolicy="AllWorkers")), cluster.now()
    diagnosis = job.wait_for(lambda progress: "succeeded" in progress.counts)
    assert (diagnosis.verdict, cluster.now() - began) == (Verdict.UNFINISHED, 300)


@pytest.mark.parametrize("scheduler", ["volcano", "scheduler-plugins"])
def test_a_gang_stays_unscheduled_until_it_is_patched(scheduler):
    with (
        fake_apiserver.FakeCluster(simulated_time=True, gang_scheduler=scheduler) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        job = cluster.submit(
            workloads.tf_job(3, runPolicy={"schedulingPolicy": {"minAvailable": 10}})
        )
        assert "stayed unscheduled" in job.assert_unscheduled("1h").summary
        job.patch({"spec": {"runPolicy": {"schedulingPolicy": {"minAvailable": 3}}}})
        assert job.wait().succeeded


def test_a_slow_pull_is_not_unscheduled(fake_cluster, cluster):
    fake_cluster.script(outcome=SlowPull("1h"))
    with pytest.raises(dist_test.JobFailed, match="was scheduled"):
        cluster.submit(workloads.tf_job()).assert_unscheduled()


@pytest.mark.fake_cluster(Scenario(nodes=[Nodes(pods=1)]))
@pytest.mark.parametrize(
    ("limits", "seconds"),
    [
        ({"queue_timeout": "9m"}, 9 * 60),
        ({"start_timeout": "9m"}, 19 * 60),
        ({"run_timeout": "9m"}, 29 * 60),
        ({"queue_timeout": "11m", "start_timeout": "11m", "run_timeout": "11m"}, 31 * 60),
    ],
)
def test_queue_start_and_run_have_deadlines_of_their_own(fake_cluster, cluster, limits, seconds):
    fake_cluster.script(name="ahead", outcome=Exit(0, after="10m"))
    fake_cluster.script(name="demo", outcome=[SlowPull("10m"), Hang()])
    began = cluster.now()
    cluster.submit(workloads.pod("ahead"))
    diagnosis = unhappy(cluster.submit(workloads.pod()), **limits)
    assert (diagnosis.verdict, cluster.now() - began) == (Verdict.TIMED_OUT, seconds)


def test_progress_and_the_timeline(fake_cluster, cluster):
    fake_cluster.script(outcome=[SlowPull(60), Exit(1, after=30, times=2), Exit(0, after=100)])
    began, seen = cluster.now(), []
    diagnosis = cluster.submit(workloads.tf_job(1, restart="OnFailure")).wait(
        on_progress=seen.append
    )
    assert list(dict.fromkeys(each.phase for each in seen)) == ["starting", "running", "finished"]
    lasting = [span for span in diagnosis.replicas[0].timeline if span.end > span.start]
    assert [(span.state, span.start - began) for span in lasting] == [
        ("starting", 0),
        ("running", 60),
        ("restarting", 90),
        ("running", 91),
        ("restarting", 121),
        ("running", 131),
    ]
    times = (diagnosis.created_at, diagnosis.scheduled_at, diagnosis.started_at, diagnosis.ended_at)
    assert [moment - began for moment in times] == [0, 0, 60, 231]


def test_a_hang_without_a_timeout_still_ends_in_simulated_time(fake_cluster, cluster):
    fake_cluster.script(outcome=Hang())
    assert unhappy(cluster.submit(workloads.pod()), None).verdict is Verdict.TIMED_OUT


def test_a_client_follows_its_cluster_into_wall_time(fake_cluster, cluster):
    def has_shortened_its_watch(_):
        watches = [r for r in fake_cluster.requests if (r.verb, r.resource) == ("watch", "pods")]
        return int(watches[-1].query["timeoutSeconds"]) < int(watches[0].query["timeoutSeconds"])

    fake_cluster.script(outcome=Hang())
    job = cluster.submit(workloads.pod())
    job.wait_for("Running")
    fake_cluster.use_wall_time()
    job.wait_for(has_shortened_its_watch, timeout=20)
    fake_cluster.end_container(cluster.namespace, job.name)
    assert job.wait(timeout=None).verdict is Verdict.SUCCEEDED


def test_requests_do_not_grow_with_the_time_waited(fake_cluster, cluster):
    fake_cluster.script(outcome=Hang())
    job, counts = cluster.submit(workloads.tf_job()), []
    for timeout in ("1m", "1m", "1000h"):
        before = len(fake_cluster.requests)
        unhappy(job, timeout)
        counts.append(len(fake_cluster.requests) - before)
    assert counts[1] == counts[2]


def test_many_jobs_are_awaited_at_once_over_few_watches(fake_cluster, cluster):
    fake_cluster.script(job="job-*7", outcome=Exit(1, after="1m"))
    jobs = [cluster.submit(workloads.tf_job(1, name=f"job-{number}")) for number in range(28)]
    with concurrent.futures.ThreadPoolExecutor(len(jobs)) as threads:
        ends = list(threads.map(lambda job: job.wait_for("Succeeded", "Failed"), jobs))
    assert [end.name for end in ends if not end.succeeded] == ["job-7", "job-17", "job-27"]
    assert sum(request.verb == "watch" for request in fake_cluster.requests) < 25


@pytest.mark.parametrize("resource", ["events", "pods/log", "pods"])
def test_it_does_without_what_is_forbidden(fake_cluster, cluster, resource):
    fake_cluster.inject(ApiFault("error", code=403, resource=resource, times=None))
    fake_cluster.script(outcome=Exit(3))
    diagnosis = unhappy(cluster.submit(workloads.tf_job(1)))
    assert diagnosis.verdict is Verdict.FAILED
    assert "cannot be read" in diagnosis.warnings[0]


def test_it_lists_where_it_may_not_watch(fake_cluster, cluster):
    fake_cluster.inject(ApiFault("error", code=403, verb="watch", times=None))
    assert cluster.submit(workloads.tf_job(1)).wait().succeeded


def test_throttling_is_obeyed(fake_cluster, cluster):
    fake_cluster.inject(ApiFault("throttle", verb="create", retry_after=1))
    began = time.monotonic()
    assert cluster.submit(workloads.pod()).wait().succeeded
    assert time.monotonic() - began >= 1


def test_the_deadline_fires_although_the_server_hangs(stage):
    job = stage.cluster.submit(workloads.pod())
    stage.fake.inject(ApiFault("latency", delay="1h", times=None))
    assert unhappy(job, 0.1).verdict is Verdict.TIMED_OUT


def test_a_callback_hears_from_a_quiet_wait_and_can_end_it(stage):
    calls = []

    def give_up(progress):
        calls.append(threading.current_thread())
        if len(calls) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stage.cluster.submit(workloads.pod()).wait(on_progress=give_up)
    assert calls == [threading.current_thread()] * 2


@pytest.mark.parametrize(
    ("status", "verdict"),
    [
        ({"state": "Succeeded", "phase": "Done"}, "succeeded"),
        ({"state": "Failed", "phase": "Done"}, "failed"),
        ({"state": "Running", "phase": "Failed"}, "failed"),
        ({"state": "Running", "conditions": None}, "unfinished"),
        ({"conditions": [{"type": "Succeeded", "status": "False"}, {}, None]}, "unfinished"),
    ],
)
def test_old_and_sparse_statuses_are_read(stage, status, verdict):
    stage.cluster.request("POST", CRDS, hand_played.definition("tensorflow.org/v1alpha1", "TfJob"))
    manifest = {"apiVersion": "tensorflow.org/v1alpha1", "kind": "TfJob", "metadata": {"name": "a"}}
    job = stage.cluster.submit({**manifest, "spec": {"replicaSpecs": [{"replicas": 1}]}})
    stage.set_status(stage.path_of(job), **status)
    assert job.diagnose().verdict == verdict


def test_a_job_that_no_operator_runs_says_so():
    with (
        fake_apiserver.FakeCluster(simulated_time=True, operator=False) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        cluster.request("POST", CRDS, hand_played.definition("kubeflow.org/v1", "TFJob"))
        job = cluster.submit(workloads.tf_job())
        with pytest.raises(dist_test.JobFailed, match="nothing shows"):
            job.assert_unscheduled()
        assert "no operator seems to be running it" in unhappy(job).summary


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda cluster: cluster.job("demo"), "like tfjob/mnist"),
        (lambda cluster: cluster.job("tfjb/demo"), "did you mean 'tfjob'"),
        (lambda cluster: cluster.job("tfjob/absent"), "no TFJob absent in namespace default"),
        (lambda cluster: cluster.pods("a in ("), "not a label selector"),
        (lambda cluster: cluster.jobs("a in ("), "not a label selector"),
        (lambda cluster: cluster.pods(" "), "every pod"),
        (lambda cluster: cluster.pods("a=b", count=0), "count must be"),
        (lambda cluster: cluster.pods("a=b").wait("soon"), "timeout: 'soon' is not a duration"),
    ],
)
def test_bad_arguments_are_usage_errors(cluster, call, words):
    with pytest.raises(dist_test.UsageError, match=words) as caught:
        call(cluster)
    assert caught.value.exit_status == 2


def test_a_connection_that_is_dropped_ends_its_thread(fake_cluster):
    before = set(threading.enumerate())
    job = dist_test.connect(fake_cluster.kubeconfig).submit(workloads.pod())
    gc.collect()
    job.wait()
    (log,) = job.save_logs()
    (thread,) = (each for each in set(threading.enumerate()) - before if each.name == "dist-test")
    del job
    gc.collect()
    thread.join()
    assert not log.path.exists()


@pytest.mark.parametrize("code", [0, 143])
def test_an_exit_is_judged_only_with_the_reason_that_the_kubelet_gives_later(stage, code):
    job = stage.cluster.submit(workloads.pod())
    stage.report("demo", "Running", hand_played.exited(code))
    assert job.diagnose().verdict is Verdict.UNFINISHED
    stage.set_status(f"{PODS}/demo", phase="Failed", reason="DeadlineExceeded")
    diagnosis = unhappy(job)
    assert (diagnosis.cause, diagnosis.warnings) == ("deadline_exceeded", ())
    assert "in a row" not in diagnosis.summary


@pytest.mark.parametrize(
    ("reason", "cause"), [("DeadlineExceeded", "deadline_exceeded"), ("Evicted", "evicted")]
)
def test_an_exit_and_its_reason_may_come_in_one_write(stage, reason, cause):
    job = stage.cluster.submit(workloads.pod())
    target = {
        "type": "DisruptionTarget",
        "status": "True",
        "lastTransitionTime": hand_played.stamp(),
    }
    stage.set_status(
        f"{PODS}/demo",
        phase="Failed",
        reason=reason,
        conditions=[target] * (reason == "Evicted"),
        containerStatuses=[{"name": "main", "state": hand_played.exited(143, at=time.time() - 2)}],
    )
    assert unhappy(job).cause == cause


@pytest.mark.parametrize(
    ("reason", "code", "ended_ago", "cause"),
    [
        ("DeadlineExceeded", 143, 40, "deadline_exceeded"),
        ("Evicted", 1, 9, "evicted"),
        ("Evicted", 1, 300, "exit_code"),
    ],
)
def test_a_busy_kubelet_gives_the_reason_while_it_still_shows_the_container_running(
    stage, reason, code, ended_ago, cause
):
    job, now = stage.cluster.submit(workloads.pod()), stage.cluster.now()
    stage.report("demo", "Running", hand_played.running(now - 600))
    stage.set_status(f"{PODS}/demo", phase="Failed", reason=reason)
    assert job.diagnose().first_failure.reason == reason
    stage.finish("demo", code, at=now - ended_ago)
    diagnosis = job.diagnose()
    assert (diagnosis.cause, diagnosis.first_failure.exit_code) == (cause, code)


def test_the_exit_code_that_a_kubelet_invents_for_a_lost_container_is_not_given(stage):
    job = stage.cluster.submit(workloads.pod())
    stage.report("demo", "Running", hand_played.running())
    stage.set_status(f"{PODS}/demo", phase="Failed", reason="Evicted")
    stage.finish("demo", 137, "ContainerStatusUnknown")
    diagnosis = unhappy(job)
    assert (diagnosis.cause, diagnosis.first_failure.exit_code) == ("evicted", None)


@pytest.mark.parametrize(
    "outcome",
    [fake_apiserver.Evict, fake_apiserver.Preempt, fake_apiserver.OOMKill, fake_apiserver.Kill],
)
def test_a_failure_has_its_own_time_and_not_that_before_the_jump(fake_cluster, cluster, outcome):
    fake_cluster.script(outcome=outcome(after="5m"))
    began = cluster.now()
    diagnosis = unhappy(cluster.submit(workloads.pod()))
    assert diagnosis.first_failure.at - began == pytest.approx(300, abs=1)
