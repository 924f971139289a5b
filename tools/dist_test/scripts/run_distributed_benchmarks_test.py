import sys
from pathlib import Path

import pytest
import yaml

import fake_apiserver
from dist_test.scripts import run_distributed_benchmarks
from test_support import raw_client, training_jobs

ENTRY = {"worker_count": 2, "ps_count": 1, "docker_file": "Dockerfile", "gpus_per_machine": 1}
OLD_FLAGS = [
    *("--benchmark_configs_file", "configs.yml"),
    *("--config_output_file_dir", "manifests"),
    *("--benchmark_results_dir", "/results"),
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    entries = [ENTRY | {"benchmark_name": name} for name in ("cnn/first", "cnn_second")]
    Path("configs.yml").write_text(yaml.dump(entries))

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["run_distributed_benchmarks", *map(str, words)])
        with pytest.raises(SystemExit) as exit_info:
            run_distributed_benchmarks.main()
        return exit_info.value.code

    return run


@pytest.mark.parametrize("switch", [[], ["--build_docker_image"], ["--build_docker_image", "no"]])
def test_writes_each_manifest_and_runs_it(run, switch):
    assert run(*OLD_FLAGS, *switch, "--nvidia_lib_dir=/nvidia", "--fake") == 0
    pod = next(yaml.safe_load_all(Path("manifests/cnn-first.yaml").read_text()))
    results_file = {"name": "TF_DIST_BENCHMARK_RESULTS_FILE", "value": "/results/cnn-first.json"}
    assert results_file in pod["spec"]["containers"][0]["env"]
    assert pod["spec"]["volumes"] == [{"name": "nvidia-libraries", "hostPath": {"path": "/nvidia"}}]
    assert Path("manifests/bench-results.csv").read_text().count("passed") == 2


def test_a_manifest_replaces_an_earlier_one_and_no_file_of_the_users(run, capsys):
    assert run(*OLD_FLAGS, "--fake") == 0
    (mine := Path("manifests/cnn-second.yaml")).write_text("kind: Pod")
    assert run(*OLD_FLAGS, "--fake") == 2
    assert f"{mine} exists, and dist-test did not write it" in capsys.readouterr().err
    assert mine.read_text() == "kind: Pod"


def test_points_of_one_name_each_get_a_manifest(run):
    entry = ENTRY | {"benchmark_name": "cnn", "worker_count": [1, 2]}
    Path("configs.yml").write_text(yaml.dump([entry]))
    assert run(*OLD_FLAGS, "--fake") == 0
    texts = [Path("manifests", name).read_text() for name in ("cnn.yaml", "cnn.2.yaml")]
    assert [text.count("kind: Pod") for text in texts] == [2, 3]


def test_a_manifest_holds_no_credential(run):
    entry = ENTRY | {"benchmark_name": "cnn", "env_vars": {"HF_TOKEN": "hunter2hunter2"}}
    Path("configs.yml").write_text(yaml.dump([entry]))
    assert run(*OLD_FLAGS, "--fake") == 0
    assert "hunter2" not in Path("manifests/cnn.yaml").read_text()


def test_a_crashed_server_fails_its_benchmark_and_nothing_is_left(run, capsys):
    with fake_apiserver.FakeCluster(simulated_time=True) as fake:
        fake.script(name="cnn-first-*", role="ps", outcome=fake_apiserver.Exit(7, after=0.5))
        assert run(*OLD_FLAGS, "--kubeconfig", fake.kubeconfig) == 1
        client = raw_client.RawClient(fake.kubeconfig)
        for plural in ("pods", "services"):
            listed = client.call("GET", f"{training_jobs.path(plural)}?labelSelector=name-prefix")
            assert listed["items"] == []
    output = capsys.readouterr().out
    assert "exit code 7" in output
    assert "PASSED (simulated) cnn_second" in output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (OLD_FLAGS[:4], "--benchmark_results_dir must be provided"),
        ([*OLD_FLAGS, "--store_docker_image_in_gcloud"], "--docker_registry"),
        ([*OLD_FLAGS, "--build_docker_image=false"], "[0].docker_file: with no build, add"),
    ],
)
def test_bad_usage(run, capsys, words, message):
    assert run(*words) == 2
    assert message in capsys.readouterr().err
