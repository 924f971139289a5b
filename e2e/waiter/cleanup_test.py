"""What clean-up removes and spares on the real control plane, and which companions are stale."""

import itertools
import json
import shlex
import subprocess

import pytest

import dist_test
from dist_test._cli import main
from dist_test.scripts import kubectl_util
from test_support import control_plane, hand_played, kubectl, workloads

TIMEOUT = "3m"
NUMBERS = itertools.count()
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
RBAC = "rbac.authorization.k8s.io/v1"


@pytest.fixture(scope="module")
def plane():
    with control_plane.RealControlPlane(users=["tenant"]) as real:
        hand_played.install(real.kubeconfig, "lab.example/v1", "Notebook")
        yield real


@pytest.fixture
def namespace():
    return f"case-{next(NUMBERS)}"


@pytest.fixture
def admin(plane, namespace):
    def run(*words, objects=()):
        text = "".join(map(json.dumps, objects))
        return kubectl.run(plane.kubeconfig, "-n", namespace, *words, stdin=text).stdout.split()

    return run


@pytest.fixture
def newcomer(plane, namespace):
    """A connection whose namespace does not exist yet."""
    with dist_test.connect(plane.kubeconfig, namespace=namespace) as connected:
        yield connected


@pytest.fixture
def cluster(newcomer):
    newcomer.request("POST", "/api/v1/namespaces", {"metadata": {"name": newcomer.namespace}})
    return newcomer


@pytest.fixture
def tenant(plane, namespace, admin, cluster):
    """A connection that may patch nothing."""
    admin("create", "role", "runner", "--verb=get,list,watch,create,delete", "--resource=*.*")
    admin("create", "rolebinding", "runner", "--role=runner", "--user=tenant")
    plane.await_right("tenant", f"/api/v1/namespaces/{namespace}/pods")
    with dist_test.connect(plane.kubeconfig_of("tenant"), namespace=namespace) as connected:
        yield connected


