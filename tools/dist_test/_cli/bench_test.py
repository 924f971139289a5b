"""`dist-test bench` on the embedded cluster, with the figures printed by a scenario."""

import csv
import json
import os
import signal
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import dist_test
import fake_apiserver
from dist_test._cli import main
from test_support import command_line, raw_client, training_jobs, workloads

EXAMPLES = Path(__file__).parents[3] / "examples" / "bench"
TEMPLATE = yaml.dump(training_jobs.job("TFJob", {"Worker": 77}, name="tf-77"))
METRIC = {"pattern": r"speed (\S+)", "better": "higher", "across": "sum"}
SWEEP = {"name": "tf", "manifest": "job.j2", "sweep": {"workers": [1, 2, 4]}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.j2").write_text(TEMPLATE.replace("77", "{{ workers }}"))
    save("bench.yaml", version=1, trials=2, metrics={"speed": METRIC}, benchmarks=[SWEEP])


def save(name, **document):
    Path(name).write_text(yaml.dump(document))
    return name


def scenario(speeds=(100, 90, 75), **outcomes):
    """Each worker of a job of 1, 2 or 4 prints its speed, unless `tf_N` says otherwise."""
    rules = [
        {
            "job": f"tf-{size}*",
            "outcome": outcomes.get(f"tf_{size}", {"exit": 0, "after": "10m", "log": f"speed {s}"}),
        }
        for size, s in zip((1, 2, 4), speeds, strict=True)
    ]
    return save("scenario.yaml", version=1, rules=rules)


def bench(*words):
    return main.PROGRAM.main(["bench", *map(str, words)])


def on_fake(*words, **script):
    return bench("bench.yaml", "--fake", "--scenario", scenario(**script), *words)


def stored(path="bench-results.json"):
    return json.loads(Path(path).read_text())


def outcomes(path="bench-results.json"):
    return [[trial["outcome"] for trial in point["trials"]] for point in stored(path)["points"]]


def test_a_sweep_gives_json_csv_junit_and_a_report(capsys):
    assert on_fake("--artifacts_path=out", "--junit_path=junit.xml", "--warmups=1") == 0

    results = stored("out/bench-results.json")
    assert (results["version"], results["simulated"], results["complete"]) == (1, True, True)
    summaries = [point["summary"] for point in results["points"]]
    assert [summary["speed"]["median"] for summary in summaries] == [100, 180, 300]
    assert [summary["speed"]["count"] for summary in summaries] == [2, 2, 2]
    assert {summary["run_seconds"]["median"] for summary in summaries} == {600}
    assert [point["scaling_efficiency"] for point in results["points"]] == [1, 0.9, 0.75]
    with Path("out/bench-results.csv").open(newline="") as file:
        rows = [(row["workers"], row["speed"], row["cluster"]) for row in csv.DictReader(file)]
    assert rows[-2:] == [("4", "300.0", "simulated")] * 2
    assert len(list(ElementTree.parse("junit.xml").iter("testcase"))) == 9
    assert "75%" in Path("out/report.html").read_text()
    assert "(simulated: no container ran)" in capsys.readouterr().out


def test_queue_start_and_run_times_are_told_apart():
    slow = [{"slow_pull": "2m"}, {"exit": 0, "after": "10m", "log": "speed 1"}]
    entries = [SWEEP | {"name": name, "sweep": {"workers": [1]}} for name in ("first", "second")]
    save("bench.yaml", version=1, benchmarks=entries)
    save("one-pod.yaml", version=1, nodes=[{"pods": 1}], rules=[{"outcome": slow}])
    with fake_apiserver.FakeCluster("one-pod.yaml", simulated_time=True) as fake:
        fake.script(name="squatter", outcome=fake_apiserver.Exit(0, after="5m"))
        spec = {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]}
        pod = {"metadata": {"name": "squatter"}, "spec": spec}
        raw_client.RawClient(fake.kubeconfig).call("POST", training_jobs.path("pods"), pod)
        assert bench("bench.yaml", "--kubeconfig", fake.kubeconfig) == 0
    first, second = (point["trials"][0]["values"] for point in stored()["points"])
    assert first == {"queue_seconds": 300, "start_seconds": 120, "run_seconds": 600}
    assert second["queue_seconds"] == 0


