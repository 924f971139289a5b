"""`--assume_existing` and a scenario's `objects`, through `dist-test run`."""

import json
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from dist_test._cli import main
from test_support import command_line, workloads

FLAG = "--assume_existing"
KUEUE = "kueue.x-k8s.io/v1beta2"


def thing(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def job(container=None, **pod_spec):
    return workloads.with_workers(workloads.pytorch_job(), container, **pod_spec)


def reading(kind, name, key="token", **more):
    source = {f"{kind}KeyRef": {"name": name, "key": key, **more}}
    return job({"env": [{"name": "VALUE", "valueFrom": source}]})


def taking(**names):
    return {"envFrom": [{f"{kind}Ref": {"name": name}} for kind, name in names.items()]}


def mounting(volume, container=None):
    mount = {"volumeMounts": [{"name": "v", "mountPath": "/v"}], **(container or {})}
    return job(mount, volumes=[{"name": "v", **volume}])


def queued(**labels):
    manifest = workloads.pytorch_job()
    manifest["metadata"]["labels"] = {
        f"kueue.x-k8s.io/{k.replace('_', '-')}": v for k, v in labels.items()
    }
    return manifest


def train_job(runtime, **spec):
    manifest = workloads.train_job()
    manifest["spec"] |= {"runtimeRef": runtime, **spec}
    return manifest


DOMAIN = thing("resource.nvidia.com/v1beta1", "ComputeDomain", "domain", spec={"numNodes": 2})
LOCAL_QUEUE = thing(KUEUE, "LocalQueue", "team", spec={"clusterQueue": "pool"})
ITEMS = [{"key": "run.sh", "path": "run.sh"}]
PATCH = {
    "name": "node",
    "template": {"spec": {"template": {"spec": {"containers": [{"name": "log"}]}}}},
}
# What fails without the flag, and what the flag assumes for it.
SOUND = {
    "Secret default/hf-token exists": [reading("secret", "hf-token")],
    "ConfigMap default/settings exists": [job(taking(configMap="settings"))],
    "ConfigMap default/scripts exists": [
        mounting({"configMap": {"name": "scripts", "items": ITEMS}})
    ],
    "Secret default/keys exists": [
        mounting({"projected": {"sources": [{"secret": {"name": "keys", "items": ITEMS}}]}})
    ],
    "PersistentVolumeClaim default/data exists": [
        mounting({"persistentVolumeClaim": {"claimName": "data"}})
    ],
    "ServiceAccount default/robot exists": [workloads.pod(serviceAccountName="robot")],
    "PriorityClass high exists": [job(priorityClassName="high")],
    "RuntimeClass nvidia exists": [job(runtimeClassName="nvidia")],
    "the scheduler kai runs, and acts as the default one": [job(schedulerName="kai")],
    "ClusterQueue pool exists": [LOCAL_QUEUE, queued(queue_name="team")],
    "TrainingRuntime default/tuned exists": [
        train_job(
            {"name": "tuned", "kind": "TrainingRuntime"},
            initializer={"dataset": {"storageUri": "hf://a/b"}},
            runtimePatches=[
                {
                    "manager": "example.com/me",
                    "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [PATCH]}}},
                }
            ],
        )
    ],
    "ComputeDomain default/domain is valid, and its controller does what the job needs": [
        DOMAIN,
        job(),
    ],
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs manifests on one cluster, and returns the last result."""
    monkeypatch.chdir(tmp_path)

    def run(*manifests, flags=(FLAG,), **scenario):
        Path("scenario.yaml").write_text(yaml.safe_dump({"version": 1, **scenario}))
        for index, manifest in enumerate(manifests):
            Path(f"{index}.yaml").write_text(yaml.safe_dump_all(manifest))
        specs = [f"{index}.yaml" for index in range(len(manifests))]
        main.PROGRAM.main(["run", *specs, "--fake", "--scenario=scenario.yaml", "-o=json", *flags])
        *earlier, last = json.loads(capsys.readouterr().out)["results"]
        assert [each["message"] for each in earlier if each["exit_status"]] == []
        return last

    return run


@pytest.mark.parametrize("assumption", SOUND)
def test_it_stands_in_and_says_so(run, assumption):
    result = run(SOUND[assumption])
    assert (result["outcome"], result["assumed"]) == ("passed", [assumption])


@pytest.mark.parametrize("assumption", SOUND)
def test_without_it_the_advice_names_it(run, assumption):
    result = run(SOUND[assumption], flags=())
    said = "\n".join([result["message"], *(result["diagnosis"] or {}).get("advice", ())])
    assert result["outcome"] != "passed"
    assert FLAG in said
    assert "kubectl create" not in said
    assert "kubectl apply" not in said


@pytest.mark.parametrize(
    ("manifest", "assumed"),
    [
        ([job()], []),
        ([reading("secret", "absent", optional=True)], []),
        ([workloads.secret("hf", token="x"), reading("secret", "hf")], []),
        ([workloads.mpi_job()], []),
        ([workloads.volcano_job(queue="lab")], ["Queue lab exists"]),
        (
            [queued(queue_name="team", priority_class="high")],
            ["LocalQueue default/team exists", "WorkloadPriorityClass high exists"],
        ),
        (
            [
                workloads.claim("c", storageClassName="fast"),
                workloads.pod(**workloads.mounting("c")),
            ],
            ["StorageClass fast exists"],
        ),
        (
            [job(resourceClaims=[{"name": "c", "resourceClaimTemplateName": "channel"}])],
            ["ResourceClaimTemplate default/channel exists"],
        ),
        (
            [workloads.config_map("shard-1", token="x"), reading("configMap", "shard-2")],
            ["ConfigMap default/shard-2 exists"],
        ),
        (
            [workloads.config_map("app"), job(taking(configMap="app", secret="app"))],
            ["Secret default/app exists"],
        ),
        (
            [
                workloads.secret("dev"),
                mounting({"secret": {"secretName": "dev"}}, taking(secret="den")),
            ],
            ["Secret default/den exists"],
        ),
    ],
)
def test_it_lists_just_what_the_manifest_leaves_out(run, manifest, assumed):
    result = run(manifest)
    assert (result["outcome"], result["assumed"]) == ("passed", assumed)


def runtime(kind, name, **spec):
    pod = {"spec": {"containers": [{"name": "node", "image": "trainer"}]}}
    members = [{"name": "node", "template": {"spec": {"template": pod}}}]
    spec["template"] = {"spec": {"replicatedJobs": members}}
    return thing("trainer.kubeflow.org/v1alpha1", kind, name, spec=spec)


@pytest.mark.parametrize("policy", ["volcano", "coscheduling"])
def test_it_stands_in_for_the_gang_scheduler_of_a_runtime(run, policy):
    gang = runtime("ClusterTrainingRuntime", "gang", podGroupPolicy={policy: {}})
    result = run([gang, train_job({"name": "gang"})])
    assert result["outcome"] == "passed"
    assert "the gang scheduler" in result["assumed"][0]


SETTINGS = workloads.config_map("settings", rate="0.1")
NO_KEY = {
    "env": [{"name": "V", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "lr"}}}]
}


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        ([SETTINGS, job(NO_KEY)], "couldn't find key lr"),
        ([SETTINGS, reading("configMap", "setings", "rate")], "did you mean settings?"),
        ([SETTINGS, reading("secret", "settings", "rate")], "settings is a ConfigMap"),
        ([workloads.secret("hf"), job(taking(configMap="hf"))], "hf is a Secret"),
        ([workloads.claim("data"), mounting({"configMap": {"name": "data"}})], "is a Persistent"),
        ([runtime("TrainingRuntime", "own"), train_job({"name": "own"})], '"own" not found'),
        (
            [thing(KUEUE, "ClusterQueue", "pool", spec={}), queued(queue_name="pool")],
            "pool is a Clu",
        ),
        (
            [thing(KUEUE, "WorkloadPriorityClass", "high", value=1), job(priorityClassName="high")],
            "high is a WorkloadPriorityClass",
        ),
        ([workloads.secret("creds"), job(taking(secret="cerds"))], "did you mean creds?"),
        (
            [workloads.claim("data"), mounting({"persistentVolumeClaim": {"claimName": "dta"}})],
            "did you mean data?",
        ),
        ([job(schedulerName="default-schedular")], "did you mean default-scheduler?"),
        ([job(priorityClassName="system-top")], "reserved for system use"),
        ([job(serviceAccountName="My_Robot")], "My_Robot"),
        ([train_job({"name": "torch-distribted"})], '"torch-distribted" not found'),
        ([SETTINGS | {"kind": "Configmap"}, job()], "did you mean ConfigMap in version v1?"),
        ([LOCAL_QUEUE | {"apiVersion": "kueue.k8s.io/v1beta2"}, job()], "did you mean LocalQueue"),
    ],
)
def test_it_hides_no_mistake(run, manifest, said):
    result = run(manifest)
    diagnosis = result["diagnosis"] or {}
    told = [result["message"], *diagnosis.get("warnings", ())]
    assert said in "\n".join(told)
    assert result["outcome"] != "passed"
    assert result["assumed"] == []


def test_nothing_is_assumed_for_a_helper_that_comes_before_its_config_map(run):
    helper = workloads.batch_job("helper")
    helper["spec"]["template"]["spec"]["containers"][0] |= NO_KEY
    result = run([helper, SETTINGS, job()])
    assert result["assumed"] == []
    assert "its companion Job helper cannot start" in result["diagnosis"]["summary"]
    assert "couldn't find key lr" in result["diagnosis"]["summary"]


def test_a_stand_in_for_one_spec_gives_way_to_the_next_ones_own(run):
    first = [job(NO_KEY)]
    assert run(first, first)["assumed"] == ["ConfigMap default/settings exists"]
    assert "couldn't find key lr" in run(first, [SETTINGS, job(NO_KEY)])["message"]


def test_the_verdict_and_junit_list_the_assumptions(run, capsys):
    run([reading("secret", "hf")])
    assert main.PROGRAM.main(["run", "0.yaml", "--fake", FLAG, "--junit_path=junit.xml"]) == 0
    assert "Assumed:\n  - Secret default/hf exists" in capsys.readouterr().out
    (entry,) = ElementTree.parse("junit.xml").findall(".//testcase/properties/property")
    assert entry.attrib == {"name": "assumed", "value": "Secret default/hf exists"}


def test_kueues_webhook_respells_a_fraction_that_a_crd_would_refuse(run):
    half = {"resources": {"requests": {"cpu": 0.5}}}
    assert "is a fraction, which must be in quotes" in run([job(half)])["message"]
    assert run([workloads.with_workers(queued(queue_name="team"), half)])["outcome"] == "passed"


def test_it_is_refused_for_a_real_cluster(run, capsys):
    run([job()])
    assert main.PROGRAM.main(["run", "0.yaml", FLAG]) == 2
    assert "add --fake or --local" in capsys.readouterr().err


def test_an_object_known_by_name_has_any_key_and_a_whole_one_only_its_own(run):
    objects = ["secret/hf", SETTINGS]
    result = run([reading("secret", "hf")], flags=(), objects=objects)
    assert (result["outcome"], result["assumed"]) == (
        "passed",
        ["Secret default/hf has the key token"],
    )
    assert "couldn't find key lr" in run([job(NO_KEY)], objects=objects)["message"]
    assert (
        '"other" not found'
        in run([reading("secret", "other")], flags=(), objects=objects)["message"]
    )


def test_an_object_known_by_name_outlasts_a_run_that_brought_its_own(run):
    scenario = {"flags": (), "objects": ["configmap/settings"]}
    own = [SETTINGS, reading("configMap", "settings", "rate")]
    assert run(own, **scenario)["assumed"] == [
        "ConfigMap default/settings, which exists, is as the manifest has it"
    ]
    assert run(own, [job(NO_KEY)], **scenario)["outcome"] == "passed"


def test_a_local_run_names_the_flag_before_it_has_waited(tmp_path):
    container = {"name": "main", "image": "trainer", "command": ["true"]}
    container["envFrom"] = [{"secretRef": {"name": "hf-token"}}]
    manifest = thing("v1", "Pod", "train", spec={"containers": [container]})
    (spec := tmp_path / "job.yaml").write_text(yaml.safe_dump(manifest))
    with command_line.started("run", spec, "--local") as process:
        command_line.read_until(process.stderr, FLAG)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 128 + signal.SIGINT
