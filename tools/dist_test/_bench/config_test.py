"""Reading configs into points. Running them is in _cli/bench_test.py."""

import re
import textwrap
from pathlib import Path

import pytest
import yaml

from _dist_test_formats.errors import FormatError
from dist_test._bench import config, tensorflow_entries
from dist_test._manifest import overrides
from test_support import training_jobs, workloads

TEMPLATE = """\
apiVersion: batch/v1
kind: Job
metadata: {name: demo, annotations: {model: "{{ model }}"}}
spec:
  completions: {{ workers - 1 }}
"""
SWEEP = """\
version: 1
trials: 3
metrics:
  speed: {pattern: 'speed (\\S+)', better: higher}
benchmarks:
  - name: demo
    manifest: job.yaml.j2
    warmups: 1
    sweep:
      model: [small, "1.10"]
      workers: [2, 4]
"""
OLD = """\
- benchmark_name: "cnn/Resnet_50"
  args: {batch_size: 64, sync: True, rate: 0.10}
  env_vars: {LEVEL: 1}
  worker_count: 2
  ps_count: 1
  gpus_per_machine: 8
  docker_file: Dockerfile
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("configs").mkdir()
    Path("configs/job.yaml.j2").write_text(TEMPLATE)
    Path("configs/plain.yaml").write_text(yaml.dump(training_jobs.job("TFJob", {"Worker": 1})))


def load(text, **given):
    path = Path("configs/bench.yaml")
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return config.load(str(path), config.Given(**given))


def test_a_sweep_is_every_combination():
    found = load(SWEEP)
    assert [point.name for point in found] == [
        "demo model=small workers=2",
        "demo model=small workers=4",
        "demo model=1.10 workers=2",
        "demo model=1.10 workers=4",
    ]
    (job,) = found[-1].workload.objects
    assert (job["metadata"]["annotations"], job["spec"]) == ({"model": "1.10"}, {"completions": 3})
    assert (found[-1].scale.series, found[-1].scale.size) == ("demo model=1.10", 4)
    method = found[0].method
    assert (method.warmups, method.trials, list(method.metrics)) == (1, 3, ["speed"])


def test_quoted_values_stay_text():
    text = SWEEP.replace('[small, "1.10"]', """["2.5", '32', 64, 0.5, 1.10, 010, true]""")
    values = [point.params["model"] for point in load(text)[::2]]
    assert values == ["2.5", "32", 64, 0.5, "1.10", "010", "true"]


def test_runs_are_counted_before_any_manifest_is_read():
    entry = {"manifest": "absent.yaml", "sweep": {"n": list(range(1000))}}
    entries = [entry | {"name": f"b{number}"} for number in range(3)]
    with pytest.raises(FormatError, match=r"'b2': .* 30000 runs, and the limit is 20000"):
        load(yaml.dump({"version": 1, "trials": 10, "benchmarks": entries}))


def test_an_option_changes_a_metric_of_the_file():
    options = {"speed": {"across": "sum", "required": "false"}}
    metric = load(SWEEP, method={"metric_options": options})[0].method.metrics["speed"]
    assert (metric.pattern, metric.across, metric.required) == (r"speed (\S+)", "sum", False)


def test_flags_win_over_the_file():
    method = load(SWEEP, method={"trials": 1, "warmups": 0})[0].method
    assert (method.warmups, method.trials) == (0, 1)


def test_a_plain_manifest_is_swept_by_its_replicas():
    entry = {"name": "tf", "manifest": "plain.yaml", "sweep": {"replicas.worker": [1, 8]}}
    _, large = load(yaml.dump({"version": 1, "benchmarks": [entry]}))
    assert training_jobs.role_of(large.workload.objects[0], "Worker")["replicas"] == 8
    assert large.scale.size == 8


def test_an_old_entry_keeps_its_values_as_they_were_typed():
    site = tensorflow_entries.Site(results_dir="/results", cuda_lib_dir="/cuda")
    (point,) = load(OLD, site=site)
    pod = point.workload.objects()[0]
    (container,) = pod["spec"]["containers"]
    assert pod["metadata"]["name"] == "cnn-resnet-50-worker0"
    assert container["args"][-3:] == ["--batch_size=64", "--sync=True", "--rate=0.10"]
    assert {variable["name"]: variable["value"] for variable in container["env"]} == {
        "TF_DIST_BENCHMARK_RESULTS_FILE": "/results/cnn-resnet-50.json",
        "TF_DIST_BENCHMARK_NAME": "cnn-resnet-50",
        "LD_LIBRARY_PATH": "/usr/lib/cuda:/usr/lib/nvidia",
        "LEVEL": "1",
    }
    assert container["resources"] == {"limits": {"nvidia.com/gpu": 8}}
    assert len(pod["spec"]["volumes"]) == 3


def test_names_that_kubectl_would_take_for_booleans_stay_names():
    (point,) = load(OLD.replace("batch_size: 64, sync: True, rate: 0.10", "n: 4, y: 1, off: 2"))
    arguments = point.workload.objects()[0]["spec"]["containers"][0]["args"]
    assert arguments[-3:] == ["--n=4", "--y=1", "--off=2"]
    Path("configs/job.yaml.j2").write_text(TEMPLATE.replace("workers", "n"))
    assert load(SWEEP.replace("workers", "n"))[0].params == {"model": "small", "n": 2}


def test_old_entries_that_differ_only_in_size_are_one_series():
    larger = OLD.replace("Resnet_50", "larger").replace("worker_count: 2", "worker_count: 4")
    other = OLD.replace("Resnet_50", "other").replace("64", "32")
    series = [point.scale.series for point in load(OLD + larger + other)]
    assert series == ["cnn/Resnet_50", "cnn/Resnet_50", "cnn/other"]


def test_any_benchmark_name_gives_a_valid_prefix_of_its_own():
    names = ["3d-unet", "模型", "模块", "long" * 20 + "a", "long" * 20 + "b"]
    points = load("".join(OLD.replace("cnn/Resnet_50", name) for name in names).encode())
    prefixes = {point.workload.prefix for point in points}
    assert len(prefixes) == len(names)
    assert all(re.fullmatch(r"[a-z][a-z0-9-]{0,45}", prefix) for prefix in prefixes)


@pytest.mark.parametrize("text", [SWEEP, OLD], ids=["sweep", "old"])
@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(text, codec):
    saved = text.replace("\n", "\r\n").encode(codec)
    assert [p.fingerprint for p in load(saved)] == [p.fingerprint for p in load(text)]


@pytest.mark.parametrize(
    ("text", "before", "after", "message"),
    [
        (SWEEP, "version: 1\n", "", r":1: the key 'version' is missing"),
        (SWEEP, "version: 1", "version: 2\nnovelty: 1", r":1: version: .* only version 1"),
        (SWEEP, "trials: 3", "trails: 3", r":2: trails: unknown key; did you mean 'trials'"),
        (SWEEP, "trials: 3", "trials: 0", r":2: trials: expected a count from 1"),
        (SWEEP, "warmups: 1", "warmup: 1", r":8: benchmark 'demo': benchmarks\[0\].warmup: unk"),
        (SWEEP, "warmups: 1", "timeout: soon", r":8: benchmark 'demo': .*timeout: .*soon"),
        (SWEEP, ", better: higher", "", r":4: metrics.speed: the key 'better' is missing"),
        (SWEEP, r"(\S+)", r"\S+", r":4: metrics.speed: pattern needs one group"),
        (SWEEP, r"(\S+)", r"(\S+", r":4: metrics.speed: pattern is not a regular expression"),
        (SWEEP, "  speed:", "  run_seconds:", r":4: metrics.run_seconds: a metric's name"),
        (SWEEP, "job.yaml.j2", "absent.yaml", r":7: benchmark 'demo': .*manifest: .*absent.yaml"),
        (SWEEP, "job.yaml.j2", "plain.yaml", r":6: benchmark 'demo': .* are the same job"),
        (SWEEP, "model:", "modle:", r":7: benchmark 'demo': .*'model' has no value"),
        (SWEEP, "[2, 4]", "[2, '2']", r":6: benchmark 'demo': .*a value of workers twice"),
        (SWEEP, "[2, 4]", "[]", r":6: benchmark 'demo': .*no value for workers"),
        (SWEEP, "[2, 4]", str(list(range(600))), r"has 1200 points, and the limit is 1000"),
        (SWEEP, "warmups: 1", "scaling: {by: model}", r"'model' is not swept over numbers"),
        (SWEEP, "warmups: 1", "scaling: {metric: sped}", r"did you mean 'speed'"),
        (OLD, "  ps_count: 1\n", "", r":1: benchmark 'cnn/Resnet_50': \[0\]: .*'ps_count' is miss"),
        (OLD, "worker_count: 2", "worker_count: two", r":4: .*\[0\].worker_count: expected a who"),
        (OLD, "worker_count: 2", "worker_count: 0", r":4: .*worker_count: expected a count from 1"),
        (OLD, "env_vars", "env_var", r":3: .*did you mean 'env_vars'"),
        (OLD, "  docker_file: Dockerfile\n", "", r"'docker_file' is missing; or give 'docker_im"),
        (OLD, "cnn/Resnet_50", "", r"benchmark_name is empty"),
        (OLD, OLD, OLD * 2, r":8: .*there already is a 'cnn/Resnet_50 workers=2'"),
        (OLD, OLD, "[]", r"expected a list of at least one benchmark"),
        (OLD, OLD, "- resnet", r":1: \[0\]: expected a mapping"),
    ],
    ids=lambda value: textwrap.shorten(value, 24),
)
def test_a_bad_config_names_its_line_entry_and_key(text, before, after, message):
    assert before in text
    with pytest.raises(FormatError, match=message):
        load(text.replace(before, after))


def sizes(tmp_path, manifest, key, values):
    (path := tmp_path / "job.j2").write_text(
        yaml.dump(manifest).replace("77", "{{ 1 + gpus // 8 }}")
    )
    return [
        point.scale and point.scale.size
        for point in config.of_manifest(str(path), {key: values}, config.Given())
    ]


@pytest.mark.parametrize(
    ("kind", "others", "swept", "expected"),
    [
        ("PyTorchJob", {"Master": 1}, [0, 1, 3], [1, 2, 4]),
        ("PyTorchJob", {}, [1, 3], [1, 3]),
        ("TFJob", {"Chief": 1, "PS": 2, "Evaluator": 1}, [1, 3], [2, 4]),
        ("MPIJob", {"Launcher": 1}, [1, 3], [1, 3]),
    ],
)
def test_a_size_counts_every_replica_that_computes(tmp_path, kind, others, swept, expected):
    manifest = training_jobs.job(kind, {**others, "Worker": 1})
    assert sizes(tmp_path, manifest, "replicas.worker", swept) == expected


def test_a_size_that_is_no_count_of_replicas_stands(tmp_path):
    manifest = training_jobs.job("PyTorchJob", {"Master": 1, "Worker": 77})
    assert sizes(tmp_path, manifest, "gpus", [1, 16]) == [1, 16]


def test_a_job_sets_leader_computes_and_its_companion_does_not(tmp_path):
    manifest = workloads.job_set(pods=1)
    (workers,) = manifest["spec"]["replicatedJobs"]
    manifest["spec"]["replicatedJobs"] += [workers | {"name": n} for n in ("leader", "launcher")]
    objects = [workloads.batch_job("prep"), manifest]
    assert sizes(tmp_path, objects, "replicas.worker", [1, 3]) == [2, 4]


def test_more_parameter_servers_are_no_larger_job(tmp_path):
    manifest = training_jobs.job("TFJob", {"PS": 1, "Worker": 2})
    assert sizes(tmp_path, manifest, "replicas.ps", [1, 2]) == [None, None]


def test_the_flag_for_replicas_wins_over_the_file():
    entry = "{name: demo, manifest: plain.yaml, params: {replicas.worker: 2}}"
    changes = overrides.Overrides(replicas={"worker": 3})
    (point,) = load(f"{{version: 1, benchmarks: [{entry}]}}", changes=changes)
    assert point.workload.objects[0]["spec"]["tfReplicaSpecs"]["Worker"]["replicas"] == 3