def test_one_failure_does_not_lose_the_others(capsys):
    assert on_fake(tf_2={"exit": 3}) == 1
    assert outcomes() == [["passed"] * 2, ["failure"] * 2, ["passed"] * 2]
    assert "exit code 3" in stored()["points"][1]["trials"][0]["message"]
    assert [point["scaling_efficiency"] for point in stored()["points"]] == [1, None, 0.75]


def test_a_run_that_prints_no_figure_fails(capsys):
    assert on_fake(tf_4={"exit": 0, "log": "nothing"}) == 1
    assert r"metric speed: no log has a line that matches 'speed (\S+)'" in capsys.readouterr().out


def test_a_pod_that_was_replaced_gives_no_figure():
    pod = {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]}
    spec = {"template": {"spec": pod}}
    job = save("job.yaml", apiVersion="batch/v1", kind="Job", metadata={"name": "j"}, spec=spec)
    attempts = [{"exit": 1, "log": "speed 5"}, {"exit": 0, "log": "speed 100"}]
    script = save("scenario.yaml", version=1, rules=[{"outcome": attempts}])
    assert bench(job, r"--metric=s=speed (\S+)", "--fake", "--scenario", script) == 0
    assert stored()["points"][0]["summary"]["s"]["median"] == 100


def test_a_log_that_cannot_be_read_fails_the_trial():
    with fake_apiserver.FakeCluster(scenario(), simulated_time=True) as fake:
        log = {"resource": "pods/log", "name": "tf-2*-worker-1"}
        fake.inject(fake_apiserver.ApiFault("error", code=403, times=None, **log))
        assert bench("bench.yaml", "--kubeconfig", fake.kubeconfig, "--num_trials=1") == 1
    assert outcomes() == [["passed"], ["failure"], ["passed"]]
    assert "the log of worker-1 is not whole" in stored()["points"][1]["trials"][0]["message"]


def test_trials_after_a_failed_warmup_are_skipped():
    assert on_fake("--warmups=1", tf_1={"exit": 3}) == 1
    assert outcomes() == [["skipped"] * 2, ["passed"] * 2, ["passed"] * 2]


@pytest.mark.parametrize("limit", [1, 3])
def test_no_more_jobs_run_at_once_than_allowed(limit):
    with fake_apiserver.FakeCluster(scenario(), simulated_time=True) as fake:
        fake.inject(fake_apiserver.ApiFault("latency", verb="delete", delay=0.2, times=None))
        assert bench("bench.yaml", "--kubeconfig", fake.kubeconfig, "--max_concurrent", limit) == 0
        steps = [{"create": 1, "delete": -1}.get(r.verb, 0) for r in fake.requests if _is_job(r)]
    alive = [sum(steps[:count]) for count in range(len(steps) + 1)]
    assert (max(alive), alive[-1]) == (limit, 0)
    assert outcomes() == [["passed"] * 2] * 3


def _is_job(request):
    return request.resource.startswith("tfjobs")


def test_an_interrupted_sweep_cleans_up_and_resumes(capsys):
    quick = {"exit": 0, "after": 0.01, "log": "speed 1"}
    with fake_apiserver.FakeCluster(scenario(tf_1=quick, tf_2="hang")) as fake:
        arguments = ("bench.yaml", "--kubeconfig", fake.kubeconfig)
        with command_line.started("bench", *arguments) as process:
            command_line.read_until(process.stderr, "Created TFJob default/tf-2")
            command_line.read_until(process.stdout, "(trial 2)")
            process.send_signal(signal.SIGTERM)
            assert process.wait() == 128 + signal.SIGTERM
        client = raw_client.RawClient(fake.kubeconfig)
        assert client.call("GET", training_jobs.path("pods"))["items"] == []
    assert outcomes() == [["passed"] * 2, [], []]

    assert bench("bench.yaml", "--local") == 2
    assert "unfinished sweep on a simulated cluster" in capsys.readouterr().err
    assert on_fake("--allow_unmatched_rules") == 0
    assert [point["summary"]["speed"]["median"] for point in stored()["points"]] == [1, 180, 300]
    assert on_fake() == 0
    assert stored()["points"][0]["summary"]["speed"]["median"] == 100


