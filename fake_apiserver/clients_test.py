"""Other people's clients work unchanged: the typed `kubernetes` package, and a kopf operator."""

import subprocess
from pathlib import Path

import kubernetes
import pytest
from kubernetes import client

import fake_apiserver
from test_support import command_line, kubectl

OPERATOR = Path(__file__).with_name("testdata") / "backup_operator.py"
BACKUPS = ("example.com", "v1", "default", "backups")
BACKUP = {
    "apiVersion": "example.com/v1",
    "kind": "Backup",
    "metadata": {"name": "nightly"},
    "spec": {"source": "db"},
}


@pytest.fixture
def fake():
    with fake_apiserver.FakeCluster(simulated_time=True) as started:
        yield started


@pytest.fixture
def api(fake):
    with kubernetes.config.new_client_from_config(str(fake.kubeconfig)) as opened:
        yield opened


@pytest.fixture
def core(api):
    return client.CoreV1Api(api)


@pytest.fixture
def backups(api):
    schema = client.V1JSONSchemaProps(type="object", x_kubernetes_preserve_unknown_fields=True)
    version = client.V1CustomResourceDefinitionVersion(
        name="v1",
        served=True,
        storage=True,
        schema=client.V1CustomResourceValidation(open_apiv3_schema=schema),
        subresources=client.V1CustomResourceSubresources(status={}),
    )
    names = client.V1CustomResourceDefinitionNames(plural="backups", kind="Backup")
    spec = client.V1CustomResourceDefinitionSpec(
        group="example.com", scope="Namespaced", names=names, versions=[version]
    )
    metadata = client.V1ObjectMeta(name="backups.example.com")
    client.ApiextensionsV1Api(api).create_custom_resource_definition(
        client.V1CustomResourceDefinition(metadata=metadata, spec=spec)
    )
    return client.CustomObjectsApi(api)


def pod_spec(**more):
    return client.V1PodSpec(containers=[client.V1Container(name="main", image="busybox")], **more)


def new_pod(name):
    metadata = client.V1ObjectMeta(name=name, labels={"app": "a"})
    return client.V1Pod(metadata=metadata, spec=pod_spec(restart_policy="Never"))


def test_a_pod_is_created_watched_read_and_deleted(fake, core):
    fake.script(outcome=fake_apiserver.Exit(0, after="1m", log="done\n"))
    version = core.create_namespaced_pod("default", new_pod("a")).metadata.resource_version
    fake.advance("2m")
    log = core.read_namespaced_pod_log("a", "default", _preload_content=False).data
    core.delete_namespaced_pod("a", "default")

    phases = []
    watch = kubernetes.watch.Watch()
    for event in watch.stream(core.list_namespaced_pod, "default", resource_version=version):
        phases.append(event["object"].status.phase)
        if event["type"] == "DELETED":
            watch.stop()

    assert list(dict.fromkeys(phases)) == ["Pending", "Running", "Succeeded"]
    assert log == b"done\n"


def test_what_the_cluster_writes_fits_the_models(fake, api, core):
    template = client.V1PodTemplateSpec(spec=pod_spec(restart_policy="Never"))
    job = client.V1Job(
        metadata=client.V1ObjectMeta(name="a"), spec=client.V1JobSpec(template=template)
    )
    client.BatchV1Api(api).create_namespaced_job("default", job)
    fake.advance("1m")

    assert client.BatchV1Api(api).read_namespaced_job_status("a", "default").status.succeeded == 1
    assert core.list_node().items[0].status.allocatable["cpu"]
    assert "default" in [each.metadata.name for each in core.list_namespace().items]
    assert "Scheduled" in [event.reason for event in core.list_namespaced_event("default").items]
    assert client.VersionApi(api).get_code().git_version == "v1.34.3"
    assert "batch" in [group.name for group in client.ApisApi(api).get_api_versions().groups]


def test_pages_patches_and_conflicts(core):
    for name in "abc":
        stale = core.create_namespaced_pod("default", new_pod(name))
    core.patch_namespaced_pod("b", "default", {"metadata": {"labels": {"app": "b"}}})
    core.patch_namespaced_pod(
        "c", "default", [{"op": "add", "path": "/metadata/labels/x", "value": ""}]
    )

    first = core.list_namespaced_pod("default", label_selector="app=a", limit=1)
    token = first.metadata._continue
    rest = core.list_namespaced_pod("default", label_selector="app=a", _continue=token)
    with pytest.raises(client.ApiException) as refusal:
        core.replace_namespaced_pod("c", "default", stale)

    assert [pod.metadata.name for pod in first.items + rest.items] == ["a", "c"]
    assert refusal.value.status == 409


def test_scale_eviction_and_collections(fake, core):
    fake.script(outcome=fake_apiserver.Hang())
    metadata = client.V1ObjectMeta(name="a", labels={"app": "a"})
    template = client.V1PodTemplateSpec(metadata=metadata, spec=pod_spec())
    controller = client.V1ReplicationController(
        metadata=metadata, spec=client.V1ReplicationControllerSpec(template=template)
    )
    core.create_namespaced_replication_controller("default", controller)

    def pod_names():
        fake.advance("1m")
        return {pod.metadata.name for pod in core.list_namespaced_pod("default").items}

    core.patch_namespaced_replication_controller_scale("a", "default", {"spec": {"replicas": 2}})
    evicted, kept = pod_names()
    eviction = client.V1Eviction(metadata=client.V1ObjectMeta(name=evicted))
    core.create_namespaced_pod_eviction(evicted, "default", eviction, _preload_content=False).read()
    assert pod_names() & {evicted, kept} == {kept}

    core.delete_collection_namespaced_replication_controller(
        "default", propagation_policy="Background"
    )
    assert pod_names() == set()


def test_custom_objects_and_the_dynamic_client(api, backups, tmp_path):
    backups.create_namespaced_custom_object(*BACKUPS, BACKUP)
    backups.patch_namespaced_custom_object_status(*BACKUPS, "nightly", {"status": {"size": 3}})

    dynamic = kubernetes.dynamic.DynamicClient(api, cache_file=str(tmp_path / "discovery"))
    found = dynamic.resources.get(kind="Backup").get("nightly", namespace="default")

    assert (found.spec.source, found.status.size) == ("db", 3)


def test_a_kopf_operator_with_finalizers_and_adopted_children(fake, core, backups):
    fake.use_wall_time()

    def wait_for(condition, subject="backup/nightly"):
        kubectl.run(fake.kubeconfig, "wait", subject, f"--for={condition}", "--timeout=100s")

    with command_line.started(
        *("run", "--standalone", "--all-namespaces", OPERATOR),
        module="kopf",
        env={"KUBECONFIG": str(fake.kubeconfig)},
        stderr=subprocess.STDOUT,
    ):
        backups.create_namespaced_custom_object(*BACKUPS, BACKUP)
        wait_for("jsonpath={.status.plan.child}=nightly-plan")
        backups.patch_namespaced_custom_object(*BACKUPS, "nightly", {"spec": {"source": "files"}})
        wait_for("jsonpath={.status.source}=files")
        (owner,) = core.read_namespaced_config_map(
            "nightly-plan", "default"
        ).metadata.owner_references

        deleted = backups.delete_namespaced_custom_object(*BACKUPS, "nightly")
        wait_for("delete", "configmap/nightly-plan")

    assert owner.uid == deleted["metadata"]["uid"]
    assert deleted["metadata"]["finalizers"] == ["kopf.zalando.org/KopfFinalizerMarker"]
    assert core.read_namespaced_config_map("nightly-receipt", "default")
    assert backups.list_namespaced_custom_object(*BACKUPS)["items"] == []
