import pytest
import yaml

import fake_apiserver
from dist_test.scripts import k8s_tensorflow_lib, kubectl_util
from test_support import kubectl


def generate(prefix="cnn", **options):
    return k8s_tensorflow_lib.GenerateConfig(2, 1, 2222, False, "cnn:v1", prefix, **options)


def of_kind(text, kind):
    return {o["metadata"]["name"]: o for o in yaml.safe_load_all(text) if o["kind"] == kind}


def container(text, pod):
    return of_kind(text, "Pod")[pod]["spec"]["containers"][0]


def test_names_labels_and_the_cluster_spec():
    text = generate()
    names = ["cnn-worker0", "cnn-worker1", "cnn-ps0"]
    assert list(of_kind(text, "Pod")) == list(of_kind(text, "Service")) == names
    labels = of_kind(text, "Pod")["cnn-ps0"]["metadata"]["labels"]
    assert labels == {"name-prefix": "cnn", "job": "ps", "tf-ps": "0"}
    assert container(text, "cnn-worker1") == {
        "name": "tf-worker1",
        "image": "cnn:v1",
        "args": [
            "--job_name=worker",
            "--task_index=1",
            "--cluster_spec=worker|cnn-worker0:2222;cnn-worker1:2222,ps|cnn-ps0:2222",
        ],
        "ports": [{"containerPort": 2222}],
        "volumeMounts": [{"name": "shared", "mountPath": "/shared"}],
    }


def test_hosts_gpus_and_values_that_need_quoting():
    awkward = 'a "b": {c}, #d\ne'
    volumes = {"data": ("/on/node", "/data")}
    text = generate(
        additional_args={"note": awkward},
        env_vars={"FLAG": "no", "N": 1},
        volumes=volumes,
        use_cluster_spec=False,
        gpu_limit=2,
    )
    worker = container(text, "cnn-worker0")
    assert worker["args"][2:] == [
        "--worker_hosts=cnn-worker0:2222,cnn-worker1:2222",
        "--ps_hosts=cnn-ps0:2222",
        f"--note={awkward}",
    ]
    assert worker["env"] == [{"name": "FLAG", "value": "no"}, {"name": "N", "value": "1"}]
    assert worker["resources"] == {"limits": {"nvidia.com/gpu": 2}}
    assert "resources" not in container(text, "cnn-ps0")
    assert list(volumes) == ["data"]


def test_load_balancers():
    text = k8s_tensorflow_lib.GenerateConfig(1, 1, 2222, True, "cnn:v1", "cnn")
    assert {one["spec"]["type"] for one in of_kind(text, "Service").values()} == {"LoadBalancer"}


def test_needs_a_worker():
    with pytest.raises(ValueError, match="num_workers must be 1 or more"):
        k8s_tensorflow_lib.GenerateConfig(0, 1, 2222, False, "cnn:v1", "cnn")


def test_two_benchmarks_at_once_do_not_collide(tmp_path, monkeypatch):
    with fake_apiserver.FakeCluster(simulated_time=True) as fake:
        for name, value in kubectl.environment(fake.kubeconfig).items():
            monkeypatch.setenv(name, value)
        fake.script(name="bad-worker1", outcome=fake_apiserver.Exit(1))
        for prefix in ("good", "bad"):
            (tmp_path / prefix).write_text(generate(prefix, gpu_limit=1))
            kubectl_util.CreatePods(prefix, tmp_path / prefix)

        selector = of_kind(generate("good"), "Service")["good-worker0"]["spec"]["selector"]
        terms = ",".join(f"{key}={value}" for key, value in selector.items())
        selected = kubectl.run(fake.kubeconfig, "get", "pods", "-l", terms, "-o", "name")
        assert selected.stdout == "pod/good-worker0\n"
        assert kubectl_util.WaitForCompletion("good") is True
        assert kubectl_util.WaitForCompletion("bad") is False