def test_the_first_trial_leaves_the_artifacts_of_the_others():
    words = ("job.j2", "--param=workers=1", "--fake", "--artifacts_path=out")
    assert bench(*words, "--num_trials=3") == 0
    results = stored("out/bench-results.json") | {"complete": False}
    del results["points"][0]["trials"][0]
    Path("out/bench-results.json").write_text(json.dumps(results))
    assert bench(*words, "--num_trials=2") == 0
    assert {file.parent.name for file in Path("out").rglob("diagnosis.json")} == {
        "trial-1",
        "trial-2",
    }
    assert bench(*words, "--num_trials=2", "--max_concurrent=2") == 0


def test_a_swept_url_is_named_without_its_password(capsys):
    container = {"name": "main", "image": "i", "args": ["{{ data }}"]}
    save("pod.j2", **workloads.pod(containers=[container]))
    sweep = "--sweep=data=s3://me:swordfish1@data,s3://me:swordfish2@data"
    assert bench("pod.j2", sweep, "--fake", "--artifacts_path=out") == 0
    saved = [f"{file} {file.read_text()}" for file in Path("out").rglob("*") if file.is_file()]
    assert "swordfish" not in "".join([*saved, *capsys.readouterr()])
    shown = [point["params"]["data"] for point in stored("out/bench-results.json")["points"]]
    assert shown == ["s3://me:REDACTED@data (1)", "s3://me:REDACTED@data (2)"]


def test_a_changed_job_is_not_resumed():
    on_fake()
    Path("bench-results.json").write_text(json.dumps(stored() | {"complete": False}))
    Path("job.j2").write_text(Path("job.j2").read_text().replace("trainer", "trainer:v2"))
    assert on_fake(speeds=(1, 1, 1)) == 0
    assert stored()["points"][0]["summary"]["speed"]["median"] == 1


class TestBaseline:
    @pytest.fixture(autouse=True)
    def baseline(self, folder, capsys):
        assert on_fake("--results_path=old.json", "--num_trials=1") == 0
        capsys.readouterr()

    def test_passes_within_the_threshold(self):
        assert on_fake("--baseline=old.json", "--num_trials=1", speeds=(96, 200, 75)) == 0

    def test_a_comparison_that_was_not_made_leaves_no_earlier_pass(self):
        words = ("--baseline=old.json", "--num_trials=1", "--artifacts_path=out")
        assert on_fake(*words) == 0
        assert on_fake(*words, **{f"tf_{size}": {"exit": 1} for size in (1, 2, 4)}) == 1
        totals = ElementTree.parse("out/junit_baseline.xml").getroot()
        assert (totals.get("tests"), totals.get("skipped")) == ("3", "3")

    def test_may_be_named_with_a_tilde(self, monkeypatch, tmp_path):
        monkeypatch.setenv("HOME", str(tmp_path))
        assert on_fake("--baseline=~/old.json", "--num_trials=1") == 0

    def test_a_metric_that_it_lacks_is_named(self, capsys):
        assert on_fake("--baseline=old.json", "--num_trials=1", r"--metric=new:lower=(\d+)") == 0
        assert "tf workers=1: new is not compared" in capsys.readouterr().err

    def test_fails_past_it(self, capsys):
        words = ("--baseline=old.json", "--threshold=3%", "--num_trials=1")
        assert on_fake(*words, speeds=(96, 200, 75)) == 1
        expected = "workers=1 against the baseline: speed went from 100 to 96, 4.0% worse"
        assert expected in capsys.readouterr().out

    @pytest.mark.parametrize(
        "words",
        [
            [r"--metric=speed:lower=speed (\S+)"],
            [r"--metric=speed=speed (\S+)", "--metric_option=speed.better=lower"],
        ],
    )
    def test_does_not_overrule_the_direction_that_is_given(self, capsys, words):
        assert on_fake("--baseline=old.json", "--num_trials=1", *words, speeds=(300, 9, 9)) == 1
        assert "speed went from 100 to 300, 200.0% worse" in capsys.readouterr().out

    @pytest.mark.parametrize(
        ("words", "message"),
        [
            (["bench.yaml", "--local"], "simulated figures are never compared with real ones"),
            (["job.j2", "--sweep=workers=1", "--fake"], "has no figure for any point"),
            (["bench.yaml", "--fake", "--results_path=old.json"], "would overwrite its baseline"),
            (["bench.yaml", "--fake", "--metric=t=t (.+)"], "write t:higher=... or t:lower=..."),
            (["bench.yaml", "--fake", "--json_metric=t=t"], "write t:higher=... or t:lower=..."),
        ],
    )
    def test_is_checked_before_any_job(self, capsys, words, message):
        assert bench(*words, "--baseline=old.json") == 2
        errors = capsys.readouterr().err
        assert message in errors
        assert "Created" not in errors