def of_kind(api_version, kind, name="thing", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def training(**mount):
    return workloads.batch_job(template=workloads.template(**workloads.mounting(**mount)))


def lasting(name):
    """Returns a claim, a volume, a CRD and another cluster-scoped object."""
    disk = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteMany"]}
    disk |= {"hostPath": {"path": "/data"}, "storageClassName": name}
    return [
        workloads.claim(),
        of_kind("v1", "PersistentVolume", name, spec=disk),
        hand_played.definition(f"{name}.example/v1", "Model"),
        of_kind(RBAC, "ClusterRole", name),
    ]


def existing(admin, objects):
    return admin("get", "-f-", "--ignore-not-found", "-o", "name", objects=objects)


def titles(entries):
    return sorted(entry.partition("/")[0] for entry in entries)


def test_claims_and_cluster_scoped_companions_stay_until_asked_for(cluster, admin, namespace):
    job = cluster.submit([*lasting(namespace), workloads.config_map(), training()])
    cleanup = job.delete(TIMEOUT)
    assert titles(cleanup.deleted) == ["ConfigMap", "Job"]
    assert titles(cleanup.kept) == sorted(obj["kind"] for obj in lasting(namespace))
    assert len(existing(admin, lasting(namespace))) == 4
    assert titles(job.delete(TIMEOUT, delete_all=True).deleted) == titles(cleanup.kept)
    assert existing(admin, lasting(namespace)) == []


def test_a_roll_back_spares_and_names_them_too(cluster, admin, namespace, caplog):
    with pytest.raises(dist_test.ManifestError):
        cluster.submit([*lasting(namespace), workloads.batch_job(parallelism=-1)])
    assert len(existing(admin, lasting(namespace))) == 4
    assert "keeps PersistentVolumeClaim/checkpoints" in caplog.text
    assert main.PROGRAM.main(shlex.split(caplog.messages[-1].partition("dist-test ")[2])) == 0
    assert existing(admin, lasting(namespace)) == []


@pytest.fixture
def run(plane, namespace, tmp_path, capsys):
    """Runs a job that ends at once, as it needs no pod, and returns what the command said."""

    def invoke(*flags):
        job = training()
        job["spec"]["completions"] = 0
        (path := tmp_path / "job.json").write_text(json.dumps([workloads.claim(), job]))
        place = ["--kubeconfig", str(plane.kubeconfig), "-n", namespace]
        assert main.PROGRAM.main(["run", str(path), *place, *flags]) == 0
        return capsys.readouterr().err

    return invoke


def test_a_run_names_what_it_kept_and_the_command_that_removes_it(run, admin, namespace):
    said = run()
    assert "Kept PersistentVolumeClaim/checkpoints: it may hold data" in said
    assert f"Kept Namespace/{namespace}: it now holds PersistentVolumeClaim/checkpoints" in said
    assert "Kept" not in run("--delete_all"), "That run made neither."
    assert admin("get", "pvc", "-o", "name") == ["persistentvolumeclaim/checkpoints"]
    assert (
        main.PROGRAM.main(shlex.split(said.partition("uses it: dist-test ")[2].split("\n")[0])) == 0
    )
    assert admin("get", "namespace", namespace, "--ignore-not-found") == []


def test_trials_get_claims_of_their_own_beside_an_old_one(cluster, run, admin):
    run()
    run("--num_trials=2", "--delete_all")
    assert admin("get", "pvc", "-o", "name") == ["persistentvolumeclaim/checkpoints"]
    run("--num_trials=2")
    assert len(admin("get", "pvc", "-o", "name")) == 3


def test_a_trial_may_only_read_a_volume_that_exists(cluster):
    claim = workloads.claim(volumeName="disk")
    with pytest.raises(dist_test.ManifestError, match="binds to a volume that exists already"):
        cluster.submit([claim, training()], fresh_claims=True)
    job = cluster.submit([claim, training(readOnly=True)], fresh_claims=True)
    assert job.submitted[0]["metadata"]["name"] == "checkpoints"


@pytest.mark.parametrize(
    "theirs",
    [of_kind("lab.example/v1", "Notebook"), of_kind("v1", "ServiceAccount"), of_kind(RBAC, "Role")],
)
def test_a_namespace_that_holds_anything_else_stays(newcomer, admin, namespace, theirs):
    job = newcomer.submit(workloads.batch_job())
    admin("create", "-f-", objects=[theirs])
    kept = f"Namespace/{namespace}: it now holds {theirs['kind']}/thing"
    assert job.delete(TIMEOUT, delete_all=True).kept == (kept,)
    assert len(existing(admin, [theirs])) == 1


def test_a_namespace_goes_with_what_controllers_made_for_the_run(newcomer, namespace):
    labels = {"app": "board"}
    spec = {"selector": {"matchLabels": labels}, "template": workloads.template(labels, "Always")}
    board = [
        of_kind("apps/v1", "Deployment", spec=spec),
        workloads.service(selector=labels, ports=[{"port": 80}]),
    ]
    job = newcomer.submit([*board, workloads.batch_job()])
    job.wait_for(lambda progress: progress.replicas, timeout=TIMEOUT)
    assert job.delete(TIMEOUT).deleted[-1] == f"Namespace/{namespace}"


def test_a_namespace_that_cannot_be_searched_stays(plane, admin, namespace):
    rights = ("--verb=get,list,watch,create,delete", "--resource=namespaces,jobs,pods")
    admin("create", "clusterrole", namespace, *rights)
    admin("create", "clusterrolebinding", namespace, f"--clusterrole={namespace}", "--user=tenant")
    plane.await_right("tenant", "/api/v1/pods")
    with dist_test.connect(plane.kubeconfig_of("tenant"), namespace=namespace) as tenant:
        (kept,) = tenant.submit(workloads.batch_job()).delete(TIMEOUT).kept
    assert kept.startswith(f"Namespace/{namespace}: what it holds cannot be told")
    admin("delete", "clusterrolebinding", namespace)


def test_the_last_process_to_use_a_companion_removes_it(plane, newcomer, namespace):
    manifest = [workloads.config_map(), workloads.batch_job()]
    first = newcomer.submit(manifest)
    with dist_test.connect(plane.kubeconfig, namespace=namespace) as other:
        command = other.submit(manifest).delete_command
    assert titles(first.delete(TIMEOUT).kept) == ["ConfigMap", "Namespace"]
    assert main.PROGRAM.main(shlex.split(command)[1:]) == 0
    with pytest.raises(dist_test.ApiError, match="not found"):
        newcomer.request("GET", f"/api/v1/namespaces/{namespace}")


def test_the_old_delete_pods_spares_the_same(plane, cluster, admin, tmp_path, monkeypatch):
    for name, value in kubectl.environment(plane.kubeconfig).items():
        monkeypatch.setenv(name, value)
    namespace = cluster.namespace
    job = workloads.batch_job(template=workloads.template({"name-prefix": "bench"}))
    objects = [*lasting(namespace), job]
    (path := tmp_path / "bench.json").write_text("".join(map(json.dumps, objects)))
    kubectl_util.CreatePods("bench", path, namespace=namespace)
    kubectl_util.DeletePods("bench", path, namespace=namespace)
    assert (len(existing(admin, objects)), existing(admin, [job])) == (4, [])
    with pytest.raises(subprocess.CalledProcessError):
        kubectl_util.CreatePods("bench", path, namespace=namespace)
    kubectl_util.DeletePods("bench", path, namespace=namespace, delete_all=True)
    admin("wait", "--for=delete", "pvc/checkpoints", f"pv/{namespace}")


def container(cpu, *variables, **fields):
    env = [{"name": name, "value": value} for name, value in variables]
    resources = {"requests": {"cpu": cpu}}
    return [{"name": "main", "image": "trainer", "env": env, "resources": resources, **fields}]


def helper(kind, cpu, *variables, args=("a", "b"), **pod_spec):
    containers = container(cpu, *variables, args=list(args))
    if kind == "Pod":
        return workloads.pod("thing", containers=containers, **pod_spec)
    template = workloads.template({"app": "x"}, "Always", containers=containers, **pod_spec)
    spec = {"selector": {"matchLabels": {"app": "x"}}, "template": template}
    return of_kind("apps/v1", kind, spec=spec)


def role(*verbs):
    return of_kind(RBAC, "Role", rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": verbs}])


A, B = ("A", "1"), ("B", "")
WEB, RPC = {"name": "web", "port": 80}, {"name": "rpc", "port": 81}
CONTAINER = "spec.containers[main]"
# What exists; the same in other words; something else; and the key that differs then.
COMPARISONS = {
    "map": (
        workloads.config_map(rate="1", empty="", extra="x"),
        workloads.config_map(rate="1", empty="") | {"binaryData": {}, "immutable": None},
        workloads.config_map(rate="1000m"),
        "data.rate",
    ),
    "secret": (
        of_kind("v1", "Secret", "token", data={"a": "eHl6"}, immutable=True),
        workloads.secret(a="xyz") | {"type": ""},
        workloads.secret(a="abc"),
        "data.a",
    ),
    "claim": (
        workloads.claim(storage="1Gi"),
        workloads.claim(storage="1024Mi", volumeName=""),
        workloads.claim(storage="2Gi"),
        "spec.resources.requests.storage",
    ),
    "service": (
        workloads.service(ports=[WEB, RPC]),
        workloads.service(ports=[RPC | {"protocol": "TCP", "targetPort": 0}, WEB], clusterIP=""),
        workloads.service(ports=[WEB, RPC | {"targetPort": 82}]),
        "spec.ports[rpc].targetPort",
    ),
    "deployment": (
        helper("Deployment", "500m", A, B),
        helper("Deployment", 0.5, B, A, hostNetwork=False, volumes=[], nodeSelector={}),
        helper("Deployment", 0.5, A, B, args="ba"),
        f"spec.template.{CONTAINER}.args[0] and spec.template.{CONTAINER}.args[1]",
    ),
    "pod": (
        helper("Pod", "500m", A, B),
        helper("Pod", 0.5, B, A, hostPID=False),
        helper("Pod", 0.5, ("A", ""), B),
        f"{CONTAINER}.env[A].value",
    ),
    "dropped": (
        helper("Deployment", 1, hostPID=True),
        helper("Deployment", "1000m", hostPID=True),
        helper("Deployment", 1, hostPID=False),
        "spec.template.spec.hostPID",
    ),
    "role": (role("get", "list"), role("list", "get"), role("get"), "rules[0].verbs"),
    "custom": (
        of_kind("lab.example/v1", "Notebook", spec={"steps": [1, 2], "on": False}),
        of_kind("lab.example/v1", "Notebook", spec={"steps": [1, 2]}),
        of_kind("lab.example/v1", "Notebook", spec={"on": True}),
        "spec.on",
    ),
}


@pytest.mark.parametrize("user", ["cluster", "tenant"])
@pytest.mark.parametrize("case", COMPARISONS)
def test_a_companion_is_refused_only_if_it_truly_differs(request, case, user):
    cluster = request.getfixturevalue(user)
    stored, same, other, key = json.loads(json.dumps(COMPARISONS[case]))
    cluster.submit([stored, workloads.batch_job()])
    cluster.submit([same, workloads.batch_job()])
    with pytest.raises(dist_test.ManifestError) as caught:
        cluster.submit([other, workloads.batch_job()])
    assert f"differs from the manifest in {key}. " in str(caught.value)


def test_a_job_that_its_service_selects_keeps_its_name(cluster, admin):
    service = workloads.service(clusterIP="None", selector={"job-name": "demo"})
    job = cluster.submit([service, workloads.batch_job()])
    job.wait_for(lambda progress: progress.replicas, timeout=TIMEOUT)
    assert len(admin("get", "pods", "-l", "job-name=demo", "-o", "name")) == 1


def test_a_name_is_too_long_only_if_it_is_so_without_a_suffix(cluster):
    assert len(cluster.submit(workloads.batch_job("x" * 63)).name) <= 63
    with pytest.raises(dist_test.ManifestError, match="no more than 63"):
        cluster.submit(workloads.batch_job("x" * 64))


def crash_loop(cluster, job, restarts):
    stage = hand_played.Stage(cluster)
    for count in range(1, restarts + 1):
        # Only a crash that is seen counts, and these come far faster than a kubelet's.
        job.wait_for(lambda now, n=count - 1: [r.restarts for r in now.replicas] == [n])
        last = {"restartCount": count, "lastState": hand_played.exited(1)}
        stage.report(job.name, "Running", hand_played.running(), **last)


@pytest.mark.parametrize(("limits", "is_left"), [({}, True), ({"max_restarts": 100}, False)])
def test_only_the_users_own_limit_ends_a_running_job(newcomer, admin, caplog, limits, is_left):
    with newcomer.submit([workloads.config_map(), workloads.pod(restart="OnFailure")]) as job:
        crash_loop(newcomer, job, 101)
        with pytest.raises(dist_test.JobTimeout, match="100 restarts"):
            job.wait(**limits)
    assert bool(admin("get", "pods", "-o", "name")) is is_left
    if is_left:
        assert main.PROGRAM.main(shlex.split(caplog.messages[-1].partition("dist-test ")[2])) == 0
    assert existing(admin, [workloads.config_map()]) == []


def test_advice_is_aimed_at_the_jobs_cluster(plane, cluster, admin):
    job = cluster.submit(workloads.batch_job(template=workloads.template(serviceAccountName="ci")))
    advice = workloads.unhappy(job, TIMEOUT, start_timeout="3s").advice[0]
    assert f"--kubeconfig {plane.kubeconfig}" in advice
    subprocess.run(shlex.split(advice.split("`")[1]), env=kubectl.environment("absent"), check=True)
    assert admin("get", "serviceaccount/ci", "-o", "name")