@pytest.mark.parametrize("name", ["bench-results.json", "bench-results.csv"])
def test_a_file_of_the_user_is_not_overwritten(capsys, name):
    Path(name).write_text("precious")
    assert on_fake() == 2
    assert Path(name).read_text() == "precious"
    assert "name another --results_path" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["bench-results.json", "bench-results.csv"])
def test_nor_is_one_that_took_the_place_of_earlier_results(name):
    assert on_fake("--num_trials=1") == 0
    Path(name).write_text("my,own,notes")
    assert on_fake("--num_trials=1") == 2
    assert Path(name).read_text() == "my,own,notes"


def result_files():
    return {path.name: path.read_text() for path in Path().glob("*bench-results*")}


def test_another_benchmark_gets_files_of_its_own(capsys):
    assert on_fake("--num_trials=1") == 0
    before = result_files()
    other = ("job.j2", "--param=workers=1", "--fake")

    assert bench(*other, "--results_path=bench-results.json") == 2
    assert "holds the results of another benchmark, 'tf'" in capsys.readouterr().err
    assert result_files() == before

    assert bench(*other) == 0
    assert outcomes("bench-results-job.json") == [["passed"]]
    assert before.items() < result_files().items()


def test_a_rerun_keeps_the_earlier_figures():
    assert on_fake("--num_trials=1") == 0
    before = result_files()
    assert on_fake("--num_trials=1", tf_1={"exit": 3}) == 1
    assert outcomes()[0] == ["failure"]
    for suffix in ("json", "csv"):
        assert result_files()[f"bench-results.1.{suffix}"] == before[f"bench-results.{suffix}"]


def test_a_running_sweep_keeps_its_files():
    with fake_apiserver.FakeCluster(scenario(tf_1="hang")) as fake:
        arguments = ("bench.yaml", "--kubeconfig", fake.kubeconfig)
        with command_line.started("bench", *arguments) as process:
            command_line.read_until(process.stderr, "Created TFJob")
            assert on_fake("--num_trials=1") == 0
            assert outcomes() == [[], [], []]
            process.send_signal(signal.SIGTERM)
            process.wait()
    assert outcomes("bench-results-tf.json") == [["passed"]] * 3


def test_flags_say_all_that_a_metric_of_a_config_can():
    log = "{'speed': '1,000'}\n{'speed': '24,690'}\n{'speed': 5}"
    words = ["job.j2", "--param=workers=2", "--json_metric=all.speed=speed", "--metric=no=x(y)"]
    options = ["across=sum", "within=max", "role=worker", "better=lower"]
    words += [f"--metric_option=all.speed.{option}" for option in options]
    script = save("scenario.yaml", version=1, rules=[{"outcome": {"exit": 0, "log": log}}])
    assert bench(*words, "--metric_option=no.required=false", "--fake", "--scenario", script) == 0
    (point,) = stored()["points"]
    assert point["summary"]["all.speed"]["median"] == 2 * 24690
    assert point["better"]["all.speed"] == "lower"


def test_quoted_values_of_a_flag_stay_text():
    config_map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata:\n  v: {{ v|tojson }}"
    Path("job.j2").write_text(f"{TEMPLATE.replace('77', '1')}---\n{config_map}")
    assert bench("job.j2", "--fake", """--sweep=v="32", '2.5',1.10,"a,b",a;b""") == 0
    with Path("bench-results.csv").open(newline="") as file:
        assert [row["v"] for row in csv.DictReader(file)] == ["32", "2.5", "1.10", "a,b", "a;b"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--num_trials=1000000000"], "expected a count from 1 to 5000"),
        (["--warmups=5001"], "expected a count from 0 to 5000"),
        (["--num_trials=5000", "--warmups=5000"], "30000 runs, and the limit is 20000"),
        (["--metric_option=sped.across=sum"], "did you mean 'speed'"),
        (["--metric_option=speed.acros=sum"], "did you mean 'across'"),
        (["--metric_option=speed.across=last"], "across: 'last' is not known"),
        (["--metric_option=across=sum"], "expected NAME.KEY=VALUE"),
        (["--scaling_metric=sped"], "did you mean 'speed'"),
    ],
)
def test_bad_flags_are_refused_before_any_job(capsys, words, message):
    assert on_fake(*words) == 2
    assert message in capsys.readouterr().err
    assert result_files() == {}


def test_a_bad_last_entry_stops_the_first_from_starting(capsys):
    save("bench.yaml", version=1, benchmarks=[SWEEP, {"name": "late", "manifest": "absent.yaml"}])
    assert bench("bench.yaml", "--fake") == 2
    errors = capsys.readouterr().err
    assert "benchmark 'late': benchmarks[1].manifest" in errors
    assert "Created" not in errors


def test_a_manifest_needs_no_config(capsys):
    Path("job.yaml").write_text(TEMPLATE.replace("77", "1"))
    words = ["job.yaml", "--sweep=replicas.worker=1,3", r"--metric=cost:lower=speed (\S+)"]
    script = ["--scenario", scenario(), "--allow_unmatched_rules"]
    assert bench(*words, "--fake", *script, "--output=json") == 0
    points = json.loads(capsys.readouterr().out)["benchmarks"]["points"]
    assert [point["params"] for point in points] == [{"replicas.worker": 1}, {"replicas.worker": 3}]
    assert points[1]["better"] == {"cost": "lower"}


def test_an_old_config_runs_workers_and_servers():
    rule = {"role": "worker", "outcome": {"exit": 0, "log": "total images/sec: 51.5"}}
    script = save("scenario.yaml", version=1, rules=[rule])
    assert bench(EXAMPLES / "tensorflow.yml", "--fake", "--scenario", script) == 0
    assert stored()["points"][0]["summary"]["images_per_second"]["median"] == 51.5


def test_a_real_allreduce(tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES.parents[1])
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    quick = ["--param=steps=2", "--warmups=0", "--num_trials=1"]
    assert bench(EXAMPLES / "allreduce.yaml", "--local", *quick, "--artifacts_path", tmp_path) == 0
    results = stored(tmp_path / "bench-results.json")
    assert (results["cluster"], results["simulated"]) == ("local", False)
    assert [point["params"]["workers"] for point in results["points"]] == [1, 2, 4]
    assert all(point["scaling_efficiency"] > 0 for point in results["points"])


def test_each_trial_starts_with_its_claims_empty():
    job = workloads.pod(**workloads.mounting())
    script = 'test ! -e "$0/checkpoint" && touch "$0/checkpoint"'
    job["spec"]["containers"][0]["command"] = ["sh", "-c", script, "/store"]
    Path("job.yaml").write_text(yaml.dump_all([workloads.claim(), job]))
    with (
        fake_apiserver.FakeCluster(local=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        cluster.submit([workloads.claim(), job], name="earlier").wait()
        words = ["bench", "job.yaml", "--num_trials=2", f"--kubeconfig={fake.kubeconfig}"]
        assert main.PROGRAM.main(words) == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["old.yaml", "--image=trainer=trainer:2"], "this entry has none"),
        (["old.yaml", "--replicas=worker=2"], "this entry has none"),
        (["old.yaml", "--literal=settings:rate=1"], "this entry has none"),
        (["old.yaml", "--param=rate=1"], "for entries with a `manifest`"),
        (["old.yaml", "--scaling_by=rate"], "for entries with a `manifest`"),
        (["job.j2", "--sweep=replicas.worker=1,2", "--replicas=Worker=4"], "set by --replicas"),
        (["job.j2", "--param=replicas.worker=many"], "must be whole numbers"),
        (["bench.yaml", "--metric=m=a(.+)", "--json_metric=m=b"], "two metrics are named m"),
    ],
)
def test_a_flag_that_would_have_no_effect_is_refused(capsys, words, message):
    entry = {"benchmark_name": "cnn", "worker_count": 1, "ps_count": 0, "docker_image": "trainer"}
    Path("old.yaml").write_text(yaml.dump([entry]))
    assert bench(*words, "--fake") == 2
    assert message in capsys.readouterr().err


def test_a_parameter_that_is_not_used_is_named_once(capsys):
    Path("bench-results.json").write_text("This ends the command before any job.")
    assert bench("bench.yaml", "--fake", "--param=bacth=64") == 2
    assert capsys.readouterr().err.count("the parameter 'bacth' is not used") == 1
